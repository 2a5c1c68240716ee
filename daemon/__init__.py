"""The service, and everything that knows about Linux."""
