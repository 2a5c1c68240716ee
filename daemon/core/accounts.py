"""What one disk's sleep and slow time came to: in its periods' rows, and in its running totals.

A sleep can span several periods, as when a monitor wakes another member of its array. Each row gets its own part.
"""

from typing import Any, NamedTuple

from spinwise.daemon.core import power
from spinwise.daemon.core.disk_log import DiskLog
from spinwise.daemon.core.events import Now
from spinwise.daemon.core.power import Sleep, Spindle
from spinwise.daemon.log.tally import Tally
from spinwise.learner.energy import saved_j
from spinwise.learner.records import Ending, Outcome
from spinwise.learner.settings import DAY_S, Settings

MOST_CREDITS = 500  # So many periods' credits can still be revised.
MOST_STORED = 20  # So many of them survive a restart.


class Credit(NamedTuple):
    """A period's part in a sleep, while later evidence may change it. The fields are stored in this order."""

    seq: int
    from_s: float
    end_s: float
    break_even_s: float  # 0 unless the stop was in this period
    watts: tuple[float, float]  # what a second of sleep saves, at the two ends of the estimate
    saved_s: float = 0.0
    asleep_s: float = 0.0
    slow_s: float = 0.0
    sleep_s: float | None = None  # when the sleep began, which tells one sleep from another
    outcome: str = Outcome.STOPPED

    def by(self, sleep: Sleep) -> "Credit":
        """The credit by what is now known. A sleep that the service did not begin is time asleep, but no saving."""
        asleep_s = sleep.credited_s(self.from_s, self.end_s)
        saved_s = asleep_s - self.break_even_s if sleep.outcome is Outcome.STOPPED else 0.0
        outcome = sleep.outcome if self.break_even_s else self.outcome
        return self._replace(asleep_s=asleep_s, saved_s=saved_s, outcome=outcome)

    def today_s(self, now: Now) -> float:
        return today_s(self.from_s, self.from_s + self.asleep_s, now)

    def joules(self, settings: Settings) -> list[float]:
        if not (self.saved_s or self.slow_s):
            return [0.0, 0.0]
        if not self.saved_s:
            return list(saved_j(settings, 0.0, self.slow_s, False))
        return list(saved_j(settings, self.asleep_s, self.slow_s, self.break_even_s > 0))


