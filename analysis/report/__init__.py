"""The energy report."""
