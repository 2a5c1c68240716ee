"""What a disk has been shown to do, kept across restarts. None means that it has not been shown either way."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from spinwise.daemon.log.format import QUIRKS
from spinwise.daemon.protocols.messages import Reading
from spinwise.learner.settings import DAY_S
from spinwise.learner.state import by_keys

STRIKES = 2  # nothing is held against a disk on one observation
FAST_WAKES = 3  # one fast request shows nothing, since the drive's cache may have served it
REMEMBERED_DAYS = 60.0  # of the cycles that a disk makes by itself
_PASSING = ("self_testing", "self_test_left")
_OWN_TIMERS = ("apm", "idle_b_s", "standby_s")  # after a change, how often it parked or stopped before says nothing
_FAULTS = (
    *("obeys", "failures", "fast_wakes", "asking_wakes", "ask_strikes", "monitor_wakes", "harm", "slow_failures"),
    "self_test_until_s",
)


class Quirks(NamedTuple):
    bus: str = ""  # what was shown on one bus says nothing of another
    takes_ata: bool | None = None
    takes_scsi: bool | None = None
    restarts: bool | None = None  # after a SCSI stop, without help
    route: str | None = None  # of the last stop that it took
    dialect: str | None = None  # in which it answers for its power state
    truthful: bool | None = None  # does not say "standby" when it must be spinning
    reports_standby: bool | None = None  # where the dialect has no word for "spinning"
    obeys: bool | None = None  # really stops when it takes the command
    failures: int = 0  # stops in a row that did nothing
    fast_wakes: int = 0  # in a row
    counts_starts: bool | None = None  # its odometer moves when it starts
    asking_wakes: bool | None = None
    ask_strikes: int = 0  # wakes in a row that a question may have caused
    monitor_wakes: int = 0  # wakes in a row that somebody else's commands caused
    judged_s: float = 0.0  # when the last of either was
    harm: str | None = None  # what went wrong in a wake. It is not stopped until its owner clears this
    spin_up_s: float | None = None  # a running mean of those measured
    slow_failures: int = 0  # times in a row that it did not slow when told to
    self_test_until_s: float | None = None  # another program may have begun one that lasts until then
    self_test_stuck_s: float | None = None  # from then on, a test that is "about to end" has ended
    # What it has said of itself.
    log_pages: tuple[int, ...] = ()  # read anew by each service
    identified: bool = False
    rpm: int | None = None
    inches: float | None = None
    rated_cycles: int | None = None
    rated_head_loads: int | None = None
    read_at_s: float | None = None
    temperature_c: int | None = None
    passed: bool | None = None
    starts: int | None = None
    head_loads: int | None = None
    hours: int | None = None
    power_cycles: int | None = None
    head_loads_normalised: int | None = None  # its own gauges, which fall from 100 or 200
    starts_normalised: int | None = None
    helium: bool | None = None
    apm: int | None = None  # its level, or APM_DISABLED
    smart_enabled: bool | None = None
    reallocated: int | None = None
    pending: int | None = None
    uncorrectable: int | None = None
    crc_errors: int | None = None
    grown_defects: int | None = None
    has_idle_c: bool | None = None
    conditions_enabled: bool | None = None  # None also if it has no extended power conditions
    idle_c_default_s: float | None = None
    idle_c_recovery_s: float | None = None
    idle_b_s: float | None = None  # this and the next two are its own timers as they are now. 0: off
    idle_c_s: float | None = None
    standby_s: float | None = None
    # The cycles that it made by itself, and in how long.
    own_starts: float = 0.0
    own_head_loads: float = 0.0
    watched_days: float = 0.0
    stops_unread: int = 0  # ours, since its odometer was last read

    @property
    def pretends(self) -> bool:
        """It says that it has stopped, or takes the command, and keeps turning."""
        return self.fast_wakes >= FAST_WAKES

    @property
    def monitored(self) -> bool:
        return self.monitor_wakes >= STRIKES

    @property
    def on_trial(self) -> bool:
        """A bridge that wakes its disk when asked looks like a disk that will not stay down, until it is not asked."""
        return self.ask_strikes >= STRIKES and self.asking_wakes is None

    @property
    def safe_to_ask(self) -> bool:
        return not (self.asking_wakes or self.on_trial)

    @property
    def askable(self) -> bool:
        """Whether a question to the resting disk is harmless, and its answer tells something."""
        mute = self.truthful is None and self.route is not None  # it has spun and been stopped, and never answered
        silent = mute or (self.dialect == "scsi" and not self.reports_standby)
        return self.safe_to_ask and self.truthful is not False and not silent

    def stored(self) -> dict[str, Any]:
        return by_keys(self, QUIRKS)

    def after_reading(self, reading: Reading, at_s: float) -> "Quirks":
        told = {key: value for key, value in reading.items() if value is not None and key not in _PASSING}
        if told.keys() & {"starts", "head_loads"}:
            told |= self._own_cycles(told.get("starts"), told.get("head_loads"), at_s)
        if any(getattr(self, key) not in (None, told[key]) for key in told.keys() & _OWN_TIMERS):
            told |= {"own_starts": 0.0, "own_head_loads": 0.0, "watched_days": 0.0}
        if told.keys() & {"starts", "head_loads", "temperature_c", "passed"}:
            told["read_at_s"] = at_s
        return self._replace(**told, identified=True)

    def forgiven(self) -> "Quirks":
        """What it is, how far it has run and how to talk to it stay."""
        return self._replace(**{key: self._field_defaults[key] for key in _FAULTS})

    def _own_cycles(self, starts: int | None, head_loads: int | None, at_s: float) -> dict[str, Any]:
        """The cycles that were not our stops, and in how long."""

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
    if shown.asking_wakes and shown.ask_strikes < STRIKES:  # format 1 took one observation for proof
        shown = shown._replace(asking_wakes=None, ask_strikes=1)
    return shown if shown.bus == bus else Quirks(bus)
