"""What a disk has been shown to do, kept across restarts. None means that it has not been shown either way."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from spinwise.daemon.log.format import QUIRKS
from spinwise.daemon.protocols.kinds import ROUTES
from spinwise.daemon.protocols.messages import Reading
from spinwise.learner.settings import DAY_S
from spinwise.learner.state import by_keys

STRIKES = 2  # Nothing is held against a disk on one observation.
FAST_WAKES = 3  # One fast request shows nothing, since the drive's cache may have served it.
REMEMBERED_DAYS = 60.0  # The cycles that a disk makes by itself are averaged over this long.
# Of these parts of a reading, the first two are true only for the moment, and `docks.py` keeps the third.
_NOT_KEPT = ("self_testing", "self_test_left", "serial")
_OWN_TIMERS = ("apm", "idle_b_s", "standby_s")  # After a change to these, the disk's earlier cycles predict nothing.
# `spinwise clear` forgets these.
_OWN_CYCLES = ("own_starts", "own_head_loads", "watched_days")
_FAULTS = (
    *("obeys", "failures", "fast_wakes", "asking_wakes", "ask_strikes", "monitor_wakes", "harm", "slow_failures"),
    *("self_test_until_s", "failed_trials", "missing_at_stop"),
)


class Quirks(NamedTuple):
    bus: str = ""  # What was shown on one bus says nothing of another.
    # How the disk is stopped.
    takes_ata: bool | None = None
    takes_scsi: bool | None = None
    route: str | None = None  # the kind of the last stop that the disk took
    on_trial: str | None = None  # the kind of stop that may have reached the disk, until its trial has ended
    passed_trials: dict[str, int] | None = None  # for each kind of stop, the size of the group that it was tried in
    failed_trials: dict[str, str] | None = None  # for each kind of stop, what went wrong
    obeys: bool | None = None  # The disk really stops when it takes the command.
    failures: int = 0  # how many stops in a row did nothing
    fast_wakes: int = 0  # how many sleeps in a row ended in a request that did not wait
    counts_starts: bool | None = None  # The odometer moves when the disk starts.
    harm: str | None = None  # what went wrong in a wake. The disk is not stopped until its owner clears this.
    missing_at_stop: int | None = None  # the members that its array lacked at the last stop, until the wake is judged
    spin_up_s: float | None = None  # a running mean of the measured spin-up times
    slow_failures: int = 0  # how many times in a row the disk did not slow when told to
    # How the disk is asked for its power state.
    dialect: str | None = None
    truthful: bool | None = None  # The disk does not say "standby" when it must be spinning.
    reports_standby: bool | None = None  # The disk has reported standby in SCSI, which has no word for "spinning".
    asking_wakes: bool | None = None
    ask_strikes: int = 0  # how many wakes in a row a power query may have caused
    monitor_wakes: int = 0  # how many wakes in a row another program's commands caused
    judged_s: float = 0.0  # when either of those two counts last rose
    # Self-tests.
    self_test_until_s: float | None = None  # Another program may have begun a test that lasts until this time.
    self_test_stuck_s: float | None = None  # From this time on, a test that is "about to end" is taken to have ended.
    # What the disk has said of itself.
    log_pages: tuple[int, ...] = ()  # Each run of the service reads these anew.
    identified: bool = False
    rpm: int | None = None
    inches: float | None = None
    rated_cycles: int | None = None
    rated_head_loads: int | None = None
    read_at_s: float | None = None
    temperature_c: int | None = None
    passed: bool | None = None  # The disk has passed its own SMART health check.
    starts: int | None = None
    head_loads: int | None = None
    hours: int | None = None
    power_cycles: int | None = None
    head_loads_normalised: int | None = None  # the disk's own gauges of wear, which fall from 100 or 200
    starts_normalised: int | None = None
    helium: bool | None = None
    apm: int | None = None  # the APM level, or APM_DISABLED
    smart_enabled: bool | None = None
    reallocated: int | None = None
    pending: int | None = None
    uncorrectable: int | None = None
    crc_errors: int | None = None
    grown_defects: int | None = None
    has_idle_c: bool | None = None
    conditions_enabled: bool | None = None  # This is also None if the disk has no extended power conditions.
    idle_c_default_s: float | None = None
    idle_c_recovery_s: float | None = None
    idle_b_s: float | None = None  # This and the next two are the disk's own timers as they are now, or 0 if off.
    idle_c_s: float | None = None
    standby_s: float | None = None
    # The cycles that the disk made by itself, and in how long.
    own_starts: float = 0.0
    own_head_loads: float = 0.0
    watched_days: float = 0.0
    stops_unread: int = 0  # how many stops the service has made since the odometer was last read

    @property
    def pretends(self) -> bool:
        """True if the disk takes the stop, or even says that it has stopped, and keeps turning."""
        return self.fast_wakes >= FAST_WAKES

    @property
    def monitored(self) -> bool:
        """True if another program's commands keep waking the disk."""
        return self.monitor_wakes >= STRIKES

    @property
    def query_is_suspect(self) -> bool:
        """True if power queries may be what wakes the disk. A sleep in which it is not asked will settle that."""
        return self.ask_strikes >= STRIKES and self.asking_wakes is None

    @property
    def stopped_by_scsi(self) -> bool:
        """True if the last stop that the disk took was a SCSI one."""
        return self.route in ROUTES and ROUTES[self.route].family == "scsi"

    @property
    def bans(self) -> tuple[object, ...]:
        """What must not be lost in a power cut, since forgetting it could harm the disk's data."""
        return self.harm, self.failed_trials

    def stored(self) -> dict[str, Any]:
        return by_keys(self, QUIRKS)

    def shown(self) -> dict[str, Any]:
        """The record as `status --json` publishes it."""
        return self.stored() | {"restarts": True if self.stopped_by_scsi else None}

    def after_reading(self, reading: Reading, at_s: float) -> "Quirks":
        told = {key: value for key, value in reading.items() if value is not None and key not in _NOT_KEPT}
        if self._has_run_elsewhere(told.get("power_cycles")):
            told["stops_unread"] = 0
        elif told.keys() & {"starts", "head_loads"}:
            told |= self._own_cycles(told.get("starts"), told.get("head_loads"), at_s)
        if any(getattr(self, key) not in (None, told[key]) for key in told.keys() & _OWN_TIMERS):
            told |= dict.fromkeys(_OWN_CYCLES, 0.0)
        if told.keys() & {"starts", "head_loads", "temperature_c", "passed"}:
            told["read_at_s"] = at_s
        return self._replace(**told, identified=True)

    def forgiven(self) -> "Quirks":
        """The record without its faults. What the disk is, how far it has run and how to talk to it all stay."""
        # The owner may have changed a timer that the disk does not state, so its own cycles are counted anew.
        return self._replace(**{key: self._field_defaults[key] for key in (*_FAULTS, *_OWN_CYCLES)})

    def _has_run_elsewhere(self, power_cycles: int | None) -> bool:
        """True if the disk has been switched on and off unread. Those cycles say nothing of its habits here."""
        return power_cycles is not None and self.power_cycles is not None and power_cycles > self.power_cycles + 1

    def _own_cycles(self, starts: int | None, head_loads: int | None, at_s: float) -> dict[str, Any]:
        """Counts the cycles that were not the service's stops."""

        def own(before: int | None, after: int | None) -> int:
            return 0 if before is None or after is None or after < before else after - before - self.stops_unread

        days = self.watched_days + (0.0 if self.read_at_s is None else (at_s - self.read_at_s) / DAY_S)
        kept = min(REMEMBERED_DAYS / days, 1.0) if days > 0 else 1.0
        return {
            "own_starts": max(self.own_starts + own(self.starts, starts), 0) * kept,
            "own_head_loads": max(self.own_head_loads + own(self.head_loads, head_loads), 0) * kept,
            "watched_days": days * kept,
            "stops_unread": 0,
        }


def quirks_of(stored: Mapping[str, Any], bus: str) -> Quirks:
    shown = Quirks(**{key: value for key, value in stored.items() if key in QUIRKS})
    if shown.asking_wakes and shown.ask_strikes < STRIKES:  # Format 1 took one observation for proof.
        shown = shown._replace(asking_wakes=None, ask_strikes=1)
    return shown if shown.bus == bus else Quirks(bus)
