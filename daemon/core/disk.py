"""What is known of one managed disk. The other parts of the core read it, and change it only through its methods."""

from typing import Any, NamedTuple

from spinwise.daemon.config.selection import Plan
from spinwise.daemon.core import power
from spinwise.daemon.core.accounts import Accounts
from spinwise.daemon.core.disk_log import DiskLog, Recalled
from spinwise.daemon.core.events import Changed, Conditions, Effect, Now, Say, Send, Surroundings
from spinwise.daemon.core.power import Evidence, Observation, Sleep, Spindle
from spinwise.daemon.host.counters import Commands, Sample, Stat
from spinwise.daemon.host.interface import DiskInfo
from spinwise.daemon.protocols.exchanges import Change, Exchange
from spinwise.daemon.protocols.kinds import KINDS, ProbePolicy
from spinwise.daemon.quirks import Quirks, quirks_of
from spinwise.learner.settings import DAY_S

FIRST_BACKOFF_S = 60.0  # The wait after a failed stop doubles with each failure, up to a day.
MOST_DOUBLINGS = 20


class Sent(NamedTuple):
    """An exchange with the disk that is under way, and how things stood when it began."""

    exchange: Exchange
    at_s: float
    spindle: Spindle
    requests: int
    counters: Stat


class StopFailure(NamedTuple):
    """What came of the last stop, if the disk did not take it."""

    complaints: tuple[str, ...]  # one for each kind of stop that was sent
    rejected: bool  # The disk turned down every kind of stop that is left.


