"""The loop: wait for the next deadline, look at the counters, step the core, and carry out its effects."""

import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import repeat
from typing import Any

from spinwise.daemon.config.file import Config
from spinwise.daemon.core import events as e
from spinwise.daemon.core.activity import LOOK_S
from spinwise.daemon.host.dirs import Dirs
from spinwise.daemon.host.interface import Host, Job, Order, Signal
from spinwise.daemon.host.linux.listings import wanted_file
from spinwise.daemon.ipc import status
from spinwise.daemon.ipc.clients import Clients
from spinwise.daemon.ipc.listings import WantedFile
from spinwise.daemon.log.store import Store
from spinwise.daemon.roster import Managed, Roster
from spinwise.daemon.saving.messages import Messages
from spinwise.daemon.saving.saver import Saver
from spinwise.daemon.sending import Sender
from spinwise.daemon.tracing.trace_reader import TraceReader
from spinwise.daemon.tracing.tracer import Tracer
from spinwise.learner.errors import BadInput
from spinwise.learner.settings import DAY_S

ARRAY_LOOK_S = 0.5  # while an array sleeps, so that the rest start within a second of the first
# Once every disk has been quiet for a while, a look comes after this part of that time, within these limits.
REST_AFTER_S, REST_PART, REST_LOOK_S = 280.0, 1 / 30, (11.5, 40.0)
GATHER_S = 0.7  # at rest, the answers of all disks are taken at one wake-up, if they come within this time
REVIEW_EVERY_S, REVIEW_AT_REST_S = 10.0, 120.0
LONGEST_EXIT_WAIT_S = 3.0  # for a stop or a question that is under way
LONGEST_LAST_SAVE_S = 40.0  # time for a spin-up, twice within the 90 s that systemd gives a service to end
ENDINGS = {Signal.EXIT, Signal.RESTART}


@dataclass(frozen=True)
class Options:
    dirs: Dirs
    load_config: Callable[[], Config]
    disks: Sequence[str] = ()
    flags: Mapping[str, Any] = field(default_factory=dict)
    dry_run: bool = False
    tracer: Tracer | None = None
    start_keeper: Callable[[], None] | None = None  # of listings, where systemd does not start it


