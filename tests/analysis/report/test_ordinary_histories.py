"""The real service lives through ordinary histories on a simulated machine, whose disks keep the true record."""

import random
from bisect import bisect_right
from datetime import UTC
from unittest.mock import patch

import numpy as np
import pytest

from spinwise.analysis.blame.machine import Machine
from spinwise.analysis.blame.ranking import rank
from spinwise.analysis.figures import Basis
from spinwise.analysis.replay import check_log
from spinwise.analysis.report import words
from spinwise.analysis.report.findings import Findings
from spinwise.analysis.report.phrases import Price
from spinwise.analysis.report.total import Total
from spinwise.analysis.subject import Subject
from spinwise.cli import logged
from spinwise.daemon.host.simulated.firmware import ata_cdb
from spinwise.daemon.tracing.simulated import SimulatedTracer
from spinwise.daemon.tracing.tracer import Who

HOUR_S, DAY_S = 3600, 86_400
ABOVE_STANDBY_W, BREAK_EVEN_S = 5.51, 54  # of the desktop profile


class Home:
    """A machine with one 3.5-inch disk, and a record of all that the disk cannot know."""

    def __init__(self, machine, firmware=None, **config):
        self.machine, self.host, self.disk = machine, machine.host, machine.disk(**firmware or {})
        self.host.longest_skip_s = 600.0
        machine.config |= {"profile": "desktop", **config}
        self.tracer = SimulatedTracer(self.host.now_s, self.host.ring)
        self.power_offs_s = []

    def start(self, **options):
        self.machine.start(tracer=self.tracer, **options)
        return self

    def use(self, then=0.0, by="editor", unit="session-1.scope", disk=None):
        disk = disk or self.disk
        self.tracer.tell(disk.info.device, "read", Who(by, unit))
        self.machine.use(disk, then)

    def poll(self):
        self.tracer.tell(self.disk.info.device, "command", Who("smartctl", "cron.service"))
        self.disk.monitor()
        for later_s in (0.5, 4.0):  # so that simulated time does not skip the service's next looks
            self.host.at(self.host.time_s + later_s, self.host.ring)

    def switch_off(self, seconds):
        self.machine.stop()
        self.power_offs_s.append(self.machine.now_s)
        self.host.time_s += seconds
        self.machine.reboot()

    def history(self, disk=None):
        """As the commands get it."""
        status = self.machine.status() if self.machine.service else {"running": False}
        with patch.object(logged, "read_status", return_value=status):
            identity = (disk or self.disk).info.identity
            return next(one for one in logged.each_history(self.machine.dirs, None) if one.identity == identity)

    def report(self, disk=None):
        return Findings.of_log(self.history(disk), UTC).summary

    def truly_saved_wh(self, disk=None, watts=((0.0, ABOVE_STANDBY_W),)):
        """From the disk's own stops and wakes. `watts` has each change, with its time."""
        disk, joules = disk or self.disk, 0.0
        ends_s = sorted([*(at_s for at_s, _ in disk.wakes), *self.power_offs_s, self.machine.now_s])
        for stop_s in disk.stops_s:
            end_s = ends_s[bisect_right(ends_s, stop_s)]
            for (from_s, watt), (to_s, _) in zip(watts, [*watts[1:], (np.inf, 0)], strict=True):
                joules += watt * (
                    max(min(end_s, to_s) - max(stop_s, from_s), 0) - BREAK_EVEN_S * (from_s <= stop_s < to_s)
                )
        return joules / HOUR_S


def test_a_machine_that_is_on_for_eight_hours_a_day_has_rates_by_the_calendar(machine):
    home = Home(machine)
    for _ in range(7):
        home.start()
        for _ in range(4):
            home.use(then=2 * HOUR_S)
        home.switch_off(16 * HOUR_S)
    figures = home.report().figures
    assert figures.stops == len(home.disk.stops_s) == 28
    assert figures.stops_per_day == pytest.approx(4, rel=0.001)
    assert figures.years_to_rating == pytest.approx(50_000 / 4 / 365.25, rel=0.001)
    assert figures.saved_wh_a_year == pytest.approx([home.truly_saved_wh() / 7 * 365.25] * 2, rel=0.002)


