"""Carrying out a stop that the controller has decided: the last checks, the command, and what came of it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from spinwise.daemon import asking, helpers
from spinwise.daemon.drive import Drive
from spinwise.daemon.helpers import Answer, State
from spinwise.daemon.host import Steps
from spinwise.learner.records import Outcome
from spinwise.learner.settings import DAY_S

LOOK_AGAIN_S = 600.0  # at something that will pass by itself
FIRST_BACKOFF_S = 60.0

_NO_RESTART = "a SCSI stop would leave it unable to start (to allow one, set its scsi_disk/*/allow_restart to 1)"


@dataclass(frozen=True)
class NotStopped:
    why: str
    retry_in_s: float
    refund: bool = True  # no disk can have stopped


_IN_USE = NotStopped("it is in use", 1.0)


def stop(
    drives: Sequence[Drive], save: Callable[[], Steps[bool]], held: Callable[[], bool], asked: bool
) -> Steps[NotStopped | None]:
    """None if any of the drives stopped. `save` makes the spent token durable, and `asked` is a user's order."""
    context = drives[0].context
    yield from context.until(lambda: not any(drive.task.running for drive in drives))
    if any(drive.port.array_at_work() for drive in drives):
        return _postpone(drives, "its array is being rebuilt or checked")
    misses = {drive: _obstacle(drive, asked) for drive in drives}
    ready = [drive for drive in drives if not misses[drive] and (drive.spinning or asked)]
    for drive in ready:
        if drive.spinning and (miss := (yield from _self_test(drive))):
            return miss
    if not _quiet(drives):
        return _IN_USE
    if ready and not context.dry_run and not (yield from save()):
        return _postpone(drives, "the log could not be saved first")
    for drive in ready:
        misses[drive] = yield from _stop_one(drive, lambda: not held() and _quiet(drives))
    if all(misses[drive] for drive in ready):
        return _soonest([*filter(None, misses.values())])
    for drive in drives:
        if drive.journal.period is not None and drive.journal.period.outcome is Outcome.SPUN:
            _log(drive, Outcome.SKIPPED)
    return None


def _obstacle(drive: Drive, asked: bool) -> NotStopped | None:
    now_s = drive.context.now_s()
    if drive.runtime_suspended:
        return _postpone([drive], "the kernel has suspended it (runtime PM), and a command would resume it")
    if now_s < drive.retry_s and not asked:
        return NotStopped(drive.problem, drive.retry_s - now_s)
    if not _routes(drive):
        return _postpone([drive], f"it keeps spinning: {_NO_RESTART}")
    return None


def _self_test(drive: Drive) -> Steps[NotStopped | None]:
    smart = yield from asking.read_smart(drive, identify=False)
    if smart is None:
        why = "smartctl hung or was not understood, so a self-test may be running (self_test_check = false skips this)"
        return _postpone([drive], why)
    return _postpone([drive], "a self-test is running") if smart.self_testing else None


def _routes(drive: Drive) -> list[str]:
    """The commands to try, in order. Each is one that the disk wakes from by itself."""
    shown, command = drive.traits, drive.plan.command
    if drive.info.bus == "loop" or command == "ata" or (command == "auto" and (shown.takes_ata or shown.bus == "ata")):
        return ["ata"]
    allows_restart = drive.port.allows_restart()
    shown.restarts = allows_restart or shown.bus == "sas"
    scsi = ["sas"] * (shown.bus == "sas") + ["scsi"] * allows_restart
    return scsi if command == "scsi" or (scsi and shown.takes_scsi) else ["ata", *scsi]


def _quiet(drives: Sequence[Drive]) -> bool:
    """Whether no request has come. What our own commands did to the counters is put aside."""
    if any(drive.is_request(drive.look(), own=True) for drive in drives):
        return False
    for drive in drives:
        drive.accept()
    return True


