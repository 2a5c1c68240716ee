"""Textbook online learners, to rank beside the default. Nothing else depends on them."""
