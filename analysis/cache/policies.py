"""Replacement policies, as virtual caches that keep only block numbers.

Each yields, for every access, HIT, or FILLED, or the block that it evicted. A missed block always comes in.
"""

import heapq
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

HIT = -2
FILLED = -1  # a miss while there was still room

Queue = OrderedDict[int, None]  # oldest first
CachePolicy = Callable[[Sequence[int], int], Iterator[int]]


def lru(blocks: Sequence[int], capacity: int) -> Iterator[int]:
    return _queue(blocks, capacity, hit_renews=True, evicts_newest=False)


def fifo(blocks: Sequence[int], capacity: int) -> Iterator[int]:
    return _queue(blocks, capacity, hit_renews=False, evicts_newest=False)


def mru(blocks: Sequence[int], capacity: int) -> Iterator[int]:
    return _queue(blocks, capacity, hit_renews=True, evicts_newest=True)


def _queue(blocks: Sequence[int], capacity: int, hit_renews: bool, evicts_newest: bool) -> Iterator[int]:
    held = Queue()
    for block in blocks:
        if block in held:
            if hit_renews:
                held.move_to_end(block)
            yield HIT
        else:
            yield held.popitem(evicts_newest)[0] if len(held) == capacity else FILLED
            held[block] = None


def lfu(blocks: Sequence[int], capacity: int) -> Iterator[int]:
    """Counts uses since a block came in. Among the least used, the least recent goes."""
    uses: dict[int, int] = {}
    by_uses: defaultdict[int, Queue] = defaultdict(Queue)
    least = 1
    for block in blocks:
        if count := uses.get(block, 0):
            del by_uses[count][block]
            if not by_uses[count]:
                del by_uses[count]
                least += count == least
            yield HIT
        else:
            victim = by_uses[least].popitem(False)[0] if len(uses) == capacity else FILLED
            uses.pop(victim, None)
            least = 1
            yield victim
        uses[block] = count + 1
        by_uses[count + 1][block] = None


def clock(blocks: Sequence[int], capacity: int) -> Iterator[int]:
    """FIFO with a second chance for a block that was hit since the hand last passed."""
    was_hit: OrderedDict[int, bool] = OrderedDict()
    for block in blocks:
        if block in was_hit:
            was_hit[block] = True
            yield HIT
            continue
        victim = FILLED
        while len(was_hit) == capacity:
            victim, spared = was_hit.popitem(False)
            if spared:
                was_hit[victim] = False
        was_hit[block] = False
        yield victim


def arc(blocks: Sequence[int], capacity: int) -> Iterator[int]:
    """Megiddo and Modha's (2003). Blocks used once and blocks used again share the room, and their ghosts divide it."""
    once, again, once_ghosts, again_ghosts = Queue(), Queue(), Queue(), Queue()
    target = 0.0  # for the length of `once`

    def evict(tie_takes_once: bool) -> int:
        takes_once = once and (len(once) > target or (tie_takes_once and len(once) == target))
        held, ghosts = (once, once_ghosts) if takes_once else (again, again_ghosts)
        victim = held.popitem(False)[0]
        ghosts[victim] = None
        return victim

    for block in blocks:
        if block in once or block in again:
            del (once if block in once else again)[block]
            yield HIT
        elif block in once_ghosts:
            target = min(target + max(len(again_ghosts) / len(once_ghosts), 1), capacity)
            del once_ghosts[block]
            yield evict(False)
        elif block in again_ghosts:
            target = max(target - max(len(once_ghosts) / len(again_ghosts), 1), 0)
            del again_ghosts[block]
            yield evict(True)
        else:
            if len(once) == capacity:
                yield once.popitem(False)[0]
            elif len(once) + len(again) < capacity:
                yield FILLED
            else:
                if len(once) + len(once_ghosts) == capacity:
                    once_ghosts.popitem(False)
                elif len(once_ghosts) + len(again_ghosts) == capacity:
                    again_ghosts.popitem(False)
                yield evict(False)
            once[block] = None
            continue
        again[block] = None


def belady(blocks: Sequence[int], capacity: int) -> Iterator[int]:
    """Evicts the block whose next use is furthest off. No policy reads fewer blocks in."""
    total, order = len(blocks), np.argsort(blocks, kind="stable")
    next_use = np.arange(total, 2 * total)  # past the end, and still naming the block, where there is none
    repeats = np.flatnonzero(np.diff(np.asarray(blocks)[order]) == 0)
    next_use[order[repeats]] = order[repeats + 1]
    held: set[int] = set()
    furthest: list[int] = []  # negated. Uses that have come and gone sink to the bottom
    for now, (block, use) in enumerate(zip(blocks, next_use.data, strict=True)):
        if block in held:
            yield HIT
        else:
            victim = blocks[-heapq.heappop(furthest) % total] if len(held) == capacity else FILLED
            held.discard(victim)
            held.add(block)
            yield victim
        heapq.heappush(furthest, -use)
        if len(furthest) > 2 * capacity:
            furthest = sorted(one for one in furthest if -one > now)


EXPERTS: dict[str, CachePolicy] = {policy.__name__: policy for policy in (lru, fifo, mru, lfu, clock, arc)}
