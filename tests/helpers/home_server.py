"""A synthetic home server under the real service at its defaults, on which printed advice can be followed."""

import math
import random
import shlex
from bisect import bisect_right
from dataclasses import dataclass, field

from machine import Machine

from spinwise.admin.jobs.waiting import Wish
from spinwise.analysis.blame.machine import Machine as Facts
from spinwise.analysis.blame.ranking import rank
from spinwise.analysis.blame.remedies import join
from spinwise.cli.when_awake import command as when_awake
from spinwise.daemon.host.interface import Order

HOUR_S, DAY_S = 3600, 86_400
IDLE_W, STANDBY_W, BREAK_EVEN_S = 6.98, 1.47, 54  # of the desktop profile


@dataclass
class Job:
    """Its timer does not fire while it waits or runs, and then makes up for that once, as systemd's does."""

    who: str  # its program and its unit
    first_s: float  # after midnight
    every_s: float
    lasts_s: tuple[float, float] = (1, 3)
    writes: bool = True  # after it has read
    disks: tuple[tuple[int, ...], ...] = ((0,),)  # those that a run uses, by turns
    runs_s: list[float] = field(default_factory=list, init=False)
    lost: int = field(default=0, init=False)  # to a shutdown

    @property
    def unit(self):
        return self.who.split()[1]


