"""When a disk is asked whether it spins, when it is read, and what comes of both. Neither may wake it."""

import math
from bisect import bisect
from collections.abc import Sequence
from enum import Enum, auto

from spinwise.daemon.core import evidence
from spinwise.daemon.core.disk import Disk, Sent
from spinwise.daemon.core.events import Announce, Now, Replan
from spinwise.daemon.core.power import MAY_SLEEP, Evidence, Observation, State
from spinwise.daemon.protocols.commands import action_of
from spinwise.daemon.protocols.exchanges import Answer, Ask, Read, ReadResult
from spinwise.daemon.protocols.kinds import ROUTES, RUNTIME_PM, Dialect
from spinwise.daemon.protocols.messages import Says
from spinwise.daemon.quirks import STRIKES, Quirks
from spinwise.daemon.tracing.tracer import Sighting
from spinwise.learner.energy import HOUR_S
from spinwise.learner.text import HEALTH_COUNTS

READ_EVERY_S = 600.0  # while it is in use
JUST_NOW_S, LATELY_S = 3.0, 30.0  # the second is shorter than any disk's own standby timer
SEE_USE_S = LATELY_S - 5.0  # looks that are this far apart leave time for a reading after a request
SCRIPT_S = 3.0  # one that changes a setting often stops the disk next, which a reading might undo
LONGEST_SPIN_DOWN_S = 3.0  # some disks report the stop done while they are still on their way down
STUCK_AFTER_S = 6 * HOUR_S  # the last tenth of the longest self-test takes half as long
TRIAL_S = HOUR_S  # how long a disk on trial goes unasked, doubled for each further strike
# How often a disk is asked: until it has been quiet for each of these times, and after that. Each interval divides the
# next, so that all disks that are due are asked at one look.
QUIET_S = (280.0, 3000.0)
ASK_AWAKE_S, ASK_ASLEEP_S = (240.0, 240.0, 240.0), (10.0, 120.0, 240.0)
ASK_ON_TRUST_S = (10.0, 240.0, 3600.0)  # each question runs a program, and its sleep needs no proof
_TURNS = (Evidence.SAYS_SPINNING, Evidence.SAYS_SLOW)


class Task(Enum):
    ASK = auto()
    READ = auto()  # if it is known to spin
    READ_ANYWAY = auto()  # for a user's order


