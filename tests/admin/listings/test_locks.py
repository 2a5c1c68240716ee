"""Which pages of an image file are mapped. In the keeper, whatever is mapped is locked."""

import re
from mmap import PAGESIZE
from pathlib import Path

import pytest
from ext_images import LAYOUTS, make_image

from spinwise.admin.listings import locks


def mapped_bytes(path):
    parts = Path("/proc/self/smaps").read_text().split(f" {path}\n")[1:]
    return sum(int(re.search(r"Rss: +(\d+)", part)[1]) * 1024 for part in parts)


@pytest.fixture
def image(tmp_path):
    return make_image(tmp_path / "image", *LAYOUTS["ext3"])


@pytest.mark.parametrize("has_address_space", [True, False])
def test_only_the_metadata_is_mapped_and_never_more_than_was_permitted(image, has_address_space, monkeypatch):
    monkeypatch.setattr(locks, "_has_address_space", lambda device_bytes: has_address_space)
    asked = [0]

    def permit(total_bytes):
        assert mapped_bytes(image) <= max(asked)
        asked.append(total_bytes)
        return True

    held = locks.Locks(str(image), permit, 1 << 30)
    entries = held.refresh(4 << 20)
    assert mapped_bytes(image) == held.needed.count * PAGESIZE > 4 << 20
    asks = len(asked)
    assert held.refresh(0) == entries
    assert len(asked) == asks  # so it read nothing
    assert mapped_bytes(image) == held.needed.count * PAGESIZE < 2 << 20


def test_what_does_not_fit_is_released_and_still_counted_exactly(image):
    too_small = locks.Locks(str(image), lambda total_bytes: total_bytes < 500_000, 1 << 30)
    entries = too_small.refresh(0)
    assert (too_small.fits, mapped_bytes(image)) == (False, 0)
    just_enough = locks.Locks(str(image), lambda total_bytes: total_bytes <= too_small.needs_bytes, 1 << 30)
    assert (just_enough.refresh(0), just_enough.fits) == (entries, True)
    assert just_enough.needs_bytes == too_small.needs_bytes
