"""Which programs woke a disk or kept it awake, and what it would save without them."""
