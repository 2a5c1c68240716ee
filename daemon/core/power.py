"""The power state of one disk: the states, the evidence that moves a disk between them, and the table of both.

Why there is a state machine
----------------------------
Linux does not know whether a disk spins. The service has to work that out from what it can see, and every source
can mislead. A stop command can succeed and do nothing. A USB bridge can answer "standby" for a disk that spins, or
wake the disk in order to answer. A request can be served from the drive's cache while the platters stand still.
Another program can start or stop the disk without moving any counter of requests.

A mistake costs something in either direction. If the service takes a sleeping disk for a spinning one, its next SMART
read or flush wakes the disk. If it takes a spinning disk for a sleeping one, it reports a saving that never happened.
So the service keeps "not known" apart from both, and changes a disk's state only on evidence.

The states
----------
UNSEEN       Nothing is known yet. A disk begins here, and returns here when the machine resumes from suspend.
SPINNING     The platters turn at full speed, as far as is known. The disk's own timer may stop them unseen, so
             `questions.is_known_to_spin` also looks at how old the evidence is.
SLOW         The platters turn at low RPM. That time is credited apart, and is not a sleep.
STOP_SENT    A stop command is out, and nothing shows its effect yet. A command that succeeds proves nothing.
ASLEEP       The disk has said that it is in standby, or the kernel has suspended it.
DOUBTFUL     The disk may sleep or spin. It is treated as asleep, so that nothing wakes it, but no saving is counted.
             A disk that cannot be asked spends each of its sleeps here.
SPINNING_UP  A request is waiting for a disk that may have been asleep. How long it waits shows whether it was.

An ordinary idle period goes SPINNING, STOP_SENT, ASLEEP, SPINNING_UP, and back to SPINNING.

The evidence
------------
Evidence comes from four sources, and `Evidence` lists it in that order: the kernel's counters of requests
(`activity.py` and `wake_check.py`), the disk's answers (`power_probe.py`), the service's own stop (`stopping.py`),
and other programs' commands (`foreign.py`). Answers and commands are classified in `evidence.py`. Each piece is
wrapped in an `Observation` and given to `advance`, which looks up the present state and that evidence in
`TRANSITIONS`, at the end of this file. The cell names the next state, and a function that records what was learned.
Evidence that has no cell changes nothing, so a caller need not check the state first.

How a sleep is credited
-----------------------
`Sleep` holds the facts of the present or the last sleep, and `accounts.py` turns them into credit. While the disk
sleeps, the credit reaches as far as its last answer of "standby". The wake then settles the sleep in two steps.

1. The first request ends (`record_wake`). If it waited for a spin-up, the disk slept until that request, and all of
   the time is credited. A fast request shows nothing by itself, since the drive's cache may have served it. Three fast
   ones in a row show a disk that only pretends to stop, and the credit that rested on its word is withdrawn.
2. The disk's count of starts, its odometer, is read (`record_reading`). One more start confirms a slow wake. Several,
   or any after a fast request, show that the disk had woken earlier, so the credit goes back to its last "standby".
   None, after a fast request, shows that the disk ignored the stop.

Whether the wake did harm, such as a failed request or a reset, is a separate matter, which `wake_check.py` judges.

Everything here is pure. Only `evidence.py` and `questions.py` compare states too, and all other files ask those.
"""

import math
from collections.abc import Callable
from enum import Enum, auto
from types import MappingProxyType
from typing import Any, NamedTuple

from spinwise.daemon.protocols.exchanges import Answer
from spinwise.daemon.protocols.kinds import ROUTES, ProbePolicy
from spinwise.daemon.protocols.messages import Reading, Says
from spinwise.daemon.quirks import FAST_WAKES, STRIKES, Quirks
from spinwise.learner.records import Outcome
from spinwise.learner.settings import DAY_S

SHORTEST_SPIN_UP_S = 1.25  # A request to a spinning disk does not wait this long, even in a busy second.
RETRY_ASKING_S = 30 * DAY_S  # After this time, a disk that power queries woke is given another chance.
NEW_SPIN_UP_WEIGHT = 0.2  # The share of the latest spin-up time in the running mean.


class State(Enum):
    UNSEEN = auto()
    SPINNING = auto()
    SLOW = auto()
    STOP_SENT = auto()
    ASLEEP = auto()
    DOUBTFUL = auto()
    SPINNING_UP = auto()


