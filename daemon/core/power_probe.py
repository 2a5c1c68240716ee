"""When a disk is asked for its power state, when its SMART data is read, and what is done with the answers.

`questions.may_send` decides whether such a command is safe. This file decides when one is useful.
"""

import math
from bisect import bisect
from enum import Enum, auto

from spinwise.daemon.core import evidence, questions
from spinwise.daemon.core.disk import Disk, Sent
from spinwise.daemon.core.events import Announce, Now, Replan
from spinwise.daemon.core.foreign import ForeignCommands
from spinwise.daemon.core.power import Evidence
from spinwise.daemon.core.questions import JUST_NOW_S, LATELY_S, PowerQuery, Purpose
from spinwise.daemon.core.self_test import SelfTest, SelfTestWatch
from spinwise.daemon.protocols.exchanges import Answer, Ask, Read, ReadResult
from spinwise.daemon.protocols.kinds import Dialect
from spinwise.daemon.protocols.messages import Says
from spinwise.daemon.quirks import STRIKES, Quirks
from spinwise.learner.energy import HOUR_S
from spinwise.learner.text import HEALTH_COUNTS

READ_EVERY_S = 600.0  # A disk that is in use is read this often.
SEE_USE_S = LATELY_S - 5.0  # Looks that are this far apart leave time for a reading after a request.
SCRIPT_S = 3.0  # A script that changes a setting often stops the disk next, and a reading before then could undo that.
REPEAT_S = 3.0  # A reading that was missed is repeated once the disk has been quiet for this long.
LONGEST_SPIN_DOWN_S = 3.0  # Some disks report a stop as done while they are still on their way down.
UNASKED_S = HOUR_S  # A disk that queries may wake is left unasked for this long, doubled for each further strike.
MOST_DOUBLINGS = 10

# A disk is asked at the first interval until it has been quiet for QUIET_S[0], at the second until QUIET_S[1], and then
# at the third. Each interval divides the next, so that all disks that are due are asked at one wake-up of the service.
QUIET_S = (280.0, 3000.0)
ASK_TURNING_S = (240.0, 240.0, 240.0)
ASK_ASLEEP_S = (10.0, 120.0, 240.0)
ASK_ON_TRUST_S = (10.0, 240.0, 3600.0)  # Each of these queries runs a program, and the sleep needs no proof.


class Task(Enum):
    ASK = auto()
    READ = auto()
    READ_FOR_ORDER = auto()


