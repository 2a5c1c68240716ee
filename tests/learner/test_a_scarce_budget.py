"""Synthetic disks that are visited more often than their wear budget allows."""

import json
import math

import households
import numpy as np
import pytest
from households import DAY_S, HOUR_S, LEAST_SHARE, request_times_s, share_of_the_best, trace_of
from trials import play, situation, trials_of

from spinwise.analysis.replay import replay
from spinwise.learner.controller import Controller
from spinwise.learner.events import Burst, Busy, Checkpoint, Idle, Quiet
from spinwise.learner.policies.auto import Auto
from spinwise.learner.policies.scarcity import Scarcity
from spinwise.learner.settings import make_settings

DESKTOP = make_settings("desktop", "mains")


def live_through(controller, times_s):
    """Returns each idle period's timeout."""
    timeouts_s = []
    for start_s, end_s in zip(times_s[:-1].tolist(), times_s[1:].tolist(), strict=True):
        controller.tell(Idle(start_s, Burst()))
        timeouts_s.append(controller.timeout_s)
        if controller.due_s < end_s:
            controller.tell(Quiet(controller.due_s))
        controller.tell(Busy(end_s))
    return timeouts_s


@pytest.mark.parametrize("name", [*households.VISITORS, *households.HELD_OUT_REGULAR])
def test_a_regular_visitor_leaves_most_of_the_clairvoyants_saving(shared, name):
    assert share_of_the_best(shared, name, seed=1) >= LEAST_SHARE


@pytest.mark.parametrize(
    ("name", "least_share"), [("every 28 min, but not at night", 0.7), ("office hours", 0.7), ("every 55 min", 0.85)]
)
def test_a_worn_disks_one_stop_a_day_goes_to_a_long_gap_and_comes_early_in_it(shared, name, least_share):
    assert share_of_the_best(shared, name, budget=1, seed=1) >= least_share


@pytest.mark.parametrize("policy", ["auto", "share", "douglis"])
def test_no_stop_is_spent_on_the_end_of_a_gap(policy):
    """Case 69."""
    trace = trace_of(request_times_s("every 25 to 50 min", seed=1, days=14))
    stop_s = replay(trace, DESKTOP.but(policy=policy)).stop_s
    lasting = ~np.isnan(stop_s) & (trace.start_s > 4 * DAY_S)
    assert lasting.sum() >= 0.95 * 24 * 10
    assert np.median((stop_s - trace.start_s)[lasting]) < 300
    assert (trace.end_s - stop_s)[lasting].min() > 900


def test_a_fixed_timeout_stops_the_disk_as_soon_as_the_token_comes():
    trace = trace_of(request_times_s("every 25 to 50 min", days=6))
    stop_s = replay(trace, DESKTOP.but(policy="fixed:180")).stop_s
    assert np.diff(stop_s[stop_s > 4 * DAY_S]) == pytest.approx(HOUR_S, abs=180)


def test_auto_stops_late_only_where_the_rest_of_the_gap_repays_the_stop():
    def timeout_s(gap_s):
        policy = Auto()
        play(policy, trials_of([gap_s] * 30, floor_s=180.0))
        return policy.choose(situation(30 * gap_s, price_s=432.0, floor_s=180.0, left=0.5, per_day=24))

    assert timeout_s(8 * HOUR_S) == 1800
    assert timeout_s(2000) > 2000


@pytest.mark.parametrize("policy", ["auto", "share"])
@pytest.mark.parametrize("budget", [6.0, 24.0])
def test_a_quiet_night_after_a_busy_day_finds_a_token(policy, budget):
    trace = trace_of(request_times_s("visits by day, quiet nights", seed=1, days=14))
    stop_s = replay(trace, DESKTOP.but(cycles_per_day=budget, policy=policy)).stop_s
    night = trace.gap_s > 6 * HOUR_S
    assert night.sum() == 13
    assert not np.isnan(stop_s[night]).any()
    if policy == "auto":  # the first nights are unlike anything that it has seen
        assert np.median((stop_s - trace.start_s)[night][3:]) < HOUR_S


def test_the_first_quiet_night_after_days_of_visits_is_not_spun_through():
    controller = Controller(DESKTOP.but(cycles_per_day=6.0))
    timeouts_s = live_through(controller, request_times_s("every 25 to 50 min", seed=1, days=5))
    assert 50 * 60 < max(timeouts_s[-100:]) < 70 * 60


@pytest.mark.parametrize("minutes", [20, 35, 50])
def test_the_price_settles_where_spending_matches_the_refill(minutes):
    controller = Controller(DESKTOP)
    times_s = np.arange(0, 20 * DAY_S, 60.0 * minutes)
    live_through(controller, times_s[times_s <= 10 * DAY_S])
    levels = []
    for at in np.flatnonzero(times_s > 10 * DAY_S):
        live_through(controller, times_s[at - 1 : at + 1])
        levels.append(controller.budget.level_at(times_s[at]))
    assert 2 < min(levels) < max(levels) < 12


def test_the_price_runs_from_the_plain_one_to_the_time_that_a_token_takes():
    prices_s = [Scarcity(0.3).price_s(26.0, situation(left=left, per_day=1000)) for left in range(1000, -1, -1)]
    assert prices_s == sorted(prices_s)
    assert (prices_s[0], prices_s[-1]) == pytest.approx((26, DAY_S / 1000), rel=0.01)


@pytest.mark.parametrize("per_day", [0.0, 0.5])
def test_a_budget_that_holds_no_token_is_given_as_the_reason(per_day):
    policy = Auto()
    assert policy.choose(situation(left=per_day, per_day=per_day)) == math.inf
    assert policy.reason() == "the wear budget allows no stop"


@pytest.mark.parametrize("policy", ["auto", "share"])
def test_what_was_learned_about_the_budget_survives_a_restart(policy):
    times_s, running = request_times_s("every 25 to 50 min", days=8), Controller(DESKTOP.but(policy=policy))
    live_through(running, times_s[:200])
    restarted = Controller()
    restarted.tell(Checkpoint(times_s[199], json.loads(json.dumps(running.save()))))
    assert live_through(restarted, times_s[199:]) == live_through(running, times_s[199:])


def test_the_third_revisions_state_keeps_all_that_it_had_learned():
    policy, upgraded = Auto(), Auto()
    play(policy, trials_of([200.0, 5000.0] * 30))
    upgraded.load({key: value for key, value in policy.save().items() if key != "scarcity"})
    assert upgraded.save() == policy.save()