MAY_BE_ASLEEP = (State.ASLEEP, State.DOUBTFUL)
TURNING = (State.SPINNING, State.SLOW, State.SPINNING_UP)


class Evidence(Enum):
    # From the kernel's counters.
    REQUEST = auto()  # A read or a write has come, or the kernel is starting the disk for one.
    SERVED = auto()  # The first request after a sleep has ended.
    NO_COMPLETION = auto()  # The first request after a sleep has not ended for minutes.
    PROVEN_SPINNING = auto()  # The disk has done more than its cache could, or has just been plugged in.
    REQUEST_DATED = auto()  # The counters date the disk's latest request.
    # From the disk's answers.
    SAYS_SPINNING = auto()
    SAYS_SLOW = auto()
    SAYS_STANDBY = auto()
    STILL_STANDBY = auto()  # The disk says "standby" after a request, which its cache must have served.
    FALSE_STANDBY = auto()  # The disk says "standby" when it must be spinning.
    MAYBE_STANDBY = auto()  # The disk says "standby", and has not yet shown that its answers are true.
    SAYS_NOTHING = auto()  # The disk cannot be asked, or its answer carries no state.
    READING = auto()  # The disk has given its SMART data or log pages.
    # From the service's own stop.
    STOP_SENT = auto()
    STOP_TAKEN = auto()
    TAKEN_LATE = auto()  # The disk took the stop, but a request had ended the idle period before that was known.
    STOP_FAILED = auto()
    SUSPENDED = auto()  # The kernel has stopped the disk by runtime PM, which does not show whether the disk obeyed.
    # From other programs' commands.
    FOREIGN_COMMAND = auto()  # The commands may have woken the disk, which is about to be asked.
    FOREIGN_UNKNOWN = auto()  # The commands may have woken the disk, which cannot be asked.
    FOREIGN_USE = auto()  # The commands need spinning platters.
    FOREIGN_STOP = auto()  # A stop was sent to a disk that cannot say whether it obeyed.
    FOREIGN_WAITED = auto()  # A command waited for a spin-up.
    MAY_HAVE_STOPPED = auto()  # A command was a stop, or may have been.
    # From the machine.
    RESUMED = auto()
    PRESUMED = auto()  # The disk cannot be asked, and is of a kind that the kernel starts when the machine resumes.


class Observation(NamedTuple):
    """A piece of evidence, with the details that its kind needs."""

    evidence: Evidence
    at_s: float  # when it was seen
    since_s: float | None = None  # the earliest time at which it can have happened, if that is before `at_s`
    waited_s: float = 0.0  # how long the first request waited
    needs_platters: bool = True  # False for a request such as a bare flush, which is fast on many a sleeping disk
    answer: Answer = Answer(Says.UNKNOWN)
    reading: Reading = MappingProxyType({})
    route: str = ""  # the kind of stop that the disk took

    @property
    def earliest_s(self) -> float:
        return self.at_s if self.since_s is None else self.since_s


class Sleep(NamedTuple):
    """The time since a stop, or since the disk was found not to spin. A time that is None has not come."""

    from_s: float | None = None
    outcome: Outcome = Outcome.SPUN  # Here SPUN means that no stop of the service's began the sleep.
    credited_until_s: float | None = None  # Infinity credits all of the sleep, on trust.
    confirmed_s: float | None = None  # when the disk last said "standby"
    confirmations: int = 0  # how often it has said so
    foreign_s: float | None = None  # when another program sent a command, if the disk has not answered since
    end_s: float | None = None  # the last moment before the wake
    woke_s: float | None = None  # when the wake was first seen
    spin_up_s: float | None = None  # how long the first request waited, if it waited for a spin-up
    starts: int | None = None  # the odometer before the stop, until a reading after the wake has settled the sleep
    proven: bool = False  # More than the disk's word shows that it slept.
    # Each of these spans is a break in the service during which the disk was sent a command, and is not credited.
    unwatched: tuple[tuple[float, float], ...] = ()

    @property
    def stopped(self) -> bool:
        """True if the disk took a stop from the service, and has not been shown to have ignored it."""
        return self.outcome in (Outcome.STOPPED, Outcome.UNCONFIRMED)

    @property
    def undisturbed_until_s(self) -> float:
        """The time of the wake or of another program's command, or infinity if neither has come."""
        return min((at_s for at_s in (self.end_s, self.foreign_s) if at_s is not None), default=math.inf)

    def lasts_past(self, at_s: float) -> bool:
        if self.from_s is None:
            return False
        return self.from_s >= at_s or self.end_s is None or self.end_s > at_s

    def credited_s(self, from_s: float, to_s: float) -> float:
        """How much of the time between these two the disk is shown to have slept."""
        if self.credited_until_s is None or self.outcome not in (Outcome.STOPPED, Outcome.SPUN):
            return 0.0
        to_s = min(to_s, self.credited_until_s)
        unwatched_s = sum(max(min(end_s, to_s) - max(start_s, from_s), 0.0) for start_s, end_s in self.unwatched)
        return max(to_s - from_s - unwatched_s, 0.0)