class PowerProbe:
    def __init__(self, disk: Disk, foreign: ForeignCommands, self_test: SelfTestWatch) -> None:
        self._disk, self._foreign, self._self_test = disk, foreign, self_test
        self.tasks: tuple[Task, ...] = ()
        self._begin_s = 0.0  # The tasks wait until this time.
        self._read_again_s: float | None = None  # A reading is due then, unless another succeeds first.
        self._changed_s: float | None = None  # when another program last changed one of the disk's settings
        self._if_unseen = Evidence.SAYS_NOTHING  # what to assume of an unseen disk that cannot be asked
        self._asked_s: float | None = None
        self._read_s: float | None = None
        self._settings_read_s: float | None = None

    def due_s(self, now_s: float) -> float:
        due_s = self._next_task_s if self.tasks else self._read_again_s or math.inf
        # Only a request can show that such a disk spins, and it has to be seen in time for a reading to follow.
        disk = self._disk
        if self._self_test.needs_reading and questions.is_ready(disk) and questions.needs_prompt_looks(disk):
            return min(due_s, now_s + SEE_USE_S)
        return due_s

    @property
    def _next_task_s(self) -> float:
        if self.tasks[0] is Task.ASK or self._changed_s is None:
            return self._begin_s
        return max(self._begin_s, self._changed_s + SCRIPT_S)

    def routine_query_s(self, quiet_s: float) -> float:
        """When the disk is next asked unprompted. It can stop or wake by itself, with no counter moving."""
        disk, query = self._disk, questions.power_query(self._disk)
        if query is PowerQuery.FORBIDDEN or questions.is_stopping(disk) or questions.is_waking(disk):
            return math.inf
        asked_s = self._asked_s or 0.0
        if questions.is_turning(disk):
            if query < PowerQuery.UNTESTED and not evidence.silence_means_spinning(disk):
                return math.inf
            known_s = max(asked_s, questions.last_spinning_s(disk) or 0.0)
            return _next_multiple(ASK_TURNING_S[bisect(QUIET_S, quiet_s)], known_s)
        every_s = (ASK_ON_TRUST_S if disk.probe_policy.on_trust else ASK_ASLEEP_S)[bisect(QUIET_S, quiet_s)]
        if disk.quirks.query_is_suspect and disk.sleep.stopped:
            if disk.sleep.confirmations:
                return asked_s + every_s
            return asked_s + UNASKED_S * 2.0 ** min(disk.quirks.ask_strikes - STRIKES, MOST_DOUBLINGS)
        return _next_multiple(every_s, asked_s) if query >= PowerQuery.UNTESTED else math.inf

    # What calls for a query or a reading.

    def want(self, *tasks: Task, at_s: float = 0.0) -> None:
        """These tasks go before any that are waiting, and begin no sooner than `at_s`."""
        self.tasks, self._begin_s = tuple(dict.fromkeys((*tasks, *self.tasks))), at_s

    def want_reading(self, now_s: float) -> None:
        """A reading can be missed: it may be lost, or called off because a busy disk's counts of commands are inexact.

        Any disk is read again before its stop. But the disk in a dock may be taken for one that cannot afford a stop,
        which only a reading would correct. So that reading is repeated, once, unless the last one has failed too.
        """
        self.want(Task.ASK, Task.READ)
        if self._disk.info.bus == "usb" and not self._self_test.unanswered:
            self._read_again_s = now_s + REPEAT_S

    def on_first_sight(self, if_silent: Evidence, now_s: float) -> None:
        """Nothing is known of the disk. `if_silent` is what to assume if it cannot say whether it spins."""
        # No command can wake a loop device, so it is safe to take one for spinning.
        self._if_unseen = Evidence.PRESUMED if self._disk.info.bus == "loop" else if_silent
        self.want_reading(now_s)

    def on_request(self, ends_wake: bool, now_s: float) -> None:
        """The odometer is read after each wake, and the disk's health now and then while it is in use."""
        if self._read_again_s is not None:  # Requests would spoil the repeat too.
            self._read_again_s = max(self._read_again_s, now_s + REPEAT_S)
        is_due = ends_wake or self._read_s is None or now_s >= self._read_s + READ_EVERY_S
        if is_due and questions.is_ready(self._disk):
            self._read_s = now_s
            self.want_reading(now_s)

    def on_setting_changed(self, now_s: float) -> None:
        """Another program has set a timer, the APM level or a mode page."""
        self._changed_s = now_s
        self._read_settings_soon(now_s)

    def _read_settings_soon(self, now_s: float) -> None:
        self._settings_read_s, self._read_again_s = None, now_s + SCRIPT_S

    def check_for_self_test(self) -> None:
        """A disk that cannot be asked is read now, while it is known to spin. Any other is read before its stop."""
        if self._self_test.needs_reading and questions.power_query(self._disk) is not PowerQuery.RELIABLE:
            self.want(Task.ASK, Task.READ)

    def proceed(self, now: Now) -> None:
        """Begins the next task, once no command is under way."""
        if self._read_again_s is not None and now.s >= self._read_again_s and not (self.tasks or self._disk.sent):
            # What prevented the last reading may have left a doubt whether the disk spins, which a query settles.
            may_ask = questions.is_ready(self._disk) and questions.power_query(self._disk) is PowerQuery.RELIABLE
            self.tasks, self._read_again_s = (Task.ASK, Task.READ) if may_ask else (Task.READ,), None
        while self.tasks and now.s >= self._next_task_s and not self._disk.sent and not self._foreign.run:
            task, self.tasks = self.tasks[0], self.tasks[1:]
            if task is Task.ASK:
                self._ask(now)
            else:
                self._read(Purpose.ORDERED_READING if task is Task.READ_FOR_ORDER else Purpose.READING, now.s)

    # Power queries.

    def _ask(self, now: Now) -> None:
        disk = self._disk
        dialects = self._dialects_to_ask_in()
        if dialects and questions.may_send(disk, Purpose.POWER_QUERY, now.s):
            tests_its_word = not disk.quirks.truthful and questions.is_known_to_spin(disk, now.s, JUST_NOW_S)
            disk.send(Ask(dialects, must_spin=tests_its_word), now.s)
        else:
            self._asked_s = now.s
            self._on_silence(now)

    def _dialects_to_ask_in(self) -> dict[str, Dialect]:
        disk, quirks = self._disk, self._disk.quirks
        has_answered_asleep = quirks.truthful and quirks.obeys
        if questions.is_unseen(disk) and not has_answered_asleep:
            safe = disk.kind.at_first_sight
            return {safe: disk.kind.dialects[safe]} if safe else {}
        # After a SCSI stop, the kernel might start the disk for an ATA query.
        dialects = self._dialects(only_scsi=quirks.stopped_by_scsi)
        if quirks.truthful and quirks.dialect in dialects:
            return {quirks.dialect: dialects[quirks.dialect]}
        if questions.is_turning(disk):
            return dialects
        return dict(list(dialects.items())[:1])

    def _dialects(self, only_scsi: bool = False) -> dict[str, Dialect]:
        dialects = self._disk.kind.dialects
        if (only_scsi or self._disk.plan.command == "scsi") and "scsi" in dialects:
            return {"scsi": dialects["scsi"]}
        return dict(dialects)

    def on_answers(self, answers: list[Answer], sent: Sent, now: Now) -> None:
        """There is an answer for each dialect that was tried."""
        self._asked_s = sent.at_s
        for number, answer in enumerate(answers, 1):
            if not evidence.is_out_of_date(answer, self._disk, sent):
                self._on_answer(answer, sent.at_s, now, is_last=number == len(answers))

    def _on_answer(self, answer: Answer, asked_s: float, now: Now, is_last: bool) -> None:
        disk = self._disk
        if self._foreign.run and answer.says is not Says.STANDBY:
            answer = Answer(Says.UNKNOWN)  # Another program's command may be why the disk spins, or was slow.
        if disk.probe_policy.on_trust:
            answer = answer._replace(waited=False)  # It may have been hdparm that was slow to start.
        disk.learn(now, **evidence.quirks_shown_by(answer, disk))
        found = evidence.evidence_in(answer, disk, asked_s)
        if self._may_still_be_stopping(found, answer, now.s):
            self.want(Task.ASK, at_s=now.s + 1.0)
        elif found is not Evidence.SAYS_NOTHING:
            disk.observe(found, now, at_s=asked_s, answer=answer)
        elif is_last or self._foreign.run:
            self._on_silence(now)
        if found is Evidence.MAYBE_STANDBY:
            self.tasks = tuple(task for task in self.tasks if task is not Task.READ)

    def _may_still_be_stopping(self, found: Evidence, answer: Answer, now_s: float) -> bool:
        disk, stopped_s = self._disk, self._disk.sleep.from_s
        if found not in (Evidence.SAYS_SPINNING, Evidence.SAYS_SLOW) or answer.waited or disk.probe_policy.on_trust:
            return False
        return questions.is_stopping(disk) and stopped_s is not None and now_s < stopped_s + LONGEST_SPIN_DOWN_S

    def _on_silence(self, now: Now) -> None:
        found = evidence.evidence_in_silence(self._disk, self._if_unseen)
        self._disk.observe(found, now)
        if found is Evidence.PROVEN_SPINNING:  # The disk is now known to spin, so its word can be tested.
            self.want(Task.ASK)

    # Readings.

    def _read(self, purpose: Purpose, now_s: float) -> None:
        disk = self._disk
        dialects = {name: dialect for name, dialect in self._dialects().items() if dialect.vitals}
        if not dialects or not disk.plan.self_test_check or disk.around.dry_run:
            return
        is_first = self._settings_read_s is None
        if not questions.may_send(disk, purpose, now_s):
            # No disk is stopped before a reading has answered, even if it cannot be read now.
            if questions.is_ready(disk) and (is_first or self._self_test.unanswered):
                self._self_test.on_no_answer()
            return
        with_settings = self._settings_read_s is None or now_s >= self._settings_read_s + READ_EVERY_S
        # Running smartctl is dear, so it is only run where a self-test is in question.
        may_be_testing = self._self_test.status(now_s) is SelfTest.RUNNING
        may_be_testing |= disk.quirks.self_test_until_s is not None
        by_smartctl = disk.kind.by_smartctl and (is_first or may_be_testing or purpose is Purpose.ORDERED_READING)
        self._read_s = now_s
        if with_settings:
            self._settings_read_s = now_s
        self._self_test.on_reading_sent()
        disk.send(Read(dialects, disk.quirks._asdict(), with_settings, by_smartctl), now_s)

    def on_reading(self, result: ReadResult, sent_s: float, now: Now) -> None:
        self._take_reading(result, now)
        if self._changed_s is None:
            return
        cut_short_after_a_change = not result.complete and now.s < self._changed_s + LATELY_S
        if self._changed_s >= sent_s or cut_short_after_a_change:  # The reading may have missed the new setting.
            self._read_settings_soon(now.s)

    def _take_reading(self, result: ReadResult, now: Now) -> None:
        disk, before = self._disk, self._disk.quirks
        if not result.clear and self._foreign.run:  # Another program's command has cut the reading short.
            self._self_test.on_reading_cut_short()
            self.want(Task.ASK, Task.READ)
            return
        if not result.clear:
            self._self_test.on_no_answer()
            return
        disk.observe(Evidence.READING, now, reading=result.reading)
        self._self_test.on_reading(result.reading, self._foreign.run is None, now)
        self._read_again_s = None
        if self._self_test.status(now.s) is SelfTest.RUNNING and questions.power_query(disk) < PowerQuery.RELIABLE:
            # Each reading shows that the disk still spins, which nothing else would, and so makes the next one safe.
            self._read_again_s = now.s + LATELY_S / 2
        if news := _health_news(before, disk.quirks):
            disk.effects.append(Announce(disk.info, "health", problem=news))
        disk.effects.append(Replan())


def _next_multiple(every_s: float, after_s: float) -> float:
    return (after_s // every_s + 1) * every_s


def _health_news(before: Quirks, after: Quirks) -> str:
    news = []
    if after.passed is False and before.passed is not False:
        news.append("it has failed its SMART check")
    for key, words in HEALTH_COUNTS.items():
        old, new = getattr(before, key), getattr(after, key)
        if old is not None and new > old:
            news.append(f"its {words} rose from {old} to {new}")
    return "; ".join(news)
