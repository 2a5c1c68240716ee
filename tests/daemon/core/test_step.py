"""`step` keeps guarantees 1 to 3 in whatever order requests, other programs' commands, answers and resumes come.

A small loop here calls `step` directly, and carries out its effects on a model disk, which is the judge. Jobs begin
late and are answered late, and the loop stalls in the middle of a turn. Most disturbances are aimed at the moments when
the service has just sent something. A failure prints the story that led to it.
"""

import math
import random
from collections import deque
from functools import partial
from itertools import product

import model_disk as model
import pytest
from machine import check_budget
from model_disk import SERVICE, Clock, ModelDisk, pass_through

from spinwise.daemon import sending
from spinwise.daemon.config.selection import Plan
from spinwise.daemon.core import events as e
from spinwise.daemon.core.activity import LOOK_S
from spinwise.daemon.core.disk import Disk
from spinwise.daemon.core.disk_log import Recalled
from spinwise.daemon.core.group_state import GroupState
from spinwise.daemon.core.member import Member
from spinwise.daemon.core.step import step
from spinwise.daemon.host.counters import Commands, SysfsReading
from spinwise.daemon.host.interface import DiskInfo
from spinwise.daemon.host.sampler import Sampler
from spinwise.daemon.log.rows import DiskRows
from spinwise.daemon.protocols.exchanges import Read
from spinwise.daemon.protocols.messages import Command, ProgramResult, Response
from spinwise.daemon.tracing.tracer import OURSELVES, Sighting, Who
from spinwise.learner.settings import PROFILES

DEVICE = "/dev/sda"
MIN_TIMEOUT_S, LIFE_S = 5.0, 3000.0
KINDS = {"sata": ("ata", False), "usb": ("usb", False), "mute usb": ("usb", True)}  # The bus, and whether it is mute.
# The seeds go through each opening in turn: what somebody sent the disk before the service began, whether the disk has
# only just been plugged in, and for how long all is quiet.
OPENINGS = list(product((None, model.STANDBY_NOW, model.SELF_TEST), (False, True), (0, 600)))


class Port:
    """The model disk's files under /sys."""

    def __init__(self, disk):
        self._disk = disk

    def read_sysfs(self):
        return SysfsReading(self._disk.stat(), str(self._disk.sent).encode(), True, b"active\n", 0)

    def commands(self):
        return Commands(self._disk.sent, self._disk.done, self._disk.errors)

    def still_there(self):
        return True


