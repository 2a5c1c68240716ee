"""What follows from the declaration of a total, whichever total it is."""

import pytest

from spinwise.daemon.log.tally import DECLARED, Tally, day_of
from spinwise.learner.settings import DAY_S

NUMBERS = [name for name, each in DECLARED.items() if isinstance(each.initial, int | float)]
TODAY_S = 20_000.5 * DAY_S


@pytest.mark.parametrize("name", NUMBERS)
def test_a_number_is_stored_merged_and_published_as_it_is_declared(name):
    declared = DECLARED[name]
    yesterday, today = (Tally(day=day_of(at_s), **{name: 3}) for at_s in (TODAY_S - DAY_S, TODAY_S))
    assert today.stored()[declared.stored] == getattr(Tally.from_stored(today.stored()), name) == 3
    assert getattr(today.merged_with(today), name) == declared.merge(3, 3)
    for both in (yesterday.merged_with(today), today.merged_with(yesterday)):
        assert (both.day, getattr(both, name)) == (today.day, declared.merge(0 if declared.daily else 3, 3))
    if declared.status:
        assert today.published(TODAY_S)[declared.status] == 3
        assert yesterday.published(TODAY_S)[declared.status] == (0 if declared.daily else 3)
    yesterday.begin_day(TODAY_S)
    assert getattr(yesterday, name) == (0 if declared.daily else 3)


def test_a_key_that_is_missing_or_unknown_needs_no_new_format():
    assert Tally.from_stored({"slows": 2, "of_a_later_release": 5}) == Tally(slows=2)


def test_no_name_is_given_twice_and_each_published_total_has_a_meaning():
    for kind in ("stored", "status", "metric"):
        names = [name for each in DECLARED.values() if (name := getattr(each, kind))]
        assert len(names) == len(set(names))
    assert all(each.meaning for each in DECLARED.values() if each.status)
    assert all(each.status for each in DECLARED.values() if each.metric)
