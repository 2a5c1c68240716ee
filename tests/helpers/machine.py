"""The real service on a simulated machine, for scenario tests."""

import json
import math
import shutil
import socket
import threading
from contextlib import suppress

from spinwise.admin import status
from spinwise.admin.log.history import read_histories
from spinwise.analysis.replay import check_log
from spinwise.daemon.config.file import Config
from spinwise.daemon.host.dirs import Dirs
from spinwise.daemon.host.interface import DiskInfo, Order, Signal
from spinwise.daemon.host.simulated.world import LATENCY_S, SimulatedHost
from spinwise.daemon.loop import Options, Service
from spinwise.daemon.tracing.simulated import SimulatedTracer
from spinwise.daemon.tracing.tracer import OURSELVES, Who
from spinwise.learner.events import Failed
from spinwise.learner.records import Outcome

DAY_S = 86_400
NOON = 1_767_268_800  # 2026-01-01, UTC
INFO_KEYS = DiskInfo.__dataclass_fields__.keys()
BRISK = {"min_timeout_s": 30, "wait_cost": 0}


class Machine:
    """Unless told otherwise it has been up for an hour, and stops a disk after a minute.

    The service runs as its unit runs it: every request and command is traced, and no client waits, so it rests when
    the disks are quiet. Before `start`, `untraced` takes the tracing away, and `watched = True` adds a waiting client.
    Without tracing, such a client makes the service look at the counters every second.

    `timing` lies under `config`, and keeps scenarios short. `use_defaults` empties both.
    """

    def __init__(self, folder):
        self.dirs = Dirs(folder / "state", folder / "run")
        self.host = SimulatedHost(self.dirs, wall_s=NOON)
        self.host.time_s, self.host.longest_skip_s = 3600.0, 10.0
        self.config = {"policy": "fixed:60"}
        self.timing = BRISK
        self.service = self._socket = None
        self.watched = self._waiting = False
        self.trace()

    def use_defaults(self):
        self.config, self.timing = {}, {}

    @property
    def now_s(self):
        return self.host.time_s

    def disk(self, name="sda", **facts):
        info = {"device": f"/dev/{name}", "identity": f"serial-{name}", "attachment": name, "bus": "ata", "rpm": 7200}
        info |= {key: facts.pop(key) for key in facts.keys() & INFO_KEYS}
        disk = self.host.add(DiskInfo(**info), **facts)
        if self.tracer:
            self._trace(disk)
        return disk

    def trace(self):
        """Before `start`: undoes `untraced`."""
        self.tracer = SimulatedTracer(self.host.now_s, self.host.ring)
        for disk in self.host.plugged.values():
            self._trace(disk)

    def untraced(self):
        """Before `start`: as when the service is started by hand, or the kernel has no tracing."""
        self.tracer = None

    def _trace(self, disk):
        tracer = self.tracer

        def who(by):
            return (
                OURSELVES
                if by in ("spinwise", "log", "flush")
                else None
                if by in ("kernel", "writeback")
                else Who(*by.split())
            )

        def on_command(cdb, by, ok):
            for result in dict.fromkeys((None, ok)):  # A command that times out is never seen to end.
                tracer.tell(disk.info.device, "command", who(by), cdb, result)

        disk.on_command = on_command
        disk.on_request = lambda kind, by: tracer.tell(disk.info.device, kind, who(by))

    def start(self, **options):
        self.host.news.clear()
        self.service = Service(self.host, Options(self.dirs, self.load_config, **{"tracer": self.tracer} | options))
        self.service.start()
        if self.watched:
            self.host.news.append(Order("watch", "", lambda done, why: None))

    def load_config(self):
        return Config.model_validate(self.timing | self.config)

    def wait(self, seconds):
        end_s = self.now_s + seconds
        self.host.at(end_s, self.host.ring)
        self._waiting = True
        while self.now_s < end_s:
            self.service.turn()
        self._waiting = False
        for disk in self.host.plugged.values():
            disk.advance()

    def use(self, disk, then=0.0, **request):
        self.host.use(disk, **request)
        self.wait(then)

    def every(self, seconds, action):
        def script():
            while True:
                yield seconds
                action()

        self.host.play(script())

    def reload(self, **config):
        self.config |= config
        self.host.news.append(Signal.RELOAD)
        self.wait(0.1)

    def order(self, verb, disk):
        """Returns the order, and a list that its answer will be put in."""
        answers = []
        order = Order(verb, disk.info.device, lambda done, why: answers.append((done, why)))
        self.host.news.append(order)
        self.wait(0.1)
        return order, answers

    def withdraw(self, order):
        order.withdrawn = True
        self.host.news.append(order)

    def stop(self):
        self.host.news.append(Signal.EXIT)
        while self.service.running:
            self.service.turn()
        self.kill()

    def kill(self):
        if self.service:
            self.service.close()
            self.service = None
            if self.tracer:  # The unit removes its trace instance, so the next service hears nothing from before.
                self.tracer.watch((), ())
                self.tracer.read()
            self.host.pass_time(self.now_s + LATENCY_S)  # Its last job ends, and so cuts no later wait short.

    def reboot(self):
        """Without `stop` before it, this is a power cut."""
        self.kill()
        shutil.rmtree(self.dirs.runtime)
        self.host.boot()
        for disk in self.host.plugged.values():
            disk.power_on()

    def status(self, disk=None):
        if self.service and self.service.running and not self._waiting:
            self.host.ring()  # asking makes the service look
            self.service.turn()
        shown = status.present(json.loads(json.dumps(self.service.status(private=True))), True)
        return next(each for each in shown["disks"] if each["device"] == disk.info.device) if disk else shown

    def serve(self):
        """From now on, commands that ask the service for its status get this one's."""

        def answer():
            with suppress(OSError):
                while True:
                    with self._socket.accept()[0] as client:
                        client.recv(999)
                        if self.service:
                            for message in ({"done": True, "why": ""}, self.service.status(private=True)):
                                client.send(json.dumps(message).encode())

        if self._socket is None:
            self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
            self._socket.bind(str(self.dirs.control))
            self._socket.listen()
            threading.Thread(target=answer, daemon=True).start()

    def history(self, disk):
        return read_histories(self.dirs, disk.info.identity)[0]

    def log(self, disk):
        return [period for period in self.history(disk).periods if period.finished]


