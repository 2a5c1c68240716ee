"""Synthetic households whose disks are used more often than a wear budget allows, and their share of the best saving.

A household is a list of users. Each user takes a random generator and a span, and returns the times of its requests.
`auto` was designed with `TUNED` at seed 0 in view. `HELD_OUT`, and every other seed, had no say in it.
"""

import functools
import runpy

import numpy as np

from spinwise.analysis.replay import replay
from spinwise.analysis.trace import Requests, trace_of_requests
from spinwise.learner.settings import make_settings

MINUTE_S, HOUR_S, DAY_S = 60, 3600, 86_400
DAYS = 21
BUDGETS = (6, 24, 100)
LEAST_SHARE = 0.85  # of the clairvoyant's saving, for a regular visitor under the default budget


def visitor(least_minutes, most_minutes=None):
    """Each gap is drawn evenly from a range."""

    def times_s(rng, span_s):
        count = int(span_s / (least_minutes * MINUTE_S)) + 1
        return np.cumsum(MINUTE_S * rng.uniform(least_minutes, most_minutes or least_minutes, count))

    return times_s


def job(minutes, at_minute=None, late_s=0.5):
    """A timer that keeps its pace, though each run starts up to `late_s` late."""

    def times_s(rng, span_s):
        first = rng.uniform(0, minutes) if at_minute is None else at_minute
        due_s = np.arange(first * MINUTE_S, span_s, minutes * MINUTE_S)
        return due_s + rng.uniform(0, late_s, len(due_s))

    return times_s


def memoryless(mean_minutes):
    return lambda rng, span_s: np.cumsum(rng.exponential(mean_minutes * MINUTE_S, int(span_s / mean_minutes / 30)))


def person(median_minutes):
    """Mostly short pauses, and now and then one that is many times as long."""

    def times_s(rng, span_s):
        return np.cumsum(rng.lognormal(np.log(median_minutes * MINUTE_S), 1.2, int(span_s / median_minutes / 60)))

    return times_s


def between(from_hour, to_hour, user, days_a_week=7):
    """The user is there only in these hours, which shift by up to half an hour from day to day."""

    def times_s(rng, span_s):
        all_s = user(rng, span_s)
        day = (all_s // DAY_S).astype(int)
        hour = all_s % DAY_S / HOUR_S + rng.uniform(-0.5, 0.5, day.max() + 1)[day]
        return all_s[(from_hour <= hour) & (hour < to_hour) & (day % 7 < days_a_week)]

    return times_s


def by_turns(days, *users):
    """Each user has the disk for so many days, and then the next one has."""

    def times_s(rng, span_s):
        each_s = [user(rng, span_s) for user in users]
        return np.concatenate([s[s // (days * DAY_S) % len(users) == turn] for turn, s in enumerate(each_s)])

    return times_s


FILM = between(20, 22, visitor(1, 3))
OFFICE = between(9, 17, person(4), days_a_week=5)

TUNED = {
    "every 30 min": [visitor(30)],
    "every 45 min": [visitor(45)],
    "every 25 to 50 min": [visitor(25, 50)],
    "every 15 min": [visitor(15)],
    "every 55 min": [visitor(55)],
    "every 2 to 4 h": [visitor(120, 240)],
    "two hourly jobs, 20 min apart": [job(60, 0), job(60, 20)],
    "jobs every 35, 60 and 90 min": [job(35), job(60), job(90)],
    "jobs every 47 and 73 min": [job(47), job(73)],
    "jobs every 40 and 60 min, up to 1 min late": [job(40, late_s=60), job(60, late_s=60)],
    "office hours": [OFFICE],
    "office hours and an hourly job": [OFFICE, job(60)],
    "films and a job every 40 min": [FILM, job(40)],
    "visits by day, quiet nights": [between(7, 23, visitor(15, 35))],
    "a family, and a nightly backup": [between(7, 23, person(8)), job(1440, 180)],
    "20 min and 50 min, by turns": [by_turns(4, visitor(20), visitor(50))],
    "no memory, 30 min on average": [memoryless(30)],
}
VISITORS = ("every 30 min", "every 45 min", "every 25 to 50 min")

HELD_OUT_REGULAR = {
    "every 22 min": [visitor(22)],
    "every 38 min": [visitor(38)],
    "every 52 min": [visitor(52)],
    "every 33 to 42 min": [visitor(33, 42)],
    "every 35 to 70 min": [visitor(35, 70)],
    "three jobs in every two hours": [job(120, 0), job(120, 25), job(120, 70)],
    "jobs every 50, 110 and 240 min": [job(50), job(110), job(240)],
    "every 28 min, but not at night": [between(6, 24, visitor(28))],
}
HELD_OUT = HELD_OUT_REGULAR | {
    "jobs every 30 and 75 min, up to 5 min late": [job(30, late_s=300), job(75, late_s=300)],
    "a shop, and a job every 2 h": [between(8, 19, person(6), days_a_week=6), job(120)],
    "mornings, evenings and films": [between(6, 8, person(5)), between(17, 23, person(10)), FILM],
    "an office and a visitor, by turns": [by_turns(7, OFFICE, visitor(30, 45))],
}


def request_times_s(name, seed=0, days=DAYS):
    rng, span_s = np.random.default_rng(seed), days * DAY_S
    times_s = np.sort(np.concatenate([user(rng, span_s) for user in (TUNED | HELD_OUT)[name]]))
    return times_s[times_s < span_s] - times_s[0]


def trace_of(times_s):
    return trace_of_requests(Requests("a household", times_s))


@functools.cache
def _scorer(shared):
    return runpy.run_path(str(shared / "score.py"))


def share_of_the_best(shared, name, budget=24, seed=0, days=DAYS, policy="auto"):
    """What `desktop` saves, as a share of the clairvoyant's saving. The traces' own scorer works out both."""
    score, times_s = _scorer(shared), request_times_s(name, seed, days)
    settings = make_settings("desktop", "mains", cycles_per_day=float(budget), policy=policy)
    rules = score["Rules"](settings.break_even_s, settings.min_timeout_s, budget)
    stop_s = replay(trace_of(times_s), settings).stop_s
    spent_s = score["energy"](times_s, stop_s[~np.isnan(stop_s)], rules)
    return (times_s[-1] - spent_s) / (times_s[-1] - score["baselines"](times_s, rules)["clairvoyant"])