class Spindle(NamedTuple):
    """All that the evidence has shown of one disk. Only the functions in this file make a changed copy of it."""

    state: State
    quirks: Quirks
    sleep: Sleep = Sleep()  # the present sleep, or else the last
    starts: int | None = None  # the odometer, if it has been read since the disk last started
    slow_s: float = 0.0  # all the time that the disk has been shown to be slow
    # `questions.last_spinning_s` combines the next three.
    turned_s: float | None = None  # when an answer, a reading or a spin-up last showed that the platters turn
    used_s: float | None = None  # the earliest time for the last request, unless a stop may have followed it
    doubted_s: float | None = None  # The disk may have been stopped up to this time, so older evidence is ignored.

    @property
    def wake_is_presumed(self) -> bool:
        """True if the disk slept, and only a fast request suggests that it woke."""
        sleep = self.sleep
        if sleep.from_s is None or not (sleep.stopped or sleep.confirmations):
            return False
        return self.turned_s is None or self.turned_s <= sleep.from_s

    @property
    def stop_counts(self) -> bool:
        """True if the present or last sleep began with a stop that belongs in the disk's total of stops."""
        return self.sleep.stopped and self.state is not State.STOP_SENT


def advance(spindle: Spindle, seen: Observation, probe: ProbePolicy) -> Spindle:
    if record := IN_ANY_STATE.get(seen.evidence):
        return record(spindle, seen, probe)
    if (cell := TRANSITIONS.get((spindle.state, seen.evidence))) is None:
        return spindle
    state, record = cell
    return record(spindle, seen, probe)._replace(state=state)


def has_woken(before: Spindle, after: Spindle) -> bool:
    return before.state in MAY_BE_ASLEEP and after.state in TURNING


def has_stop_ended(before: Spindle, after: Spindle) -> bool:
    """True if the evidence between the two has shown what came of a stop."""
    return before.state is State.STOP_SENT and after.state is not State.STOP_SENT


def has_slowed(before: Spindle, after: Spindle) -> bool:
    return before.state is not State.SLOW and after.state is State.SLOW


def has_sped_up(before: Spindle, after: Spindle) -> bool:
    return before.state is State.SLOW and after.state is State.SPINNING


def with_quirks(spindle: Spindle, **fields: Any) -> Spindle:
    return spindle._replace(quirks=spindle.quirks._replace(**fields))


def unseen(quirks: Quirks) -> Spindle:
    return Spindle(State.UNSEEN, quirks)


def recalled(spindle: Spindle, sleep: Sleep, confirmed: bool) -> Spindle:
    """The disk in a sleep that an earlier run of the service was watching."""
    return spindle._replace(state=State.ASLEEP if confirmed else State.DOUBTFUL, sleep=sleep)


def as_if_confirmed(spindle: Spindle, now_s: float) -> Spindle:
    """The disk as `status` shows it, where a state lasts until there is evidence that it has ended."""
    if spindle.state is State.SLOW:
        return _with_slow_time(spindle, now_s)
    if spindle.state is State.ASLEEP and spindle.sleep.confirmations:
        return _with_sleep(spindle, credited_until_s=now_s)
    return spindle


def _with_sleep(spindle: Spindle, **fields: Any) -> Spindle:
    return spindle._replace(sleep=spindle.sleep._replace(**fields))


def _with_new_sleep(spindle: Spindle, sleep: Sleep) -> Spindle:
    return spindle._replace(sleep=sleep, starts=None, turned_s=None)


def _with_credit_until(spindle: Spindle, limit_s: float | None) -> Spindle:
    """Cuts the sleep's credit back to this time. None leaves no credit."""
    until_s = spindle.sleep.credited_until_s
    if until_s is None or limit_s is None:
        return _with_sleep(spindle, credited_until_s=None)
    return _with_sleep(spindle, credited_until_s=min(until_s, limit_s))


