"""The pure core: events in, decisions out. No clock, file, process or logger."""
