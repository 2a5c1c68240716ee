"""The time zone, as the C library has it."""

import os
import struct
import time

import pytest

from spinwise.daemon.host.linux import clock


def zone(offset_s):
    """A zone file with one offset, by tzfile(5)."""
    return b"TZif" + bytes(16) + struct.pack(">6l", 0, 0, 0, 0, 1, 4) + struct.pack(">lBB", offset_s, 0, 0) + b"ABC\0"


@pytest.mark.parametrize("mark", ["", ":"])
def test_a_zone_file_that_tz_names_is_read_again_once_it_is_replaced(tmp_path, monkeypatch, mark):
    path, seen = tmp_path / "zone", []
    with monkeypatch.context() as patch:
        patch.setenv("TZ", f"{mark}{path}")
        for second, offset_s in enumerate((3600, -18_000, 0)):
            path.write_bytes(zone(offset_s))
            os.utime(path, (second, second))
            seen.append(clock.utc_offset_s())
    time.tzset()
    assert seen == [3600, -18_000, 0]
