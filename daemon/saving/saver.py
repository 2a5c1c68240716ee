"""Gathers the facts for `decision.py`, and starts the saves that it allows."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

from spinwise.daemon.core import events as e
from spinwise.daemon.core import questions
from spinwise.daemon.host.interface import DiskInfo, Host, Job
from spinwise.daemon.log.store import Store
from spinwise.daemon.roster import Managed, Tell
from spinwise.daemon.saving import decision
from spinwise.daemon.saving.decision import SETTLE_S, Action, Backlog, StopFacts
from spinwise.daemon.saving.location import LogLocation
from spinwise.daemon.veto import Veto

StartJob = Callable[[Callable[[], object], Callable[[Job], object]], None]

SAVE_EVERY_S = 600.0
SAVE_A_STOP_AFTER_S = 5.0  # By then the stop's outcome is known.


class Saver:
    def __init__(
        self, host: Host, store: Store, dry_run: bool, tell: Tell, start_job: StartJob, now_s: Callable[[], float]
    ) -> None:
        self._host, self._store, self._dry_run = host, store, dry_run
        self._tell, self._start_job, self._now_s = tell, start_job, now_s
        self.location = LogLocation(host)
        self._groups: Sequence[Managed] = []  # The roster's own list, so a group that has ended is told nothing.
        self._echo_s = 0.0  # For this long the file system follows a write with its own, which would undo a stop.
        self._began_s = now_s()  # When the last save began.
        self._routine_s = now_s()  # When the next routine save is due.
        self._failed_s: float | None = None
        self._asked_s: float | None = None
        self._writes_until_s = now_s()  # Until then, I/O on the log's disks may be the log's own.
        self.deadline_s = math.inf  # When a recent stop is to be saved.

    @property
    def needs_prompt_looks(self) -> bool:
        """True while stops wait for a use of the log's disk that only frequent readings of its counters can show."""
        if not self._waits_for_mark:
            return False
        disks = (disk for managed in self.location.managed for disk in managed.group.disks)
        return bool(self.location.unmanaged) or any(questions.needs_prompt_looks(disk) for disk in disks)

    def place(self, folder: Path, groups: Sequence[Managed], left_alone: Sequence[DiskInfo]) -> None:
        """Finds the disks under the state directory again, after disks or mounts have changed."""
        before = self.location.managed
        self._groups, self._echo_s = groups, self._host.echo_s_under(folder)
        self.location.place(self._host.devices_under(folder), groups, left_alone)
        if self._writes_until_s > self._now_s():
            self._tell_of_writes([group for group in before if group not in self.location.managed], self._now_s())
            self._tell_of_writes(self.location.managed, self._writes_until_s)

    def observe(self, now_s: float) -> None:
        """After each turn's events, before `save_if_free`."""
        self.location.read_counters(now_s)
        self._store.note_whether_disk_may_sleep(self.location.resting or bool(self.location.unmanaged))
        if now_s >= self.deadline_s:
            self._routine_s, self.deadline_s = now_s, math.inf

    def save_if_free(self, now_s: float) -> None:
        store = self._store
        if store.saving or store.must_merge:
            return
        due = store.unsaved and now_s >= self._routine_s
        backlog = Backlog(due, store.urgent or self._waits_for_mark, self._failed_s, self._asked_s)
        action = decision.decide(backlog, self.location.hard_disks(now_s), self._echo_s > 0, self._dry_run, now_s)
        if action is Action.SAVE:
            self.save(in_use=self._may_spend_tokens)
        elif action is Action.ASK_DISKS:
            self._asked_s = now_s
            for group in self.location.managed:
                self._tell(group, e.Notice.PROBE)

    def saves_at_exit(self, now_s: float, restarting: bool) -> bool:
        self.location.read_counters(now_s)
        disks = self.location.hard_disks(now_s)
        return not self._store.saving and decision.saves_at_exit(disks, self._store.worth_a_wake, restarting)

    def save(self, in_use: bool) -> None:
        """`in_use`: tokens may be spent after this save, so the log must be marked."""
        now_s = self._now_s()
        for group in self._groups:
            self._tell(group, e.Notice.SAVE)
        disks = self.location.hard_disks(now_s)
        later_s = self._echo_s if decision.causes_later_writes(disks, self._echo_s > 0) else 0.0
        self._began_s, self._routine_s, self._asked_s = now_s, now_s + SAVE_EVERY_S, None
        self._start_job(self._store.begin_save(in_use, sync=disks.present), lambda job: self._on_saved(job, later_s))
        self._expect_writes(math.inf)

    def check_stop(self, group: Managed, now_s: float) -> Veto | None:
        """For a stop that has taken its token. Where saves cost nothing, a stop that may go ahead is saved soon."""
        store = self._store
        store.flush()
        facts = StopFacts(
            idle_s=now_s - group.group.active_s,
            spool_full=bool(store.spool_problem),
            needs_mark=self._takes_tokens(group) and not store.marked_in_use,
            save_failed=bool(store.log_problem),
            saving_for_s=now_s - self._began_s if store.saving else None,
            holds_log=group in self.location.managed,
            later_writes_s=self._writes_until_s - now_s,
        )
        veto = decision.stop_veto(facts)
        if veto is None and not self.location.hard_disks(now_s).present:
            self.deadline_s = min(self.deadline_s, now_s + SAVE_A_STOP_AFTER_S)
        return veto

    def _takes_tokens(self, group: Managed) -> bool:
        return not self._dry_run and group.budget.per_day is not None

    @property
    def _may_spend_tokens(self) -> bool:
        return any(map(self._takes_tokens, self._groups))

    @property
    def _waits_for_mark(self) -> bool:
        return not self._store.marked_in_use and self._may_spend_tokens

    def _on_saved(self, job: Job, later_s: float) -> None:
        now_s = self._now_s()
        self._store.end_save(job)
        self._failed_s = now_s if self._store.log_problem else None
        self._expect_writes(now_s + SETTLE_S + later_s)

    def _expect_writes(self, until_s: float) -> None:
        self._writes_until_s = until_s
        self._tell_of_writes(self.location.managed, until_s)

    def _tell_of_writes(self, groups: Sequence[Managed], until_s: float) -> None:
        for group in groups:
            if group in self._groups:
                self._tell(group, e.Saving(until_s))
