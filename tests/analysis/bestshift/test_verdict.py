"""Planted regimes are found, and nothing is found in the same trials shuffled."""

import json

import numpy as np
import pytest
from workloads import of_gaps

from spinwise.analysis.bestshift.study import Entrant, Study, default_timeouts
from spinwise.analysis.bestshift.verdict import Verdict
from spinwise.analysis.readers.read import read_trace
from spinwise.learner.settings import PROFILES


def planted(regimes, seed, each=200):
    """Gaps of about 8 s, through which to spin, and then of about 300 s, in which to stop at once."""
    random = np.random.default_rng(seed)
    return 1 + np.concatenate([random.lognormal(np.log([8, 300][n % 2]), 0.6, each) for n in range(regimes)])


def verdict_on(gaps_s, most=40, **options):
    trace = of_gaps("synthetic", gaps_s)
    return Verdict.of(Study.of(trace, PROFILES["laptop"], default_timeouts(trace), most, **options))


@pytest.mark.parametrize("random_pairs", [False, True])
@pytest.mark.parametrize(("regimes", "seed"), [(2, 0), (6, 1), (12, 2)])
def test_held_out_bottoms_out_near_the_planted_count(regimes, seed, random_pairs):
    verdict = verdict_on(planted(regimes, seed), random_pairs=random_pairs)
    curves = verdict.study.curves
    assert verdict.shifts
    assert regimes <= verdict.segments <= regimes + 2
    assert curves.held_out_permuted[0] - curves.held_out_permuted.min() < verdict.gain_s / 10
    assert [one.first for one in verdict.study.segments(regimes)] == pytest.approx(np.arange(regimes) * 200, abs=4)


def test_shuffled_regimes_are_not_called_shifts():
    for seed in range(30):
        verdict = verdict_on(np.random.default_rng(seed).permutation(planted(4, seed)), seed=seed)
        assert verdict.shifts is False
        assert verdict.study.curves.curve[-1] < verdict.study.curves.curve[0]


def with_commits(gaps_s):
    """A journal commit comes five seconds after each burst."""
    return np.column_stack([np.full(len(gaps_s), 5.0), gaps_s]).ravel()


def test_regimes_are_found_though_a_commit_follows_every_burst():
    gaps_s = with_commits(planted(4, 0))
    assert verdict_on(gaps_s).shifts
    assert verdict_on(gaps_s, random_pairs=False).shifts is False


def test_the_json_keeps_its_curves_in_order_where_the_verdict_needs_a_coin(spinwise, tmp_path):
    gaps_s = with_commits(planted(4, 0))
    np.savetxt(tmp_path / "trace.csv", gaps_s, header="idle", comments="")
    shown = json.loads(spinwise("bestshift", tmp_path / "trace.csv", "--json", "--curves-only").stdout)
    assert shown["verdict"]["shifts"]
    assert shown["held_out"] == pytest.approx(verdict_on(gaps_s, 100, random_pairs=False).study.curves.held_out)


def test_a_curve_that_ends_while_falling_says_so():
    assert "or more often" in verdict_on(planted(12, 0), most=8).sentences([])[0]
    assert "or more often" not in verdict_on(planted(4, 0)).sentences([])[0]


def test_few_trials_settle_nothing():
    assert "Too few" in verdict_on(planted(2, 0, each=20)).sentences([])[0]


@pytest.mark.parametrize(("share", "said"), [(-0.5, "took none"), (0.4, "took 40%"), (1.2, "took all")])
def test_the_share_of_the_gain_is_told_as_it_is(share, said):
    verdict = verdict_on(planted(4, 0))
    held_out = verdict.study.curves.held_out
    entrant = Entrant("it", 0.0, held_out[0] - share * (held_out[0] - held_out.min()), 0)
    assert verdict.taken(entrant) == pytest.approx(share)
    assert said in verdict.sentences([entrant])[-1]


def test_policies_meet_the_curves_with_no_price_on_waiting(tmp_path):
    path = tmp_path / "trace.csv"
    path.write_text("idle\n" + "60\n" * 200)  # worth a stop for its energy, and not once the wait is priced
    trace, settings = read_trace(str(path)), PROFILES["laptop"].but(wait_cost=22.0)
    study = Study.of(trace, settings, default_timeouts(trace), most=1)
    (alone,), (priced,) = (study.entrants(["auto"], flags) for flags in ({}, {"wait_cost": 22.0}))
    assert study.curves.curve[0] == 200 * (1 + settings.break_even_s)
    assert alone.stops > 190
    assert priced.stops < 10
