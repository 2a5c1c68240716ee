"""Offline work on traces and logs."""
