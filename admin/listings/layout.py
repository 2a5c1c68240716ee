"""The superblock and the group descriptors of ext2, ext3 and ext4. Pure.

The offsets are those of the kernel's Documentation/filesystems/ext4. No field is trusted before it has been checked.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

SUPERBLOCK_AT, SUPERBLOCK_BYTES = 1024, 1024
MAGIC = 0xEF53

# The features that are acted on, by the field that holds them: compatible, incompatible and read-only compatible.
DIR_INDEX, SPARSE_SUPER2 = 0x20, 0x200
META_BG, IS_64BIT, INLINE_DATA = 0x10, 0x80, 0x8000
SPARSE_SUPER, UNINIT_BG, METADATA_CSUM = 0x1, 0x10, 0x400

# filetype, needs_recovery, extent, mmp, flex_bg, ea_inode, metadata_csum_seed, large_dir, encrypt and casefold.
_KNOWN_INCOMPATIBLE = META_BG | IS_64BIT | INLINE_DATA | 0x36746
# large_file, btree_dir, huge_file, dir_nlink, extra_isize, quota, bigalloc, read-only, project, shared_blocks, verity
# and orphan_present.
_KNOWN_READ_ONLY = SPARSE_SUPER | UNINIT_BG | METADATA_CSUM | 0x1F36E
# The names are those that dumpe2fs prints. It calls any other feature by a letter and the number of its bit.
_REFUSED = {"I0": "compression", "I3": "journal_dev", "I12": "dirdata", "R7": "snapshot", "R11": "replica"}
_INODES_UNUSED = 0x1  # among a group's flags


class Refused(Exception):
    """The file system's listings cannot be kept. The message is a clause for its owner, and holds no file's name."""


class Damaged(Refused):
    """A structure makes no sense. The kernel may only have been in the middle of changing it."""


class Group(NamedTuple):
    """A block group that has inodes in use."""

    number: int
    bitmap_block: int
    table_block: int
    inodes: int
    folders: int


class Layout(NamedTuple):
    block_bytes: int
    blocks: int
    first_block: int
    blocks_per_group: int
    inodes_per_group: int
    inode_bytes: int
    first_inode: int
    descriptor_bytes: int
    first_meta_group: int
    backup_groups: tuple[int, int]
    compatible: int
    incompatible: int
    read_only: int

    @property
    def groups(self) -> int:
        return -(-(self.blocks - self.first_block) // self.blocks_per_group)

    @property
    def groups_per_block(self) -> int:
        return self.block_bytes // self.descriptor_bytes

    @property
    def descriptor_blocks(self) -> int:
        return -(-self.groups // self.groups_per_block)

    def descriptor_block(self, index: int) -> int:
        """Where a block of descriptors lies. With meta_bg it is in the first of the groups that it describes."""
        if index == 0 or not self.incompatible & META_BG or index < self.first_meta_group:
            return SUPERBLOCK_AT // self.block_bytes + 1 + index
        group = index * self.groups_per_block
        start = self.first_block + group * self.blocks_per_group
        return start + 1 if self._has_backup(group) else start

    def used_groups(self, index: int, block: bytes) -> Iterator[Group]:
        """Those that the block of descriptors with this index describes."""
        first = index * self.groups_per_block
        has_flags = self.read_only & (UNINIT_BG | METADATA_CSUM)
        for number in range(first, min(first + self.groups_per_block, self.groups)):
            at = (number - first) * self.descriptor_bytes
            bitmap, table, free, folders, flags = struct.unpack_from("<4xII2xHHH", block, at)
            if self.descriptor_bytes > 32:
                high = struct.unpack_from("<II2xHH", block, at + 36)
                bitmap, table = bitmap | high[0] << 32, table | high[1] << 32
                free, folders = free | high[2] << 16, folders | high[3] << 16
            if free == self.inodes_per_group or (has_flags and flags & _INODES_UNUSED):
                continue
            if free + folders > self.inodes_per_group:
                raise Damaged(f"group {number} counts more inodes than it has")
            yield Group(number, bitmap, table, self.inodes_per_group - free, folders)

    def least_bytes(self, group: Group) -> int:
        """The least memory that the group's inodes and folders can take."""
        folder_bytes = 0 if self.incompatible & INLINE_DATA else self.block_bytes
        return group.inodes * self.inode_bytes + group.folders * folder_bytes

    def _has_backup(self, group: int) -> bool:
        """Whether a group other than the first begins with a copy of the superblock."""
        if self.compatible & SPARSE_SUPER2:
            return group in self.backup_groups
        if not self.read_only & SPARSE_SUPER:
            return True
        return any(group == base**power for base in (3, 5, 7) for power in range(21))


def layout_of(superblock: bytes, device_bytes: int) -> Layout:
    def field(at: int, size: int = 4) -> int:
        return int.from_bytes(superblock[at : at + size], "little")

    if field(56, 2) != MAGIC:
        raise Damaged("it has no superblock")
    if (revision := field(76)) > 1:
        raise Refused(f"its format has revision {revision}, which spinwise does not understand")
    incompatible, read_only = field(96), field(100)
    if unknown := [*_names("I", incompatible & ~_KNOWN_INCOMPATIBLE), *_names("R", read_only & ~_KNOWN_READ_ONLY)]:
        raise Refused(f"it has the feature {', '.join(unknown)}, which spinwise does not understand")
    if field(24) > 6:
        raise Damaged("its block size is impossible")
    is_wide = incompatible & IS_64BIT
    layout = Layout(
        block_bytes=1024 << field(24),
        blocks=field(4) | (field(336) << 32 if is_wide else 0),
        first_block=field(20),
        blocks_per_group=field(32),
        inodes_per_group=field(40),
        inode_bytes=field(88, 2) if revision else 128,
        first_inode=field(84) if revision else 11,
        descriptor_bytes=field(254, 2) if is_wide else 32,
        first_meta_group=field(260),
        backup_groups=(field(588), field(592)),
        compatible=field(92),
        incompatible=incompatible,
        read_only=read_only,
    )
    possible = {
        "size": layout.first_block < layout.blocks <= device_bytes // layout.block_bytes,
        "number of blocks in a group": layout.blocks_per_group >= 8,
        "number of inodes in a group": 0 < layout.inodes_per_group <= 8 * layout.block_bytes,
        "inode size": _is_power_of_two(layout.inode_bytes, 128, layout.block_bytes),
        "descriptor size": _is_power_of_two(layout.descriptor_bytes, 64 if is_wide else 32, 1024),
        "first inode": 11 <= layout.first_inode <= field(0),
    }
    for what, is_possible in possible.items():
        if not is_possible:
            raise Damaged(f"its {what} is impossible")
    if layout.groups * layout.inodes_per_group != field(0):
        raise Damaged("its number of inodes does not match its size")
    return layout


def _names(letter: str, bits: int) -> list[str]:
    return [_REFUSED.get(f"{letter}{bit}", f"FEATURE_{letter}{bit}") for bit in range(32) if bits >> bit & 1]


def _is_power_of_two(number: int, least: int, most: int) -> bool:
    return least <= number <= most and number.bit_count() == 1
