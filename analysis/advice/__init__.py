"""The one ranked list of causes and fixes, which `why`, `report` and `doctor` print."""
