"""The BestShift curves of a trials-by-experts loss matrix."""
