"""The unit and what installs beside it."""