def _with_slow_time(spindle: Spindle, until_s: float) -> Spindle:
    """Counts the time since the disk last said that it is slow."""
    if spindle.turned_s is None:
        return spindle
    return spindle._replace(slow_s=spindle.slow_s + max(until_s - spindle.turned_s, 0.0))


# In any state.


def record_use(spindle: Spindle, seen: Observation, probe: ProbePolicy) -> Spindle:
    if spindle.doubted_s is not None and spindle.doubted_s >= seen.at_s:
        # The request and a possible stop were seen at one look, and the stop may have been the later of the two.
        return spindle._replace(used_s=None)
    if seen.since_s is None:
        return spindle._replace(used_s=seen.at_s)
    # The request was seen late. It may have ended just after the last look, and the disk may have stopped since.
    return spindle._replace(used_s=seen.since_s, doubted_s=seen.at_s)


def record_possible_stop(spindle: Spindle, seen: Observation, probe: ProbePolicy) -> Spindle:
    """Another program may have stopped the disk, so earlier evidence that it spins is ignored."""
    return spindle._replace(used_s=None, doubted_s=seen.at_s)


# While the disk turns.


def record_nothing(spindle: Spindle, seen: Observation, probe: ProbePolicy) -> Spindle:
    return spindle


def record_turning(spindle: Spindle, seen: Observation, probe: ProbePolicy) -> Spindle:
    asked_after_doubt = spindle.doubted_s is not None and seen.at_s >= spindle.doubted_s
    if seen.evidence is Evidence.SAYS_SPINNING and asked_after_doubt:
        return spindle._replace(turned_s=seen.at_s, doubted_s=None)
    return spindle._replace(turned_s=seen.at_s)


def record_slow_time(spindle: Spindle, seen: Observation, probe: ProbePolicy) -> Spindle:
    """Only a request or a command ends low RPM, and both are seen, so the disk has been slow since its last answer."""
    return _with_slow_time(spindle, seen.earliest_s)._replace(turned_s=seen.at_s)


def record_lie(spindle: Spindle, seen: Observation, probe: ProbePolicy) -> Spindle:
    return with_quirks(spindle, truthful=False)


def record_doubt(spindle: Spindle, seen: Observation, probe: ProbePolicy) -> Spindle:
    return spindle._replace(turned_s=None)


def record_found_asleep(spindle: Spindle, seen: Observation, probe: ProbePolicy) -> Spindle:
    """Something other than the service has stopped the disk."""
    until_s = math.inf if probe.on_trust else seen.at_s
    return _with_new_sleep(spindle, Sleep(seen.at_s, credited_until_s=until_s, confirmations=1))


def record_unknown(spindle: Spindle, seen: Observation, probe: ProbePolicy) -> Spindle:
    """The disk may have slept, but nothing shows it, so this sleep has no length."""
    return _with_new_sleep(spindle, Sleep(seen.at_s, end_s=seen.at_s, woke_s=seen.at_s))


def record_cached_request(spindle: Spindle, seen: Observation, probe: ProbePolicy) -> Spindle:
    """The cache explains the last fast request, so that request no longer counts against the disk."""
    spindle = with_quirks(spindle, fast_wakes=max(spindle.quirks.fast_wakes - 1, 0))
    return record_confirmation(spindle, seen, probe)


def record_reading(spindle: Spindle, seen: Observation, probe: ProbePolicy) -> Spindle:
    """The odometer before and after a sleep shows whether the disk stopped, and whether it woke in between."""
    before, after = spindle.sleep.starts, seen.reading.get("starts")
    quirks = spindle.quirks.after_reading(seen.reading, seen.at_s)
    spindle = _with_sleep(spindle, starts=None)._replace(quirks=quirks, starts=after, turned_s=seen.at_s)
    if before is None or after is None or after < before or not spindle.sleep.stopped:
        return spindle
    if after > before:
        return _with_counted_starts(spindle, after - before)
    if spindle.sleep.spin_up_s is not None:  # A request waited for a spin-up, so it is the odometer that is wrong.
        return with_quirks(spindle, counts_starts=False)
    if quirks.counts_starts is False or probe.on_trust:
        return spindle
    if not quirks.pretends:  # Otherwise `record_wake` has counted this failure already.
        spindle = with_quirks(spindle, failures=quirks.failures + 1)
    spindle = with_quirks(spindle, obeys=False, fast_wakes=min(quirks.fast_wakes + 1, FAST_WAKES))
    return _with_sleep(spindle, outcome=Outcome.IGNORED)


