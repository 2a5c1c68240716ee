"""The power state's table, cell by cell."""

import pytest

from spinwise.daemon.core.power import Evidence, Observation, Sleep, Spindle, State, advance
from spinwise.daemon.protocols.kinds import ProbePolicy
from spinwise.daemon.quirks import Quirks
from spinwise.learner.records import Outcome

SOUND = Quirks("ata", truthful=True, dialect="ata")
SLEEP = Sleep(100.0, Outcome.STOPPED, credited_until_s=110.0, confirmed_s=110.0, confirmations=2, starts=7)
STATES = dict(zip(("unseen", "spins", "slow", "sent", "asleep", "doubt", "up"), State, strict=True))

# Where a disk goes from each state. A dot: it stays, and nothing is recorded.
WALK = """
                 unseen  spins   slow    sent    asleep  doubt   up
REQUEST          up      .       spins   up      up      up      .
SERVED           .       .       .       .       .       .       spins
NO_COMPLETION    .       .       .       .       .       .       doubt
PROVEN_SPINNING  spins   spins   .       .       .       .       .
REQUEST_DATED    unseen  spins   slow    sent    asleep  doubt   up
SAYS_SPINNING    spins   spins   spins   spins   spins   spins   .
SAYS_SLOW        slow    slow    slow    slow    slow    slow    .
SAYS_STANDBY     asleep  asleep  asleep  asleep  asleep  asleep  .
STILL_STANDBY    .       asleep  .       .       .       .       .
FALSE_STANDBY    .       spins   .       .       .       .       .
MAYBE_STANDBY    asleep  spins   .       doubt   .       .       .
SAYS_NOTHING     doubt   .       .       doubt   .       .       .
READING          .       spins   .       .       .       spins   .
STOP_SENT        .       sent    sent    sent    .       sent    .
STOP_TAKEN       .       .       .       sent    .       .       .
TAKEN_LATE       .       spins   .       sent    .       .       up
STOP_FAILED      .       .       .       spins   .       .       .
SUSPENDED        asleep  .       .       asleep  .       .       .
FOREIGN_COMMAND  .       .       .       .       asleep  doubt   .
FOREIGN_UNKNOWN  .       .       .       .       doubt   doubt   doubt
FOREIGN_USE      .       .       .       .       spins   spins   spins
FOREIGN_STOP     .       doubt   .       .       .       .       .
FOREIGN_WAITED   .       spins   .       .       spins   spins   spins
MAY_HAVE_STOPPED unseen  spins   slow    sent    asleep  doubt   up
RESUMED          .       unseen  unseen  unseen  unseen  unseen  unseen
PRESUMED         spins   .       .       .       .       .       .
"""
HEAD, *ROWS = (line.split() for line in WALK.strip().splitlines())


def test_the_walk_covers_the_table():
    assert (HEAD, [row[0] for row in ROWS]) == (list(STATES), [evidence.name for evidence in Evidence])


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row[0])
def test_every_cell(row):
    seen = Observation(Evidence[row[0]], 120.0, 115.0, route="ata")
    for state, name in zip(State, row[1:], strict=True):
        before = Spindle(state, SOUND, SLEEP, turned_s=90.0)
        after = advance(before, seen, ProbePolicy())
        assert after == before if name == "." else after.state is STATES[name] and after != before, state


@pytest.mark.parametrize(
    ("waited_s", "starts", "outcome", "until_s"),
    [
        (5.0, 8, Outcome.STOPPED, 195.0),
        (5.0, 9, Outcome.STOPPED, 110.0),  # it woke in between, and went down again
        (0.0, 8, Outcome.STOPPED, 110.0),  # it was up before the request
        (0.0, 7, Outcome.IGNORED, 110.0),
        (5.0, 7, Outcome.STOPPED, 195.0),  # its odometer stands still
    ],
)
def test_the_delay_and_the_odometer_settle_a_sleep(waited_s, starts, outcome, until_s):
    spindle = Spindle(State.ASLEEP, SOUND, SLEEP)
    for seen in (
        Observation(Evidence.REQUEST, 196.0, 195.0),
        Observation(Evidence.SERVED, 200.0, waited_s=waited_s),
        Observation(Evidence.READING, 201.0, reading={"starts": starts}),
    ):
        spindle = advance(spindle, seen, ProbePolicy())
    assert (spindle.sleep.outcome, spindle.sleep.credited_until_s) == (outcome, until_s)