class Service:
    def __init__(self, host: Host, options: Options) -> None:
        self._host, self._options = host, options
        self._config, self._config_problem = options.load_config(), ""
        self._messages = Messages(host)
        self._say = self._messages.say
        try:
            self._store = Store(options.dirs, host, self._say)
        except BaseException:
            self._messages.write()
            raise
        self._trace = TraceReader[Managed](options.tracer)
        self.roster = Roster(host, self._store, self._tell, self._read_clock, options.disks, options.flags)
        self._sender = Sender(host, self.roster)
        self._clients = Clients(self.roster, self._tell, options.dry_run)
        self._file = status.StatusFile(host, options.dirs, self._say)
        self._listings = WantedFile(wanted_file(options.dirs), self._say, options.start_keeper)
        self._effects: deque[tuple[Managed, e.Effect]] = deque()
        self._checks: list[Managed] = []  # they wait for the end of the turn, as signals do
        self._signals = {Signal.RESCAN}
        self._jobs: dict[Job, Callable[[Job], object]] = {}  # each with what follows it
        self._power, self._suspended_s, self._utc_offset_s = host.power(), host.suspended_s(), host.utc_offset_s()
        self._review_s, self._awake_s = -math.inf, math.inf  # the next review; the next change of hours awake
        self._ping_s = self._started_s = -math.inf  # the last sign of life; the last job's start
        self._now = self._time(host.now_s() + self._store.offset_s)
        self._began_s = self._now.s
        self._saver = Saver(host, self._store, options.dry_run, self._tell, self._start, lambda: self._now.s)
        self._generation = self._store.generation
        self.running, self._exiting = True, False

    def run(self) -> None:
        """Until the host says to exit."""
        with closing(self):
            self.start()
            while self.running:
                self.turn()

    def start(self) -> None:
        self._handle(())
        self._host.notify("READY=1")

    def turn(self, until_s: float = math.inf) -> None:
        host, now_s, groups, quiet_s = self._host, self._now.s, self.roster.groups, self._quiet_s()
        deadlines_s = [until_s, self._awake_s, self._ping_s + host.watchdog_s / 2, self._saver.deadline_s]
        deadlines_s += [self._trace.deadline_s(now_s), *[managed.deadline_s for managed in groups]]
        # A tracer that rings tells of a request at once. Without one, only a look can.
        blind = not self._trace.rings
        if blind and any(managed.group.around.name and managed.resting for managed in groups):
            look_s = ARRAY_LOOK_S
        elif quiet_s < REST_AFTER_S or (blind and self._clients.waiting) or self._saver.needs_prompt_looks:
            look_s = LOOK_S
        else:
            look_s = min(max(quiet_s * REST_PART, REST_LOOK_S[0]), REST_LOOK_S[1])
        gather = look_s > LOOK_S and self._started_s == now_s and not any(m.state.stopping.at_work for m in groups)
        self._handle(host.wait(look_s, min(deadlines_s) - self._store.offset_s, GATHER_S * gather))

    def close(self) -> None:
        for owner in (self._clients, self.roster, self._store):
            owner.close()

    def status(self, private: bool) -> dict[str, Any]:
        """`private`: with programs' names."""
        disks = status.of_disks([managed.state for managed in self.roster.groups], self._now, private)
        return {"service": self._own_status(), "disks": disks, "jobs_wait": bool(self._clients.jobs)}

    def _own_status(self) -> dict[str, Any]:
        absent = [name for name in self.roster.absent if name not in self._host.unresolved]
        service = status.of_service(self.running, self._options.dry_run, self._problems(), self._trace.problem)
        return service | status.of_others(self.roster.left_alone, absent)

    def _quiet_s(self) -> float:
        return self._now.s - max([self._began_s, *[managed.group.active_s for managed in self.roster.groups]])

    def _time(self, looked_s: float) -> e.Now:
        host, now_s = self._host, self._host.now_s() + self._store.offset_s
        return e.Now(now_s, looked_s, host.wall_s(), self._utc_offset_s, host.boot_id, self._suspended_s)

    def _read_clock(self) -> e.Now:
        """After any counter has been read, so that no request is dated before it came and no stop is early."""
        self._now = self._time(self._now.s)
        return self._now

    def _handle(self, news: Sequence[Signal | Order | Job]) -> None:
        """Most turns find nothing to do, and that has to stay cheap."""
        self._look()
        for item in news:
            if isinstance(item, Job):
                self._jobs.pop(item, lambda job: None)(item)
            elif isinstance(item, Order):
                self._obey(item)
            else:
                self._signals.add(item)
        self._settle()
        while self._checks:
            self._check(self._checks.pop(0))
            self._settle()
        self._store.flush()
        if self._trace.stale and (work := self._trace.retune(self._now.s)):
            self._start(work, self._on_retuned)
        for unit in self._trace.unnamed.take_wanted():
            self._look_up_container(unit)
        problems = self._problems()
        if self._file.stale or problems != self._clients.problems:
            self._file.write(self._own_status(), [managed.state for managed in self.roster.groups], self._now)
        self._listings.tend(self._store.offset_s)
        self._clients.finish_turn(problems, self.status, self._now)
        if self._now.s >= self._ping_s + self._host.watchdog_s / 4:
            self._ping_s = self._now.s
            self._host.notify("WATCHDOG=1")
        if self._signals & ENDINGS and not self._exiting:
            self._exit(restarting=Signal.RESTART in self._signals)

    def _look(self) -> None:
        host, groups = self._host, self.roster.groups
        if (suspended_s := host.suspended_s()) > self._suspended_s + LOOK_S:
            self._suspended_s, self._review_s = suspended_s, -math.inf
            resumed = [(managed, e.Resumed(managed.sample())) for managed in groups]
            self._read_clock()
            for managed, event in resumed:
                self._tell(managed, event)
        now_s = host.now_s() + self._store.offset_s
        due = [(managed, managed.sample()) for managed in groups if managed.is_due(now_s)]
        self._read_clock()
        traced_s: dict[Managed, float] = {}
        for managed, sighting, device in self._trace.read(bool(due), self._store.offset_s):
            if device:
                traced_s.setdefault(managed, sighting.at_s)
            self._tell(managed, e.Traced(sighting, device, self._trace.writeback_s))
        for managed, samples in due:
            self._tell(managed, e.Counters(samples, traced_s.get(managed, -math.inf)))
            if not samples:  # a disk has gone
                self._signals.add(Signal.RESCAN)

    def _tell(self, managed: Managed, event: e.Event) -> None:
        """Effects are carried out in the order in which they arise."""
        first = not self._effects
        self._effects += zip(repeat(managed), managed.step(event, self._now))
        while first and self._effects:
            self._carry_out(*self._effects[0])
            self._effects.popleft()

    def _carry_out(self, managed: Managed, effect: e.Effect) -> None:
        match effect:
            case e.Record(row, precious, urgent):
                self._store.add(row, precious, urgent)
            case e.Retrace():
                self._trace.begin_again(managed)
            case e.Changed():
                self._file.expire(managed.state)
            case e.Send() | e.Wake() | e.Sync():
                self._store.flush()  # a crash must not lose what led to a command
                self._start(self._sender.work_for(managed, effect), partial(self._on_sent, managed, effect))
            case e.Check():
                self._checks.append(managed)
            case e.Reserve():
                self._tell(managed, e.Reserved(self._saver.check_stop(managed, self._now.s)))
            case e.Replan() if self.roster.outdated(managed, self._config, self._power):
                self._signals.add(Signal.RESCAN)
            case e.Announce():
                self._clients.announce(effect, self._now)
                self._file.expire(managed.state)
            case e.Say(message):
                self._say(message)
            case e.Reply(order, refusal):
                self._clients.answer(order, refusal)

    def _check(self, managed: Managed) -> None:
        """The counters are read last, since a stop may follow at once."""
        if managed in self.roster.groups:
            conditions, samples = self._sender.check(managed, self._messages.location), managed.sample()
            self._read_clock()
            self._tell(managed, e.Counters(samples))
            self._tell(managed, e.Checked(conditions if samples else dict.fromkeys(conditions, e.Conditions(False))))

    def _start(self, work: Callable[[], object], then: Callable[[Job], object]) -> None:
        self._jobs[self._host.start(work)], self._started_s = then, self._now.s

    def _on_sent(self, managed: Managed, effect: e.Send | e.Wake | e.Sync, job: Job) -> None:
        if found := self._sender.result_of(managed, effect, job):
            self._read_clock()
            self._tell(*found)

    def _on_retuned(self, job: Job) -> None:
        if self._trace.retuned():
            self._signals.add(Signal.RESCAN)  # tracing has failed

    def _look_up_container(self, unit: str) -> None:
        """The name is in a file, which may be read only from a disk that is busy anyway."""
        if tracer := self._options.tracer:
            resting = [device for managed in self.roster.groups if managed.group.idle for device in managed.samplers]
            self._start(partial(tracer.container_name, unit, resting), partial(self._on_container_named, unit))

    def _on_container_named(self, unit: str, job: Job) -> None:
        if job.value:
            self._trace.unnamed.on_named(unit)
            for managed in self.roster.groups:
                self._tell(managed, e.ContainerNamed(unit, job.value))

    def _obey(self, order: Order) -> None:
        if self._exiting and not order.withdrawn and not order.verb.endswith(("status", "jobs")):
            self._clients.answer(order, "the service is ending")
        elif order.verb == "reload" and not order.withdrawn:
            self._reload()
            self._clients.answer(order, self._config_problem or None)
        else:
            self._clients.take(order, self._now)
            self._review_s = -math.inf if order.verb == "hold" else self._review_s

    def _settle(self) -> None:
        """Heeds the signals, and sees to the log."""
        signals, self._signals = self._signals - ENDINGS, self._signals & ENDINGS
        if self._store.must_merge and not (self._exiting or any(m.state.at_work for m in self.roster.groups)):
            self._merge()
            signals.add(Signal.RESCAN)
        if not self._exiting and (signals or self._now.s >= min(self._review_s, self._awake_s)):
            if Signal.RESTORE in signals:
                self._store.restore_spool()
                self._file.expire()
                self._listings.restore()
            if Signal.RELOAD in signals:
                self._reload()
            if Signal.RESCAN in signals or self._power != self._host.power():
                self._rescan()
            self._review()
        if self._generation != self._store.generation:
            self._generation = self._store.generation
            for managed in self.roster.groups:
                self._tell(managed, e.Notice.LOG_CUT)
        self._saver.observe(self._now.s)
        self._store.flush()
        if not self._exiting:
            self._saver.save_if_free(self._now.s)
        self._messages.write_if_in_use(self._now.s)

    def _review(self) -> None:
        """What changes with no event: the time zone, hours awake, and whether the clock is synchronised."""
        self._utc_offset_s = self._host.utc_offset_s()
        self._now = now = self._now._replace(utc_offset_s=self._utc_offset_s)
        self._review_s = now.s + (REVIEW_EVERY_S if self._quiet_s() < REST_AFTER_S else REVIEW_AT_REST_S)
        self._awake_s = math.inf
        self._credit_time_off()
        for managed in self.roster.groups:
            plans = [disk.plan for disk in managed.group.disks]
            for minute in (minute for plan in plans for span in plan.awake_minutes for minute in span):
                self._awake_s = min(self._awake_s, now.s + ((minute * 60 - now.local_s) % DAY_S or DAY_S))
            awake = any(plan.awake_at(int(now.local_s % DAY_S // 60)) for plan in plans)
            if awake or self._clients.holds(managed) != managed.state.orders.held:
                self._tell(managed, e.Held(self._clients.holds(managed), awake))

    def _credit_time_off(self) -> None:
        """Once in a boot, when a time server vouches for it."""
        if not self._host.synchronised():
            return
        off_s = self._store.note_synchronised_clock(self._now.s, self._now.wall_s)
        for managed in self.roster.groups:
            if off_s and self._store.tell_once(managed.keys, "off", "boot"):
                self._tell(managed, e.TimeOff(off_s))

    def _merge(self) -> None:
        """Lets go of every disk, to take it up again from the log that has come back, by whose clock it is later."""
        self.roster.finish()
        self.roster.close()
        self._store.merge()
        self._now = self._time(self._host.now_s() + self._store.offset_s)

    def _reload(self) -> None:
        self._messages.allow_repeats()
        try:
            self._config, self._config_problem = self._options.load_config(), ""
        except BadInput as error:
            self._config_problem = f"{error}. The old settings stay in force."
        self._say(self._config_problem or "settings reloaded")
        if not self._config_problem:
            self._rescan(reload=True)

    def _rescan(self, reload: bool = False) -> None:
        host, roster, config = self._host, self.roster, self._config
        self._power, self._review_s = host.power(), -math.inf
        self._trace.allow_names(config.trace)
        around = e.Surroundings("", self._options.dry_run, config.wake_at_once, self._trace.sees_commands)
        roster.update(config, self._power, around, host.devices_under(self._options.dirs.runtime), reload)
        left_alone = [disk for disk, _ in roster.left_alone]
        self._saver.place(self._options.dirs.state, roster.groups, left_alone)
        self._messages.location.place(host.devices_under_messages(), roster.groups, left_alone)
        self._listings.place([managed.state for managed in roster.groups], config.listings_limit_mb)
        self._trace.place({managed: list(managed.samplers) for managed in roster.groups})
        self._file.expire()
        for disk in (disk for managed in roster.groups for disk in managed.group.disks):
            self._say(f"managing {disk.info.device} ({disk.info.identity})")
        for name in roster.absent:
            self._say(f"{name}: {host.unresolved.get(name, 'it is not there')}: waiting for it")
        if not roster.groups:
            self._say("no hard disk to manage: waiting for one")

    def _problems(self) -> list[str]:
        problems = list(filter(None, (self._config_problem, self._store.log_problem, self._store.spool_problem)))
        return problems + [f"{name} names no disk: {why}." for name, why in self._host.unresolved.items()]

    def _exit(self, restarting: bool) -> None:
        """A disk that may sleep is woken only for what would otherwise go with the runtime directory."""
        self._host.notify("STOPPING=1")
        self._exiting, self._awake_s, groups, store = True, math.inf, list(self.roster.groups), self._store
        for managed in groups:
            self._tell(managed, e.Notice.LEAVING)
        self._turn_until(lambda: not any(managed.state.at_work for managed in groups), LONGEST_EXIT_WAIT_S)
        self._credit_time_off()
        self.roster.finish()
        self._trace.place({})
        self._listings.close(restarting)
        store.flush()
        self._turn_until(lambda: not store.saving, LONGEST_LAST_SAVE_S)
        if self._saver.saves_at_exit(self._now.s, restarting):
            self._save_and_wait(restarting)
            if store.must_merge:
                store.merge()
                self._save_and_wait(restarting)
        self._messages.write_if_spinning(self._now.s)
        self.running = False
        self._file.expire()
        self._file.write(self._own_status(), [managed.state for managed in groups], self._now)

    def _save_and_wait(self, restarting: bool) -> None:
        """The log then holds every stop, so its mark is cleared. A restart keeps the mark for the next service."""
        self._saver.save(in_use=restarting and self._store.marked_in_use)
        self._turn_until(lambda: not self._store.saving, LONGEST_LAST_SAVE_S)

    def _turn_until(self, condition: Callable[[], bool], at_most_s: float) -> None:
        until_s = self._now.s + at_most_s
        while not condition() and self._now.s < until_s:
            self.turn(until_s)