@pytest.mark.parametrize("boot", [0, 1])
def test_a_clock_that_is_200_days_behind_at_a_boot_changes_no_rate(machine, boot):
    home = Home(machine)
    for day in range(2):
        home.host.wall_offset_s -= 200 * DAY_S * (day == boot)
        home.start()
        home.use(then=30)
        home.use(then=30)
        home.host.wall_offset_s += 200 * DAY_S * (day == boot)
        for _ in range(4):
            home.use(then=2 * HOUR_S - 15)
        home.switch_off(16 * HOUR_S)
    disk = home.report()
    assert (disk.figures.days, disk.figures.stops_per_day) == pytest.approx((2, 4), rel=0.001)
    assert disk.figures.saved_wh_a_year == pytest.approx([home.truly_saved_wh() / 2 * 365.25] * 2, rel=0.002)
    assert [day.day for day in disk.by_day] == ["2026-01-01", "2026-01-02"]


def test_a_disk_that_is_asleep_now_has_saved_what_status_says(machine):
    home = Home(machine).start()
    home.use(then=640)
    home.use(then=3 * DAY_S)
    saved_wh = home.report().figures.saved_wh
    assert saved_wh == pytest.approx([397, 397], abs=0.5)
    assert saved_wh == pytest.approx([home.truly_saved_wh()] * 2, abs=0.01)
    assert saved_wh == pytest.approx(machine.status(home.disk)["saved_wh"])
    assert rank(home.history()).figures.saved_wh == pytest.approx(saved_wh)


@pytest.mark.parametrize("then", ["runs on", "shuts down", "is killed"])
def test_a_burst_that_has_not_ended_is_counted_and_named(machine, then):
    """Case 57, for half an hour."""
    home = Home(machine).start()
    began_s = machine.now_s
    home.use(then=2.5, by="recorder", unit="recorder.service")
    for _ in range(3600):
        home.use(then=0.5, by="recorder", unit="recorder.service")
    {"runs on": lambda: None, "shuts down": machine.stop, "is killed": machine.kill}[then]()
    disk = home.report()
    assert disk.figures.watched_s == pytest.approx(machine.now_s - began_s, abs=600 if then == "is killed" else 1)
    assert disk.figures.used_wh == pytest.approx([6.98 * disk.figures.watched_s / HOUR_S] * 2)
    assert (disk.never_rested, disk.longest_burst.programs) == (True, ("recorder",))


def test_a_disk_that_is_slow_now_has_saved_what_status_says(machine):
    home = Home(machine, {"has_idle_c": True}, profile="server", policy="never", slow_after_s=240).start()
    home.use(then=DAY_S)
    home.use(then=DAY_S + 200)
    figures = home.report().figures
    assert (figures.slow_s, figures.slow_waits) == (pytest.approx(home.disk.slow_s(), rel=0.003), 1)
    assert figures.saved_wh == pytest.approx([home.disk.slow_s() * 1.68 / HOUR_S] * 2, rel=0.003)
    assert figures.saved_wh == pytest.approx(machine.status(home.disk)["saved_wh"])


def test_a_sleep_that_its_own_timer_began_is_shown_and_not_claimed(machine):
    home = Home(machine, {"standby_s": 600.0}, policy="never").start()
    home.use(then=DAY_S)
    home.use(then=DAY_S)
    disk = home.report()
    assert disk.figures.asleep_s == disk.figures.stopped_by_others_s == pytest.approx(2 * (DAY_S - 600), abs=1200)
    assert (disk.figures.stops, disk.figures.saved_wh, disk.shortfall) == (0, [0, 0], "others")


