"""A seeded life of many disks, with random faults, restarts and clock jumps, in simulated time."""

import bisect
import itertools
import math
import random

from machine import DAY_S, check_budget, check_replay

from spinwise.daemon.log import database
from spinwise.daemon.protocols.messages import ProgramResult

KINDS = (
    {},
    {"inches": 2.5, "rpm": 5400},
    {"arrays": frozenset(["md0"]), "spin_up_s": 9},
    {"arrays": frozenset(["md0"]), "spin_up_s": 7},
    {"bus": "usb", "always_says_standby": True},
    {"bus": "usb", "ata": "rejects"},
    {"bus": "sas", "ata": "rejects", "allow_restart": False, "reports_sense": True, "log_pages": True},
    {"bus": "scsi", "ata": "rejects", "runtime_pm": False, "takes_power_conditions": False},
    {"ata": "ignores"},
    {"mounted": True},
    {"inches": 3.5, "spin_up_s": 14},
    {"bus": "usb"},
)
POLICIES = ("auto", "share", "fixed:1", "break-even", "fixed:45.5")
BUDGET, MIN_TIMEOUT_S = 6, 20
FAULTS = (
    ProgramResult(None, "", missing=True),
    ProgramResult(None, "gave no answer in 60 s", 60),
    ProgramResult(1, "something new"),
)


