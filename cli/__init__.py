"""Argument parsing, wiring and printing."""
