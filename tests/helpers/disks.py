"""Kinds of simulated disk, and what their tests do with them."""

from spinwise.daemon.host.interface import Order

SAS = {"bus": "sas", "ata": "rejects", "reports_sense": True, "log_pages": True, "allow_restart": False}
UAS = {"bus": "usb", "ata": "rejects", "rpm": None, "takes_power_conditions": False}
MUTE = {"bus": "usb", "sense_format": "none"}


def credited_s(machine, disk):
    return sum(period.asleep_s for period in machine.history(disk).periods)


def periods(machine, disk, count, idle_s=70):
    for _ in range(count):
        machine.use(disk, then=idle_s)
    machine.use(disk, then=10)


def wakers(disk):
    return [by for _, by in disk.wakes]


def listen(machine, verb="events"):
    """Returns a list that fills with what the service tells."""
    told = []
    machine.host.news.append(Order(verb, "", lambda done, why: None, tell=told.append))
    machine.wait(0.1)
    return told


def wait_as_a_job(machine, disk, **flags):
    """Returns a list that gets all that the service tells a job in when-awake."""
    told, job = [], {"any_disk": False, "next_use": False, "at_most_s": None, "pid": 1, "unit": None, "command": "true"}
    details = job | flags | {"disks": [machine.status(disk)["identity"]]}
    machine.host.news.append(Order("wait", "", lambda done, why: None, tell=told.append, details=details))
    return told
