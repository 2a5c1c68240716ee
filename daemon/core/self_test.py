"""Whether a disk may be running a self-test, which a stop would abort. A self-test moves no counter of requests."""

from enum import Enum, auto

from spinwise.daemon.core.disk import Disk
from spinwise.daemon.core.events import Now
from spinwise.daemon.core.foreign import request_commands
from spinwise.daemon.host.counters import Commands
from spinwise.daemon.protocols.commands import Action
from spinwise.daemon.protocols.messages import Reading
from spinwise.daemon.tracing.tracer import Sighting
from spinwise.learner.energy import HOUR_S
from spinwise.learner.settings import DAY_S

LONGEST_SELF_TEST_S = 2 * DAY_S
STUCK_AFTER_S = 6 * HOUR_S  # This is twice as long as the last tenth of the longest self-test takes.


class SelfTest(Enum):
    NONE = auto()
    RUNNING = auto()
    NO_ANSWER = auto()  # The last reading got no clear answer, or the first one has had to wait.
    SUSPECTED = auto()  # Another program may have begun one, and no reading has ruled that out.


class SelfTestWatch:
    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self._last_reading = SelfTest.NONE
        self.unanswered = 0  # how many readings in a row have got no clear answer, or could not be made
        self._suspected_since_reading = False  # Another program may have begun a test since a reading was sent.
        self._unclear_until_s: float | None = None  # A test may have begun during a stop, and could last until then.
        self._counted = disk.sample  # the counters when commands were last set against requests

    def status(self, now_s: float) -> SelfTest:
        until_s = self._disk.quirks.self_test_until_s
        if self._last_reading is SelfTest.NONE and until_s is not None and now_s < until_s:
            return SelfTest.SUSPECTED
        if self._last_reading is SelfTest.NONE and self._unclear_until_s is not None and now_s < self._unclear_until_s:
            return SelfTest.NO_ANSWER
        return self._last_reading

    @property
    def needs_reading(self) -> bool:
        """True if no reading has yet shown whether a self-test is running."""
        may_have_begun = self._disk.quirks.self_test_until_s is not None or self._unclear_until_s is not None
        return self._last_reading is SelfTest.NO_ANSWER or may_have_begun

    def on_reading_sent(self) -> None:
        self._suspected_since_reading = False

    def on_reading_cut_short(self) -> None:
        """Nothing is known yet, but the disk is not at fault."""
        self._last_reading = SelfTest.NO_ANSWER

    def on_extra_commands_in_stop(self, now_s: float) -> None:
        """Another program may have begun a test, or hdparm may have needed several commands for this bridge.

        The second would recur at every stop. So any clear reading ends the doubt, even one that cannot show a test.
        """
        self._unclear_until_s = now_s + LONGEST_SELF_TEST_S

    def on_no_answer(self) -> None:
        self._last_reading, self.unanswered = SelfTest.NO_ANSWER, self.unanswered + 1

    def on_reading(self, reading: Reading, is_latest_news: bool, now: Now) -> None:
        """`is_latest_news` is False if another program has sent a command since, which may have begun a test."""
        self.unanswered, self._unclear_until_s, stuck_s = 0, None, None
        if reading.get("self_test_left") == 0:  # After a test, some old disks say for ever that it is about to end.
            stuck_s = self._disk.quirks.self_test_stuck_s or now.s + STUCK_AFTER_S
        running = reading.get("self_testing") and (stuck_s is None or now.s < stuck_s)
        self._last_reading = SelfTest.RUNNING if running else SelfTest.NONE
        if reading.get("self_testing") is not None and is_latest_news and not self._suspected_since_reading:
            self._disk.learn(now, self_test_stuck_s=stuck_s, self_test_until_s=None)

    def on_traced_command(self, seen: Sighting, action: Action, now: Now) -> None:
        may_have_succeeded = seen.ok or (seen.ok is None and not seen.cdb)  # The second is a command that was lost.
        if action in (Action.SELF_TEST, Action.OTHER) and may_have_succeeded:
            self._disk.learn(now, self_test_stuck_s=None)
            self._suspect(now)

    def count_commands(self, now: Now) -> None:
        """Without tracing, any command may have begun a self-test. The counts are exact only on a quiet disk."""
        disk = self._disk
        if disk.sent or disk.sample.counters.in_flight:
            return
        if not disk.around.traced:
            sent = disk.sample.commands.since(self._counted.commands).sent
            if sent and sent > request_commands(self._counted.counters, disk.sample.counters):
                self._suspect(now)
        self._counted = disk.sample

    def expect_commands(self, count: int) -> None:
        """The service or the kernel has sent this many, which begin no self-test."""
        self._counted = self._counted._replace(commands=self._counted.commands.plus(Commands(count)))

    def _suspect(self, now: Now) -> None:
        """The time moves at most once an hour, since each change is written to the log."""
        self._suspected_since_reading = True
        until_s = self._disk.quirks.self_test_until_s
        if until_s is None or until_s < now.s + LONGEST_SELF_TEST_S - HOUR_S:
            self._disk.learn(now, self_test_until_s=now.s + LONGEST_SELF_TEST_S)