def _with_counted_starts(spindle: Spindle, starts: int) -> Spindle:
    sleep = spindle.sleep
    spindle = with_quirks(spindle, obeys=True, failures=0, fast_wakes=0, counts_starts=True)
    spindle = _with_sleep(spindle, outcome=Outcome.STOPPED, proven=True)
    if starts == 1 and sleep.spin_up_s is not None:  # The only start was the one that the request waited for.
        return _with_sleep(spindle, credited_until_s=sleep.end_s, unwatched=())
    return _with_sleep(spindle, credited_until_s=sleep.confirmed_s)


# From a stop to a sleep.


def record_stop_sent(spindle: Spindle, seen: Observation, probe: ProbePolicy) -> Spindle:
    """The stop counts as failed until the disk has answered it."""
    if spindle.state is State.SLOW:
        spindle = record_slow_time(spindle, seen, probe)
    return spindle._replace(sleep=Sleep(seen.at_s, Outcome.FAILED))


def record_stop_taken(spindle: Spindle, seen: Observation, probe: ProbePolicy) -> Spindle:
    quirks = spindle.quirks
    spindle = with_quirks(spindle, route=seen.route, stops_unread=quirks.stops_unread + 1)
    if ROUTES[seen.route].family == "ata":
        spindle = with_quirks(spindle, takes_ata=True)
    else:
        spindle = with_quirks(spindle, takes_ata=bool(quirks.takes_ata), takes_scsi=True)
    if quirks.asking_wakes and seen.at_s >= quirks.judged_s + RETRY_ASKING_S:
        spindle = with_quirks(spindle, asking_wakes=None, ask_strikes=STRIKES - 1)
    return _with_new_sleep(spindle, Sleep(seen.at_s, Outcome.UNCONFIRMED, starts=spindle.starts))


def record_taken_late(spindle: Spindle, seen: Observation, probe: ProbePolicy) -> Spindle:
    return _with_sleep(spindle, outcome=Outcome.UNCONFIRMED)


def record_failure(spindle: Spindle, seen: Observation, probe: ProbePolicy) -> Spindle:
    """A stop that failed may still have reached the disk, so nothing is known of its platters."""
    return with_quirks(spindle, failures=spindle.quirks.failures + 1)._replace(starts=None, turned_s=None)


def record_ignored(spindle: Spindle, seen: Observation, probe: ProbePolicy) -> Spindle:
    """The disk turns just after its stop. It has ignored the stop, or the power query has woken it."""
    if seen.answer.waited or probe.bridged:
        spindle = _with_query_suspected(spindle, seen)
    if not seen.answer.waited:
        spindle = with_quirks(spindle, obeys=False)
    spindle = with_quirks(spindle, failures=spindle.quirks.failures + 1)
    return record_turning(_with_sleep(spindle, outcome=Outcome.IGNORED), seen, probe)


def record_confirmation(spindle: Spindle, seen: Observation, probe: ProbePolicy) -> Spindle:
    sleep = spindle.sleep
    if not (sleep.stopped or sleep.confirmations):
        return record_found_asleep(spindle, seen, probe)
    if sleep.confirmations and seen.evidence is Evidence.SAYS_STANDBY:
        # The disk still sleeps, so neither the last power query nor another program's command since has woken it.
        spindle = with_quirks(spindle, ask_strikes=0)
        if sleep.foreign_s is not None:
            spindle = with_quirks(spindle, monitor_wakes=0)
    if sleep.outcome is Outcome.UNCONFIRMED:
        spindle = _with_sleep(spindle, outcome=Outcome.STOPPED)
        if not spindle.quirks.fast_wakes:  # Otherwise the disk's word is under suspicion, and only a wake clears it.
            spindle = with_quirks(spindle, obeys=True, failures=0)
    if spindle.quirks.self_test_until_s is not None:  # No self-test runs on a disk that sleeps.
        spindle = with_quirks(spindle, self_test_until_s=None)
    return _with_sleep(
        spindle,
        credited_until_s=math.inf if probe.on_trust else seen.at_s,
        confirmed_s=seen.at_s,
        confirmations=sleep.confirmations + 1,
        foreign_s=None,
        end_s=None,
    )


# While the disk sleeps, or may.