class Soak:
    def __init__(self, machine, seed, disks, usual_gap_s):
        self.machine, self.host, self.chance = machine, machine.host, random.Random(seed)
        self.disks = [machine.disk(f"sd{n}", **KINDS[n % len(KINDS)]) for n in range(disks)]
        self.host.state_disk = self.disks[0] if seed % 2 else None
        self.host.longest_skip_s = 3600
        self.exits_s, self.resumes_s = [], []
        self.unsaved = []  # For each power cut, the span since the log on a hard disk was last written.
        self._log_bytes, self._saved_s, sync = b"", machine.now_s, self.host.sync
        self.host.sync = lambda path: (self._notice_save(), sync(path))
        machine.config = {"cycles_per_day": BUDGET, "min_timeout_s": MIN_TIMEOUT_S, "disk": self._policies()}
        for disk in self.disks:
            self.host.play(self._owner(disk, usual_gap_s))
        if seed % 4 >= 2:
            machine.untraced()
        machine.start()

    def live(self, days, upsets_a_day):
        end_s = self.machine.now_s + days * DAY_S
        upsets = [getattr(self, name) for name in dir(self) if name.startswith("_upset_")]
        while self.machine.now_s < end_s:
            self.machine.wait(self.chance.expovariate(upsets_a_day / DAY_S))
            self.chance.choice(upsets)()

    def check_stops(self):
        for disk in self.disks:
            assert disk.harm == []
            check_budget(disk.stops_s, self.machine.config["cycles_per_day"])
            assert disk.shortest_idle_at_stop_s >= MIN_TIMEOUT_S

    def check(self):
        """The guarantees, against what the simulated disks saw."""
        self.check_stops()
        for disk in self.disks:
            trials = [wake for wake in disk.wakes if wake[1] == "spinwise" and disk.info.bus == "sas"]
            assert len(trials) <= 2  # of the standby condition and of runtime PM
            for at_s, by in set(disk.wakes) - set(trials):
                leaving = by == "log" and any(0 <= at_s - exit_s < 20 for exit_s in self.exits_s)
                assert by in ("user", "smartd") or (by == "spinwise" and disk.info.arrays) or leaving, (at_s, by)
            history = self.machine.history(disk)
            check_replay(history)
            credited_s, asleep_s = sum(period.asleep_s for period in history.periods), self._asleep_s(disk)
            least_s = self._least_credit(disk) * (asleep_s - self._lost_s(disk))
            assert least_s <= credited_s <= asleep_s + len(disk.stops_s), (disk.info.device, least_s, credited_s)
            assert bool(disk.stops_s) == (disk.ata != "ignores" and disk.info.bus != "scsi")

    def _least_credit(self, disk):
        """A disk that cannot be asked may lose any sleep."""
        mute = disk.always_says_standby or (disk.info.bus, disk.ata) == ("usb", "rejects")
        return 0 if mute else 0.9

    def _notice_save(self):
        if self.machine.dirs.log.exists():
            with self.machine.dirs.log.open("rb") as log:
                header = log.read(28)  # SQLite counts its commits here.
            if header != self._log_bytes:
                self._log_bytes, self._saved_s = header, self.machine.now_s

    def _lost_s(self, disk):
        """The sleep that a power cut took before it could be saved."""
        pairs = itertools.product(self._sleeps(disk), self.unsaved)
        return sum(max(min(end_s, cut_s) - max(stop_s, saved_s), 0) for (stop_s, end_s), (saved_s, cut_s) in pairs)

    def _asleep_s(self, disk):
        return sum(end_s - stop_s for stop_s, end_s in self._sleeps(disk))

    def _sleeps(self, disk):
        starts_s = sorted([*(at_s for at_s, _ in disk.wakes), *self.resumes_s, self.machine.now_s, math.inf])
        ends_s = {starts_s[bisect.bisect_left(starts_s, stop_s)]: stop_s for stop_s in reversed(disk.stops_s)}
        return [(stop_s, end_s) for end_s, stop_s in ends_s.items()]

    def _owner(self, disk, usual_gap_s):
        while True:
            yield self.chance.choice((3, 25, usual_gap_s, 3 * usual_gap_s)) * self.chance.expovariate(1)
            if disk in self.host.plugged.values():
                self.host.use(disk, writes=self.chance.randrange(2))

    def _policies(self):
        return {disk.info.identity: {"policy": self.chance.choice(POLICIES)} for disk in self.disks}

    def _upset_restart(self):
        self.exits_s.append(self.machine.now_s)
        self.machine.stop()
        self.machine.start()

    def _upset_kill(self):
        self.machine.kill()
        self.machine.start()

    def _upset_power_cut(self):
        self.resumes_s.append(self.machine.now_s)
        if self.host.state_disk:
            self.unsaved.append((self._saved_s, self.machine.now_s))
            self._saved_s = self.machine.now_s
        self.machine.reboot()
        self.machine.start()

    def _upset_suspend(self):
        self.resumes_s.append(self.machine.now_s)
        self.host.suspend(self.chance.uniform(5, 3600))

    def _upset_clock(self):
        self.host.wall_offset_s += self.chance.uniform(-30, 30) * DAY_S

    def _upset_settings(self):
        self.host.power_source = self.chance.choice(("battery", "mains"))
        self.machine.reload(disk=self._policies())

    def _upset_helper(self):
        self.host.faults[self.chance.choice(("hdparm", "SMART READ DATA", "CHECK POWER MODE", "REQUEST SENSE"))] = (
            self.chance.choice(FAULTS)
        )
        self.machine.wait(600)
        self.host.faults.clear()

    def _upset_full_disk(self):
        def refuse(*_):
            raise OSError(28, "No space left on device")

        write, database.write = database.write, refuse
        try:
            self.machine.wait(600)
        finally:
            database.write = write

    def _upset_replug(self):
        disk = self.chance.choice(self.disks[1:])
        disk.start("user")
        self.host.unplug(disk)
        self.machine.wait(self.chance.uniform(0, 100))
        self.host.replug(disk, f"{disk.info.device[:8]}-{self.chance.randrange(10**9)}")

    def _upset_smart_query(self):
        disk = self.chance.choice(self.disks)
        disk.monitor()
        self.machine.wait(1)

    def _upset_hold(self):
        disk = self.chance.choice(self.disks)
        order, _ = self.machine.order("hold", disk)
        self.machine.wait(1)
        stops = len(disk.stops_s)
        self.machine.wait(self.chance.uniform(0, 2000))
        assert len(disk.stops_s) == stops
        self.machine.withdraw(order)