class HomeServer:
    """`lines` has the printed ExecCondition of each unit that waits. `hours` are those in which it is switched on."""

    def __init__(self, folder, jobs, lines=None, disks=1, hours=(0, 24), seed=1, **config):
        self.machine = machine = Machine(folder)
        self.host, self.jobs, self._lines, self._hours, self._seed = machine.host, jobs, lines or {}, hours, seed
        machine.use_defaults()
        machine.config = {"profile": "desktop", **config}
        self.host.time_s, self.host.longest_skip_s, self.host.power_source = 0.0, 600.0, "mains"
        self.disks = [machine.disk(f"sd{letter}", spin_up_s=13.5) for letter in "abcd"[:disks]]
        self.uses_s, self._offs_s, self._waits = [], [], {}  # the first has every request and poll

    def live(self, days):
        on_s, off_s = (hour * HOUR_S for hour in self._hours)
        spells_s = [(n * DAY_S + on_s, n * DAY_S + off_s) for n in range(days)] if on_s else [(0, days * DAY_S)]
        for from_s, to_s in spells_s:
            self.host.time_s = max(self.host.time_s, from_s)
            self._until_s = to_s
            self.machine.start()
            for job in self.jobs:
                self._fire(job, job.first_s + math.ceil((from_s - job.first_s) / job.every_s) * job.every_s)
            self.machine.wait(to_s - self.host.time_s)
            self._offs_s.append(to_s)
            for job in self._waits.values():
                job.lost += 1
            self._waits, self.status = {}, self.machine.status()
            self.machine.stop()
            if to_s < spells_s[-1][1]:
                self.host.time_s = to_s + DAY_S - off_s + on_s
                self.machine.reboot()
        return self

    def films(self, days, who="jellyfin jellyfin.service"):
        """One to three films or episodes an evening, read ahead every one to three minutes, with a break after each."""
        chance = random.Random(self._seed)
        for day in range(days):
            at_s = day * DAY_S + chance.uniform(18.5, 20.5) * HOUR_S
            for _ in range(chance.randint(1, 3)):
                until_s = min(at_s + chance.uniform(25, 110) * 60, day * DAY_S + self._hours[1] * HOUR_S - 600)
                while at_s < until_s:
                    self.host.at(at_s, lambda: self._use(who, self.disks[:1], writes=False))
                    at_s += chance.uniform(60, 180)
                at_s += chance.uniform(2, 30) * 60
        return self

    def poll(self, days, every_s, who="smartctl cron.service", skips_if_asleep=False):
        def ask():
            self.disks[0].command(by=who)
            if self.disks[0].spinning or not skips_if_asleep:
                self.uses_s.append(self.host.time_s)
                self.disks[0].monitor(by=who)

        for at_s in range(every_s, days * DAY_S, every_s):
            self.host.at(at_s, ask)
        return self

    def advice(self):
        """Each culprit's remedy, by its program."""
        facts = Facts({job.unit for job in self.jobs if job.writes})
        rankings = [rank(self.machine.history(disk), machine=facts) for disk in self.disks]
        found = [(culprit.program, culprit.remedy) for one in rankings for culprit in one.culprits if culprit.remedy]
        join(remedy for _, remedy in found)
        return dict(found)

    # By the disks' own record.

    @property
    def wakes(self):
        return sum(len(disk.wakes) for disk in self.disks)

    @property
    def asleep_s(self):
        total_s = 0.0
        for disk in self.disks:
            ends_s = sorted([*(at_s for at_s, _ in disk.wakes), *self._offs_s])
            total_s += sum(ends_s[bisect_right(ends_s, at_s)] - at_s for at_s in disk.stops_s if at_s < ends_s[-1])
        return total_s

    @property
    def saved_wh(self):
        return saved_wh(self.asleep_s, sum(len(disk.stops_s) for disk in self.disks))

    def _use(self, who, disks, writes):
        self.uses_s.append(self.host.time_s)
        for disk in disks:
            self.host.use(disk, reads=8 * (not writes), writes=8 * writes, sectors=2048, by=who)

    def _fire(self, job, due_s):
        if due_s < self._until_s:
            self.host.at(due_s, lambda: self._wait(job, due_s) if job.unit in self._lines else self._run(job, due_s))

    def _wait(self, job, due_s):
        """The line is read by the command's own parser, and the service is asked as the command asks it."""
        words = shlex.split(self._lines[job.unit])
        given = when_awake.make_context("when-awake", words[words.index("when-awake") + 1 :]).params
        wish, told = Wish(given["any_disk"], given["next_use"]), []

        def end():
            if self._waits.pop(order, None):
                self.machine.withdraw(order)
                self._run(job, due_s)

        def hear(news):
            told.append(news["disks"])
            if wish.is_met(given["devs"], told[0], told[-1]):
                self.host.at(self.host.time_s, end)

        request = {"disks": list(given["devs"]), **wish._asdict(), "at_most_s": given["at_most_s"]}
        request |= {"pid": 1, "unit": job.unit, "command": "true"}
        order = Order("wait", "", lambda done, why: None, tell=hear, details=request)
        self._waits[order] = job
        self.host.news.append(order)
        self.host.at(self.host.time_s + given["at_most_s"], end)

    def _run(self, job, due_s):
        def run():
            disks = [self.disks[number] for number in job.disks[len(job.runs_s) % len(job.disks)]]
            job.runs_s.append(self.host.time_s)
            until_s = self.host.time_s + random.Random(f"{self._seed} {job.who} {due_s}").uniform(*job.lasts_s)
            while self.host.time_s < until_s:
                writes = job.writes and self.host.time_s > job.runs_s[-1]
                self._use(job.who, disks, writes)
                yield max(0.8, disks[0].ready_s - self.host.time_s)
            yield 0.3  # for the next run's when-awake to start
            missed = math.floor((self.host.time_s - due_s) / job.every_s)
            self._fire(job, due_s + job.every_s * max(missed, 1))

        self.host.play(run())


def saved_wh(asleep_s, stops):
    return (asleep_s - stops * BREAK_EVEN_S) * (IDLE_W - STANDBY_W) / HOUR_S


def conditions(remedies):
    """What pasting the printed drop-ins would put in force."""
    found = ((remedy.lines, line) for remedy in remedies for line in remedy.lines if line.startswith("ExecCondition="))
    return {shlex.split(lines[0])[-1]: line for lines, line in found}
