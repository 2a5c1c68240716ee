"""A simulated disk: its counters, its quirks, and a record of all that really happened to it."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from spinwise.daemon.host.counters import Commands, Stat
from spinwise.daemon.host.interface import DiskInfo
from spinwise.daemon.host.simulated import firmware
from spinwise.daemon.protocols.messages import Command, ProgramResult, Response

US = "spinwise"
ERROR_HANDLER_S = 10.0  # how long the kernel waits for a start that it has to make, before it resets the device
XFS_WRITES_S = (28.0, 59.0, 89.0)  # after a sync
_REJECTION = "SG_IO: bad/missing sense data, sb[]:  70 00 05 00 00 00 00 0a 00 00 00 00 20 00 00 00\n"
_START, _STOP = bytes([0x1B, 0, 0, 0, 1, 0]), bytes([0x1B, 0, 0, 0, 0, 0])


@dataclass(eq=False)
class SimulatedDisk:
    info: DiskInfo
    clock: Callable[[], float]
    spin_up_s: float = 2.5
    spinning: bool = True
    # How it takes commands.
    ata: Literal["obeys", "ignores", "rejects"] = "obeys"
    carrier: int = firmware.SAT  # the only pass-through that its bridge takes
    fragile: bool = False  # its bridge hangs at a VPD page, or at sense longer than 18 bytes
    takes_power_conditions: bool = True
    allow_restart: bool = True
    standby_needs_start: bool = False  # After the standby condition it waits for a start command.
    # While one of these disks spins up, it refuses to wake from the standby condition, with sense 02/04/1C.
    shares_power_with: list["SimulatedDisk"] = field(default_factory=list)
    refuses_start_too: bool = False  # It then refuses a start command as well.
    obeys: Callable[[], bool] = lambda: True  # asked at each stop that it takes
    pretends: bool = False  # it says "standby" after a stop that it did not obey
    on_stop: Callable[[], object] = lambda: None
    first_read: Literal["works", "fails", "resets"] = "works"
    hangs: bool = False  # no request ends while this is set
    transport_errors: int = 0  # so many runs of hdparm, from now, never reach it
    aborts_the_retry: bool = False  # hdparm then tries an obsolete command, which gets through
    starts_at_resume: bool = True
    # Its idle states, and its own timers for them. 0: off.
    has_idle_c: bool = False
    conditions_enabled: bool = True
    slowing: Literal["obeys", "ignores", "rejects"] = "obeys"
    standby_y: bool = False  # it calls low RPM that, and a stop takes it no further
    speed_up_s: float = 3.2
    idle_c_default_s: float = 600.0
    idle_b_s: float = 0.0
    idle_c_s: float = 0.0
    standby_s: float = 0.0
    # How it answers.
    sense_format: Literal["descriptor", "fixed", "zeroed", "none"] = "descriptor"
    idle_code: int = 0xFF
    standby_code: int = 0x00
    reports_sense: bool = False
    idle_qualifier: int = 0
    standby_qualifier: int = 0x04
    log_pages: bool = False  # and VPD pages, mode pages and the defect list
    always_says_standby: bool = False
    asking_wakes: Literal["no", "slowly", "at once", "afterwards"] = "no"
    loses_answer: Callable[[], bool] = lambda: False
    known_to_smartctl: bool = True
    # What it says of itself.
    stated_serial: str = ""
    stated_rpm: int | None = None
    stated_inches: float | None = None
    smart_enabled: bool = True
    apm: int | None = None
    helium: bool = False
    odometer: bool = True
    hours: int | None = None
    power_cycles: int | None = None
    starts: int = 0
    head_loads: int = 0
    starts_normalised: int = 0  # 0 is no valid value
    head_loads_normalised: int = 0
    rated_starts: int = 0
    rated_head_loads: int = 0
    temperature_c: int = 35
    failing: bool = False
    reallocated: int = 0
    pending: int = 0
    uncorrectable: int = 0
    crc_errors: int = 0
    grown_defects: int = 0
    self_test_s: float = 7200.0  # how long one takes
    self_test_until_s: float = -math.inf
    self_test_stuck: bool = False  # its status reaches F0h in the last tenth of a test, and stays there
    # The kernel's side.
    iostats: bool = True
    rejections_end: bool = True  # Linux 6.1 never counts as done a command that times out or that libata rejects
    runtime_pm: bool = True  # whether `suspend` may be used
    suspended_by_kernel: bool = False
    rebuilding: bool = False
    missing_members: int = 0
    mounted: bool = False
    xfs: bool = False
    on_command: Callable[[bytes, str, bool | None], object] = lambda cdb, by, ok: None
    on_request: Callable[[str, str], object] = lambda kind, by: None  # "read", "write" or "dirty"

    # The record.
    stops_s: list[float] = field(default_factory=list)  # whoever caused them
    sent_stops_s: list[float] = field(default_factory=list)  # the service's, obeyed or not
    wakes: list[tuple[float, str]] = field(default_factory=list)  # when, and by whom
    slows_s: list[float] = field(default_factory=list)
    speed_ups: list[tuple[float, str]] = field(default_factory=list)
    flushes_s: list[float] = field(default_factory=list)
    received: list[tuple[float, str]] = field(default_factory=list)  # from the service
    harm: list[str] = field(default_factory=list)
    shortest_idle_at_stop_s: float = math.inf

    counters: Stat = field(default_factory=Stat)
    resets: int = 0
    ready_s: float = -math.inf  # when its last spin-up ends
    needs_start: bool = False
    slow: bool = False
    parked: bool = False
    timers_on: bool = True
    _commands: Commands = field(default_factory=Commands)
    _timeouts: int = 0
    _claims_standby: bool = False
    _stopped_by_kernel: bool = False
    _resumed_s: float = -math.inf  # until then the kernel holds requests back
    _last_request_s: float = -math.inf
    _slow_ended_s: float = 0.0  # the length of the slow spells that are over
    _waiting: list[tuple[Stat, Commands]] = field(default_factory=list)  # what each adds when it ends
    _later: list[tuple[float, str]] = field(default_factory=list)  # writes to come: when, and by whom
    _stat: bytes = b""
    _then_s: float | None = None  # the time of what it is catching up on

    def __post_init__(self) -> None:
        self._timed_from_s = self.clock()

    @property
    def now_s(self) -> float:
        return self.clock() if self._then_s is None else self._then_s

    @property
    def self_testing(self) -> bool:
        return self.now_s < self.self_test_until_s

    @property
    def dirty(self) -> bool:
        self.advance()
        return any(by == "writeback" for _, by in self._later)

    @property
    def runtime_status(self) -> bytes:
        return (
            b"suspended\n"
            if self.suspended_by_kernel
            else b"resuming\n"
            if self.now_s < self._resumed_s
            else b"active\n"
        )

    @property
    def lacks_power(self) -> bool:
        others = (other for other in self.shares_power_with if other is not self)
        return not self.spinning and any(other.spinning and self.now_s < other.ready_s for other in others)

    def slow_s(self) -> float:
        """All its time at low RPM."""
        self.advance()
        return self._slow_ended_s + (self.now_s - self.slows_s[-1] if self.slow else 0.0)

    # Time.

    def advance(self) -> None:
        """Does what it would have done by itself until now."""
        while self._then_s is None and (due := self._next_by_itself()) and due[0] <= self.clock():
            self._then_s = due[0]
            self._end_requests()
            due[1]()
            self._then_s = None
        self._end_requests()

    def next_change_s(self) -> float:
        """When its counters next move by themselves."""
        self.advance()
        ends_s = self.ready_s if self._waiting and not self.hangs else math.inf
        return min(ends_s, self._later[0][0] if self._later else math.inf)

    def _next_by_itself(self) -> tuple[float, Callable[[], object]] | None:
        due: list[tuple[float, Callable[[], object]]] = [(self._later[0][0], self._write_back)] if self._later else []
        if (self.standby_s or self.idle_c_s or self.idle_b_s) and self.spinning and self.timers_on and not self.hangs:
            from_s = max(self._timed_from_s, self.ready_s, self.self_test_until_s)
            timers: tuple[tuple[float, bool, Callable[[], object]], ...] = (
                (self.idle_b_s, self.parked, self._park),
                (self.idle_c_s, self.slow, self._slow_down),
                (self.standby_s, False, self._spin_down),
            )
            due += [(from_s + after_s, action) for after_s, there, action in timers if after_s and not there]
        return min(due, key=lambda each: each[0]) if due else None

    def _end_requests(self) -> None:
        while self._waiting and self.now_s >= self.ready_s and not self.hangs:
            counted, ended = self._waiting.pop()
            self._count(counted)
            self._commands = self._commands.plus(ended)

    # The platters.

    def start(self, by: str) -> None:
        """Something needs them at full speed."""
        self.advance()
        self._resume(by)
        now_s, self._claims_standby = self.now_s, False
        self.head_loads += self.parked or not self.spinning
        if not self.spinning:
            if self.needs_start and self.spin_up_s > ERROR_HANDLER_S:
                self.reset("the kernel reset it, after a plain stop")
            self.spinning, self.needs_start, self.ready_s = True, False, now_s + self.spin_up_s
            self.starts += 1
            self.wakes.append((now_s, by))
        elif self.slow:
            self.ready_s = now_s + self.speed_up_s
            self.speed_ups.append((now_s, by))
        self._end_slow_spell()
        self.parked, self._timed_from_s = False, now_s

    def stop(self, needs_start: bool = False, by: str = US) -> None:
        self.advance()
        if by == US:
            self._judge("a stop")
            self.sent_stops_s.append(self.now_s)
            self.shortest_idle_at_stop_s = min(self.shortest_idle_at_stop_s, self.now_s - self._last_request_s)
        self._claims_standby = self.pretends
        if self.standby_y:
            self._slow_down()
        elif self.obeys():
            self._spin_down(needs_start)
            self.on_stop()

    def slow_down(self, by: str) -> None:
        self._judge("slowing")
        if self.slowing == "obeys":
            if not self.spinning:
                self.start(by)
            self._slow_down()

    def begin_self_test(self) -> None:
        self.self_test_until_s = self.now_s + self.self_test_s

    def switch_timers(self, on: bool) -> None:
        if on and not self.timers_on:
            self._timed_from_s = self.now_s
        self.timers_on = on

    def reset(self, why: str) -> None:
        self.harm.append(why)
        self.resets += 1

    def asked(self) -> bool:
        """Whether it says that it spins."""
        was_spinning, claims_standby = self.spinning, self._claims_standby or self.always_says_standby
        if self.asking_wakes != "no" and not was_spinning:
            self.start("a question")
        return not claims_standby and (was_spinning if self.asking_wakes == "afterwards" else self.spinning)

    def power_on(self, spinning: bool = True) -> None:
        """After a boot or a resume. It is no wake, and the odometer is left as it is."""
        self._end_slow_spell()
        self.spinning, self.timers_on, self._timed_from_s = spinning, True, self.now_s
        self.needs_start = self.parked = False
        if self._stopped_by_kernel:
            self._stopped_by_kernel = self.suspended_by_kernel = False

    def resumed(self) -> None:
        """The machine has been suspended."""
        if self.starts_at_resume or not self._stopped_by_kernel:  # The kernel leaves a suspended disk as it is.
            self.power_on(self.starts_at_resume)

    def replugged(self, info: DiskInfo) -> None:
        self.info, self.counters, self._commands, self._waiting, self._stat = info, Stat(), Commands(), [], b""
        self.power_on()

    def _park(self) -> None:
        self.parked = True

    def _slow_down(self) -> None:
        if not self.slow:
            self.slow = self.parked = True
            self.slows_s.append(self.now_s)

    def _spin_down(self, needs_start: bool = False) -> None:
        self._end_slow_spell()
        self.spinning, self.needs_start = False, needs_start
        self.stops_s.append(self.now_s)

    def _end_slow_spell(self) -> None:
        if self.slow:
            self.slow, self._slow_ended_s = False, self._slow_ended_s + self.now_s - self.slows_s[-1]

    def _judge(self, what: str) -> None:
        if any(counted.completed for counted, _ in self._waiting):
            self.harm.append(f"{what} came with a request in flight")
        if self.self_testing:
            self.harm.append(f"{what} aborted a self-test")

    # Requests, and the kernel.

    def request(self, reads: int = 1, writes: int = 0, sectors: int = 8, by: str = "user") -> None:
        self.advance()
        now_s, count, first = self.now_s, reads + writes, "works" if self.spinning else self.first_read
        refuses = self.lacks_power and (self.refuses_start_too or not self._stopped_by_kernel)
        fails = first == "fails" or refuses or (self.needs_start and not self.allow_restart)
        retries = (self.needs_start and not fails) + (first == "resets")  # the kernel hides these errors
        self.harm += ["a read failed"] * fails
        self.resets += first == "resets"
        self.on_request("read" if reads else "write", by)
        self.start(by)
        if by not in ("log", "flush"):
            self._last_request_s = now_s
        # During a runtime resume the kernel has not made the request yet, so `stat` shows neither it nor its wait.
        held = count * (now_s < self._resumed_s)
        self._commands = self._commands.plus(Commands(count - held + retries, retries, retries))
        waited_ms = 5 if held else round(max(self.ready_s - now_s, 0.0) * 1000) + 5
        busy_ms = 5 if self._waiting else waited_ms
        flushes = 0 if sectors else writes  # The kernel counts a bare flush as a write and as a flush.
        counted = Stat(reads, sectors * bool(reads), writes, sectors * (not reads), waited_ms, busy_ms, flushes)
        self._waiting.append((counted if self.iostats else Stat(), Commands(held, count, count * fails)))
        self._stat = b""

    def lose_requests(self) -> None:
        """Those in flight go, and are never counted as completed."""
        self._commands = self._commands.plus(Commands(done=sum(ended.done for _, ended in self._waiting)))
        self._waiting, self._stat = [], b""

    def write_later(self, after_s: float = 30.0, by: str = "user") -> None:
        """A program writes to the page cache."""
        self.on_request("dirty", by)
        if not self.dirty:
            self._later = sorted([*self._later, (self.now_s + after_s, "writeback")])

    def flush(self) -> float:
        """Syncs its file system, and returns for how long that may go on writing. Even a clean one sends a flush."""
        dirty = self.dirty
        self.flushes_s.append(self.now_s)
        self.request(reads=0, writes=1, sectors=8 * dirty, by="flush")
        if dirty:
            self._later = [(self.now_s + after_s, "flush") for after_s in XFS_WRITES_S if self.xfs]
        return XFS_WRITES_S[-1] + 1 if self.xfs else 0.0

    def suspend(self) -> bool:
        """Runtime PM: the kernel stops it, and starts it again before whatever comes next."""
        self.advance()
        if not self.runtime_pm or self._waiting:
            return False
        if not self.suspended_by_kernel:
            self.received.append((self.now_s, "runtime suspend"))
            self.stop()
            self._commands = self._commands.plus(Commands(2, 2))  # SYNCHRONIZE CACHE, then the stop
            self.on_command(_STOP, US, True)
            self._stopped_by_kernel = self.suspended_by_kernel = True
        return True

    def _resume(self, by: str) -> None:
        if self._stopped_by_kernel:
            self._stopped_by_kernel = self.suspended_by_kernel = False
            if self.lacks_power and self.refuses_start_too and by == US:
                self.needs_start = True
                return
            self.start(by)
            self._resumed_s = self.ready_s
            self._await_platters()
            self.on_command(_START, "kernel", True)

    def _write_back(self) -> None:
        self.request(reads=0, writes=1, by=self._later.pop(0)[1])

    def commands(self) -> Commands:
        self.advance()
        return self._commands

    def timeouts(self) -> int:
        """`iotmo_cnt`, in which libata counts every ATA command that is rejected."""
        return self._timeouts

    def stat(self) -> bytes:
        self.advance()
        if not self._stat:
            c, shown = self.counters, self.now_s >= self._resumed_s
            in_flight = sum(bool(counted.completed) for counted, _ in self._waiting) * shown
            fields = (c.reads, 0, c.read_sectors, c.waited_ms, c.writes, 0, c.write_sectors, 0, in_flight, c.busy_ms, 0)
            self._stat = " ".join(map(str, (*fields, 0, 0, 0, 0, c.flushes, 0))).encode()  # There are no discards.
        return self._stat

    def _count(self, more: Stat) -> None:
        self.counters, self._stat = self.counters.plus(more), b""

    # Commands.

    def command(self, sectors: int = 0, erred: bool = False, by: str = "smartctl") -> None:
        """Somebody sends one that needs no platters: IDENTIFY if it reads a sector, or else a power check."""
        self._admit(by)
        self._count_command(erred)
        self.on_command(firmware.ata_cdb(0xEC if sectors else 0xE5), by, True)

    def monitor(self, by: str = "smartd") -> None:
        """Somebody reads its SMART data without asking whether it spins."""
        self.command(by=by)
        self.command(sectors=1, by=by)
        self.start(by)
        self._await_platters()
        self.on_command(firmware.ata_cdb(0xB0, 0xD0), by, True)

    def time_out(self, cdb: bytes, by: str) -> Iterator[float]:
        """A script for `SimulatedHost.play`: a command wakes it, and its sender gives up after a second."""
        self.start(by)
        self._commands = self._commands.plus(Commands(sent=1))
        self.on_command(cdb, by, None)
        yield 1.0
        self._timeouts += 1
        self._commands = self._commands.plus(Commands(done=self.rejections_end))

    def foreign(self, cdb: bytes, by: str) -> Response:
        """Another program sends it these bytes."""
        return self._execute(cdb, by)

    def respond(self, command: Command) -> Response:
        """The service sends it a command."""
        self.received.append((self.now_s, command.name))
        return self._execute(command.cdb, US, self.loses_answer())

    def answer(self, command: Sequence[str]) -> ProgramResult:
        """What hdparm or smartctl, run by the service, would do to this disk, and print."""
        self.received.append((self.now_s, " ".join(command[:-1])))
        return self._smartctl() if command[0] == "smartctl" else self._hdparm(command[1])

    def _hdparm(self, flag: str) -> ProgramResult:
        if self.transport_errors:
            self.transport_errors -= 1
            self._count_command(erred=True)
            if self.aborts_the_retry:
                return ProgramResult(
                    0, "SG_IO: bad/missing sense data, sb[]:  f0 00 0b 04 51 40 00 0a 00 00 00 00 00 00\n"
                )
            return ProgramResult(22, " HDIO_DRIVE_CMD(standby) failed: Invalid argument\n")
        self._admit(US)
        cdb = firmware.ata_cdb({"-C": 0xE5, "-y": 0xE0}[flag], carrier=self.carrier)
        self._count_command(erred=True)  # it asks for the registers back, which come as an error
        self.on_command(cdb, US, self.ata != "rejects")
        if self.ata == "rejects":
            return ProgramResult(0, f"{_REJECTION} drive state is:  standby\n")
        if flag == "-C":
            return ProgramResult(0, f" drive state is:  {'active/idle' if self.asked() else 'standby'}\n")
        firmware.respond(self, cdb, US)
        return ProgramResult(0, " issuing standby command\n")

    def _smartctl(self) -> ProgramResult:
        blind = ProgramResult(2, json.dumps({"smartctl": {"exit_status": 2}}))
        if not self.known_to_smartctl:
            return blind
        identity = self._execute(firmware.ata_cdb(0xEC, carrier=self.carrier), US)
        if identity.status or not self.smart_enabled:
            return blind
        took_s = identity.took_s + self._execute(firmware.ata_cdb(0xB0, 0xD0, carrier=self.carrier), US).took_s
        rows = firmware.attributes(self).items()
        told = {
            "serial_number": self.stated_serial,
            "smart_status": {"passed": not self.failing},
            "ata_smart_data": {"self_test": {"status": {"value": firmware.self_test_status(self)}}},
            "ata_smart_attributes": {"table": [{"id": n, "value": v, "raw": {"value": raw}} for n, (v, raw) in rows]},
        }
        return ProgramResult(8 * self.failing, json.dumps(told), took_s)

    def _execute(self, cdb: bytes, by: str, lost: bool = False) -> Response:
        self.advance()
        was_ready_s = self.ready_s
        self._admit(by)
        response = firmware.respond(self, cdb, by)
        rejected = response in (firmware.UNKNOWN_COMMAND, firmware.INVALID_FIELD, firmware.ABORTED)
        by_libata = response == firmware.ABORTED and self.info.bus == "ata"
        waits = self.ready_s > was_ready_s and self.asking_wakes in ("no", "slowly")
        response = Response(None) if lost else response
        self._timeouts += by_libata
        if by_libata and not self.rejections_end:
            self._commands = self._commands.plus(Commands(sent=1))
        elif waits and by != US:
            self._await_platters()
        else:
            self._count_command(erred=response.status != 0)
        self.on_command(cdb, by, not rejected and response.status is not None)
        return response._replace(took_s=self.ready_s - self.now_s if waits else 0.0)

    def _admit(self, by: str) -> None:
        self.advance()
        self._resume(by)
        if self.suspended_by_kernel:  # by its owner's own setting
            self.harm.append("a command resumed it")

    def _count_command(self, erred: bool = False) -> None:
        self._commands = self._commands.plus(Commands(1, 1, erred))

    def _await_platters(self) -> None:
        self._commands = self._commands.plus(Commands(sent=1))
        self._waiting.append((Stat(), Commands(done=1)))
