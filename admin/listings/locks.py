"""Locks pages in a block device's page cache, which is where ext4 looks for its metadata before it reads the disk.

The device is mapped read-only into a process whose every page is locked once it is touched. So a page is locked by
faulting it in, and released by dropping it from the mapping. To call mlock for each run of pages would split the
mapping into more parts than the kernel allows.
"""

import ctypes
import errno
import mmap
import os
from collections.abc import Callable, Sequence

from spinwise.admin.listings.layout import Refused
from spinwise.admin.listings.metadata import Span, TooLarge, find_metadata
from spinwise.admin.listings.pages import REGION_BYTES, WHOLE_REGION, Pages, spans_in

# These are the kernel's numbers, which Python has no names for.
MCL_CURRENT, MCL_FUTURE, MCL_ONFAULT = 1, 2, 4
MADV_POPULATE_READ, MADV_DONTNEED_LOCKED = 22, 24
WINDOW_BYTES = 64 << 30  # the device is mapped in parts of this size, so that it can grow
PART_PAGES = (4 << 20) // mmap.PAGESIZE  # read for each permission
MOST_TAKEN_OVER_PAGES = (4 << 20) // mmap.PAGESIZE  # so that a refresh after a few new files reads nothing
FETCH_BYTES = 128 << 10  # the kernel may cut a longer read-ahead short

# Waits until the disk may be read, and says whether this many bytes in all may then be locked.
Permit = Callable[[int], bool]


def lock_what_is_touched() -> None:
    """For the whole process. A child does not inherit this."""
    if ctypes.CDLL(None, use_errno=True).mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT):
        raise Refused(f"memory cannot be locked ({os.strerror(ctypes.get_errno())})")


class Locks:
    """The metadata of the file system on one device. If that is not allowed to fit, it is only counted."""

    def __init__(self, path: str, permit: Permit, most_bytes: int) -> None:
        self._permit, self._most_bytes = permit, most_bytes
        self.fits = permit(0)  # to open a device may send it a command
        self._fd = os.open(path, os.O_RDONLY)
        os.posix_fadvise(self._fd, 0, 0, os.POSIX_FADV_RANDOM)
        self.size_bytes = os.lseek(self._fd, 0, os.SEEK_END)
        self._window_bytes = WINDOW_BYTES if _has_address_space(self.size_bytes) else REGION_BYTES
        self._windows: dict[int, mmap.mmap] = {}
        self.held, self.needed = Pages(), Pages()
        self._least_bytes: int | None = None  # as the first walk expected
        self._taken_over: int | None = None  # the pages that this refresh has locked as it found them cached

    @property
    def needs_bytes(self) -> int:
        """If it did not fit: enough for a second try to succeed, even if the descriptors count too much."""
        return self.needed.cost_bytes if self.fits else max(self.needed.cost_bytes, self._least_bytes or 0)

    def refresh(self, read_ahead_bytes: int) -> int:
        """Returns the number of entries. What is no longer needed is released last."""
        self.size_bytes, self.needed = os.lseek(self._fd, 0, os.SEEK_END), Pages()
        entries = find_metadata(self, read_ahead_bytes, self._most_bytes)
        self._taken_over = 0
        if self.fits:
            stale, self.held = self.held.without(self.needed), self.needed
            self._release_all_but_held(stale)
        return entries

    def expect(self, least_bytes: int) -> None:
        if self._least_bytes is not None:
            return
        self._least_bytes = least_bytes
        self._ask(max(least_bytes, self.held.cost_bytes))
        if self.fits:
            # A cached page stays charged to the container that first read it, which could then never get that memory
            # back. It may also be part of a large folio, all of which would be locked. So the pages are read afresh.
            os.posix_fadvise(self._fd, 0, 0, os.POSIX_FADV_DONTNEED)

    def need(self, spans: Sequence[Span]) -> None:
        batch = Pages(spans)
        self.needed.update(batch)
        if self.needed.cost_bytes > self._most_bytes:
            raise TooLarge("its metadata is larger than this machine's memory")
        for part in batch.without(self.held).in_parts(PART_PAGES) if self.fits else ():
            self.held.update(part)
            self._ask(self.held.cost_bytes)
            if not self.fits:
                break
            self._lock(part)

    def read(self, offset: int, length: int) -> bytes:
        if not self.fits:
            self._permit(0)
            if len(content := os.pread(self._fd, length, offset)) < length:
                raise OSError(errno.EIO, "the device has shrunk")
            return content
        # Unlike `pread`, the mapping never sets off a read-ahead that another program has left marked in the cache.
        first = min(length, self._window_bytes - offset % self._window_bytes)
        window, start = self._window(offset)
        content = window[start : start + first]
        return content if first == length else content + self.read(offset + first, length - first)

    def _ask(self, total_bytes: int) -> None:
        if self.fits and not self._permit(total_bytes):
            self.fits, self.held = False, Pages()
            while self._windows:
                self._windows.popitem()[1].close()

    def _lock(self, pages: Pages) -> None:
        spans = list(pages.spans())
        if self._taken_over is not None and self._taken_over + pages.count <= MOST_TAKEN_OVER_PAGES:
            self._taken_over += pages.count
        elif self._taken_over is not None:  # these are read afresh, for the same reasons as in the first walk
            for span in spans:
                os.posix_fadvise(self._fd, *span, os.POSIX_FADV_DONTNEED)
        # A fault reads one page and waits for it. This has the disk read them all in one sweep.
        for offset, length in spans:
            for at in range(offset, offset + length, FETCH_BYTES):
                os.posix_fadvise(self._fd, at, min(FETCH_BYTES, offset + length - at), os.POSIX_FADV_WILLNEED)
        for span in spans:
            self._advise(MADV_POPULATE_READ, *span)  # it gives an error where touching the page would give SIGBUS
        self._release_all_but_held(pages)  # a fault also maps whichever neighbours of its page are cached

    def _release_all_but_held(self, around: Pages) -> None:
        for region in around.regions:
            for span in spans_in(region, WHOLE_REGION & ~self.held.regions.get(region, 0)):
                self._advise(MADV_DONTNEED_LOCKED, *span)

    def _advise(self, advice: int, offset: int, length: int) -> None:
        window, start = self._window(offset)
        if start < len(window):
            window.madvise(advice, start, length)

    def _window(self, offset: int) -> tuple[mmap.mmap, int]:
        """The mapping that has this offset, and the place in it."""
        number, start = divmod(offset, self._window_bytes)
        if number not in self._windows:
            length = self._window_bytes
            if file_bytes := os.fstat(self._fd).st_size:  # an image file, unlike a device, is mapped only to its end
                length = min(length, file_bytes - (offset - start))
            self._windows[number] = mmap.mmap(self._fd, length, prot=mmap.PROT_READ, offset=offset - start)
            self._windows[number].madvise(mmap.MADV_RANDOM)
        return self._windows[number], start


def _has_address_space(device_bytes: int) -> bool:
    """Whether the whole device can be mapped, even once it has doubled. Some ARM kernels give a process only 512 GB."""
    try:
        mmap.mmap(-1, 2 * (device_bytes + WINDOW_BYTES), mmap.MAP_PRIVATE, prot=0).close()
    except (OSError, OverflowError):
        return False
    return True
