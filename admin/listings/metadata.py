"""Finds every block that ext4 reads to list a folder, to look a name up, or to read an inode, an xattr or a link.

It goes from the group descriptors to the inode bitmaps, the inodes and their block maps. It never parses a folder, so
it meets no file's name. Each block is announced before it is read, in batches, so that the caller can fetch a whole
batch in the order of the disk and lock it. The announcements are the result.
"""

import re
import stat
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

from spinwise.admin.listings.layout import (
    DIR_INDEX,
    IS_64BIT,
    SUPERBLOCK_AT,
    SUPERBLOCK_BYTES,
    Damaged,
    Group,
    Refused,
    layout_of,
)

Span = tuple[int, int]  # an offset on the device and a length, in bytes

BATCH = 1024  # blocks of descriptors, bitmaps or block maps, or stretches of an inode table
TABLE_BATCH_BYTES = 4 << 20
MOST_PENDING_SPANS = 1 << 14
DEEPEST_TREE = 5
EXTENT_MAGIC = 0xF30A
LONGEST_WRITTEN_EXTENT = 1 << 15  # an extent that is not yet written has this added to its length
MAP_BYTES = 60  # an inode has this much room for its block map, or for a short link's target

# Among an inode's flags.
INDEXED, HAS_EXTENTS, HOLDS_XATTR, IS_INLINE = 0x1000, 0x80000, 0x200000, 0x10000000
# The mode, the size, the links, the flags, the block map, the xattr block, and the upper parts of those two numbers.
_INODE = struct.Struct("<H2xI18xH4xI4x60s4xII6xH")
_EXTENT_HEADER, _EXTENT, _EXTENT_INDEX = struct.Struct("<HHHH4x"), struct.Struct("<4xHHI"), struct.Struct("<4xIH2x")
# An inode leads to further blocks only if one of these bytes is marked. Each offset has its table for `translate`.
_MARKS = {
    1: bytes(stat.S_IFMT(byte << 8) in (stat.S_IFDIR, stat.S_IFLNK) for byte in range(256)),
    34: bytes(bool(byte << 16 & HOLDS_XATTR) for byte in range(256)),
    **dict.fromkeys((104, 105, 106, 107, 118, 119), bytes(map(bool, range(256)))),
}


class Device(Protocol):
    size_bytes: int

    def expect(self, least_bytes: int) -> None:
        """At least this much will be needed in all."""

    def need(self, spans: Sequence[Span]) -> None: ...

    def read(self, offset: int, length: int) -> bytes:
        """Only what has been passed to `need` is read."""


class TooLarge(Refused):
    """There is more metadata than it is worth counting."""


class _Stretch(NamedTuple):
    """A part of an inode table in which every block has an inode in use."""

    span: Span
    first_inode: int
    used: str  # "1" for each inode that is in use, and "0" for the others


class _Node(NamedTuple):
    """A block of an inode's block map that has yet to be read."""

    block: int
    has_extents: bool
    depth: int  # 0 if it points at the contents
    inode: int
    ahead_bytes: int


def find_metadata(device: Device, read_ahead_bytes: int, most_bytes: int) -> int:
    """Announces the metadata to the device, and returns the number of files and folders.

    The time and the memory that this takes are bounded by `most_bytes`, whatever the device holds.
    """
    if device.size_bytes < SUPERBLOCK_AT + SUPERBLOCK_BYTES:
        raise Damaged("it has no superblock")
    return _Walk(device, read_ahead_bytes, most_bytes).run()


