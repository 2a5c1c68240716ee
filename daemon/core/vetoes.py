"""Why a disk may not be stopped or slowed now, and what `status` says of it. Every stop passes through here."""

import math

from spinwise.daemon.core.disk import Disk
from spinwise.daemon.core.events import Conditions
from spinwise.daemon.core.power import State
from spinwise.daemon.core.power_probe import PowerProbe
from spinwise.daemon.protocols.kinds import ROUTES, RUNTIME_PM
from spinwise.daemon.quirks import STRIKES
from spinwise.daemon.veto import Veto
from spinwise.learner.energy import HOUR_S
from spinwise.learner.settings import DAY_S

LOOK_AGAIN_S = 600.0  # at something that will pass by itself
TRIES_OF_A_ROUTE = 4  # a disk whose stop has failed this often in a row gets the next kind of stop
IN_USE, HELD = Veto("it is in use", 1.0), Veto("it is held awake", 1.0)
NO_CLEAN_STOP = (
    "only a plain SCSI stop is left, which the kernel wakes it from cleanly only by runtime PM. That takes spinwise's "
    "helper unit, that nothing else manages the disk's runtime PM, and that the system's journal is on another disk"
)
TRY_ANOTHER = "try another enclosure or port, or set manage = false"
_MONITORED = (
    "a monitor's commands keep waking it, so they count as requests. `sudo spinwise why` names the program, and "
    "`sudo spinwise doctor` gives the fix"
)
_KEEPS_TURNING = "it takes the stop command but still spins, so nothing is saved: try another enclosure or port, or "


def routes_of(disk: Disk, can_suspend: bool) -> list[str]:
    """The stops to try, in order. One that has worked is kept through a passing error."""
    kind, quirks = disk.kind, disk.spindle.quirks
    routes = [name for name in kind.routes if disk.plan.command in ("auto", ROUTES[name].family)]
    # For an ATA disk whose owner asks for SCSI commands. Without runtime PM, libata would turn those into the ATA stop.
    routes = routes or [RUNTIME_PM, *kind.routes]
    routes = [name for name in routes if can_suspend or name != RUNTIME_PM]
    if quirks.route not in routes:
        return routes
    if not quirks.failures or quirks.failures % TRIES_OF_A_ROUTE:
        return [quirks.route]
    after = routes.index(quirks.route) + 1
    return routes[after:] + routes[:after]


def lasting_veto(disk: Disk, now_s: float, even_if_worn: bool = False) -> Veto | None:
    device = disk.info.device
    if harm := disk.spindle.quirks.harm:
        fix = f"Check its power supply and cable, then run `sudo spinwise clear {device}`"
        return Veto(f"{harm} when it woke, so it is no longer stopped. {fix}", DAY_S, whole=False)
    if not disk.sample.counted or now_s < disk.blind_s + disk.plan.settings.min_timeout_s:
        fix = f"`echo 1 | sudo tee /sys/block/{device.rpartition('/')[2]}/queue/iostats`, and find what set it to 0"
        return Veto(f"the kernel does not count its requests, so it is never stopped: run {fix}", 60.0)
    return Veto(disk.plan.worn, DAY_S, whole=False) if disk.plan.worn and not even_if_worn else None


def safety_veto(disk: Disk, conditions: Conditions, now_s: float, ordered: bool, slowing: bool) -> Veto | None:
    """It holds for slowing too, whose wear the plan has already weighed."""
    if veto := lasting_veto(disk, now_s, even_if_worn=ordered or slowing):
        return veto
    if not conditions.there or disk.sample.counters.in_flight or disk.state is State.SPINNING_UP:
        return IN_USE
    if conditions.array_at_work:
        return Veto("its array is being rebuilt or checked", LOOK_AGAIN_S, problem=True)
    if disk.state in (State.UNSEEN, State.ASLEEP) or (disk.state is State.DOUBTFUL and not ordered):
        return Veto("it is not spinning", 1.0, whole=False)
    if disk.sample.suspended:
        return Veto(
            "the kernel has suspended it (runtime PM), and a command would resume it", LOOK_AGAIN_S, True, False
        )
    return None


def stop_veto(disk: Disk, conditions: Conditions, left: list[str], now_s: float, ordered: bool) -> Veto | None:
    """`left`: the routes that remain, once one has been rejected."""
    if now_s < disk.retry_s and not ordered:
        return Veto(problem_of(disk, now_s), disk.retry_s - now_s, whole=False)
    if not (routes := left or routes_of(disk, conditions.can_suspend)):
        return Veto(f"it keeps spinning: {NO_CLEAN_STOP}", LOOK_AGAIN_S, problem=True, whole=False)
    likely = routes if disk.spindle.quirks.failures else routes[:1]  # what was rejected last time will be again
    if RUNTIME_PM in likely and conditions.journal_sleeps and not ordered:
        return Veto("the kernel's message about its stop would wake the journal's disk", 60.0, whole=False)
    return None


def slowing_veto(disk: Disk) -> Veto | None:
    """Only a disk that can say whether it has slowed is told to."""
    quirks = disk.spindle.quirks
    able = any(dialect.slow for name, dialect in disk.kind.dialects.items() if name == quirks.dialect)
    answers = disk.may_ask and quirks.truthful and quirks.safe_to_ask
    if able and answers and quirks.slow_failures < STRIKES and disk.state is State.SPINNING:
        return None
    return Veto("it cannot be slowed", LOOK_AGAIN_S, whole=False)


def self_test_veto(asking: PowerProbe, now_s: float) -> Veto | None:
    disk = asking.disk
    if disk.state is State.SLOW or not disk.plan.self_test_check:
        return None
    if asking.self_testing is None:
        why = "it did not say whether a self-test is running (self_test_check = false skips that)"
    elif asking.self_testing:
        why = "a self-test is running"
    elif now_s < (disk.spindle.quirks.self_test_until_s or -math.inf):
        why = "another program may have begun a self-test, which it cannot show, so it keeps spinning for two days. "
        why += f"If none runs, `sudo spinwise clear {disk.info.device}` ends that"
    else:
        return None
    return Veto(why, LOOK_AGAIN_S, problem=True)


def problem_of(disk: Disk, now_s: float) -> str:
    quirks, sleep = disk.spindle.quirks, disk.spindle.sleep
    if (veto := lasting_veto(disk, now_s)) or disk.problem:
        return veto.why if veto else disk.problem
    if quirks.obeys is False and quirks.failures:
        advice = "set manage = false" if quirks.fast_wakes else "if you can hear it stop, set verify = false"
        return _KEEPS_TURNING + advice
    if quirks.monitored and (disk.turning or now_s < sleep.from_s + 6 * HOUR_S):
        return _MONITORED
    if disk.state is not State.DOUBTFUL:
        return ""
    if disk.sample.counters.in_flight:
        return "a request to it has not ended for minutes"
    if sleep.stopped and not quirks.obeys:
        return "it cannot say whether it stopped, so no saving is counted until a wake shows one"
    if sleep.stopped and sleep.foreign_s < math.inf:
        return "another program's command may have woken it, and it cannot be asked, so it is left until it is used"
    return ""


def hint_of(disk: Disk) -> str | None:
    if disk.state is State.DOUBTFUL and not disk.spindle.sleep.stopped:
        return (
            "it cannot be asked whether it spins, so it is left alone until it is used. "
            f"`sudo spinwise wake {disk.info.device}` settles that"
        )
    return None
