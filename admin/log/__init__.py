"""Reading the log back, which the service itself never does."""
