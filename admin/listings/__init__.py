"""Keeps the folders of ext2, ext3 and ext4 file systems in memory, so that a scan wakes no disk."""