class Life:
    """One disk, the programs around it, and the least of a loop that `step` needs."""

    def __init__(self, kind, traced, seed):
        self.chance = chance = random.Random(f"{kind} {traced} {seed}")
        self.clock, self.traced = Clock(), traced
        self.bus, mute = KINDS[kind]
        self.disk = ModelDisk(
            self.clock,
            mute=mute,
            spin_up_s=chance.choice((0.4, 3.0, 9.0)),
            timer_s=chance.choice((None, None, 35.0, 120.0)),
            min_timeout_s=MIN_TIMEOUT_S,
        )
        self.per_day, self.mounted = chance.choice((3, 1000, 1000)), chance.random() < 0.5
        self.rest_after_s = chance.choice((10.0, 280.0))  # The loop looks seldom once the disk has been this quiet.
        self.port = Port(self.disk)
        self.sightings, self.ended_jobs, self.checks = [], deque(), 0
        self.script_is_about_to_stop = False
        self.sending = 0  # How many jobs have not yet sent their last command.
        self.suspended_s, self.resumed, self.active_s = 0.0, False, self.clock.now_s
        before, just_started, quiet_s = OPENINGS[seed % len(OPENINGS)]
        self._set_the_scene(before, just_started)
        self._join()
        if quiet_s:  # The first request comes alone, and is seen late.
            self.clock.after(quiet_s * chance.uniform(0.7, 0.8), partial(self.disk.read, "user"))
        self.clock.after(quiet_s + chance.choice((1, 100)) * chance.random(), self._go_on_living)

    def _set_the_scene(self, before, just_started):
        if before:
            self.disk.command(pass_through(before), "smartd")
        self.clock.run(self.clock.now_s + 1)
        self.disk.self_test_s = 300.0  # Later self-tests are short, to leave time for stops.
        self.just_started = before is not model.STANDBY_NOW and just_started
        if self.traced:
            self.disk.on_traced = self._on_traced

    def _join(self):
        self.sampler, self.now = Sampler(self.port), e.Now(self.clock.now_s, self.clock.now_s, 0, 0, "boot", 0)
        info = DiskInfo(device=DEVICE, identity="serial", attachment="first", bus=self.bus, rpm=7200)
        timeout = f"fixed:{self.chance.choice((5, 20, 60))}"
        settings = PROFILES["desktop"].but(
            policy=timeout, min_timeout_s=MIN_TIMEOUT_S, cycles_per_day=self.per_day, slow_after_s=None
        )
        recalled = Recalled(DiskRows())
        self.known = Disk(info, recalled, self.sampler.sample(), log_is_complete=True)
        self.state = GroupState([Member(self.known)], [recalled.controller], False, self.now)
        around, just_started = e.Surroundings(traced=self.traced), {DEVICE} if self.just_started else set()
        self.tell(e.Joined({DEVICE: (info, Plan(settings))}, around, True, [], just_started))

    # Everybody else.

    def _go_on_living(self):
        self.disturb()
        self.clock.after(self.chance.choice((2, 30, 100)) * self.chance.expovariate(1), self._go_on_living)

    def disturb(self):
        """Does one thing now, and perhaps another in a moment."""
        disk, chance = self.disk, self.chance
        commands = (model.CHECK_POWER, model.IDENTIFY, model.SMART_DATA, model.SET_TIMER, model.SELF_TEST)
        roll = chance.random()
        if roll < 0.45:
            # With several requests in flight, the counters cannot show whether there are other commands beside them.
            if not disk.in_flight:
                disk.read("user", takes_s=chance.choice((0.01, 0.01, 0.01, 8.0)))
        elif roll < 0.65:
            disk.command(pass_through(model.STANDBY_NOW), "hdparm")
        elif roll < 0.72:
            self._run_script()
        elif roll < 0.95:
            disk.command(pass_through(chance.choice(commands)), "smartctl")
        elif not (disk.busy or self.sending):
            self._suspend()
        if chance.random() < 0.35:
            self.clock.after(self.a_moment_s(), self.disturb)

    def _run_script(self):
        """`hdparm -S`, and a moment later `hdparm -y`."""

        def pause(*_):
            self.script_is_about_to_stop = True
            self.clock.after(self.chance.uniform(0.7, 2.0), self.end_script)

        self.disk.command(pass_through(model.SET_TIMER), "hdparm", pause)

    def end_script(self):
        if self.script_is_about_to_stop:
            self.script_is_about_to_stop = False
            self.disk.command(pass_through(model.STANDBY_NOW), "hdparm")

    def _suspend(self):
        asleep_s = self.chance.choice((3, 40, 500))
        self.clock.now_s += asleep_s
        self.suspended_s, self.resumed = self.suspended_s + asleep_s, True
        self.disk.lose_power(starts_again=self.bus == "ata" or self.chance.random() < 0.5)

    def a_moment_s(self):
        return self.chance.choice((0.002, 0.02, 0.3, 2.0)) * self.chance.random()

    def _on_traced(self, kind, by, cdb, ok):
        who = OURSELVES if by == SERVICE else Who(by)
        self.sightings.append(Sighting(self.clock.now_s, DEVICE, kind, who, cdb, ok))

    # The loop.

    def live(self):
        end_s = self.clock.now_s + LIFE_S
        while self.clock.now_s < end_s and not self.disk.offences:
            look_s = LOOK_S if self.clock.now_s < self.active_s + self.rest_after_s else 40.0
            deadline_s = min(self.state.deadline_s(self.now.s), self.clock.now_s + look_s)
            self.clock.run(deadline_s, lambda: bool(self.ended_jobs or self.sightings or self.resumed))
            self.stall()
            self.look()
            while self.ended_jobs:
                self.stall()
                self.tell_now(self.ended_jobs.popleft()())
            while self.checks:
                self.checks -= 1
                self.stall()
                self.tell_now(e.Counters({DEVICE: self.sampler.sample()}))
                self.tell(e.Checked({DEVICE: e.Conditions(mounted=self.mounted, can_suspend=False)}))

    def stall(self):
        self.clock.run(self.clock.now_s + (self.a_moment_s() / 4 if self.chance.random() < 0.3 else 0.0001))

    def look(self):
        self.notice_resume()
        is_due = self.clock.now_s >= min(self.state.deadline_s(self.now.s), self.state.routine_s)
        sample = self.sampler.sample() if is_due or self.sampler.changed() else None
        self.read_clock()
        traced_s = self.sightings[0].at_s if self.sightings else -math.inf
        self.read_trace()
        if sample:
            self.tell(e.Counters({DEVICE: sample}, traced_s))
        self.active_s = self.state.group.active_s

    def read_trace(self):
        sightings, self.sightings = self.sightings, []
        for sighting in sightings:
            self.tell(e.Traced(sighting, DEVICE, 35.0))

    def notice_resume(self):
        if self.resumed:
            self.resumed = False
            self.read_clock()
            self.tell(e.Resumed({DEVICE: self.sampler.sample()}))

    def read_clock(self):
        self.now = e.Now(self.clock.now_s, self.now.s, self.clock.now_s, 0.0, "boot", self.suspended_s)

    def tell_now(self, event):
        self.notice_resume()
        self.read_clock()
        self.read_trace()
        self.tell(event)

    def tell(self, event):
        effects = step(self.state, event, self.now)
        self.disk.note(f"    {type(event).__name__} leaves it {self.known.spindle.state.name}")
        for effect in effects:
            if isinstance(effect, e.Check):
                self.checks += 1
            elif isinstance(effect, e.Reserve):
                self.tell(e.Reserved(None))
            elif isinstance(effect, e.Sync):
                self.flush()
            elif isinstance(effect, e.Send):
                self.sending += 1
                self.clock.after(self.a_moment_s() / 2, partial(self.begin, effect.exchange, self.known.sample))
            if isinstance(effect, e.Check | e.Sync | e.Send) and self.chance.random() < 0.08:
                self.clock.after(self.a_moment_s(), self.disturb)

    # Jobs, which follow the rules of `sending.py`.

    def end_job(self, make_event):
        """The event is made when the loop gets to it, with the counters of that moment."""
        late_s = self.a_moment_s() * self.chance.choice((0.01, 1, 3))
        self.clock.after(late_s, lambda: self.ended_jobs.append(make_event))

    def flush(self):
        def end():
            self.end_job(lambda: e.Synced({DEVICE: self.sampler.sample()}, 0.0 if self.mounted else None))

        self.disk.flush(SERVICE, end) if self.mounted else end()

    def begin(self, exchange, checked):
        if sending.is_overtaken(exchange, self.port, checked):
            self.answer(None, Commands())
        else:
            self.go_on(exchange, exchange.run(), checked, Commands(), None)

    def go_on(self, exchange, steps, checked, ours, response):
        try:
            message = steps.send(response)
        except StopIteration as end:
            self.answer(end.value, ours)
            return
        go_on, sent_s = partial(self.go_on, exchange, steps, checked), self.clock.now_s

        def on_response(status, sense, data):
            counted = ours and ours.plus(Commands(1, 1, errors=int(status != 0)))
            self.clock.after(0.001, partial(go_on, counted, Response(status, sense, data, self.clock.now_s - sent_s)))

        if not sending.may_go_on(exchange, self.port, checked, ours):
            go_on(ours, Response(None) if isinstance(message, Command) else ProgramResult(None, "was not run"))
        elif isinstance(message, Command):
            if self.traced and isinstance(exchange, Read) and self.chance.random() < 0.5:
                self.end_script()  # The trace has warned of this stop, so it may come at the worst moment.
            self.disk.command(message.cdb, SERVICE, on_response)
        elif message == ("hdparm", "-y"):
            self.disk.command(pass_through(model.STANDBY_NOW), SERVICE, lambda *_: go_on(None, ProgramResult(0, "")))
        else:
            go_on(ours, ProgramResult(None, "", missing=True))  # smartctl is not installed.

    def answer(self, result, ours):
        self.sending -= 1
        self.end_job(lambda: e.Answered(DEVICE, result, self.sampler.sample(), ours))


@pytest.mark.parametrize("traced", [True, False], ids=["traced", "untraced"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "seeds", [pytest.param(range(15), id="quick"), pytest.param(range(15, 100), id="long", marks=pytest.mark.slow)]
)
def test_no_order_of_events_overspends_stops_early_or_wakes_the_disk(kind, traced, seeds):
    stops = 0
    for seed in seeds:
        life = Life(kind, traced, seed)
        life.live()
        story = "\n".join([f"seed {seed}", *life.disk.story[-45:]])
        assert life.disk.offences == [], story
        assert life.known.quirks.harm is None, f"seed {seed}: a sound disk is banned"
        check_budget(life.disk.stops_s, life.per_day)
        stops += len(life.disk.stops_s)
    assert stops >= len(seeds) / 3  # A service that never stops the disk would keep every guarantee.
