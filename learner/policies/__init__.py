"""Ways to choose a timeout, all behind `base.Policy`."""
