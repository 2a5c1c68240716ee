"""One managed disk: it turns counters, answers and traced commands into evidence, and asks the disk what is needed."""

import math
from typing import Any, NamedTuple

from spinwise.daemon.config.selection import Plan
from spinwise.daemon.core import activity, evidence
from spinwise.daemon.core.accounts import Accounts
from spinwise.daemon.core.activity import ForeignCommands
from spinwise.daemon.core.disk_log import DiskLog, Recalled
from spinwise.daemon.core.events import Announce, Changed, Effect, Now, Say, Send, Surroundings
from spinwise.daemon.core.power import MAY_SLEEP, TURNING, Evidence, Observation, Sleep, Spindle, State, advance
from spinwise.daemon.host.counters import Commands, Sample, Stat
from spinwise.daemon.host.interface import DiskInfo
from spinwise.daemon.protocols.commands import Action
from spinwise.daemon.protocols.exchanges import Change, Exchange
from spinwise.daemon.protocols.kinds import KINDS, RUNTIME_PM, ProbePolicy
from spinwise.daemon.protocols.messages import Says
from spinwise.daemon.quirks import STRIKES, quirks_of
from spinwise.daemon.tracing.tracer import Sighting, Who
from spinwise.learner.energy import HOUR_S
from spinwise.learner.records import UNKNOWN
from spinwise.learner.settings import DAY_S

LOOK_S = 1.05  # a little over a second, so that one look with no request shows an idle period
SOON_S = 0.3  # the next look, while commands come or a traced request is on its way to the counters
LONGEST_SPIN_UP_S = 300.0  # by then the kernel has given up on a request, or never will
RESET_NEWS_S = 1.0  # udev tells of a reset a moment after the read that met it
FEW_REQUESTS = 64  # no more than a drive's cache might serve
WRITE_BACK_SECTORS = 256  # writing back reads a little too, which is no use of the disk
PROMPT_S = 2.0  # looks that are closer together than this date a request
FIRST_BACKOFF_S = 60.0
LONGEST_SELF_TEST_S = 2 * DAY_S


class Sent(NamedTuple):
    """An exchange that is under way."""

    exchange: Exchange
    at_s: float
    state: State
    requests: int


