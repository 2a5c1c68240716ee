"""When the log may be written without waking a disk, and whether a stop's token is safe from a power cut."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

from spinwise.daemon.core import events as e
from spinwise.daemon.host.interface import DiskInfo, Host, Job
from spinwise.daemon.log.store import Store
from spinwise.daemon.roster import Managed, Tell
from spinwise.daemon.saving import reserve
from spinwise.daemon.saving.location import IN_A_BURST_S, LogLocation
from spinwise.daemon.saving.reserve import Renewal
from spinwise.daemon.veto import Veto
from spinwise.learner.budget import Budget

Start = Callable[[Callable[[], object], Callable[[Job], object]], None]

SAVE_EVERY_S = 600.0
SAVE_A_STOP_AFTER_S = 5.0  # by then its outcome is known
TRY_AGAIN_S = 60.0
LONGEST_SAVE_S = 10.0  # a state disk that takes longer holds up no other disk
SETTLE_S = 1.0  # the counters can move a moment after a write returns
ECHO_S = 100.0  # XFS is the slowest to fall quiet: it covers its log in up to three rounds, 30 s apart


class Saver:
    def __init__(self, host: Host, store: Store, dry_run: bool, tell: Tell, start: Start, now_s: Callable[[], float]):
        self._host, self._store, self._dry_run = host, store, dry_run
        self._tell, self._start, self._now_s = tell, start, now_s
        self.location, self._generation = LogLocation(host), store.generation
        self._writes_until_s = -math.inf  # until then, I/O on the log's disks may be its own
        self._groups: Sequence[Managed] = []  # the roster's own list, so a group that has ended is told nothing
        self._asking: dict[Managed, float] = {}  # the groups whose stop waits for an answer, and since when
        self._echoes = False  # a write there is followed by more, long after `syncfs`, which would undo a stop
        self._echo_s = 0.0  # how long writes may go on after the present save
        self._due_s = self._began_s = self._again_s = self._probe_s = -math.inf
        self._stop_s = math.inf  # when the last stop is to be saved
        self._short = False  # whether a group's reserve is too small for its next stop
        self._judged: list[Budget] = []  # the budgets that this was judged by

    @property
    def deadline_s(self) -> float:
        return self._began_s + LONGEST_SAVE_S if self._asking else self._stop_s

    @property
    def watching(self) -> bool:
        """Whether it waits for a use of its disk that only a look can show."""
        disks = (disk for managed in self.location.managed for disk in managed.group.disks)
        return self._short and (bool(self.location.unmanaged) or any(disk.needs_prompt_looks for disk in disks))

    @property
    def _free(self) -> bool:
        """Whether no save can wake a disk."""
        return not self.location.managed and not self.location.unmanaged

    @property
    def _urgent(self) -> bool:
        """In a dry run nobody asks a disk whether it spins, and a save that fails must not keep one awake."""
        return (self._short or self._store.hurried) and (self._free or not (self._dry_run or self._store.problem))

    def place(self, folder: Path, groups: Sequence[Managed], left_alone: Sequence[DiskInfo]) -> None:
        self._groups, self._echoes, self._judged = groups, self._host.writes_echo(folder), []
        self._asking = {group: since_s for group, since_s in self._asking.items() if group in groups}
        self.location.place(self._host.devices_under(folder), groups, left_alone)
        self._expect_writes(self._writes_until_s)

    def tend(self, now_s: float, may_save: bool) -> None:
        """At every turn."""
        if self._generation != self._store.generation:
            self._generation = self._store.generation
            self._tell_all(self._groups, e.Notice.LOG_CUT)
        self._store.flush()
        if self._due(now_s) and may_save:
            limited = [] if self._dry_run else [group for group in self._groups if group.budget.per_day is not None]
            self.save({key: max(g.budget.level_at(now_s) - self._tokens(g), 0.0) for g in limited for key in g.keys})
        # A save that cannot wait may go ahead if its disks say that they still spin.
        waits = may_save and self.location.managed and self._urgent and not self._store.saving
        if waits and now_s >= self._probe_s and not self.location.resting:
            self._probe_s = now_s + TRY_AGAIN_S
            self._tell_all(self.location.managed, e.Notice.PROBE)
        for group in list(self._asking):
            self._answer(group, now_s)

    def save(self, floors: dict[int, float]) -> None:
        """`floors`: the levels that the budgets start from after a power cut."""
        now_s = self._now_s()
        self._tell_all(self._groups, e.Notice.SAVE)
        reserve.propose(self._store, floors)
        self._due_s, self._began_s = now_s + SAVE_EVERY_S, now_s
        self._echo_s = 0.0 if self._hidden(now_s) else ECHO_S
        self._start(self._store.begin_save(sync=not self._free), self._on_saved)
        self._expect_writes(math.inf)

    def due_at_exit(self, now_s: float, restarting: bool) -> bool:
        self.location.look(now_s)
        at_stake = self._store.get("history_unsaved") or self._store.get("reserve")
        return not self._store.saving and (self.location.spinning(now_s) or (bool(at_stake) and not restarting))

    def ask(self, group: Managed, now_s: float) -> None:
        """For a stop that has taken its token. `Reserved` tells it whether it may go ahead."""
        self._asking[group] = now_s

    def _due(self, now_s: float) -> bool:
        store, location = self._store, self.location
        # A budget only fills with time, so a reserve that is large enough stays so until the budget is changed.
        if (budgets := [group.budget for group in self._groups]) != self._judged or self._short:
            self._short = not all(self._covered(group, now_s, 1.0) for group in self._groups if self._tokens(group))
            self._judged = budgets
        store.set("log_asleep", location.resting)
        if now_s >= self._stop_s:
            self._due_s, self._stop_s = now_s, math.inf
        location.look(now_s)
        if store.saving or store.must_merge:
            return False
        if self._free and any(s > self._began_s and not self._covered(g, now_s, 0.0) for g, s in self._asking.items()):
            return True
        if now_s < self._again_s or not (self._short or store.hurried or (now_s >= self._due_s and store.unsaved)):
            return False
        return location.spinning(now_s) if self._urgent else self._hidden(now_s) and location.in_use(now_s)

    def _on_saved(self, job: Job) -> None:
        now_s = self._now_s()
        self._store.end_save(job)
        self._again_s, self._probe_s, self._judged = now_s + TRY_AGAIN_S * bool(self._store.problem), now_s, []
        self._expect_writes(now_s + SETTLE_S + self._echo_s)

    def _expect_writes(self, until_s: float) -> None:
        self._writes_until_s = until_s
        for group in self._groups:
            if (own_s := until_s if group in self.location.managed else -math.inf) != group.group.ours_until_s:
                self._tell(group, e.Saving(own_s))

    def _tell_all(self, groups: Sequence[Managed], notice: e.Notice) -> None:
        for group in groups:
            self._tell(group, notice)

    def _answer(self, group: Managed, now_s: float) -> None:
        involved = group in self.location.managed or not self._covered(group, now_s, 0.0)
        if not (involved and self._store.saving and now_s < self._began_s + LONGEST_SAVE_S):
            del self._asking[group]
            self._stop_s = min(self._stop_s, now_s + SAVE_A_STOP_AFTER_S) if self._free else math.inf
            self._tell(group, e.Reserved(self._veto(group, now_s)))

    def _veto(self, group: Managed, now_s: float) -> Veto | None:
        store = self._store
        # Each try leaves rows in the spool, which is in memory.
        retry_in_s = min(max((now_s - group.group.active_s) / 4, TRY_AGAIN_S / 4), SAVE_EVERY_S)
        if store.behind:
            return Veto("it keeps spinning while the runtime directory cannot be written", retry_in_s, problem=True)
        if group in self.location.managed and now_s + SETTLE_S < self._writes_until_s:
            return Veto(
                "the log is still being written to it", SETTLE_S if store.saving else self._writes_until_s - now_s
            )
        if self._covered(group, now_s, 0.0):
            return None
        why = "cannot be written" if store.problem or store.saving else "is on a disk that may be asleep"
        return Veto(f"it keeps spinning: no stop is reserved for it, since the state directory {why}", retry_in_s, True)

    def _hidden(self, now_s: float) -> bool:
        """Whether a write now would echo no longer than somebody else's will anyway."""
        managed = self.location.managed
        return not self._echoes or not managed or any(h.group.written_s >= now_s - IN_A_BURST_S for h in managed)

    def _tokens(self, group: Managed) -> float:
        if self._free:
            renewal = Renewal.AT_ANY_TIME
        elif self.location.managed == [group] and not self.location.unmanaged and not self._echoes:
            renewal = Renewal.AT_EACH_WAKE
        else:
            renewal = Renewal.BY_CHANCE
        return reserve.tokens_for(group.budget.per_day or 0.0, renewal)

    def _covered(self, group: Managed, now_s: float, tokens: float) -> bool:
        level = group.budget.level_at(now_s) - tokens
        return self._dry_run or level == math.inf or all(reserve.covers(self._store, key, level) for key in group.keys)
