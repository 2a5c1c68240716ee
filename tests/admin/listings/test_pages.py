import random
from mmap import PAGESIZE

from spinwise.admin.listings.pages import REGION_BYTES, REGION_PAGES, Pages


def plain(spans):
    return {page for offset, length in spans for page in range(offset // PAGESIZE, -(-(offset + length) // PAGESIZE))}


def test_pages_behave_as_a_set_of_numbers():
    chance = random.Random(1)

    def some_spans():
        lengths = (1, 1024, PAGESIZE, 9 * PAGESIZE, REGION_BYTES + 1)
        return [(chance.randrange(6 * REGION_BYTES), chance.choice(lengths)) for _ in range(chance.randrange(12))]

    for _ in range(100):
        first, second = some_spans(), some_spans()
        rest, expected = Pages(first).without(Pages(second)), plain(first) - plain(second)
        assert plain(rest.spans()) == expected
        assert rest.cost_bytes == (len(expected) + len({page // REGION_PAGES for page in expected})) * PAGESIZE
        assert [page for part in rest.in_parts(20) for page in sorted(plain(part.spans()))] == sorted(expected)
        rest.update(Pages(second))
        assert rest.count == len(plain(first + second))
