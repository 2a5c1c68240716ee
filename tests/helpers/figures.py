"""The headline energy figures, for the tests that hold them and the benchmarks that print them."""

import functools
import runpy
from dataclasses import replace
from statistics import geometric_mean

import numpy as np

from spinwise.analysis.bestshift.study import Study, default_timeouts
from spinwise.analysis.readers.read import read_requests, read_trace
from spinwise.analysis.replay import replay
from spinwise.analysis.trace import trace_of_requests
from spinwise.learner.settings import DAY_S, PROFILES, make_settings

ENERGY_SET = ("hplajw_disk0", "msr_web_3", "msr_rsrch_1", "msr_wdev_1", "nexus5_idle")
WEEKS = ("weeks/music_plays", "weeks/work_computer", "weeks/data_server", "weeks/cloud_writes")
DEFAULTS_SET = ENERGY_SET[:4] + WEEKS
CONTROLS = ("nexus5_youtube", "cloudphysics_vm")

# The learner on energy alone: a wait is free, and the minimum timeout is short.
LAPTOP = PROFILES["laptop"].but(wait_cost=0.0)
DESKTOP = PROFILES["desktop"].but(wait_cost=0.0, min_timeout_s=30.0)


def unlimited(break_even_s, policy="auto"):
    return LAPTOP.but(break_even_s=break_even_s, min_timeout_s=1.0, cycles_per_day=None, policy=policy)


# Each figure's settings, and the baseline that it is divided by.
FIGURES = {
    "free": ([unlimited(break_even_s) for break_even_s in (10.0, 26.0, 60.0, 300.0)], "best_fixed"),
    "laptop": ([LAPTOP], "fixed_600"),
    "desktop": ([DESKTOP], "fixed_600"),
}
LIMITS = {"free": 0.93, "laptop": 0.315, "desktop": 0.545}

DEFAULTS = {
    "desktop": make_settings("desktop", "mains"),
    "green": make_settings("green", "mains"),
    "laptop on mains": make_settings("laptop", "mains"),
    "laptop on battery": make_settings("laptop", "battery"),
}
DEFAULTS_LIMITS = (0.83, 1.05)  # of ten minutes' energy above standby, and of its stops
LEAST_STOPS_RATIO = 0.5  # so that a disk that is hardly ever stopped cannot make up for the others
SLOWING = {
    "never stopping": make_settings("server", "mains", policy="never"),
    "slowing alone": make_settings("server", "mains", policy="never", slow_after_s=240.0),
    "ten minutes": make_settings("server", "mains", policy="fixed:600", cycles_per_day=None),
    "defaults, without slowing": make_settings("server", "mains", slow_after_s=None),
    "defaults": make_settings("server", "mains"),
}
SLOWING_LIMITS = {("slowing alone", "never stopping"): 0.77, ("defaults", "ten minutes"): 0.98}
NIGHT_S = 6 * 3600


class RealTrace:
    """A trace, with the scorer that comes with it, which uses none of the product's code."""

    def __init__(self, shared, name):
        self.path = shared / "traces" / f"{name}.csv"
        self._score = runpy.run_path(str(shared / "score.py"))
        self.trace = read_trace(str(self.path))
        self.times_s = self._score["request_times"](self.path)

    def energy_s(self, stop_s, settings):
        """Raises an error if the settings do not allow these stops."""
        return self._score["energy"](self.times_s, stop_s[~np.isnan(stop_s)], self._rules(settings))

    def a_servers_day(self, settings):
        """Watt-hours, stops, waits for a spin-up and short waits for speed. A wait is a read's."""
        run = replay(self.trace, settings)
        stopped, slowed = ~np.isnan(run.stop_s), ~np.isnan(run.slow_at_s)
        energy_wh = self._score["watt_hours"](self.times_s, run.stop_s[stopped], run.slow_at_s[slowed])
        waits = (np.count_nonzero(self.trace.reads[1:][ended[:-1]]) for ended in (stopped, slowed & ~stopped))
        return np.array([energy_wh, stopped.sum(), *waits]) * DAY_S / self.trace.span_s

    def baselines(self, settings):
        return self._score["baselines"](self.times_s, self._rules(settings))

    def ratio(self, stop_s, settings, baseline):
        return self.energy_s(stop_s, settings) / self.baselines(settings)[baseline]

    def against_ten_minutes(self, stop_s, settings):
        """Energy above standby, and stops, each divided by a ten-minute timeout's."""
        _, (their_stops,) = self._score["fixed"](np.diff(self.times_s), np.array([600.0]), settings.break_even_s)
        stops = np.count_nonzero(~np.isnan(stop_s))
        return self.ratio(stop_s, settings, "fixed_600"), max(stops / their_stops, LEAST_STOPS_RATIO)

    def _rules(self, settings):
        return self._score["Rules"](settings.break_even_s, settings.min_timeout_s, settings.cycles_per_day)


real_trace = functools.cache(RealTrace)


def defaults_figure(shared, settings=DEFAULTS["desktop"]):
    reals = [real_trace(shared, name) for name in DEFAULTS_SET]
    ratios = [real.against_ten_minutes(replay(real.trace, settings).stop_s, settings) for real in reals]
    return tuple(map(geometric_mean, zip(*ratios, strict=True)))


def stalls_and_nights(films, settings):
    """The stops in the middle of a film, and the nights on which the disk is asleep within half an hour."""
    stop_s, night = replay(films, settings).stop_s, films.gap_s > NIGHT_S
    return np.count_nonzero(~np.isnan(stop_s[~night])), np.count_nonzero((stop_s - films.start_s)[night] < 1800)


def polled_stops_s(real, settings):
    """The stops of a service that looks at the counters on each whole second, and acts only then."""
    requests = read_requests(str(real.path))
    # In units of two seconds, since it takes a look that finds nothing to begin an idle period.
    halved = trace_of_requests(replace(requests, time_s=np.ceil(requests.time_s) / 2))
    seen = replace(halved, start_s=2 * halved.start_s, end_s=2 * halved.end_s, burst_s=2 * halved.burst_s)
    stop_s = np.ceil(replay(seen, settings).stop_s)
    return np.where(stop_s < seen.end_s, stop_s, np.nan)


def of_held_out_bottom(shared):
    """Auto's energy on the test trials, divided by the lowest point of the held-out BestShift curve."""
    ratios, settings = [], unlimited(26.0)
    for name in ENERGY_SET:
        trace = real_trace(shared, name).trace
        study = Study.of(trace, settings, default_timeouts(trace), random_pairs=False)
        ratios.append(study.replayed(settings).held_out_s / study.curves.held_out.min())
    return geometric_mean(ratios)