def record_foreign_command(spindle: Spindle, seen: Observation, probe: ProbePolicy) -> Spindle:
    """No time after the command is credited, unless the disk says again that it sleeps."""
    if spindle.sleep.foreign_s is None:
        spindle = _with_sleep(spindle, foreign_s=seen.earliest_s)
    return _with_credit_until(spindle, seen.earliest_s)


def record_monitor_wake(spindle: Spindle, seen: Observation, probe: ProbePolicy) -> Spindle:
    """Another program's command has woken the disk."""
    spindle = with_quirks(spindle, monitor_wakes=min(spindle.quirks.monitor_wakes + 1, STRIKES), judged_s=seen.at_s)
    return record_end(spindle, seen, probe)


def record_monitor_wait(spindle: Spindle, seen: Observation, probe: ProbePolicy) -> Spindle:
    """A command that waits for a spin-up proves the sleep before it, as a request does."""
    spindle = record_monitor_wake(spindle, seen, probe)
    if spindle.sleep.stopped:
        spindle = _with_sleep(spindle, outcome=Outcome.STOPPED)
    until_s = spindle.sleep.undisturbed_until_s
    return _with_sleep(spindle, credited_until_s=until_s, confirmed_s=until_s, proven=True)._replace(turned_s=seen.at_s)


def record_found_awake(spindle: Spindle, seen: Observation, probe: ProbePolicy) -> Spindle:
    """The disk turns, and no request has come. Another program woke it, or it woke by itself, or the query woke it."""
    sleep, spindle = spindle.sleep, record_turning(spindle, seen, probe)
    if sleep.foreign_s is not None:
        return record_monitor_wake(spindle, seen._replace(since_s=sleep.foreign_s), probe)
    if spindle.quirks.query_is_suspect and (seen.answer.waited or sleep.confirmations):
        # The disk stayed down for as long as it was not asked.
        spindle = with_quirks(spindle, asking_wakes=True, judged_s=seen.at_s)
    woke_after_first_query = probe.bridged and sleep.stopped and sleep.confirmations <= 1
    if seen.answer.waited or woke_after_first_query:
        spindle = _with_query_suspected(spindle, seen)
    return _with_credit_until(spindle, sleep.confirmed_s)


def _with_query_suspected(spindle: Spindle, seen: Observation) -> Spindle:
    """The service's own power query may have woken the disk."""
    quirks = spindle.quirks
    if quirks.asking_wakes is False and not seen.answer.waited:
        # Power queries were shown not to wake this disk, so only a slow answer counts against them.
        return spindle
    spindle = with_quirks(spindle, ask_strikes=quirks.ask_strikes + 1, judged_s=seen.at_s)
    if seen.answer.waited and spindle.quirks.ask_strikes >= STRIKES:
        return with_quirks(spindle, asking_wakes=True)
    return spindle


# The wake.


def record_end(spindle: Spindle, seen: Observation, probe: ProbePolicy) -> Spindle:
    end_s = spindle.sleep.end_s
    spindle = _with_sleep(spindle, woke_s=seen.at_s, end_s=seen.earliest_s if end_s is None else end_s)
    return _with_credit_until(spindle, seen.earliest_s)


def record_wake(spindle: Spindle, seen: Observation, probe: ProbePolicy) -> Spindle:
    """The first request after a sleep has ended."""
    waited_for_spin_up = seen.waited_s >= SHORTEST_SPIN_UP_S
    if spindle.quirks.query_is_suspect and spindle.sleep.stopped:
        # The disk was not asked during this sleep. If it stayed down this time, it was the queries that woke it before.
        strikes = STRIKES if waited_for_spin_up else 0
        spindle = with_quirks(spindle, asking_wakes=waited_for_spin_up, ask_strikes=strikes, judged_s=seen.at_s)
    if waited_for_spin_up:
        return _with_slow_wake(spindle, seen)
    should_have_waited = spindle.sleep.stopped and spindle.sleep.foreign_s is None and seen.needs_platters
    if should_have_waited and not probe.on_trust:
        return _with_fast_wake(spindle, seen)
    return spindle


def _with_slow_wake(spindle: Spindle, seen: Observation) -> Spindle:
    """The request waited for a spin-up, which proves the sleep before it."""
    if spindle.sleep.stopped:
        mean_s = spindle.quirks.spin_up_s or seen.waited_s
        mean_s += NEW_SPIN_UP_WEIGHT * (seen.waited_s - mean_s)
        spindle = with_quirks(spindle, obeys=True, failures=0, fast_wakes=0, monitor_wakes=0, spin_up_s=mean_s)
        spindle = _with_sleep(spindle, outcome=Outcome.STOPPED, proven=True)
    # After another program's command the disk may have spun and gone down again. Only its odometer can rule that out.
    spindle = _with_sleep(spindle, credited_until_s=spindle.sleep.undisturbed_until_s, spin_up_s=seen.waited_s)
    return spindle._replace(turned_s=seen.at_s)


