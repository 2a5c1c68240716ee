"""A disk that is visited more often than its budget allows spends a full bucket first, which will not come again."""

import json

import numpy as np
import pytest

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
