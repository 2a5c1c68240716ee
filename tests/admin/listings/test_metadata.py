"""The blocks that are found, against e2fsprogs, and what damage does to the search."""

import random
import re
import struct

import pytest
from ext_images import LAYOUTS, make_image, run, witnessed

from spinwise.admin.listings.layout import Damaged, Refused
from spinwise.admin.listings.metadata import TooLarge, find_metadata

MOST_BYTES = 16 << 20


class Image:
    def __init__(self, content, size_bytes=None):
        self.content, self.size_bytes, self.spans = content, size_bytes or len(content), []
        self.read_spans = []

    def expect(self, least_bytes):
        self.least_bytes = least_bytes

    def need(self, spans):
        assert all(offset >= 0 and length > 0 and offset + length <= self.size_bytes for offset, length in spans)
        self.spans += spans

    def read(self, offset, length):
        self.read_spans.append((offset, length))
        return bytes(self.content[offset : offset + length]).ljust(length, b"\0")

    def blocks(self, block_bytes):
        ends = ((offset // block_bytes, (offset + length - 1) // block_bytes) for offset, length in self.spans)
        return {block for first, last in ends for block in range(first, last + 1)}


def image_of(layout, folder):
    return make_image(folder / "image", *LAYOUTS[layout])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_blocks_are_exactly_those_that_e2fsprogs_names(layout, tmp_path):
    content = (path := image_of(layout, tmp_path)).read_bytes()
    block_bytes, blocks, unindexed, entries = witnessed(path)
    if deepest := {"ext3": "(DIND)", "ext4 with 1 KiB blocks": "(ETB1)"}.get(layout):
        assert deepest in run("debugfs", "-R", "stat left", path)
    path.unlink()
    assert find_metadata(image := Image(content), 0, MOST_BYTES) == entries > 70
    assert image.blocks(block_bytes) == blocks
    assert set(image.read_spans) <= set(image.spans)
    assert 0 < image.least_bytes <= len(blocks) * block_bytes

    find_metadata(image := Image(content), 128 << 10, MOST_BYTES)
    ahead = {block + step for block in unindexed for step in range((128 << 10) // block_bytes)}
    assert image.blocks(block_bytes) == blocks | ahead


@pytest.mark.parametrize(
    ("feature", "named"),
    [("compression", "compression"), ("dirdata", "dirdata"), ("replica", "replica"), ("FEATURE_I30", "FEATURE_I30")],
)
def test_a_feature_that_is_not_understood_is_refused_by_name(feature, named, tmp_path):
    run("mke2fs", "-q", "-t", "ext4", path := tmp_path / "image", "4M")
    run("debugfs", "-wR", f"feature {feature}", path)
    with pytest.raises(Refused, match=f"the feature {named},") as caught:
        find_metadata(Image(path.read_bytes()), 0, MOST_BYTES)
    assert not isinstance(caught.value, Damaged)


def test_indirect_blocks_that_point_at_themselves_end_the_search(tmp_path):
    run("mke2fs", "-q", "-t", "ext2", "-b", "4096", path := tmp_path / "image", "4M")
    run("debugfs", "-wR", "set_inode_field <2> block[TIND] 1000", path)
    content = bytearray(path.read_bytes())
    content[1000 * 4096 : 1001 * 4096] = struct.pack("<I", 1000) * 1024  # a thousand million blocks
    with pytest.raises(Damaged, match="larger than the file system"):
        find_metadata(image := Image(content), 0, MOST_BYTES)
    assert len(image.read_spans) < 2000


def test_a_huge_device_with_absurd_groups_is_refused_before_it_is_read(tmp_path):
    run("mke2fs", "-q", "-t", "ext4", "-b", "4096", path := tmp_path / "image", "8M")
    content = bytearray(path.read_bytes())
    for at, value in {0: 1 << 28, 4: 1 << 31, 32: 8, 40: 1}.items():
        struct.pack_into("<I", content, 1024 + at, value)
    with pytest.raises(TooLarge):
        find_metadata(image := Image(content, 8 << 40), 0, MOST_BYTES)
    assert len(image.read_spans) == 1


@pytest.mark.parametrize("layout", ["ext4 with 1 KiB blocks", "ea_inode with indirect blocks", "sparse_super2"])
@pytest.mark.parametrize("rounds", [300, pytest.param(10_000, marks=pytest.mark.slow)])
def test_any_damage_gives_a_result_or_a_refusal_within_bounds(layout, rounds, tmp_path):
    content = bytearray((path := image_of(layout, tmp_path)).read_bytes())
    path.unlink()
    find_metadata(sound := Image(content), 0, MOST_BYTES)
    # The words that are in use are the likeliest to matter. Each thing that is read gets the same share of the damage.
    words = [
        [offset + found.start() // 4 * 4 for found in re.finditer(rb"[^\0]", content[offset : offset + length])]
        for offset, length in sound.read_spans
    ]
    words = [each for each in words if each] + [range(1024, 1024 + 104, 4)] * (len(words) // 4)
    chance, outcomes = random.Random(layout), set()
    for _ in range(rounds):
        places = {chance.choice(chance.choice(words)) for _ in range(chance.choice((1, 1, 2, 8)))}
        before = {at: content[at : at + 4] for at in places}
        for at in places:
            old, other = (struct.unpack_from("<I", content, n)[0] for n in (at, chance.choice(chance.choice(words))))
            values = (0, 1, 0xFFFFFFFF, chance.getrandbits(32), old ^ 1 << chance.randrange(32), other)
            struct.pack_into("<I", content, at, chance.choice(values))
        image = Image(content)
        try:
            find_metadata(image, 128 << 10, MOST_BYTES)
            outcomes.add("found")
        except Refused as error:
            outcomes.add(re.sub(r"\d+", "N", str(error)))
        assert sum(length for _, length in image.read_spans) <= 2 * MOST_BYTES
        assert set(image.read_spans) <= set(image.spans)
        for at, word in before.items():
            content[at : at + 4] = word
    assert "found" in outcomes and len(outcomes) > 6
