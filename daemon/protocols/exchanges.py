"""The exchanges that the service has with a disk. Each yields messages, is sent the responses, and has a result."""

from collections.abc import Generator, Mapping
from typing import Any, NamedTuple, TypeVar

from spinwise.daemon.protocols import hdparm, scsi, smartctl
from spinwise.daemon.protocols.kinds import Dialect, Kernel, Message, Query
from spinwise.daemon.protocols.messages import Command, ProgramResult, Reading, Receipt, Response, Says

T = TypeVar("T")
Steps = Generator[Message, Any, T]

SLOW_ANSWER_S = 2.0  # A power query that takes this long has waited for a spin-up.
TRIAL_BLOCKS = 1 << 18  # A trial reads one of the first so many blocks, which every disk has.
# These ways to fail a trial are stored by name. Any other is stored as its sense, such as "02/04/1C".
NEEDS_START, NO_ANSWER, TOO_SLOW = "needs-start", "no-answer", "too-slow"


class Answer(NamedTuple):
    says: Says | None  # None is "nothing to report", which means "spinning" only from a disk that does report standby.
    dialect: str = ""
    waited: bool = False  # The answer took as long as a spin-up.


class Ask(NamedTuple):
    """Asks a disk for its power state. The next dialect is tried if an answer tells nothing, or cannot be true."""

    dialects: Mapping[str, Dialect]
    must_spin: bool = False

    def run(self) -> Steps[list[Answer]]:
        answers = []
        for name, dialect in self.dialects.items():
            answers.append(answer := (yield from _ask(name, dialect)))
            if answer.says is not Says.UNKNOWN and not (answer.says is Says.STANDBY and self.must_spin):
                break
        return answers


class ReadResult(NamedTuple):
    reading: Reading
    clear: bool  # The reading shows whether a self-test is running, or else is complete.
    complete: bool = True  # Every query was either answered or turned down.


class Read(NamedTuple):
    """Reads what a spinning disk tells of itself, in the first dialect that shows whether a self-test is running."""

    dialects: Mapping[str, Dialect]
    known: Mapping[str, Any]  # from earlier readings
    settings: bool  # The disk's settings are read too.
    by_smartctl: bool

    def run(self) -> Steps[ReadResult]:
        told: dict[str, Any] = {}
        complete = True
        for dialect in self.dialects.values():
            settings = dialect.settings if self.settings else ()
            for query in (*dialect.identity, *settings, *dialect.vitals):
                if query.wanted({**self.known, **told}):
                    if (response := (yield from _query(query))).status is None:
                        return ReadResult(told, "self_testing" in told, complete=False)
                    complete &= scsi.receipt(response) is not Receipt.UNCLEAR
                    fields = query.read(response) if scsi.succeeded(response) else {}
                    told |= {key: value for key, value in fields.items() if value is not None and not told.get(key)}
            if {**self.known, **told}.get("smart_enabled") is False:
                told["self_testing"] = False  # No self-test runs without SMART.
            if "self_testing" in told:
                return ReadResult(told, True, complete)
        if self.by_smartctl:
            told |= smartctl.read((yield smartctl.SELF_TEST))
        return ReadResult(told, complete or "self_testing" in told, complete)


class Result(NamedTuple):
    receipt: Receipt
    complaint: str


class Change(NamedTuple):
    """A stop, or a change to low RPM."""

    messages: tuple[Message, ...]

    def run(self) -> Steps[Result]:
        first, *rest = self.messages
        reply: ProgramResult | Response = yield first
        receipt = hdparm.read_stop(reply) if isinstance(reply, ProgramResult) else scsi.receipt(reply)
        if receipt is Receipt.REJECTED:
            return Result(receipt, f"it rejects {_name(first)}")
        for message in rest:
            if scsi.receipt((yield message)) is Receipt.UNCLEAR:
                yield message
        unclear = f"{_name(first)} got no clear answer"
        return Result(receipt, hdparm.complaint(reply) if isinstance(reply, ProgramResult) else unclear)


class TrialResult(NamedTuple):
    failure: str | None = None
    becoming_ready: bool = False  # The kernel would repeat a request that failed in this way.
    took_s: float = 0.0


class TrialWake(NamedTuple):
    """Wakes a disk as a request would, but by pass-through, whose failure no file system or array sees."""

    start: bool  # The disk has failed its trial, and is sent a start command instead.
    seed: int  # chooses the block

    def run(self) -> Steps[TrialResult]:
        if self.start:
            return _trial_result((yield from _past_unit_attention(scsi.START)))
        # Unlike a read, TEST UNIT READY does not enter the kernel's error handler if the disk needs a start command.
        ready = _trial_result((yield from _past_unit_attention(scsi.TEST_UNIT_READY)))
        if ready.failure in (NEEDS_START, NO_ANSWER):
            return ready
        read = _trial_result((yield from _past_unit_attention(scsi.media_read(self.seed % TRIAL_BLOCKS))))
        return read._replace(took_s=max(read.took_s, ready.took_s))


Exchange = Ask | Read | Change | TrialWake


def _past_unit_attention(command: Command) -> Steps[Response]:
    """The kernel repeats a request that meets a unit attention, so a trial does too."""
    response: Response = yield command
    sense = scsi.sense_of(response.sense)
    if sense is not None and sense.key == scsi.UNIT_ATTENTION:
        response = yield command
    return response


def _trial_result(response: Response) -> TrialResult:
    if scsi.succeeded(response):
        return TrialResult(took_s=response.took_s)
    if (sense := scsi.sense_of(response.sense)) is None:
        return TrialResult(NO_ANSWER)
    if sense.key == scsi.NOT_READY and sense.code == scsi.START_REQUIRED:
        return TrialResult(NEEDS_START)
    becoming_ready = sense.key == scsi.NOT_READY and sense.code in scsi.BECOMING_READY
    return TrialResult("/".join(f"{byte:02X}" for byte in (sense.key, *sense.code)), becoming_ready)


def _ask(name: str, dialect: Dialect) -> Steps[Answer]:
    response = yield dialect.question
    says, slow = dialect.read(response), response.took_s >= SLOW_ANSWER_S
    if response.status is None or not isinstance(dialect.question, Command):
        return Answer(says, name)
    if slow or says is Says.UNKNOWN:  # The first query may have met an earlier command's sense.
        says = dialect.read((yield dialect.question))
    # After a slow answer, a second "standby" shows a slow bridge, and anything else a spin-up.
    return Answer(says, name, slow and says is not Says.STANDBY)


def _query(query: Query) -> Steps[Response]:
    response: Response = yield query.command
    if response.status is not None and scsi.receipt(response) is Receipt.UNCLEAR:
        response = yield query.command  # A disk reports a reset, for example, to whatever command comes next.
    return response


def _name(message: Message) -> str:
    if isinstance(message, Command):
        return message.name
    return "the kernel's stop (runtime PM)" if isinstance(message, Kernel) else f"`{' '.join(message)}`"
