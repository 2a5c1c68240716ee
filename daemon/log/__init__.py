"""The log: its format, how rows reach it without waking a disk, and reading it back."""
