"""Whether requests whose dates name no zone show that they are from another zone than this machine's.

Some zone changes its clocks on one weekend in three, so a gap that merely holds such a change proves nothing. A gap is
doubted only if the change would explain it, or would decide whether the disk stops in it.
"""

import numpy as np

from spinwise.analysis.readers.spacing import SLIGHTLY_S
from spinwise.analysis.readers.zones import QUARTER_S, changes_s
from spinwise.learner.energy import HOUR_S, Bools, Floats

SHIFTS_S = (3600, -3600, 1800, -1800, 0)  # how far another zone's clocks may have been put forward
FEWEST_GAPS = 20  # with fewer, the longest is no surprise


def doubtful_row(written_s: Floats, time_s: Floats) -> int | None:
    """The first row that may come an hour early or late. The rows are oldest first, as written and as read here."""
    steps_s = np.diff(time_s)
    before = np.flatnonzero(steps_s > SLIGHTLY_S)  # the row before each gap between two bursts
    gap_s, as_written_s = steps_s[before], written_s[before + 1] - written_s[before]
    changed_here = abs(gap_s - as_written_s) > SLIGHTLY_S
    doubted = []
    for shift_s in SHIFTS_S:
        other_s = as_written_s - shift_s
        explained = _keeps_time(gap_s, other_s) | _is_a_hole(gap_s, other_s, len(steps_s))
        suspect = explained & ~_keeps_time(gap_s, gap_s) & (changed_here == (shift_s == 0))
        doubted += [
            row + 1 for row in before[suspect] if not shift_s or shift_s in changes_s(*written_s[row : row + 2])
        ]

    # An hourly job runs twice in the hour that comes twice, and its two runs then look like one of twice the size.
    sizes = np.diff(before, prepend=-1, append=len(steps_s))
    hourly = abs(gap_s - HOUR_S) <= SLIGHTLY_S
    doubled = hourly[:-1] & hourly[1:] & (sizes[1:-1] == 2 * sizes[:-2]) & (sizes[1:-1] == 2 * sizes[2:])
    doubted += [row for row in before[1:][doubled] if -HOUR_S in changes_s(written_s[row], written_s[row])]
    return int(min(doubted)) if doubted else None


def _keeps_time(gap_s: Floats, reading_s: Floats) -> Bools:
    """For each gap, whether that reading of it equals the two gaps on each side, as a timer's would."""
    padded_s = np.pad(gap_s, 2, constant_values=np.nan)
    apart_s = np.array([abs(padded_s[at : at + len(gap_s)] - reading_s) for at in (0, 1, 3, 4)])
    fits: Bools = ((apart_s <= SLIGHTLY_S).sum(axis=0) >= 2) & ~(apart_s > SLIGHTLY_S).any(axis=0)
    return fits


def _is_a_hole(gap_s: Floats, other_s: Floats, steps: int) -> Bools:
    """For each gap, whether an hour less would leave hardly any of it, or take away all that is unusual about it."""
    hole: Bools = (other_s > -SLIGHTLY_S) & (other_s < QUARTER_S)
    if steps >= FEWEST_GAPS:
        second_longest_s = np.sort(gap_s)[-2] if len(gap_s) > 1 else SLIGHTLY_S
        hole |= (gap_s > second_longest_s + HOUR_S / 2) & (other_s <= second_longest_s) & (gap_s < 2 * HOUR_S)
    return hole & (gap_s - other_s >= HOUR_S - SLIGHTLY_S)
