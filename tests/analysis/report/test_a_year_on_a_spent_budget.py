"""A disk that is visited more often than its budget allows spends a full bucket first, which will not come again."""

import json
from datetime import UTC

import numpy as np
import pytest
from made_up_logs import DESKTOP, history, in_a_row, read_back

from spinwise.analysis.report.charts import timeouts_with_the_budget
from spinwise.analysis.report.findings import Findings
from spinwise.analysis.tokens import token_in_s
from spinwise.learner.controller import Controller
from spinwise.learner.events import Cap, Checkpoint

HOUR_S, DAY_S = 3600, 86_400


@pytest.fixture
def visited(printed, tmp_path):
    """The report's figures for a synthetic visitor, whose gaps lie between two numbers of minutes."""

    def figures(span_s, least_minutes, most_minutes, *flags):
        times_s = np.cumsum([0, *np.random.default_rng(0).uniform(60 * least_minutes, 60 * most_minutes, 5000)])
        np.savetxt(tmp_path / "visits.csv", times_s[times_s <= span_s], "%.3f", header="time", comments="")
        said = printed(tmp_path / "visits.csv", "--json", "--profile", "desktop", *flags)
        return json.loads(said)["disks"][0]

    return figures


@pytest.mark.parametrize(("span_s", "advised"), [(1.1 * HOUR_S, False), (7 * DAY_S, False), (20 * DAY_S, True)])
def test_a_higher_budget_is_advised_only_once_the_log_has_shown_the_pace_of_the_present_one(visited, span_s, advised):
    disk = visited(span_s, 30, 32, "--policy", "fixed:180")
    raises = [one for one in disk["advice"] if one["lines"] == ["cycles_per_day = 27"]]
    assert len(raises) == advised
    for one in raises:
        assert "from 24 to 27 stops a day" in one["what"]
        assert disk["stops_per_day"] < 27


@pytest.mark.parametrize("minutes", [(25, 50), (45, 45), (55, 55)])
@pytest.mark.parametrize(
    "flags", [(), ("--policy", "fixed:180"), ("--profile", "server")], ids=["auto", "fixed", "with low RPM"]
)
def test_two_days_and_sixty_days_of_one_pattern_agree_on_the_year(visited, minutes, flags):
    two, sixty = (visited(days * DAY_S, *minutes, *flags)["saved_wh_a_year"] for days in (2, 60))
    assert two == pytest.approx(sixty, rel=0.15)


@pytest.mark.parametrize("policy", ["auto", "fixed:180"])
def test_the_year_from_two_days_is_what_later_days_really_save(visited, policy):
    two, twenty, sixty = (visited(days * DAY_S, 25, 50, "--policy", policy) for days in (2, 20, 60))
    a_later_day_wh = (sixty["saved_wh"][0] - twenty["saved_wh"][0]) / (sixty["days"] - twenty["days"])
    assert two["saved_wh_a_year"][0] == pytest.approx(365.25 * a_later_day_wh, rel=0.15)


def test_the_plot_shows_a_stop_that_waited_for_a_token_at_the_tokens_time():
    """Three stops spend a budget of three by 4,100 s. The first token is back eight hours after the first stop."""
    periods = in_a_row([2000] * 3) + in_a_row([2000] * 2, start_s=6000, timeout_s=np.inf)
    periods = [one._replace(timeout_s=100.0) for one in periods]
    disk = Findings.of_log(read_back(history(periods, settings=DESKTOP.but(cycles_per_day=3.0))), UTC)
    timeout_s, waited = timeouts_with_the_budget(disk)
    assert waited.tolist() == [False, False, False, True, True]
    assert timeout_s == pytest.approx([100, 100, 100, 8 * HOUR_S + 100 - 6000, 8 * HOUR_S + 100 - 8000])


def test_a_pruned_log_begins_with_the_bucket_that_its_checkpoint_has():
    controller = Controller(DESKTOP.but(policy="auto"))
    controller.tell(Cap(DAY_S, 0.25))
    in_s = token_in_s([Checkpoint(DAY_S, controller.save())], np.array([DAY_S + 2700.0]), DAY_S + np.array([0, 3000.0]))
    assert in_s == pytest.approx([2700, 3300])
