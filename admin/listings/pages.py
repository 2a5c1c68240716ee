"""A set of a device's pages, as a bit for each. Pure."""

from collections.abc import Iterable, Iterator
from mmap import PAGESIZE

from spinwise.admin.listings.metadata import Span

REGION_PAGES = PAGESIZE // 8  # as many as one page table maps
REGION_BYTES = REGION_PAGES * PAGESIZE
WHOLE_REGION = (1 << REGION_PAGES) - 1


class Pages:
    def __init__(self, spans: Iterable[Span] = ()) -> None:
        self.regions: dict[int, int] = {}  # each one's number, with a bit for each of its pages that is in the set
        self.count = 0
        for offset, length in spans:
            page, end = offset // PAGESIZE, (offset + length - 1) // PAGESIZE + 1
            while page < end:
                region, first = divmod(page, REGION_PAGES)
                pages = min(end - page, REGION_PAGES - first)
                self.add(region, ((1 << pages) - 1) << first)
                page += pages

    @property
    def cost_bytes(self) -> int:
        """The memory that it takes to map them, with a page table for each region."""
        return (self.count + len(self.regions)) * PAGESIZE

    def add(self, region: int, bits: int) -> None:
        before = self.regions.get(region, 0)
        self.regions[region] = before | bits
        self.count += (bits & ~before).bit_count()

    def update(self, other: "Pages") -> None:
        for region, bits in other.regions.items():
            self.add(region, bits)

    def without(self, other: "Pages") -> "Pages":
        rest = Pages()
        for region, bits in self.regions.items():
            if left := bits & ~other.regions.get(region, 0):
                rest.add(region, left)
        return rest

    def in_parts(self, most_pages: int) -> Iterator["Pages"]:
        """In the order of the disk. A part may be larger by up to a region."""
        part = Pages()
        for region in sorted(self.regions):
            part.add(region, self.regions[region])
            if part.count >= most_pages:
                yield part
                part = Pages()
        if part.count:
            yield part

    def spans(self) -> Iterator[Span]:
        for region, bits in self.regions.items():
            yield from spans_in(region, bits)


def spans_in(region: int, bits: int) -> Iterator[Span]:
    """Each run of pages."""
    page = region * REGION_PAGES
    while bits:
        gap = (bits & -bits).bit_length() - 1
        bits >>= gap
        run = (~bits & (bits + 1)).bit_length() - 1
        bits >>= run
        yield (page + gap) * PAGESIZE, run * PAGESIZE
        page += gap + run
