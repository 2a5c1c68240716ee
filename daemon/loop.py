"""The service's loop, which connects the pure core to the machine.

Each turn waits for the next deadline, reads the disks' counters and the trace, gives the core those events, and carries
out the effects that come back. Work that may block, such as a disk command or a save of the log, runs as a job in a
thread, and a later turn takes its result. A reading of the counters is called a look.
"""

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

ARRAY_LOOK_S = 0.5  # While an array sleeps untraced, its other members are then started within a second of the first.
# The service rests once every disk has been quiet for REST_AFTER_S. The time between looks is then a share of the quiet
# time, so that a request is dated well enough.
REST_AFTER_S = 280.0
REST_SHARE = 1 / 30
SHORTEST_REST_S, LONGEST_REST_S = 11.5, 40.0
GATHER_S = 0.7  # At rest, the answers of all disks are taken at one wake-up, if they come within this time.
REVIEW_EVERY_S, REVIEW_AT_REST_S = 10.0, 120.0
LONGEST_EXIT_WAIT_S = 3.0  # An exit waits this long for a stop or a query that is under way.
LONGEST_LAST_SAVE_S = 40.0  # This allows a spin-up, and fits twice in the 90 s that systemd gives a service to end.
ENDINGS = {Signal.EXIT, Signal.RESTART}