def _stop_one(drive: Drive, still_due: Callable[[], bool]) -> Steps[NotStopped | None]:
    context, shown = drive.context, drive.traits
    if context.dry_run:
        _log(drive, Outcome.DRY_RUN)
        return None
    answer, complaints = Answer.NOT_SENT, []
    for route in _routes(drive):
        if not drive.reachable or not still_due():
            return _IN_USE
        command = helpers.stop_command(route, drive.info.device)
        _log(drive, Outcome.UNCONFIRMED)  # in case the service dies before the answer
        context.store.flush()
        reply = yield from context.run(command)
        answer = helpers.read_stop(route, reply)
        if answer is Answer.TAKEN:
            shown.takes_ata, shown.takes_scsi = (True, shown.takes_scsi) if route == "ata" else (shown.takes_ata, True)
            return (yield from _confirm(drive, route))
        _log(drive, Outcome.FAILED)
        if answer is not Answer.REJECTED:
            complaints.append(helpers.complaint(command[0], reply))
            break
        complaints.append(f"it rejects `{' '.join(command[:-1])}`")
        if route == "ata":
            shown.takes_ata = bool(shown.takes_ata)
        else:
            shown.takes_scsi = bool(shown.takes_scsi)
    if answer is Answer.REJECTED:
        unsafe = shown.restarts is False and not shown.takes_ata
        complaints.append(_NO_RESTART if unsafe else "try another enclosure or port, or set manage = false")
    return _fail(drive, "it keeps spinning: " + "; ".join(complaints), refund=answer is not Answer.UNCLEAR)


def _confirm(drive: Drive, route: str) -> Steps[NotStopped | None]:
    """The disk has taken the command, which proves little."""
    context, shown = drive.context, drive.traits
    drive.asleep_from_s, drive.asleep_until_s = context.now_s(), math.inf
    drive.state, drive.doubt_s, drive.prodded = State.UNKNOWN, math.inf, False
    asks, on_trial = route == "ata" and drive.worth_asking, drive.on_trial
    said = (yield from asking.ask(drive)) if asks else None
    drive.others_sent_commands()
    change = drive.look()
    confirmed = said is State.STANDBY and bool(shown.truthful)
    if not change.in_flight and (confirmed or not change.sectors):
        drive.accept()  # the stop's own doing: a request after it would have woken the disk
    elif said is State.SPINNING:
        said = None  # a request woke it, so its word says nothing about the stop
    if said is State.SPINNING:
        drive.start_spinning()
        _log(drive, Outcome.IGNORED)
        if shown.asking_wakes:
            return NotStopped("asking for its power state woke it", FIRST_BACKOFF_S, refund=False)
        shown.obeys = False
        advice = "if you can hear it stop, set verify = false; otherwise try another enclosure, or set manage = false"
        return _fail(drive, f"it takes the stop command but says that it still spins: {advice}", refund=False)
    if confirmed:
        shown.obeys = True
    if confirmed or (said is None and (shown.obeys or not drive.plan.verify)):
        drive.state, drive.problem = State.STANDBY, ""
    else:
        drive.problem = "it cannot say whether it stopped, so no saving is counted until a wake is seen to be slow"
    if not on_trial:
        shown.failures = 0
    drive.journal.tally.count_stop(context.host.wall_s())
    _log(drive, Outcome.STOPPED if drive.state is State.STANDBY else Outcome.UNCONFIRMED)
    drive.journal.note(context.now_s())
    return None


def _log(drive: Drive, outcome: Outcome) -> None:
    if (period := drive.journal.period) is not None:
        period.outcome = outcome
        period.stop_s = period.end_s  # which for now is when the stop was decided
        drive.journal.amend()


def _fail(drive: Drive, problem: str, refund: bool) -> NotStopped:
    now_s = drive.context.now_s()
    backoff_s = min(FIRST_BACKOFF_S * 2.0 ** min(drive.traits.failures, 20), DAY_S)
    drive.traits.failures += 1
    drive.retry_s = now_s + backoff_s
    drive.complain(problem)
    drive.journal.note(now_s)
    return NotStopped(problem, backoff_s, refund)


def _postpone(drives: Sequence[Drive], why: str) -> NotStopped:
    for drive in drives:
        drive.problem = why
    return NotStopped(why, LOOK_AGAIN_S)


def _soonest(misses: list[NotStopped]) -> NotStopped:
    if not misses:
        return NotStopped("it is not spinning", LOOK_AGAIN_S)
    first = min(misses, key=lambda miss: miss.retry_in_s)
    return NotStopped(first.why, first.retry_in_s, all(miss.refund for miss in misses))