class Accounts:
    def __init__(self, log: DiskLog, tally: Tally, unproven: list[list[Any]]) -> None:
        self._log, self.tally = log, tally
        self._credits = [Credit(*stored) for stored in unproven]
        self.counted_elsewhere = False  # The disk has another name too, under which its stops and savings count.
        # This is `Spindle.slow_s` at the start of the open period. That count starts from zero in each run.
        self._slow_s = -log.open.slow_s if log.open else 0.0

    def count_as(self, counted_elsewhere: bool) -> None:
        self.counted_elsewhere = counted_elsewhere

    @property
    def unproven(self) -> list[Credit]:
        """The savings that rest on the disk's word alone."""
        return [credit for credit in self._credits if credit.saved_s][-MOST_STORED:]

    def so_far(self, spindle: Spindle, at_s: float, settings: Settings) -> Credit:
        """The open period as it would stand if it ended then."""
        period, sleep, slow_s = self._log.open, spindle.sleep, spindle.slow_s - self._slow_s
        if period is not None and self.counted_elsewhere:
            return Credit(0, at_s, at_s, 0.0, (0.0, 0.0), outcome=Outcome.SKIPPED if period.stop_s else Outcome.SPUN)
        if period is None or not (slow_s or sleep.lasts_past(period.start_s)):
            return Credit(0, at_s, at_s, 0.0, (0.0, 0.0), outcome=period.outcome if period else Outcome.SPUN)
        from_s, break_even_s = period.start_s, 0.0
        if sleep.from_s is not None and sleep.from_s > period.start_s:  # The sleep began in this period.
            from_s = sleep.from_s
            if sleep.outcome is not Outcome.SPUN:
                break_even_s = settings.break_even_s
        watts = saved_j(settings, 1.0, 0.0, False)
        credit = Credit(self._log.period_seq, from_s, at_s, break_even_s, watts, 0.0, 0.0, slow_s, sleep.from_s)
        return credit._replace(outcome=period.outcome).by(sleep)

    def write(self, spindle: Spindle, at_s: float, settings: Settings) -> None:
        """Writes the open period as it will stand if nothing more is ever known."""
        credit = self.so_far(spindle, at_s, settings)
        self._log.revise(end_s=at_s, **_row(credit))
        self.tally.note_open(credit.joules(settings))

    def close(self, spindle: Spindle, at_s: float, ending: Ending, settings: Settings, now: Now) -> None:
        credit, tally = self.so_far(spindle, at_s, settings), self.tally
        if period := self._log.open:
            watched_s = today_s(period.burst_from_s, at_s, now)
            tally.add(now.local_s, credit.joules(settings), credit.today_s(now), watched_s)
        self._log.end(at_s, ending, **_row(credit))
        if credit.seq:
            tally.end_period(credit.slow_s)
            self._slow_s = spindle.slow_s
            self._credits = [*self._credits, credit][-MOST_CREDITS:]

    def abandon(self, now: Now) -> None:
        """Counts the period that the last run left open. Its day is by the wall clock, as the log's stood still."""
        if period := self._log.open:
            since_midnight_s = period.wall_s + period.end_s - period.start_s - (now.wall_s - now.local_s % DAY_S)
            times_s = (period.asleep_s, period.end_s - period.burst_from_s)
            self.tally.add(now.local_s, (0, 0), *(max(min(s, since_midnight_s), 0.0) for s in times_s))
            self.tally.close_open()
            self.tally.end_period(period.slow_s)
            self._slow_s = 0.0

    def follow(self, before: Spindle, after: Spindle, now: Now) -> None:
        """Brings the totals and the finished periods up to date with a piece of evidence."""
        sleep, is_same_sleep = after.sleep, before.sleep.from_s == after.sleep.from_s
        was_counted = is_same_sleep and before.stop_counts
        if after.stop_counts != was_counted and not self.counted_elsewhere:
            self.tally.count_stops(1 if after.stop_counts else -1, now.local_s)
        if power.has_slowed(before, after) or power.has_sped_up(before, after):
            self.tally.count_speed(power.has_slowed(before, after), power.has_sped_up(before, after))
        if after.quirks.pretends and after.quirks.failures > before.quirks.failures:
            # The disk's word has proved false, so the earlier sleeps that rested on it lose their credit.
            earlier = [credit for credit in self.unproven if credit.sleep_s != sleep.from_s]
            self._settle(earlier, Sleep(outcome=Outcome.UNCONFIRMED), now)
        if not is_same_sleep:
            self._credits = [] if before.sleep.proven else self.unproven
        elif sleep != before.sleep:
            parts = [credit for credit in self._credits if credit.sleep_s == sleep.from_s]
            self._settle(parts, sleep, now, before.sleep.spin_up_s)

    def reprice(self, spindle: Spindle, now: Now, before: Settings, after: Settings) -> None:
        """What a sleep has saved so far keeps the watts of its time."""
        spindle = power.as_if_confirmed(spindle, now.s)
        old, new = (self.so_far(spindle, now.s, settings).joules(settings) for settings in (before, after))
        self.tally.add(now.local_s, [a - b for a, b in zip(old, new, strict=True)])

    def _settle(self, credits: list[Credit], sleep: Sleep, now: Now, spin_up_s: float | None = None) -> None:
        for old in credits:
            new, last = old.by(sleep), old is credits[-1]
            if new != old or (last and sleep.spin_up_s != spin_up_s):
                self._log.settle(old.seq, spin_up_s=sleep.spin_up_s if last else None, **_row(new))
                joules = [(new.saved_s - old.saved_s) * watts for watts in old.watts]
                self.tally.add(now.local_s, joules, new.today_s(now) - old.today_s(now))
                self._credits[self._credits.index(old)] = new


def today_s(from_s: float, to_s: float, now: Now) -> float:
    """The part of this time that lies after local midnight."""
    return max(to_s - max(from_s, now.s - now.local_s % DAY_S), 0.0)


def _row(credit: Credit) -> dict[str, Any]:
    times = {"asleep_s": credit.asleep_s, "saved_s": credit.saved_s, "slow_s": credit.slow_s}
    return {"outcome": Outcome(credit.outcome), **times}