def truly_asleep_s(disk, until_s):
    """By the disk's own record."""
    starts_s = [*(at_s for at_s, _ in disk.wakes), until_s]
    ends_s = {next(at_s for at_s in starts_s if at_s >= stop_s): stop_s for stop_s in reversed(disk.stops_s)}
    return sum(end_s - stop_s for end_s, stop_s in ends_s.items())


def check_budget(stops_s, per_day):
    """Any d days hold at most per_day * (d + 1) stops."""
    least = math.inf
    for count, at_s in enumerate(stops_s):
        ahead = count - at_s * per_day / DAY_S
        least = min(least, ahead)
        assert ahead - least + 1 <= per_day + 1e-3, f"over the budget at {at_s}"


def check_replay(history, missed=0):
    """Replaying the log gives the decisions that it holds, and the service has slept through only so many stops."""
    assert sum(isinstance(event, Failed) and not event.retry_in_s for event in history.events) == missed
    periods, run = [period for period in history.periods if period.finished], check_log(history)
    assert run.timeout_s.tolist() == [period.timeout_s for period in periods]
    assert [None if math.isnan(at_s) else at_s for at_s in run.slow_at_s] == [period.slow_at_s for period in periods]
    for period, stop_s, start_s in zip(periods, run.stop_s, run.trace.start_s, strict=True):
        assert math.isnan(stop_s) != (period.stopped or period.outcome is Outcome.DRY_RUN), period
        assert math.isnan(stop_s) or math.isclose(stop_s - start_s, period.stop_s - period.start_s, abs_tol=1e-6)
