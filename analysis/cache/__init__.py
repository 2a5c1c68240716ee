"""What a cache in front of the disk would buy."""