class _Walk:
    def __init__(self, device: Device, read_ahead_bytes: int, most_bytes: int) -> None:
        self._device, self._read_ahead_bytes, self._most_bytes = device, read_ahead_bytes, most_bytes
        device.need([(SUPERBLOCK_AT, SUPERBLOCK_BYTES)])
        self._layout = layout_of(device.read(SUPERBLOCK_AT, SUPERBLOCK_BYTES), device.size_bytes)
        self._claimed_bytes = self._entries = 0
        self._pending: list[Span] = []
        self._nodes: list[_Node] = []

    def run(self) -> int:
        self._claim(self._layout.descriptor_blocks * self._layout.block_bytes)
        groups = list(self._groups())
        self._device.expect(sum(map(self._layout.least_bytes, groups)))
        batch: list[_Stretch] = []
        batch_bytes = 0
        for stretch in self._stretches(groups):
            batch.append(stretch)
            batch_bytes += stretch.span[1]
            if batch_bytes >= TABLE_BATCH_BYTES or len(batch) >= BATCH:
                self._follow_inodes(batch)
                batch, batch_bytes = [], 0
        self._follow_inodes(batch)
        # The inodes before the first ordinary one are the file system's own, but for the root folder.
        return max(self._entries - (self._layout.first_inode - 2), 0)

    def _groups(self) -> Iterator[Group]:
        blocks = map(self._layout.descriptor_block, range(self._layout.descriptor_blocks))
        for index, block in enumerate(self._read_blocks(blocks, "a group descriptor")):
            for group in self._layout.used_groups(index, block):
                self._claim(self._layout.block_bytes)  # for its bitmap
                yield group

    def _stretches(self, groups: Sequence[Group]) -> Iterator[_Stretch]:
        layout = self._layout
        count, inode_bytes = layout.inodes_per_group, layout.inode_bytes
        per_block, per_batch = layout.block_bytes // inode_bytes, TABLE_BATCH_BYTES // inode_bytes
        # A gap of fewer inodes than a block holds cannot leave a whole block unused.
        runs = re.compile(f"1++(?:0{{0,{per_block - 1}}}+1++)*+")
        bitmaps = self._read_blocks((group.bitmap_block for group in groups), "an inode bitmap")
        for group, bitmap in zip(groups, bitmaps, strict=True):
            table_at = self._span(group.table_block, -(-count // per_block), "an inode table")[0]
            used = format(int.from_bytes(bitmap[: -(-count // 8)], "little"), "b")[::-1][:count]
            self._entries += used.count("1")
            for run in runs.finditer(used):
                for first in range(run.start(), run.end(), per_batch):
                    end = min(first + per_batch, run.end())
                    span = table_at + first * inode_bytes, (end - first) * inode_bytes
                    self._claim(span[1])
                    yield _Stretch(span, group.number * count + first + 1, used[first:end])

    def _follow_inodes(self, stretches: Sequence[_Stretch]) -> None:
        self._device.need([stretch.span for stretch in stretches])
        inode_bytes = self._layout.inode_bytes
        for span, first_inode, used in stretches:
            table = self._device.read(*span)
            # Most inodes are plain files, and these are passed over without a step of Python for each.
            marks = 0
            for offset, marked in _MARKS.items():
                marks |= int.from_bytes(table[offset::inode_bytes].translate(marked))
            for mark in re.finditer(b"\1", marks.to_bytes(len(used))):
                if used[index := mark.start()] == "1":
                    self._follow_inode(first_inode + index, *_INODE.unpack_from(table, index * inode_bytes))
        while self._nodes:
            # The deepest come first, which keeps this list short.
            nodes, self._nodes[-BATCH:] = self._nodes[-BATCH:], []
            for node, block in zip(nodes, self._read_blocks((n.block for n in nodes), "a block map"), strict=True):
                if node.has_extents:
                    self._follow_extents(block, node.depth, node.inode, node.ahead_bytes)
                else:
                    pointers = struct.unpack(f"<{len(block) // 4}I", block)
                    self._follow_pointers(pointers, node.depth, node.inode, node.ahead_bytes)
        self._announce_pending()

    def _follow_inode(
        self,
        inode: int,
        mode: int,
        size: int,
        links: int,
        flags: int,
        block_map: bytes,
        xattr_block: int,
        size_high: int,
        xattr_block_high: int,
    ) -> None:
        layout = self._layout
        if not links:  # it has been deleted, and a program still has it open
            return
        if layout.incompatible & IS_64BIT:
            xattr_block |= xattr_block_high << 32
        if xattr_block:  # inodes with equal xattrs share a block, so it is not claimed
            self._add(self._span(xattr_block, 1, inode))
        if flags & HOLDS_XATTR:
            self._entries -= 1
        is_folder, is_long_link = stat.S_ISDIR(mode), stat.S_ISLNK(mode) and size >= MAP_BYTES
        if flags & IS_INLINE or not (is_folder or is_long_link or flags & HOLDS_XATTR):
            return
        # The kernel lists a folder without an index block by block, and reads ahead on the device from each.
        is_one_block = (size | size_high << 32) // layout.block_bytes == 1
        is_listed_by_index = layout.compatible & DIR_INDEX and (flags & INDEXED or is_one_block)
        ahead_bytes = self._read_ahead_bytes if is_folder and not is_listed_by_index else 0
        if flags & HAS_EXTENTS:
            self._follow_extents(block_map, None, inode, ahead_bytes)
            return
        pointers = struct.unpack("<15I", block_map)
        self._follow_pointers(pointers[:12], 0, inode, ahead_bytes)
        for depth, pointer in enumerate(pointers[12:], 1):
            self._follow_pointers([pointer], depth, inode, ahead_bytes)

    def _follow_extents(self, node: bytes, expected_depth: int | None, inode: int, ahead_bytes: int) -> None:
        magic, count, room, depth = _EXTENT_HEADER.unpack_from(node)
        has_right_depth = depth <= DEEPEST_TREE if expected_depth is None else depth == expected_depth
        if magic != EXTENT_MAGIC or not count <= room < len(node) // _EXTENT.size or not has_right_depth:
            raise Damaged(f"inode {inode} has an impossible extent tree")
        entries = node[_EXTENT_HEADER.size : _EXTENT_HEADER.size + count * _EXTENT.size]
        if depth:
            for low, high in _EXTENT_INDEX.iter_unpack(entries):
                self._add_node(_Node(low | high << 32, True, depth - 1, inode, ahead_bytes))
            return
        for length, high, low in _EXTENT.iter_unpack(entries):
            blocks = length - LONGEST_WRITTEN_EXTENT if length > LONGEST_WRITTEN_EXTENT else length
            self._add_contents(low | high << 32, blocks, inode, ahead_bytes)

    def _follow_pointers(self, pointers: Iterable[int], depth: int, inode: int, ahead_bytes: int) -> None:
        """The block map of ext2 and ext3, in which 0 stands for a hole."""
        for block in filter(None, pointers):
            if depth:
                self._add_node(_Node(block, False, depth - 1, inode, ahead_bytes))
            else:
                self._add_contents(block, 1, inode, ahead_bytes)

    def _add_node(self, node: _Node) -> None:
        self._claim(self._span(node.block, 1, node.inode)[1])
        self._nodes.append(node)

    def _add_contents(self, block: int, blocks: int, inode: int, ahead_bytes: int) -> None:
        offset, length = self._span(block, blocks, inode)
        self._claim(length)
        if ahead_bytes:
            length = min(length - self._layout.block_bytes + ahead_bytes, self._device.size_bytes - offset)
        self._add((offset, max(length, blocks * self._layout.block_bytes)))

    def _add(self, span: Span) -> None:
        self._pending.append(span)
        if len(self._pending) >= MOST_PENDING_SPANS:
            self._announce_pending()

    def _announce_pending(self) -> None:
        self._device.need(self._pending)
        self._pending = []

    def _read_blocks(self, blocks: Iterable[int], what: str) -> Iterator[bytes]:
        rest = iter(blocks)
        while spans := [self._span(block, 1, what) for _, block in zip(range(BATCH), rest, strict=False)]:
            self._device.need(spans)
            yield from (self._device.read(*span) for span in spans)

    def _span(self, block: int, blocks: int, owner: int | str) -> Span:
        """`owner` is an inode's number, or else words for what lies there."""
        if block < 1 or blocks < 1 or block + blocks > self._layout.blocks:
            what = f"a block of inode {owner}" if isinstance(owner, int) else owner
            raise Damaged(f"{what} lies outside the file system")
        return block * self._layout.block_bytes, blocks * self._layout.block_bytes

    def _claim(self, length: int) -> None:
        """Counts bytes that have only one owner in a sound file system. This ends every loop in a damaged one."""
        self._claimed_bytes += length
        if self._claimed_bytes > self._layout.blocks * self._layout.block_bytes:
            raise Damaged("its metadata is larger than the file system")
        if self._claimed_bytes > self._most_bytes:
            raise TooLarge("its metadata is larger than this machine's memory")