def _with_fast_wake(spindle: Spindle, seen: Observation) -> Spindle:
    """The drive's cache may serve one request at once, but it does not explain several wakes in a row."""
    spindle = with_quirks(spindle, fast_wakes=min(spindle.quirks.fast_wakes + 1, FAST_WAKES))
    if not spindle.quirks.pretends:
        return spindle
    spindle = with_quirks(spindle, obeys=False, failures=spindle.quirks.failures + 1)
    return _with_sleep(spindle, outcome=Outcome.UNCONFIRMED)._replace(turned_s=seen.at_s)


Record = Callable[[Spindle, Observation, ProbePolicy], Spindle]
S, E = State, Evidence

# This evidence changes no state. It changes how recently the disk is known to have been spinning.
IN_ANY_STATE: dict[Evidence, Record] = {E.REQUEST_DATED: record_use, E.MAY_HAVE_STOPPED: record_possible_stop}

# fmt: off
TRANSITIONS: dict[tuple[State, Evidence], tuple[State, Record]] = {
    (S.UNSEEN,      E.REQUEST):         (S.SPINNING_UP, record_unknown),
    (S.UNSEEN,      E.PROVEN_SPINNING): (S.SPINNING,    record_turning),
    (S.UNSEEN,      E.SAYS_SPINNING):   (S.SPINNING,    record_turning),
    (S.UNSEEN,      E.SAYS_SLOW):       (S.SLOW,        record_turning),
    (S.UNSEEN,      E.SAYS_STANDBY):    (S.ASLEEP,      record_found_asleep),
    (S.UNSEEN,      E.MAYBE_STANDBY):   (S.ASLEEP,      record_unknown),  # Leaving the disk alone does no harm.
    (S.UNSEEN,      E.SAYS_NOTHING):    (S.DOUBTFUL,    record_unknown),
    (S.UNSEEN,      E.SUSPENDED):       (S.ASLEEP,      record_unknown),
    (S.UNSEEN,      E.PRESUMED):        (S.SPINNING,    record_nothing),

    (S.SPINNING,    E.PROVEN_SPINNING): (S.SPINNING,    record_turning),
    (S.SPINNING,    E.SAYS_SPINNING):   (S.SPINNING,    record_turning),
    (S.SPINNING,    E.SAYS_SLOW):       (S.SLOW,        record_turning),
    (S.SPINNING,    E.SAYS_STANDBY):    (S.ASLEEP,      record_found_asleep),
    (S.SPINNING,    E.STILL_STANDBY):   (S.ASLEEP,      record_cached_request),
    (S.SPINNING,    E.FALSE_STANDBY):   (S.SPINNING,    record_lie),
    (S.SPINNING,    E.MAYBE_STANDBY):   (S.SPINNING,    record_doubt),
    (S.SPINNING,    E.READING):         (S.SPINNING,    record_reading),
    (S.SPINNING,    E.STOP_SENT):       (S.STOP_SENT,   record_stop_sent),
    (S.SPINNING,    E.TAKEN_LATE):      (S.SPINNING,    record_taken_late),
    (S.SPINNING,    E.FOREIGN_STOP):    (S.DOUBTFUL,    record_unknown),
    (S.SPINNING,    E.FOREIGN_WAITED):  (S.SPINNING,    record_turning),
    (S.SPINNING,    E.RESUMED):         (S.UNSEEN,      record_unknown),

    (S.SLOW,        E.REQUEST):         (S.SPINNING,    record_slow_time),
    (S.SLOW,        E.SAYS_SPINNING):   (S.SPINNING,    record_turning),
    (S.SLOW,        E.SAYS_SLOW):       (S.SLOW,        record_slow_time),
    (S.SLOW,        E.SAYS_STANDBY):    (S.ASLEEP,      record_found_asleep),
    (S.SLOW,        E.STOP_SENT):       (S.STOP_SENT,   record_stop_sent),
    (S.SLOW,        E.RESUMED):         (S.UNSEEN,      record_unknown),

    (S.STOP_SENT,   E.REQUEST):         (S.SPINNING_UP, record_end),
    (S.STOP_SENT,   E.STOP_SENT):       (S.STOP_SENT,   record_stop_sent),  # The next kind of stop is tried.
    (S.STOP_SENT,   E.STOP_TAKEN):      (S.STOP_SENT,   record_stop_taken),
    (S.STOP_SENT,   E.TAKEN_LATE):      (S.STOP_SENT,   record_taken_late),
    (S.STOP_SENT,   E.STOP_FAILED):     (S.SPINNING,    record_failure),
    (S.STOP_SENT,   E.SAYS_SPINNING):   (S.SPINNING,    record_ignored),
    (S.STOP_SENT,   E.SAYS_SLOW):       (S.SLOW,        record_ignored),  # standby_y is not a stop.
    (S.STOP_SENT,   E.SAYS_STANDBY):    (S.ASLEEP,      record_confirmation),
    (S.STOP_SENT,   E.MAYBE_STANDBY):   (S.DOUBTFUL,    record_nothing),
    (S.STOP_SENT,   E.SAYS_NOTHING):    (S.DOUBTFUL,    record_nothing),
    (S.STOP_SENT,   E.SUSPENDED):       (S.ASLEEP,      record_nothing),  # Only the wake can prove the sleep.
    (S.STOP_SENT,   E.RESUMED):         (S.UNSEEN,      record_unknown),

    (S.ASLEEP,      E.REQUEST):         (S.SPINNING_UP, record_end),
    (S.ASLEEP,      E.SAYS_SPINNING):   (S.SPINNING,    record_found_awake),
    (S.ASLEEP,      E.SAYS_SLOW):       (S.SLOW,        record_found_awake),
    (S.ASLEEP,      E.SAYS_STANDBY):    (S.ASLEEP,      record_confirmation),
    (S.ASLEEP,      E.FOREIGN_COMMAND): (S.ASLEEP,      record_foreign_command),
    (S.ASLEEP,      E.FOREIGN_UNKNOWN): (S.DOUBTFUL,    record_foreign_command),
    (S.ASLEEP,      E.FOREIGN_USE):     (S.SPINNING,    record_monitor_wake),
    (S.ASLEEP,      E.FOREIGN_WAITED):  (S.SPINNING,    record_monitor_wait),
    (S.ASLEEP,      E.RESUMED):         (S.UNSEEN,      record_unknown),

    (S.DOUBTFUL,    E.REQUEST):         (S.SPINNING_UP, record_end),
    (S.DOUBTFUL,    E.SAYS_SPINNING):   (S.SPINNING,    record_found_awake),
    (S.DOUBTFUL,    E.SAYS_SLOW):       (S.SLOW,        record_found_awake),
    (S.DOUBTFUL,    E.SAYS_STANDBY):    (S.ASLEEP,      record_confirmation),
    (S.DOUBTFUL,    E.READING):         (S.SPINNING,    record_reading),  # A user has ordered a stop.
    (S.DOUBTFUL,    E.STOP_SENT):       (S.STOP_SENT,   record_stop_sent),
    (S.DOUBTFUL,    E.FOREIGN_COMMAND): (S.DOUBTFUL,    record_foreign_command),
    (S.DOUBTFUL,    E.FOREIGN_UNKNOWN): (S.DOUBTFUL,    record_foreign_command),
    (S.DOUBTFUL,    E.FOREIGN_USE):     (S.SPINNING,    record_monitor_wake),
    (S.DOUBTFUL,    E.FOREIGN_WAITED):  (S.SPINNING,    record_monitor_wait),
    (S.DOUBTFUL,    E.RESUMED):         (S.UNSEEN,      record_unknown),

    (S.SPINNING_UP, E.SERVED):          (S.SPINNING,    record_wake),
    (S.SPINNING_UP, E.NO_COMPLETION):   (S.DOUBTFUL,    record_nothing),
    (S.SPINNING_UP, E.TAKEN_LATE):      (S.SPINNING_UP, record_taken_late),
    (S.SPINNING_UP, E.FOREIGN_UNKNOWN): (S.DOUBTFUL,    record_foreign_command),
    (S.SPINNING_UP, E.FOREIGN_USE):     (S.SPINNING,    record_monitor_wake),  # Runtime PM started the disk for it.
    (S.SPINNING_UP, E.FOREIGN_WAITED):  (S.SPINNING,    record_monitor_wait),
    (S.SPINNING_UP, E.RESUMED):         (S.UNSEEN,      record_unknown),
}
# fmt: on