class Disk:
    """Only its own methods change it. What it is asked, and when, is in `power_probe.py`."""

    plan: Plan
    probe: ProbePolicy
    around: Surroundings

    def __init__(self, info: DiskInfo, recalled: Recalled, sample: Sample, whole: bool) -> None:
        self.info, self.kind = info, KINDS[info.bus]
        self.effects: list[Effect] = []
        self.log = DiskLog(info, recalled, whole, self.effects.append)
        self.accounts = Accounts(self.log, recalled.tally, recalled.stored.get("unproven", []))
        self.spindle = Spindle(State.UNSEEN, quirks_of(recalled.stored, info.bus))
        self.sample = sample._replace(counters=sample.counters._replace(in_flight=0))  # as last dealt with
        self.foreign: ForeignCommands | None = None
        self.waker: Who | None = None  # who sent the last commands that may have woken it
        self.sent: Sent | None = None
        self.blind_s = self.retry_s = -math.inf  # when its requests were last not counted; the next try at a stop
        self.used_s = -math.inf  # the earliest time for its last request, unless a stop may have followed that
        self._doubted_s = -math.inf  # a proof of turning that is dated up to then may be out of date
        self.requests = self.uses = 0  # how many looks have shown a request; and a read or a wake
        self.problem = ""  # what last stood in the way of a stop
        self._before_wake: Sample | None = None  # while its wake could still go wrong
        self._counted = self.sample  # when commands were last set against requests
        self._announced: tuple[State | None, str] = (None, "")  # as spinning, slow or asleep; and its problem

    @property
    def state(self) -> State:
        return self.spindle.state

    @property
    def says(self) -> Says:
        return Says.SPINNING if self.turning else Says.STANDBY if self.state is State.ASLEEP else Says.UNKNOWN

    @property
    def turning(self) -> bool:
        return self.spindle.state in TURNING

    @property
    def changing(self) -> bool:
        """Whether a stop or a slowing is out, and not answered."""
        return self.sent is not None and isinstance(self.sent.exchange, Change)

    @property
    def may_ask(self) -> bool:
        return self.plan.verify and not self.around.dry_run

    @property
    def askable(self) -> bool:
        """Whether it can be asked while it sleeps. A bridge must first have answered without waking its disk."""
        tested = self.spindle.quirks.truthful or self.spindle.sleep.stopped or not self.probe.bridged
        return bool(self.may_ask and self.spindle.quirks.askable and tested and not self.sample.suspended)

    @property
    def answers(self) -> bool:
        """Whether a question can show that it spins."""
        return self.askable and bool(self.spindle.quirks.truthful)

    @property
    def needs_prompt_looks(self) -> bool:
        """Whether only a request that is seen at once can show that it spins."""
        return not (self.answers or self.around.traced or self.around.dry_run)

    @property
    def spun_s(self) -> float:
        """The last time at which it is known to have turned."""
        doubtful = self.spindle.presumed and not self.probe.on_trust
        turned_s = self.spindle.turned_s if self.spindle.turned_s > self._doubted_s else -math.inf
        return turned_s if doubtful else max(turned_s, self.used_s)

    def follow(self, info: DiskInfo, plan: Plan, around: Surroundings, now: Now) -> None:
        if hasattr(self, "plan") and plan.settings != self.plan.settings:
            self.accounts.reprice(self.spindle, now, self.plan.settings, plan.settings)
        self.probe = self.kind.probe._replace(on_trust=self.kind.probe.on_trust or not plan.verify)
        self.info, self.plan, self.around = info, plan, around

    def observe(self, seen: Observation, now: Now) -> None:
        if seen.evidence is Evidence.SAYS_SPINNING and seen.at_s >= self._doubted_s:
            self._doubted_s = -math.inf
        self.set_state(advance(self.spindle, seen, self.probe), now)

    def learn(self, now: Now, **quirks: Any) -> None:
        self.set_state(self.spindle._replace(quirks=self.spindle.quirks._replace(**quirks)), now)

    def set_state(self, after: Spindle, now: Now) -> None:
        before, self.spindle = self.spindle, after
        if after == before:
            return
        self.accounts.follow(before, after, now)
        old, new = before.quirks, after.quirks
        self.uses += before.state in MAY_SLEEP and self.turning
        if new.failures != old.failures:
            self.retry_s = now.s + min(FIRST_BACKOFF_S * 2.0 ** min(new.failures - 1, 20), DAY_S) * bool(new.failures)
        if after.state is State.ASLEEP and not new.failures:
            self.problem = ""
        if new.asking_wakes and not old.asking_wakes:
            self.effects.append(Say(f"{self.info.device}: asking for its power state wakes it, so it is not asked"))
        if after.state is not before.state and before.state is State.STOP_SENT:
            self.accounts.write(after, min(now.s, after.sleep.end_s), self.plan.settings)
        if new != old or after.state is not before.state:
            self.note(now.s, urgent=new.harm != old.harm)
            self.effects.append(Changed())

    def note(self, now_s: float, urgent: bool = False) -> None:
        stored = self.spindle.quirks.stored() | {"unproven": self.accounts.unproven}
        self.log.note(self.info, stored, self.accounts.tally, now_s, urgent)

    def set_problem(self, why: str) -> None:
        self.problem = why

    def forgive(self) -> None:
        """Its owner may have fixed what failed."""
        self.problem, self.retry_s = "", -math.inf

    def send(self, exchange: Exchange, now_s: float) -> None:
        self.sent = Sent(exchange, now_s, self.state, self.requests)
        self.effects.append(Send(self.info.device, exchange))

    def recall(self, state: State, sleep: Sleep, sent: int) -> None:
        """Before any evidence: what the last service knew, and how many commands the disk had been sent by then."""
        self.spindle, commands = self.spindle._replace(state=state, sleep=sleep), self.sample.commands
        self.sample = self.sample._replace(
            commands=commands._replace(sent=sent, done=commands.done - commands.sent + sent)
        )

    def on_resumed(self, sample: Sample, now: Now) -> None:
        """What its counters show may be from before the machine was suspended, so it proves nothing."""
        self.sample = self._counted = sample._replace(counters=sample.counters._replace(in_flight=0))
        self.foreign = self._before_wake = None
        self.observe(Observation(Evidence.RESUMED, now.s), now)

    def due_s(self, now_s: float) -> float:
        """When its counters are to be looked at, even if they stand still."""
        if self.foreign:
            return now_s + SOON_S
        return self.spindle.sleep.woke_s + LONGEST_SPIN_UP_S if self.state is State.SPINNING_UP else math.inf

    def announce(self, problem: str, cause: str, program: str) -> None:
        """Whatever its users have not been told yet."""
        (before, old_problem), state, sleep = self._announced, self.state, self.spindle.sleep
        if state is State.DOUBTFUL and sleep.stopped and sleep.end_s == math.inf:
            state = State.ASLEEP
        elif state is State.SPINNING_UP and not self.foreign:  # or else it is not known yet what woke it
            state = State.SPINNING
        if state not in (State.SPINNING, State.SLOW, State.ASLEEP):
            state = before or state
        if before is State.ASLEEP and state is not before:
            self.effects.append(Announce(self.info, "wake", cause, None if program == UNKNOWN else program))
        elif state in (State.SLOW, State.ASLEEP) and before in (State.SPINNING, State.SLOW) and state is not before:
            self.effects.append(Announce(self.info, "slow" if state is State.SLOW else "stop"))
        if problem and problem != old_problem:
            self.effects += [Announce(self.info, "problem", problem=problem), Say(f"{self.info.device}: {problem}")]
        self._announced = (state, problem)

    def on_counters(self, sample: Sample, change: Stat, now: Now) -> float | None:
        """If they show a request, returns its likeliest beginning."""
        before, at_s = self.sample, None
        if not (sample.counted and before.counted):
            self.blind_s = now.s
        if before.suspended and not sample.suspended:
            self._expect_commands(1)  # the kernel's start
        # Whose commands these are shows when ours have ended.
        self.sample = sample = sample._replace(commands=before.commands) if self.sent else sample
        # A flush with nothing to write wakes some disks and not others, so the disk is asked.
        flush_counts = self.state is State.SPINNING or not self.askable
        if activity.is_request(before, sample, change, flush_counts, bool(self.sent)):
            at_s = self._on_request(before, change, now)
        elif self.foreign or sample.resuming or sample.commands.sent != before.commands.sent or self._flushed(change):
            self.foreign = (self.foreign or ForeignCommands(now.looked_s, now.s, now.s)).heard(before, sample, now.s)
            if sample.resuming and self.spindle.quirks.route == RUNTIME_PM and not self.turning:
                self._before_wake = before
                self.observe(Observation(Evidence.REQUEST, now.s, self.foreign.since_s), now)
        if self.state is State.SPINNING_UP and now.s >= self.spindle.sleep.woke_s + LONGEST_SPIN_UP_S:
            self.observe(Observation(Evidence.NO_COMPLETION, now.s), now)
        if self._before_wake and not self.sent and not sample.counters.in_flight:
            self._judge_wake(self._before_wake, now)
        return at_s

    def ignore_io(self, sample: Sample) -> None:
        """For I/O that is part of a stop."""
        self.sample = sample._replace(commands=self.sample.commands) if self.sent else sample

    def on_sent(self, sample: Sample, ours: Commands | None, now: Now) -> None:
        """The exchange has ended. A command that is still waiting is somebody else's."""
        assert self.sent is not None
        sent, self.sent, more = self.sent, None, sample.commands.since(self.sample.commands)
        self.sample = self.sample._replace(commands=sample.commands)
        self._expect_commands((ours or more).sent)
        if (wake := self._before_wake) and ours:  # or our successes would hide a request's failure
            self._before_wake = wake._replace(commands=wake.commands.plus(ours))
        if ours and more.sent > ours.sent and self.requests == sent.requests:  # the trace may not have been read yet
            self._suspect_stop(now)
        pending = more.sent - more.done - more.timeouts
        if pending > 0 and self.requests == sent.requests and not sample.counters.in_flight:
            self.foreign = (self.foreign or ForeignCommands(sent.at_s, now.s, now.s))._replace(
                pending=pending, pending_s=now.s
            )

    def on_foreign_command(self, seen: Sighting, action: Action, now: Now) -> None:
        """Another program's, as the kernel traced it."""
        foreign = self.foreign or ForeignCommands(seen.at_s, now.s, now.s)
        if action is Action.STOP and self.state is State.STOP_SENT:
            return  # the kernel sends it for us
        if action is Action.STOP:
            self._suspect_stop(now)
        waker = foreign.waker or (seen.who if seen.cdb and action not in evidence.HARMLESS else None)
        if seen.ok is None and seen.who:
            self.accounts.tally.count_command(*seen.who, action, seen.at_s)
        if seen.ok is not None or not seen.cdb:
            foreign = foreign._replace(actions=foreign.actions | {Action.IDENTIFY if seen.ok is False else action})
        self.foreign = foreign._replace(last_s=now.s, waker=waker)
        if action in (Action.SELF_TEST, Action.OTHER) and seen.ok is not False and (seen.ok or not seen.cdb):
            self.learn(now, self_test_stuck_s=None)
            self._suspect_self_test(now)

    def on_traced_request(self, at_s: float, now: Now) -> None:
        """On a busy machine it may reach the disk seconds after the kernel's start command has ended."""
        if self.sample.suspended or self.sample.resuming:
            self.foreign = (self.foreign or ForeignCommands(at_s, now.s, now.s))._replace(for_request=True)

    def end_foreign_commands(self, now: Now) -> Evidence | None:
        """Returns what those commands showed."""
        assert self.foreign is not None
        foreign, self.foreign, quirks = self.foreign, None, self.spindle.quirks
        self.count_commands(now)
        if not self.around.traced and foreign.waited_s < evidence.SHORTEST_WAIT_S:
            self._suspect_stop(now)
        found = evidence.evidence_of(foreign, self.askable, bool(quirks.asking_wakes))
        if self.state is State.SPINNING and Action.SELF_TEST in foreign.actions:
            found = Evidence.IN_USE
        if found and self.state is State.SPINNING and quirks.monitored and now.s >= quirks.judged_s + DAY_S:
            self.learn(now, monitor_wakes=STRIKES - 1)  # one more stop shows whether the monitor still wakes it
        if found:
            self.waker = foreign.waker
            self.observe(Observation(found, now.s, foreign.since_s), now)
        return found

    def count_commands(self, now: Now) -> None:
        """Untraced, any command may have begun a self-test. They can be counted only while the disk is quiet."""
        if not self.sent and not self.sample.counters.in_flight:
            if not self.around.traced and activity.commands_beside_requests(self._counted, self.sample):
                self._suspect_self_test(now)
            self._counted = self.sample

    def _expect_commands(self, count: int) -> None:
        self._counted = self._counted._replace(commands=self._counted.commands.plus(Commands(count)))

    def _suspect_stop(self, now: Now) -> None:
        self.used_s, self._doubted_s = -math.inf, now.s

    def _suspect_self_test(self, now: Now) -> None:
        if (self.spindle.quirks.self_test_until_s or -math.inf) < now.s + LONGEST_SELF_TEST_S - HOUR_S:
            self.learn(now, self_test_until_s=now.s + LONGEST_SELF_TEST_S)

    def _flushed(self, change: Stat) -> bool:
        return change.moved and self.state is not State.SPINNING and not self.sent

    def _on_request(self, before: Sample, change: Stat, now: Now) -> float:
        foreign, self.foreign, self.waker = self.foreign, None, None
        # While the kernel starts a disk that it has suspended, only its start command shows that a request waits.
        waited_s = foreign.heard(before, self.sample, now.s).waited_s if foreign else 0.0
        last_s, first_s = (foreign.since_s, foreign.first_s) if foreign and waited_s else (now.looked_s, now.s)
        countable = not (self.sample.counters.in_flight or self.around.traced or before.suspended)
        if self._doubted_s == now.s or (countable and activity.commands_beside_requests(before, self.sample)):
            self._suspect_stop(now)
        elif change.in_flight or now.s - now.looked_s < PROMPT_S:
            self.used_s = now.s
        else:  # it may have ended just after the last look
            self.used_s, self._doubted_s = now.looked_s, now.s
        self.requests += 1
        self.uses += change.read_sectors > (WRITE_BACK_SECTORS if change.writes else 0)
        stuck = before.counters.in_flight and not change.completed
        if self.state not in (State.SPINNING, State.SPINNING_UP) and not stuck:
            self._before_wake = None if self.turning else before
            self.observe(Observation(Evidence.REQUEST, now.s, last_s + min(first_s - last_s, 1.0) / 2), now)
        if wake := self._before_wake:
            served = self.sample.counters.since(wake.counters)
            if self.state is State.SPINNING_UP and served.completed:
                # A start by the kernel that began long before a look may have taken any time.
                telling = bool(served.sectors) and not (wake.suspended and first_s - last_s > PROMPT_S)
                self.observe(Observation(Evidence.SERVED, now.s, last_s, max(served.stall_s, waited_s), telling), now)
            if served.completed >= FEW_REQUESTS and self.spindle.presumed and not self.probe.on_trust:
                self.observe(Observation(Evidence.IN_USE, now.s), now)
        # The burst's end is dated from a look, which is half a look late on average, and so its beginning has to be.
        return min((last_s + first_s + LOOK_S) / 2, first_s)

    def _judge_wake(self, before: Sample, now: Now) -> None:
        """A disk whose wake goes wrong is not stopped again, since a pool can drop it for that."""
        if self.state is State.SPINNING_UP:
            return
        sleep = self.spindle.sleep
        ours = self.state is State.SPINNING and sleep.stopped
        if harm := ours and activity.harm_in(before, self.sample):
            self.learn(now, harm=harm)
        # After a fast request the platters may yet have to start.
        if harm or not ours or (not self.spindle.presumed and now.s >= sleep.served_s + RESET_NEWS_S):
            self._before_wake = None
