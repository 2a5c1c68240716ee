"""Which kinds of stop a disk may be sent, in which order, and which of them have yet to pass a trial."""

from spinwise.daemon.core.disk import Disk
from spinwise.daemon.protocols.kinds import ROUTES, RUNTIME_PM

TRIES_OF_A_ROUTE = 4  # A disk whose stop has failed this often in a row gets the next kind of stop.


def routes_of(disk: Disk) -> list[str]:
    """The stops to try, in order. A stop that has worked is kept through a passing error."""
    routes, quirks = _allowed(disk), disk.quirks
    if quirks.route not in routes:
        return routes
    if not quirks.failures or quirks.failures % TRIES_OF_A_ROUTE:
        return [quirks.route]
    after = routes.index(quirks.route) + 1
    return routes[after:] + routes[:after]


def needs_trial(disk: Disk, route: str) -> bool:
    """Disks that wake well one by one may fail together, so a trial holds only for a group that is no larger."""
    passed = disk.quirks.passed_trials or {}
    return route in disk.kind.tried_routes and passed.get(route, 0) < disk.around.group_size


def can_suspend(disk: Disk) -> bool:
    """True if the last check found runtime PM free for the service to use, or there has been no check."""
    return disk.conditions is None or disk.conditions.can_suspend


def _allowed(disk: Disk) -> list[str]:
    routes = [name for name in disk.kind.routes if disk.plan.command in ("auto", ROUTES[name].family)]
    if not routes:
        # The owner of an ATA disk has asked for SCSI commands. Without runtime PM, it gets the ATA stop.
        routes = [RUNTIME_PM, *disk.kind.routes]
    if failed := disk.quirks.failed_trials:  # Only a disk that does not take the ATA stop has had a trial.
        routes = [name for name in routes if name not in failed and ROUTES[name].family == "scsi"]
    return [name for name in routes if name != RUNTIME_PM or can_suspend(disk)]