class PowerProbe:
    def __init__(self, disk: Disk) -> None:
        self.disk = disk
        self.tasks: tuple[Task, ...] = ()
        self._begin_s, self._repeat_s = -math.inf, math.inf  # when they may begin; when a reading is to be repeated
        self.self_testing: bool | None = False  # by the last reading. None: it gave no clear answer, or was put off
        self._if_silent = Evidence.SAYS_NOTHING
        self._asked_s = self._read_s = self._settings_s = -math.inf

    def due_s(self, now_s: float) -> float:
        waits_for_use = self._unchecked and self.disk.state is State.SPINNING and self.disk.needs_prompt_looks
        return min(self._begin_s if self.tasks else self._repeat_s, now_s + SEE_USE_S if waits_for_use else math.inf)

    @property
    def _unchecked(self) -> bool:
        """Whether a self-test has yet to be ruled out."""
        return self.self_testing is None or bool(self.disk.spindle.quirks.self_test_until_s)

    @property
    def free(self) -> bool:
        return not (self.tasks or self.disk.sent or self.disk.foreign)

    def want(self, *tasks: Task, at_s: float = -math.inf) -> None:
        self.tasks, self._begin_s = tuple(dict.fromkeys((*tasks, *self.tasks))), at_s

    def question_s(self, quiet_s: float) -> float:
        """When it is next asked unprompted, since neither its own timer nor every wake moves a counter."""
        disk, quirks, sleep = self.disk, self.disk.spindle.quirks, self.disk.spindle.sleep
        if not disk.may_ask or disk.sample.suspended or disk.state in (State.STOP_SENT, State.SPINNING_UP):
            return math.inf
        intervals = ASK_AWAKE_S if disk.turning else ASK_ON_TRUST_S if disk.probe.on_trust else ASK_ASLEEP_S
        every_s = intervals[bisect(QUIET_S, quiet_s)]
        if quirks.on_trial and sleep.stopped and not disk.turning:
            unasked_s = every_s if sleep.confirmations else TRIAL_S * 2 ** min(quirks.ask_strikes - STRIKES, 10)
            return self._asked_s + unasked_s
        if not (disk.askable or (disk.turning and evidence.silence_is_spinning(quirks, disk.probe))):
            return math.inf
        return (max(self._asked_s, disk.spun_s if disk.turning else 0.0) // every_s + 1) * every_s

    def on_request(self, now_s: float) -> None:
        """Its health is read now and then while it is in use, and its odometer after each wake."""
        if self.disk.state is State.SPINNING:
            unsettled = self.disk.spindle.sleep.served_s == now_s
            if unsettled or now_s >= self._read_s + READ_EVERY_S:
                self._read_s = now_s
                self.want(Task.ASK, Task.READ)

    def on_foreign_command(self, seen: Sighting, now: Now) -> None:
        self.disk.on_foreign_command(seen, action := action_of(seen.cdb), now)
        if seen.ok and action in evidence.CHANGES_SETTINGS:
            self._settings_s, self._repeat_s = -math.inf, now.s + SCRIPT_S

    def check_for_self_test(self) -> None:
        """While it is known to spin. One that can be asked is checked before its stop instead."""
        if self._unchecked and not self.disk.answers:
            self.want(Task.ASK, Task.READ)

    def on_first_sight(self, if_silent: Evidence) -> None:
        """For a disk of which nothing is known, with what is to be assumed if it cannot say."""
        self._if_silent = Evidence.PRESUMED if self.disk.info.bus == "loop" else if_silent  # no command can wake that
        self.want(Task.ASK, Task.READ)

    def proceed(self, now: Now) -> None:
        """Begins the next task, once the disk is free."""
        disk = self.disk
        if now.s >= self._repeat_s and not self.tasks:
            self.tasks, self._repeat_s = (Task.READ,), math.inf
        while self.tasks and now.s >= self._begin_s and not disk.sent and not disk.foreign:
            task, self.tasks = self.tasks[0], self.tasks[1:]
            if task is Task.ASK:
                self._ask(now)
            elif not disk.around.dry_run:
                self._read(now.s, task is Task.READ_ANYWAY)

    def on_answers(self, answers: list[Answer], sent: Sent, now: Now) -> None:
        disk = self.disk
        self._asked_s, overtaken = sent.at_s, disk.requests != sent.requests
        in_use = sent.at_s - disk.used_s < JUST_NOW_S
        for left, answer in enumerate(answers, 1 - len(answers)):
            tested = disk.spindle.quirks.truthful or sent.state is not State.SPINNING
            if overtaken and tested and answer.says in (Says.STANDBY, Says.SLOW):
                continue  # it tells of the time before the request
            if disk.foreign and answer.says is not Says.STANDBY:
                answer = Answer(Says.UNKNOWN)  # another program's command may be why it spins, or was slow
            answer = answer._replace(slow=answer.slow and not disk.probe.on_trust)
            disk.set_state(disk.spindle._replace(quirks=evidence.learned_from(answer, disk.spindle)), now)
            found = evidence.evidence_in(answer, disk.spindle, disk.probe, in_use)
            early = disk.state is State.STOP_SENT and now.s < disk.spindle.sleep.from_s + LONGEST_SPIN_DOWN_S
            if early and found in _TURNS and not (answer.slow or disk.probe.on_trust):
                self.want(Task.ASK, at_s=now.s + 1.0)
            elif found is not Evidence.SAYS_NOTHING:
                disk.observe(Observation(found, sent.at_s, answer=answer), now)
            elif not left or disk.foreign:
                self._hear_nothing(now)
            if found is Evidence.MAYBE_STANDBY:
                self.tasks = tuple(task for task in self.tasks if task is not Task.READ)

    def on_reading(self, result: ReadResult, now: Now) -> None:
        disk, before = self.disk, self.disk.spindle.quirks
        reading, self.self_testing = result.reading, None
        if not result.clear:
            return
        disk.observe(Observation(Evidence.READING, now.s, reading=reading), now)
        # Some old disks say for ever after a test that it is about to end.
        stuck_s = (before.self_test_stuck_s or now.s + STUCK_AFTER_S) if reading.get("self_test_left") == 0 else None
        self.self_testing = bool(reading.get("self_testing")) and now.s < (stuck_s or math.inf)
        if reading.get("self_testing") is not None and not disk.foreign:  # or else one may have begun since
            disk.learn(now, self_test_stuck_s=stuck_s, self_test_until_s=None)
        # Later, nothing would show that a disk which cannot be asked still turns.
        self._repeat_s = now.s + LATELY_S / 2 if self.self_testing and not disk.answers else math.inf
        if news := _health_news(before, disk.spindle.quirks):
            disk.effects.append(Announce(disk.info, "health", problem=news))
        disk.effects.append(Replan())

    def _ask(self, now: Now) -> None:
        disk, quirks = self.disk, self.disk.spindle.quirks
        dialects, spins = self._dialects(), disk.state is State.SPINNING and now.s - disk.spun_s < JUST_NOW_S
        names: Sequence[str | None] = list(dialects)
        if quirks.truthful and quirks.dialect in dialects:
            names = [quirks.dialect]
        if disk.state is State.UNSEEN and not (quirks.truthful and quirks.obeys):  # it has not answered while asleep
            names, dialects = [disk.kind.at_first_sight], dict(disk.kind.dialects)
        dialects = {name: dialects[name] for name in names[: None if disk.turning else 1] if name}
        trial = quirks.on_trial and disk.state in MAY_SLEEP
        harmless = disk.may_ask and not disk.sample.suspended and (spins or trial or quirks.safe_to_ask)
        if dialects and harmless and (disk.turning or quirks.truthful is not False):
            disk.send(Ask(dialects, must_spin=spins and not quirks.truthful), now.s)
        else:
            self._asked_s = now.s
            self._hear_nothing(now)

    def _hear_nothing(self, now: Now) -> None:
        disk, found = self.disk, Evidence.SAYS_NOTHING
        if disk.sample.suspended and disk.spindle.quirks.route == RUNTIME_PM and not disk.spindle.quirks.pretends:
            found = Evidence.SUSPENDED
        elif disk.state is State.STOP_SENT and not disk.may_ask:
            found = Evidence.SAYS_STANDBY  # its owner vouches for it
        elif disk.state is State.ASLEEP and disk.spindle.sleep.foreign_s < math.inf:
            found = Evidence.FOREIGN_UNKNOWN
        elif disk.state is State.UNSEEN and (found := self._if_silent) is Evidence.IN_USE:
            self.want(Task.ASK)  # now its word can be tested
        disk.observe(Observation(found, now.s, now.s), now)

    def _read(self, now_s: float, anyway: bool) -> None:
        disk, quirks = self.disk, self.disk.spindle.quirks
        dialects = {name: dialect for name, dialect in self._dialects(vitals=True).items() if dialect.vitals}
        known = disk.state is State.SPINNING and now_s - disk.spun_s < LATELY_S
        if not (dialects and disk.plan.self_test_check):
            return
        if not disk.sample.suspended and (known or anyway):
            settings = now_s >= self._settings_s + READ_EVERY_S
            unchecked = self._settings_s == -math.inf or quirks.self_test_until_s or self.self_testing or anyway
            self._read_s, self._settings_s = now_s, now_s if settings else self._settings_s
            disk.send(Read(dialects, quirks._asdict(), settings, disk.kind.by_smartctl and bool(unchecked)), now_s)
        elif self._settings_s == -math.inf and disk.state is State.SPINNING:
            self.self_testing = None

    def _dialects(self, vitals: bool = False) -> dict[str, Dialect]:
        """After a SCSI stop the kernel might start the disk for an ATA question."""
        disk, route = self.disk, ROUTES.get(self.disk.spindle.quirks.route or "")
        by_scsi = disk.plan.command == "scsi" or (route and route.family == "scsi" and not vitals)
        if by_scsi and "scsi" in disk.kind.dialects:
            return {"scsi": disk.kind.dialects["scsi"]}
        return dict(disk.kind.dialects)


def _health_news(before: Quirks, after: Quirks) -> str:
    news = ["it has failed its SMART check"] if after.passed is False and before.passed is not False else []
    for key, words in HEALTH_COUNTS.items():
        if (old := getattr(before, key)) is not None and (new := getattr(after, key)) > old:
            news.append(f"its {words} rose from {old} to {new}")
    return "; ".join(news)