def test_a_sleep_that_outlasts_a_restart_of_the_service_saves_throughout(machine):
    home = Home(machine).start()
    home.use(then=DAY_S)
    machine.stop()
    home.start().machine.wait(DAY_S)
    figures = home.report().figures
    assert (figures.stops, figures.saved_wh) == (1, pytest.approx([home.truly_saved_wh()] * 2, rel=0.003))
    assert figures.saved_wh == pytest.approx(machine.status(home.disk)["saved_wh"])


def test_a_dry_run_is_kept_apart_from_the_real_days_after_it(machine):
    home = Home(machine, cycles_per_day=30)
    for dry, days in ((True, 2), (False, 1)):
        home.start(dry_run=dry)
        for _ in range(25 * days):
            home.use(then=20)
            home.use(then=DAY_S / 25 - 20)
        machine.stop()
    disk = home.report()
    assert (disk.figures.basis, disk.figures.stops, disk.dry_run.stops) == (Basis.LOGGED, 25, 50)
    assert (disk.figures.stops_per_day, disk.dry_run.stops_per_day) == pytest.approx((25, 25), rel=0.002)
    assert disk.figures.saved_wh == pytest.approx([home.truly_saved_wh()] * 2, rel=0.002)


def test_after_a_day_of_dry_run_it_says_what_it_would_have_saved(machine):
    home = Home(machine).start(dry_run=True)
    for _ in range(6):
        home.use(then=4 * HOUR_S)
    opening = words.opening([home.report()], Price())
    assert home.disk.stops_s == []
    assert opening.saved.startswith("In 24 h of a dry run spinwise would have saved about 131 Wh")
    assert "at the cost of 6 stops and 5 waits" in opening.saved
    assert home.report().advice[0].lines == ["sudo spinwise dry-run off"]
    [editor] = rank(home.history()).culprits
    assert (editor.wakes, editor.dry_run_wakes) == (0, 5)


@pytest.mark.parametrize(("every_s", "asks_first"), [(300, False), (1800, False), (300, True)])
def test_under_a_smart_poller_a_dry_run_promises_what_the_real_days_then_save(machine, every_s, asks_first):
    home = Home(machine, policy="fixed:600", cycles_per_day=100)
    home.tracer = machine.tracer  # which shows each command's bytes

    def poll():
        if asks_first:
            home.disk.foreign(ata_cdb(0xE5), "smartctl")
        if home.disk.spinning or not asks_first:
            home.disk.foreign(ata_cdb(0xB0, 0xD0), "smartctl")

    machine.every(every_s, poll)
    for dry in (True, False):
        home.start(dry_run=dry)
        for _ in range(6):
            home.use(then=4 * HOUR_S)
        machine.stop()
    assert home.report().dry_run.saved_wh == pytest.approx([home.truly_saved_wh()] * 2, rel=0.05, abs=2)


def test_polls_that_count_as_uses_are_named_as_the_reason_why_ten_minutes_wins(machine):
    home = Home(machine, policy="fixed:600").start()
    machine.every(300, home.poll)
    home.use(then=DAY_S)
    assert home.report().shortfall == "polls"