class Disk:
    # `follow` sets these three before the disk's first event.
    plan: Plan
    probe_policy: ProbePolicy
    around: Surroundings

    def __init__(self, info: DiskInfo, recalled: Recalled, sample: Sample, log_is_complete: bool) -> None:
        """`log_is_complete` is False if earlier rows of the log have been lost."""
        self.info, self.kind = info, KINDS[info.bus]
        self.effects: list[Effect] = []
        self.log = DiskLog(info, recalled, log_is_complete, self.effects.append)
        self.accounts = Accounts(self.log, recalled.tally, recalled.stored.get("unproven", []))
        self.spindle = power.unseen(quirks_of(recalled.stored, info.bus))
        self.sample = without_requests_in_flight(sample)  # the counters, as far as they have been dealt with
        self.conditions: Conditions | None = None  # from the last check
        self.sent: Sent | None = None
        self.requests = 0  # how many looks at the counters have shown a request
        self.uses = 0  # how often the disk has been read or woken, which jobs wait for
        self.uncounted_s: float | None = None  # when the kernel was last seen not to count its requests
        self.stop_failure: StopFailure | None = None
        self.retry_s: float | None = None  # After a failure, no stop is tried before this time.

    @property
    def quirks(self) -> Quirks:
        return self.spindle.quirks

    @property
    def sleep(self) -> Sleep:
        return self.spindle.sleep

    @property
    def changing(self) -> bool:
        """True if a stop or a slowing has been sent, and not answered."""
        return self.sent is not None and isinstance(self.sent.exchange, Change)

    def follow(self, info: DiskInfo, plan: Plan, around: Surroundings, now: Now) -> None:
        """Takes up the disk's settings, which may be new."""
        if hasattr(self, "plan") and plan.settings != self.plan.settings:
            self.accounts.reprice(self.spindle, now, self.plan.settings, plan.settings)
        self.probe_policy = self.kind.probe._replace(on_trust=self.kind.probe.on_trust or not plan.verify)
        self.info, self.plan, self.around = info, plan, around

    # Evidence.

    def observe(self, evidence: Evidence, now: Now, **details: Any) -> None:
        """`details` are fields of `Observation`. The evidence is dated now, unless they include `at_s`."""
        seen = Observation(evidence, details.pop("at_s", now.s), **details)
        self.set_state(power.advance(self.spindle, seen, self.probe_policy), now)

    def learn(self, now: Now, **quirks: Any) -> None:
        self.set_state(power.with_quirks(self.spindle, **quirks), now)

    def set_state(self, after: Spindle, now: Now) -> None:
        """Every change of the spindle passes through here, so that the log and the totals follow it."""
        before, self.spindle = self.spindle, after
        state_changed, quirks_changed = after.state is not before.state, after.quirks != before.quirks
        if not (state_changed or quirks_changed or after.sleep != before.sleep):
            return
        self.accounts.follow(before, after, now)
        if power.has_woken(before, after):
            self.uses += 1
        if after.quirks.failures != before.quirks.failures:
            self._back_off(after.quirks.failures, now.s)
        if after.quirks.asking_wakes and not before.quirks.asking_wakes:
            self.say("asking for its power state wakes it, so it is not asked")
        if power.has_stop_ended(before, after):
            end_s = now.s if after.sleep.end_s is None else min(now.s, after.sleep.end_s)
            self.accounts.write(after, end_s, self.plan.settings)
        if state_changed or quirks_changed:
            self.note(now.s, urgent=after.quirks.bans != before.quirks.bans)
            self.effects.append(Changed())

    def recall(self, sleep: Sleep, confirmed: bool, commands_sent: int) -> None:
        """Carries on a sleep from the last run of the service, which had counted `commands_sent` commands.

        The next look then finds any command that came in between.
        """
        self.spindle = power.recalled(self.spindle, sleep, confirmed)
        commands = self.sample.commands
        done = commands.done - commands.sent + commands_sent
        self.take_commands(commands._replace(sent=commands_sent, done=done))

    # The kernel's counters.

    def take_sample(self, sample: Sample, now_s: float) -> None:
        """While an exchange is under way the commands and resets wait, since only its end shows whose they are."""
        if not (sample.counted and self.sample.counted):
            self.uncounted_s = now_s
        if self.sent:
            sample = sample._replace(commands=self.sample.commands, resets=self.sample.resets)
        self.sample = sample

    def take_commands(self, commands: Commands) -> None:
        self.sample = self.sample._replace(commands=commands)

    def take_conditions(self, conditions: Conditions) -> None:
        self.conditions = conditions

    def count_request(self, is_use: bool) -> None:
        self.requests += 1
        if is_use:
            self.uses += 1

    # The service's own commands.

    def send(self, exchange: Exchange, now_s: float) -> None:
        self.sent = Sent(exchange, now_s, self.spindle, self.requests, self.sample.counters)
        self.effects.append(Send(self.info.device, exchange))

    def end_exchange(self) -> None:
        self.sent = None

    def set_stop_failure(self, failure: StopFailure | None) -> None:
        self.stop_failure = failure

    def forget_failure(self) -> None:
        """The disk's owner may have fixed what failed, so the next stop need not wait."""
        self.stop_failure = self.retry_s = self.conditions = None

    def _back_off(self, failures: int, now_s: float) -> None:
        if failures:
            self.retry_s = now_s + min(FIRST_BACKOFF_S * 2.0 ** min(failures - 1, MOST_DOUBLINGS), DAY_S)
        else:
            self.retry_s = self.stop_failure = None

    # Output.

    def note(self, now_s: float, urgent: bool = False) -> None:
        """Writes the disk's quirks and totals to the log."""
        stored = self.quirks.stored() | {"unproven": self.accounts.unproven}
        self.log.note(self.info, stored, self.accounts.tally, now_s, urgent)

    def say(self, message: str) -> None:
        self.effects.append(Say(f"{self.info.device}: {message}"))


def without_requests_in_flight(sample: Sample) -> Sample:
    """A first sample, from which the next look will see those requests as new, and the first one's command too."""
    commands = sample.commands
    if sample.counters.in_flight and commands.sent:
        commands = commands._replace(sent=commands.sent - 1)
    return sample._replace(counters=sample.counters._replace(in_flight=0), commands=commands)