@dataclass(frozen=True)
class Options:
    dirs: Dirs
    load_config: Callable[[], Config]
    disks: Sequence[str] = ()
    flags: Mapping[str, Any] = field(default_factory=dict)
    dry_run: bool = False
    tracer: Tracer | None = None
    start_keeper: Callable[[], None] | None = None  # Starts the keeper of listings, where systemd does not.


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
        self._checks: list[Managed] = []  # The groups whose `Check` waits for the end of the turn.
        self._signals = {Signal.RESCAN}
        self._jobs: dict[Job, Callable[[Job], object]] = {}  # Each job that runs, with what is to follow it.
        self._power, self._suspended_s, self._utc_offset_s = host.power(), host.suspended_s(), host.utc_offset_s()
        self._now = self._time(host.now_s() + self._store.offset_s)
        self._began_s = self._now.s
        self._review_s = self._now.s  # When `_review` is next due.
        self._hours_change_s = math.inf  # When some disk's hours awake next begin or end.
        self._pinged_s = self._now.s  # When systemd's watchdog was last told that the service lives.
        self._has_started_job = False  # A job was started in this turn.
        self._saver = Saver(host, self._store, options.dry_run, self._tell, self._start, lambda: self._now.s)
        self._generation = self._store.generation  # The groups know of the lost rows up to this count.
        self.running, self._exiting = True, False

    def run(self) -> None:
        """Runs until a signal ends the service."""
        with closing(self):
            try:
                self.start()
                while self.running:
                    self.turn()
            except OSError as error:  # The command would report this as bad input, after which systemd gives up.
                raise SystemExit(f"Error: {error}") from error

    def start(self) -> None:
        self._handle(())
        self._host.notify("READY=1")

    def turn(self, until_s: float = math.inf) -> None:
        """Waits for something to happen, but not past `until_s`, and deals with it."""
        groups = self.roster.groups
        deadline_s = min(
            until_s,
            self._hours_change_s,
            self._pinged_s + self._host.watchdog_s / 2,
            self._saver.deadline_s,
            self._trace.deadline_s(self._now.s),
            *[managed.deadline_s for managed in groups],
        )
        look_s, gather_s = self._time_between_looks_s(), 0.0
        if look_s > LOOK_S and self._has_started_job and not any(each.state.stopping.at_work for each in groups):
            gather_s = GATHER_S
        self._has_started_job = False
        self._handle(self._host.wait(look_s, deadline_s - self._store.offset_s, gather_s))

    def _time_between_looks_s(self) -> float:
        only_looks_show_requests = not self._trace.rings  # A tracer that rings ends the wait at each request.
        if only_looks_show_requests and any(each.group.around.name and each.resting for each in self.roster.groups):
            return ARRAY_LOOK_S
        quiet_s = self._quiet_s()
        a_client_waits_for_a_look = only_looks_show_requests and self._clients.waiting
        if quiet_s < REST_AFTER_S or a_client_waits_for_a_look or self._saver.needs_prompt_looks:
            return LOOK_S
        return min(max(quiet_s * REST_SHARE, SHORTEST_REST_S), LONGEST_REST_S)

    def close(self) -> None:
        for owner in (self._clients, self.roster, self._store):
            owner.close()

    def status(self, private: bool) -> dict[str, Any]:
        """With `private`, the status includes programs' names."""
        disks = status.of_disks([managed.state for managed in self.roster.groups], self._now, private)
        return {"service": self._own_status(), "disks": disks, "jobs_wait": bool(self._clients.jobs)}

    def _own_status(self) -> dict[str, Any]:
        absent = [name for name in self.roster.absent if name not in self._host.unresolved]
        service = status.of_service(self.running, self._options.dry_run, self._problems(), self._trace.problem)
        return service | status.of_others(self.roster.left_alone, absent)

    def _quiet_s(self) -> float:
        """The time since the last request to any managed disk."""
        return self._now.s - max([self._began_s, *[managed.group.active_s for managed in self.roster.groups]])

    def _time(self, looked_s: float) -> e.Now:
        host, now_s = self._host, self._host.now_s() + self._store.offset_s
        return e.Now(now_s, looked_s, host.wall_s(), self._utc_offset_s, host.boot_id, self._suspended_s)

    def _read_clock(self) -> e.Now:
        """The clock is read after the counters, so that no request is dated before it came, and no stop is early."""
        self._now = self._time(self._now.s)
        return self._now

    def _handle(self, news: Sequence[Signal | Order | Job]) -> None:
        """Does the work of one turn. Most turns find nothing to do, and those have to stay cheap."""
        self._look()
        for item in news:
            if isinstance(item, Job):
                self._jobs.pop(item, lambda job: None)(item)
            elif isinstance(item, Order):
                self._obey(item)
            else:
                self._signals.add(item)
        self._catch_up()
        while self._checks:
            self._check(self._checks.pop(0))
            self._catch_up()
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
        if self._now.s >= self._pinged_s + self._host.watchdog_s / 4:
            self._pinged_s = self._now.s
            self._host.notify("WATCHDOG=1")
        if self._signals & ENDINGS and not self._exiting:
            self._exit(restarting=Signal.RESTART in self._signals)

    def _look(self) -> None:
        """Gives `Counters` to each group whose counters have moved, or whose deadline has come."""
        self._notice_resume()
        now_s = self._host.now_s() + self._store.offset_s
        due = [(managed, managed.sample()) for managed in self.roster.groups if managed.is_due(now_s)]
        self._read_clock()
        first_traced_s = self._read_trace(counters_moved=bool(due))
        for managed, samples in due:
            self._tell(managed, e.Counters(samples, first_traced_s.get(managed, -math.inf)))
            if not samples:  # A disk has gone.
                self._signals.add(Signal.RESCAN)

    def _notice_resume(self) -> None:
        suspended_s = self._host.suspended_s()
        if suspended_s > self._suspended_s + LOOK_S:
            self._suspended_s = suspended_s
            resumed = [(managed, e.Resumed(managed.sample())) for managed in self.roster.groups]
            self._read_clock()
            self._review_soon()
            for managed, event in resumed:
                self._tell(managed, event)

    def _read_trace(self, counters_moved: bool) -> dict[Managed, float]:
        """Returns the time of the first traced event on each group's disks.

        The trace is read after every sample and before the core gets that sample. Otherwise the core could act on a
        request without knowing of another program's stop or self-test that came with it.
        """
        first_s: dict[Managed, float] = {}
        for managed, sighting, device in self._trace.read(counters_moved, self._store.offset_s):
            if device:
                first_s.setdefault(managed, sighting.at_s)
            self._tell(managed, e.Traced(sighting, device, self._trace.writeback_s))
        return first_s

    def _tell(self, managed: Managed, event: e.Event) -> None:
        """Steps the core. An effect can lead to another event, whose effects then wait behind the earlier ones."""
        is_nested = bool(self._effects)
        self._effects += zip(repeat(managed), managed.step(event, self._now))
        while self._effects and not is_nested:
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
                self._store.flush()  # A crash must not lose the rows that led to a command.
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
        """The counters are read after the conditions, since a stop may follow at once."""
        if managed not in self.roster.groups:
            return
        self._notice_resume()
        conditions = self._sender.check(managed, self._messages.location)
        samples = managed.sample()
        if not samples:
            conditions = dict.fromkeys(conditions, e.Conditions(there=False))
        self._read_clock()
        self._read_trace(counters_moved=True)
        self._tell(managed, e.Counters(samples))
        self._tell(managed, e.Checked(conditions))

    def _start(self, work: Callable[[], object], then: Callable[[Job], object]) -> None:
        self._jobs[self._host.start(work)] = then
        self._has_started_job = True

    def _on_sent(self, managed: Managed, effect: e.Send | e.Wake | e.Sync, job: Job) -> None:
        self._notice_resume()
        if found := self._sender.result_of(managed, effect, job):
            self._read_clock()
            self._read_trace(counters_moved=True)
            self._tell(*found)

    def _on_retuned(self, job: Job) -> None:
        if self._trace.retuned():
            self._signals.add(Signal.RESCAN)  # Tracing has failed, which the groups must be told.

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
            if order.verb == "hold":
                self._review_soon()

    def _catch_up(self) -> None:
        """Does the work that this turn's events have left for later."""
        self._heed_signals()
        self._save_if_free()
        self._messages.write_if_in_use(self._now.s)

    def _heed_signals(self) -> None:
        """A signal that ends the service waits for the end of the turn. During the exit, the others are dropped."""
        signals, self._signals = self._signals - ENDINGS, self._signals & ENDINGS
        if self._exiting:
            return
        if self._store.must_merge and not any(managed.state.at_work for managed in self.roster.groups):
            self._merge()
            signals.add(Signal.RESCAN)
        if signals or self._now.s >= min(self._review_s, self._hours_change_s):
            if Signal.RESTORE in signals:
                self._store.restore_spool()
                self._file.expire()
                self._listings.restore()
            if Signal.RELOAD in signals:
                self._reload()
            if Signal.RESCAN in signals or self._power != self._host.power():
                self._rescan()
            self._review()

    def _save_if_free(self) -> None:
        if self._generation != self._store.generation:
            self._generation = self._store.generation
            for managed in self.roster.groups:
                self._tell(managed, e.Notice.LOG_CUT)
        self._saver.observe(self._now.s)
        self._store.flush()
        if not self._exiting:
            self._saver.save_if_free(self._now.s)

    def _review_soon(self) -> None:
        self._review_s = self._now.s

    def _review(self) -> None:
        """Follows what changes with no event: the time zone, hours awake, and whether the clock is synchronised."""
        self._utc_offset_s = self._host.utc_offset_s()
        self._now = now = self._now._replace(utc_offset_s=self._utc_offset_s)
        self._review_s = now.s + (REVIEW_EVERY_S if self._quiet_s() < REST_AFTER_S else REVIEW_AT_REST_S)
        self._hours_change_s = math.inf
        self._credit_time_off()
        for managed in self.roster.groups:
            plans = [disk.plan for disk in managed.group.disks]
            for minute in (minute for plan in plans for span in plan.awake_minutes for minute in span):
                wait_s = (minute * 60 - now.local_s) % DAY_S or DAY_S
                self._hours_change_s = min(self._hours_change_s, now.s + wait_s)
            awake = any(plan.awake_at(int(now.local_s % DAY_S // 60)) for plan in plans)
            if awake or self._clients.holds(managed) != managed.state.orders.held:
                self._tell(managed, e.Held(self._clients.holds(managed), awake))

    def _credit_time_off(self) -> None:
        """Fills each budget for the time that the machine was off: once in a boot, when the clock is synchronised."""
        if not self._host.synchronised():
            return
        off_s = self._store.note_synchronised_clock(self._now.s, self._now.wall_s)
        for managed in self.roster.groups:
            if off_s and self._store.tell_once(managed.keys, "off", "boot"):
                self._tell(managed, e.TimeOff(off_s))

    def _merge(self) -> None:
        """A log has come back, and its clock is further on. So each disk is let go, and the rescan takes it up anew."""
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
        """Finds the disks again, and tells each part of the service which disks concern it."""
        host, roster, config = self._host, self.roster, self._config
        self._power = host.power()
        self._review_soon()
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
        """Lets the work that is under way end, and then saves the log if that is free or worth a wake."""
        self._host.notify("STOPPING=1")
        self._exiting, self._hours_change_s = True, math.inf
        groups, store = list(self.roster.groups), self._store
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
