"""When a file system is walked, and how much it may take, in simulated time."""

from spinwise.admin.listings.keeping import LONGEST_UNSETTLED_S, RETRY_S, SETTLE_S, Answer, Keeping, spare_bytes

MB, PLENTY = 1_000_000, 10**12


def held(cpu_s=0.0):
    keeping = Keeping(written=0)
    keeping.begin()
    keeping.on_held(1000, 10 * MB, cpu_s, now_s=0.0)
    return keeping


def test_nothing_is_due_until_something_is_written_and_then_only_once_that_has_settled():
    (keeping := held()).see_writes(0, 50.0)
    assert keeping.due_s(PLENTY, before_stop=False) is keeping.due_s(PLENTY, before_stop=True) is None
    keeping.see_writes(8, 100.0)
    assert keeping.due_s(PLENTY, before_stop=False) == 100 + SETTLE_S
    for now_s in range(101, 1000):
        keeping.see_writes(now_s, now_s)
    assert keeping.due_s(PLENTY, before_stop=False) == 100 + LONGEST_UNSETTLED_S


def test_a_dear_refresh_is_not_soon_repeated_unless_the_disk_is_about_to_stop():
    (keeping := held(cpu_s=3.0)).see_writes(8, 1.0)
    assert (keeping.due_s(PLENTY, before_stop=False), keeping.due_s(PLENTY, before_stop=True)) == (60, 0)


def test_a_write_during_a_walk_brings_another():
    (keeping := Keeping(written=0)).begin()
    keeping.see_writes(8, 1.0)
    assert keeping.due_s(PLENTY, before_stop=True) is None
    keeping.on_held(1000, MB, 0.0, 2.0)
    assert keeping.due_s(PLENTY, before_stop=True) == 0


def test_growth_waits_for_the_disk_and_for_free_memory_and_ends_at_the_limit():
    keeping = held()
    assert keeping.answer(11 * MB, 50 * MB, PLENTY, may_read=False) is Answer.WAIT_FOR_DISK
    assert keeping.answer(30 * MB, 50 * MB, 30 * MB, may_read=True) is Answer.WAIT_FOR_MEMORY
    assert keeping.share_bytes == 10 * MB
    assert keeping.answer(11 * MB, 50 * MB, 30 * MB, may_read=True) is Answer.GO
    assert keeping.share_bytes == 11 * MB
    assert keeping.answer(51 * MB, 50 * MB, PLENTY, may_read=True) is Answer.NO_ROOM
    assert keeping.share_bytes == 0


def test_file_systems_that_grow_together_or_in_small_steps_leave_the_machine_a_reserve():
    total, available, together = 2000 * MB, 300 * MB, [Keeping(0) for _ in range(4)]
    for keeping in together:
        keeping.begin()
        others = [other for other in together if other is not keeping]
        keeping.answer(90 * MB, PLENTY, spare_bytes(available, total, others), may_read=True)
    assert sum(keeping.share_bytes for keeping in together) == 90 * MB
    alone = Keeping(0)
    while alone.answer(alone.share_bytes + 4 * MB, PLENTY, spare_bytes(available, total, []), True) is Answer.GO:
        available -= 4 * MB
    assert 100 * MB <= available <= 110 * MB


def test_one_that_was_left_out_never_delays_a_stop_and_comes_back_when_there_is_room():
    (keeping := held()).on_too_large(9000, 80 * MB, now_s=10.0)
    assert keeping.due_s(50 * MB, before_stop=False) is None
    assert keeping.due_s(80 * MB, before_stop=False) == 0
    keeping.see_writes(8, 20.0)
    assert keeping.due_s(50 * MB, before_stop=True) is None
    assert keeping.due_s(50 * MB, before_stop=False) == 10 + RETRY_S
    assert keeping.answer(0, 50 * MB, PLENTY, may_read=True) is Answer.NO_ROOM  # so it is only counted


def test_a_worker_that_was_killed_is_replaced_and_a_damaged_file_system_waits_for_a_write():
    (killed := held()).on_mishap("it was killed", 10.0)
    (damaged := held()).on_refused("it is damaged", 10.0)
    assert [keeping.due_s(PLENTY, before_stop=False) for keeping in (killed, damaged)] == [10 + RETRY_S, None]
