"""The default policy on synthetic workloads."""

import json
import math
import subprocess
import sys

import numpy as np
import pytest
import workloads
from figures import DESKTOP, unlimited
from trials import play, situation, trials_of, wild_trials

from spinwise.analysis.baselines import best_fixed
from spinwise.analysis.replay import replay
from spinwise.learner.events import Burst
from spinwise.learner.policies.auto import Auto
from spinwise.learner.policies.memory import PERIODS
from spinwise.learner.policies.timers import Timers


@pytest.mark.parametrize(
    ("workload", "limit"),
    [
        (workloads.periodic_jobs, 0.95),
        (workloads.regime_shifts, 0.95),
        (workloads.films, 1.0),
        (workloads.busy_days, 1.0),
        # Here nothing can be foreseen, and all that learning can do is cost little.
        (workloads.heavy_tail, 1.06),
        (workloads.memoryless, 1.06),
    ],
)
def test_against_the_best_fixed_timeout(workload, limit):
    trace, settings = workload(seed=2), unlimited(26.0)
    assert replay(trace, settings).energy_s <= limit * best_fixed(trace, settings).energy_s


def test_gaps_that_always_end_just_after_the_timeout_do_bounded_harm():
    policy, gaps_s = Auto(), []
    for _ in range(600):
        now = situation(sum(gaps_s))
        gaps_s.append(policy.choose(now) + 0.1)
        policy.learn(now, gaps_s[-1])
    trace, settings = workloads.of_gaps("adversary", gaps_s), unlimited(26.0)
    spent_s = sum(gaps_s) + len(gaps_s) * (26 - 0.1)
    assert spent_s <= 2.2 * best_fixed(trace, settings).energy_s  # such gaps cost the break-even rule twice, too


def test_a_gap_just_after_the_break_even_time_is_soon_waited_out():
    timeouts_s = play(Auto(), trials_of([28.0] * 20, floor_s=5.0))
    assert timeouts_s[0] < 28 < timeouts_s[3:].min()


@pytest.mark.parametrize("price_s", [10.0, 26.0, 300.0])
def test_the_first_timeout_is_near_the_price(price_s):
    assert price_s / 2 <= Auto().choose(situation(price_s=price_s)) <= price_s


def test_the_burst_tells_a_long_gap_from_a_short_one():
    rng, policy = np.random.default_rng(0), Auto()
    read, write = Burst(0.1, 8, 0, 64), Burst(0.1, 0, 8, 64)
    for long in rng.random(200) < 0.5:
        policy.learn(situation(burst=write if long else read), 1000.0 if long else 15.0)
    assert policy.choose(situation(burst=write)) == 1
    assert policy.choose(situation(burst=read)) > 15


def test_after_a_day_so_busy_that_it_fills_the_memory_the_disk_still_sleeps():
    policy = Auto()
    play(policy, trials_of([2.0] * (PERIODS + 10)))
    assert 2 < policy.choose(situation(3000.0)) <= 26


def test_a_sleep_that_writes_alone_will_end_pays_half_for_the_wait():
    def timeout_s(burst, gap_s):
        return play(Auto(), trials_of([gap_s] * 30, burst=burst, price_s=400.0, wait_s=360.0, floor_s=180.0))[-1]

    flush = Burst(0.1, 0, 8, 64)
    assert timeout_s(flush, 180 + 220 + 100) == 180
    assert timeout_s(flush, 180 + 220 - 50) > 350
    for waited_for in (Burst(0.1, 8, 0, 64), Burst(0.1, 1, 8, 64), Burst()):
        assert timeout_s(waited_for, 180 + 220 + 100) > 500


def test_a_job_is_trusted_as_far_as_it_comes():
    timers = Timers()
    for at_s in range(300, 9000, 300):
        timers.woke(at_s, 300.0)
    assert timers.trust > 0.9
    kept = timers.trust
    timers.woke(8750, 50.0)  # ended early by something else, which says nothing of the job
    assert timers.trust == kept
    timers.woke(9500, 750.0)
    assert timers.trust < kept


def test_no_stop_is_made_just_before_a_trusted_job_is_due(monkeypatch):
    def timeout_s():
        policy = Auto()
        play(policy, trials_of([600.0] * 30))
        return policy.choose(situation(18_600 - 20, price_s=400.0))

    assert timeout_s() > 20
    monkeypatch.setattr("spinwise.learner.policies.auto.MOST_TRUST", 0.0)
    assert timeout_s() == 1


def test_interleaved_timers_are_told_apart():
    timers, wakes_s = Timers(), sorted([*range(0, 9000, 300), *range(110, 9000, 710)])
    for at_s in wakes_s:
        assert at_s > 600 or timers.next_in_s(at_s) == math.inf
        timers.woke(at_s, 10.0)
    assert [timers.next_in_s(now_s) for now_s in (8800, 9100)] == [200, 240]


def test_what_is_learned_about_gaps_does_not_depend_on_the_settings():
    changing, steady = Auto(), Auto()
    play(changing, wild_trials(300))
    play(steady, ((situation(now.at_s, now.burst), gap_s) for now, gap_s in wild_trials(300)))
    assert changing.choose(situation(1e12)) == steady.choose(situation(1e12))
    assert changing.save() | {"scarcity": None} == steady.save() | {"scarcity": None}


def test_the_last_stops_are_saved_for_long_gaps():
    policy = Auto()
    play(policy, trials_of([200.0] * 30))
    assert policy.choose(situation(6000, left=24, per_day=24)) == 1
    assert "budget" not in policy.reason()
    assert policy.choose(situation(6000, left=2, per_day=24)) > 200
    assert "raised to save the budget" in policy.reason()


def test_a_cost_on_waiting_keeps_a_paused_film_from_stalling():
    trace = workloads.films(seed=1)

    def stalls_and_nights(wait_cost):
        stopped_s = trace.gap_s[~np.isnan(replay(trace, DESKTOP.but(wait_cost=wait_cost)).stop_s)]
        return np.count_nonzero(stopped_s < 3600), np.count_nonzero(stopped_s > 3600)

    (stalls, nights), (patient_stalls, patient_nights) = stalls_and_nights(0), stalls_and_nights(100)
    assert patient_stalls <= stalls / 4
    assert patient_nights == nights == 12


def test_the_reason_names_the_timeout_and_the_price():
    policy = Auto()
    policy.choose(situation())
    assert policy.reason() == "nothing is learned yet, so the timeout follows a stop's price of 26 s"
    play(policy, trials_of([900.0] * 50, floor_s=5.0))
    assert policy.reason() == "at similar moments, 100% of idle periods that pass 5 s repay a stop's price of 26 s"
    assert policy.choose(situation(price_s=1e9)) == math.inf
    assert policy.reason().startswith("no idle period is likely to repay")


def test_the_saved_state_stays_small():
    policy = Auto()
    play(policy, wild_trials(2 * PERIODS))
    assert len(json.dumps(policy.save())) < 50_000


def test_it_loads_neither_the_field_nor_random_numbers():
    code = (
        "import sys, numpy; before = set(sys.modules);"
        "from spinwise.learner.policies.registry import make_policy; make_policy('auto');"
        "print(*set(sys.modules) - before)"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "policies.auto" in loaded
    assert "policies.field" not in loaded
    assert "numpy.random" not in loaded