@pytest.mark.parametrize(
    ("policy", "every_s", "holds_the_log"), [("auto", 10, False), ("fixed:60", 20, False), ("fixed:60", 20, True)]
)
def test_an_indexer_that_alone_keeps_the_disk_awake_has_its_price(machine, policy, every_s, holds_the_log):
    home = Home(machine, policy=policy)
    home.host.state_disk = home.disk if holds_the_log else None
    home.start()
    home.use(then=every_s)
    for _ in range(3 * HOUR_S // every_s):
        home.use(then=every_s, by="indexer", unit="indexer.service")
    home.use(then=5)
    first = rank(home.history()).culprits[0]
    assert first.program == "indexer"
    assert first.saved_wh == pytest.approx([(3 * HOUR_S - 60 - BREAK_EVEN_S) * ABOVE_STANDBY_W / HOUR_S] * 2, rel=0.01)


def test_a_short_log_that_spent_the_starting_budget_is_not_scaled_up_past_the_budget(machine):
    home = Home(machine).start()
    for _ in range(24):
        home.use(then=400)
    figures = home.report().figures
    assert figures.stops_per_day == figures.stops == 24
    # A day has the same 24 stops, however long it is watched.
    assert figures.saved_wh_a_year == pytest.approx([home.truly_saved_wh() * 365.25] * 2, rel=0.01)


@pytest.mark.parametrize("how", ["switched off", "unplugged"])
def test_a_disk_that_was_replaced_is_left_out_of_the_year(machine, how):
    home = Home(machine).start()
    home.use(then=2 * DAY_S)
    if how == "switched off":
        home.switch_off(600)
    home.host.unplug(home.disk)
    new = machine.disk("sdb")
    machine.wait(5) if machine.service else home.start()
    home.use(then=2 * DAY_S, disk=new)
    machine.stop()
    old, now = home.report(), home.report(new)
    assert (old.present, now.present) == (False, True)
    total = Total.of([old, now])
    assert total.saved_wh == pytest.approx([4 * 24 * ABOVE_STANDBY_W] * 2, rel=0.002)
    assert total.saved_wh_a_year == pytest.approx([365.25 * 24 * ABOVE_STANDBY_W] * 2, rel=0.002)


def test_watts_are_those_of_the_time(machine):
    home = Home(machine).start()
    home.use(then=DAY_S)
    home.use(then=DAY_S)
    machine.reload(idle_w=3.0, standby_w=1.0)
    watts = [(0.0, ABOVE_STANDBY_W), (machine.now_s, 2.0)]
    machine.wait(DAY_S)
    home.use(then=DAY_S)
    home.use(then=5)
    disk = home.report()
    assert disk.figures.saved_wh == pytest.approx([home.truly_saved_wh(watts=watts)] * 2, abs=0.05)
    assert np.add(disk.figures.saved_wh, disk.figures.used_wh) == pytest.approx(48 * 6.98 + 48 * 3, abs=0.05)
    assert sum(day.saved_wh[0] for day in disk.by_day) == pytest.approx(disk.figures.saved_wh[0])
    assert machine.status(home.disk)["saved_wh"] == pytest.approx(disk.figures.saved_wh)


@pytest.mark.parametrize(
    ("config", "poll_s"),
    [({"cycles_per_day": 24}, 1800), ({"cycles_per_day": 24}, 280), ({"policy": "fixed:2000"}, 900)],
)
def test_under_a_smart_poller_ten_minutes_saves_what_it_really_would(machine, config, poll_s):
    home, chance, requests_s = Home(machine, **config).start(), random.Random(0), []
    polls_s = machine.now_s + poll_s * np.arange(1, 1000)
    machine.every(poll_s, home.poll)
    for gap_s in (*(chance.uniform(2, 6) * HOUR_S for _ in range(12)), 5):
        requests_s.append(machine.now_s)
        home.use(then=gap_s)
    # A ten-minute timer, second by second. It starts again at a request, and when a poll has woken the disk.
    requests, polls, quiet_s, stops, asleep_s = set(map(int, requests_s)), set(map(int, polls_s)), 0, 0, 0
    for second in range(int(requests_s[0]), int(machine.now_s)):
        quiet_s = 0 if second in requests or (second in polls and quiet_s >= 600) else quiet_s + 1
        stops, asleep_s = stops + (quiet_s == 600), asleep_s + (quiet_s >= 600)
    ten_minutes = home.report().figures.ten_minutes
    assert ten_minutes.stops == pytest.approx(stops, rel=0.02)
    assert ten_minutes.saved_wh[0] == pytest.approx((asleep_s - stops * 54) * ABOVE_STANDBY_W / HOUR_S, rel=0.02)
    unchanged = Subject.of_log(home.history(), {"wait_cost": 0}).run()
    assert unchanged.stops == pytest.approx(len(home.disk.stops_s), rel=0.05)
    poller = rank(home.history()).culprits[0]
    assert (poller.program, poller.every_s) == ("smartctl", pytest.approx(poll_s, rel=0.01))
    assert poller.remedy.lines == ["spinwise metrics"]


def test_deferring_a_job_saves_what_why_says(machines):
    """The truth is a second machine, on which the job waits for the disk."""
    homes = Home(machines()).start(), Home(machines()).start()
    for home, at_latest_s in zip(homes, (0, 6 * HOUR_S), strict=True):

        def hourly(home=home, at_latest_s=at_latest_s):
            while True:
                yield HOUR_S - home.host.time_s % HOUR_S
                deadline_s = home.host.time_s + at_latest_s
                while not home.disk.spinning and home.host.time_s < deadline_s:
                    yield 60
                home.tracer.tell("/dev/sda", "read", Who("rsync", "sync.service"))
                home.host.use(home.disk)

        home.host.play(hourly())
        chance = random.Random(1)
        for _ in range(8):
            home.use(then=chance.uniform(2, 20) * HOUR_S)
    before, after = homes
    [remedy] = [
        culprit.remedy
        for culprit in rank(before.history(), machine=Machine({"sync.service"})).culprits
        if culprit.remedy
    ]
    assert remedy.more_stops == pytest.approx(len(after.disk.stops_s) - len(before.disk.stops_s), abs=2)
    assert remedy.saved_wh == pytest.approx([after.truly_saved_wh() - before.truly_saved_wh()] * 2, rel=0.08)
    assert remedy.lines == [
        "sudo systemctl edit sync.service",
        "[Service]",
        "# serial-sda is the disk /dev/sda.",
        "ExecCondition=-+spinwise when-awake --at-latest 6h --unless-by-hand serial-sda -- true",
        "TimeoutStartSec=infinity",
    ]


@pytest.mark.parametrize("seed", range(4))
def test_random_histories_agree_with_the_disks_own_record(machine, seed):
    chance = random.Random(seed)
    home = Home(machine, policy=chance.choice(["auto", "fixed:60", "fixed:900"]))
    watts, real_s, disks, polling = [(0.0, ABOVE_STANDBY_W)], 0.0, [home.disk], [False]
    machine.every(1800, lambda: polling[0] and home.poll())
    for run in range(6):
        dry, began_s = run < 5 and chance.random() < 0.3, machine.now_s
        if run and chance.random() < 0.15:
            home.host.unplug(home.disk)
            disks.append(machine.disk(f"sd{'bcdef'[run - 1]}"))
            home.disk, real_s = disks[-1], 0.0
        home.start(dry_run=dry)
        for _ in range(chance.randrange(5, 25)):
            polling[0] = chance.random() < 0.2
            home.use(then=chance.choice([5, 100, 2000, 20_000]) * chance.uniform(0.5, 2))
            if chance.random() < 0.05:
                machine.reload(idle_w=(idle_w := chance.uniform(3, 9)), standby_w=1.0)
                watts.append((machine.now_s, idle_w - 1.0))
        real_s += (machine.now_s - began_s) * (not dry)
        if run < 5:
            home.switch_off(chance.choice([60, 16 * HOUR_S]))
    for disk in disks:
        figures = home.report(disk).figures
        stops, saved_wh = (figures.stops, figures.saved_wh) if figures.basis is Basis.LOGGED else (0, [0, 0])
        assert stops == len(disk.stops_s)
        # A stop and a wake are each dated to within a poll or two.
        assert saved_wh == pytest.approx([home.truly_saved_wh(disk, watts)] * 2, abs=stops * 3 * 8 / HOUR_S)
        assert home.report(disk).present == (disk is home.disk)
    figures, shown = home.report().figures, machine.status(home.disk)
    assert figures.watched_s == pytest.approx(real_s, abs=120)
    assert (shown["stops_total"], shown["saved_wh"]) == (figures.stops, pytest.approx(figures.saved_wh, abs=0.01))
    with_decisions = logged.one_history(machine.dirs, home.disk.info.identity)
    assert check_log(with_decisions).timeout_s.tolist() == [period.timeout_s for period in machine.log(home.disk)]
