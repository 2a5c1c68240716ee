"""Trace files in, requests or idle periods out."""
