"""What to do so that a job, a daemon or a monitor stops waking a disk, and the lines to type for it."""

import shlex
from collections.abc import Iterable
from dataclasses import InitVar, dataclass, field, replace
from typing import Literal

import numpy as np

from spinwise.analysis.figures import Range
from spinwise.analysis.gains import Gain
from spinwise.learner.energy import HOUR_S, Floats
from spinwise.learner.text import exec_word, printable

TOGETHER_S = 120.0  # a job that comes to two disks within this time uses both in one run

Kind = Literal["defer", "metrics", "setting", "watch", "listings"]


@dataclass(frozen=True)
class Job:
    name: str
    programs: frozenset[str]  # empty unless cron starts it
    disk: str  # its identity
    disk_name: str  # as its owner knows it
    wall_s: Floats  # when its runs came to that disk
    spinwise: str  # the program's path


@dataclass
class Remedy:
    kind: Kind
    how: str = ""  # sentences that lead up to the lines
    lines: list[str] = field(default_factory=list)
    rounds: str = ""  # what it ends, such as "library scans"
    costs: str = ""
    # What it would have saved. Nothing only if the log is too short to tell.
    saved_wh: Range = field(default_factory=lambda: [0.0, 0.0])
    saved_wh_a_year: Range | None = None  # None for what has not recurred
    more_stops: int = 0
    more_stops_per_day: float | None = None
    after: list[str] = field(default_factory=list)  # the culprits whose remedies the figures take for granted
    # The rest is for a job that is to wait.
    command: str | None = None  # for cron or a script
    unit: str | None = None  # the timer's unit that `lines` change
    at_latest_s: float | None = None
    next_use: bool = False
    skips: bool = False  # whether another run can come due during the wait
    job: InitVar[Job | None] = None

    def __post_init__(self, job: Job | None) -> None:
        self.job_here = job
        if job:
            self.wait_for([job])

    def price(self, gain: Gain, recurs: bool) -> None:
        self.saved_wh, self.more_stops = gain.saved_wh, gain.more_stops
        if recurs:
            self.saved_wh_a_year, self.more_stops_per_day = gain.saved_wh_a_year, gain.more_stops_per_day

    def wait_for(self, jobs: list[Job]) -> None:
        """Writes the lines, for one job on each of its disks."""
        flags = ["--at-latest", f"{(self.at_latest_s or 0.0) / HOUR_S:.0f}h", *["--next-use"] * self.next_use]
        # A pool puts each run on one branch or another, and they hardly ever spin all at once.
        flags += ["--any"] * any(not _together(jobs[0], other) for other in jobs[1:])
        words, disks = [jobs[0].spinwise, "when-awake", *flags], [job.disk for job in jobs]
        # cron, unlike a timer, starts the next run while one still waits. It also takes % for a new line.
        for_cron = shlex.join([*words, *["--skip-if-waiting"] * self.skips, *disks]).replace("%", r"\%")
        self.command = f"{for_cron} -- ${{SHELL:-sh}} -c 'COMMAND'"
        if self.unit is None:
            self.how = r"Where cron or a script starts it, put its command in place of COMMAND, with '\'' for any ':"
            self.lines = [self.command]
        else:
            self.how = "`sudo spinwise doctor --fix` sets it up. Or run the first line, and put the others in its file:"
            command = " ".join(map(exec_word, [*words, "--unless-by-hand", *disks]))
            self.lines = [f"sudo systemctl edit {shlex.quote(self.unit)}", "[Service]"]
            # A backslash at the end of a comment would hide the next line, so each comment ends with a full stop.
            self.lines += [printable(f"# {job.disk} is the disk {job.disk_name}.") for job in jobs]
            self.lines += [f"ExecCondition=-+{command} -- true", "TimeoutStartSec=infinity"]


def join(remedies: Iterable[Remedy]) -> None:
    """Gives a job that uses several disks the same lines in each one's remedy. Two waits would add up."""
    groups: list[list[tuple[Remedy, Job]]] = []
    for remedy, job in ((remedy, remedy.job_here) for remedy in remedies if remedy.job_here):
        same = (g for g in groups if _is_one_job(g[0][1], job, remedy.unit))
        if (group := next(same, None)) is None:
            groups.append(group := [])
        group.append((remedy, job))
    for group in groups:
        its, jobs = zip(*group, strict=True)
        wait_s, next_use = min(one.at_latest_s for one in its), any(one.next_use for one in its)
        skips = any(one.skips for one in its)
        name = max(jobs, key=lambda job: len(job.programs)).name
        for remedy, job in group:
            remedy.job_here = replace(job, name=name)
            remedy.at_latest_s, remedy.next_use, remedy.skips = wait_s, next_use, skips
            remedy.wait_for(list(jobs))


def _is_one_job(one: Job, other: Job, unit: str | None) -> bool:
    """Two of cron's jobs may well run the same program, and one job may use each disk with other programs."""
    is_alike = one.name == other.name or bool(one.programs & other.programs)
    return is_alike and (unit is not None or _together(one, other))


def _together(one: Job, other: Job) -> bool:
    """Whether most runs of the rarer came to both disks."""
    few_s, many_s = sorted((one.wall_s, other.wall_s), key=len)
    from_, to = np.searchsorted(np.sort(many_s), [few_s - TOGETHER_S, few_s + TOGETHER_S])
    return bool((to > from_).mean() > 0.5)
