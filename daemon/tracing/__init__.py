"""Which program touched a disk, from the kernel's trace events."""
