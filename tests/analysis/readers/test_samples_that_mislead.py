"""A synthetic week in which a job uses the disk for twenty minutes in every three hours."""

from datetime import UTC, datetime, timedelta
from itertools import accumulate

import pytest

from spinwise.analysis.readers.batches import BATCH_ROWS
from spinwise.analysis.readers.options import ReadOptions
from spinwise.analysis.readers.read import read_trace
from spinwise.learner.errors import BadInput

DAY, ROUND, JOB = 86_400, 10_800, 1200
QUIET = ROUND - JOB
BEGIN = datetime(2026, 6, 15, tzinfo=UTC)
SDB = ReadOptions(disk="sdb")
BANNER = "Linux 6.1.0-18-amd64 (nas) \t06/15/26 \t_x86_64_\t(2 CPU)\n"


def every(*stretches):
    """The seconds of each sample, from pairs of a spacing and how long it lasts."""
    return list(accumulate(step_s for step_s, length_s in stretches for _ in range(length_s // step_s)))


def used(at_s):
    return int(0 < at_s % ROUND <= JOB)


def when(at_s):
    return BEGIN + timedelta(seconds=at_s)


# These three follow what sysstat 12.6 prints. `disks` gives a report's rows, as pairs of a name and a figure.
def sadf(times_s, disks):
    rows = (f"nas;600;{when(t):%F %T} UTC;{name};{v}.00;{4 * v}.00\n" for t in times_s for name, v in disks(t))
    return "# hostname;interval;timestamp;DEV;tps;rkB/s\n" + "".join(rows)


def sar(times_s, disks):
    """With -z, or as it runs, each report has headings, which bear the time of the report before."""
    reports = (
        f"\n{when(before):%T}   DEV   tps   rkB/s\n"
        + "".join(f"{when(t):%T}   {name}   {v}.00   {4 * v}.00\n" for name, v in disks(t))
        for before, t in zip([0, *times_s], times_s, strict=False)
    )
    return BANNER + "".join(reports) + "\nAverage:   DEV   tps   rkB/s\nAverage:   sdb   0.20   0.80\n"


def iostat(times_s, disks):
    reports = (
        f"\n{when(t):%m/%d/%y %T}\nDevice   tps   kB_read/s\n"
        + "".join(f"{name}   {v}.00   {4 * v}.00\n" for name, v in disks(t))
        for t in [0, *times_s]
    )
    return BANNER + "".join(reports)


def rate(times_s, disks):
    return "time,sdb\n" + "".join(f"{when(t):%F %T},{dict(disks(t)).get('sdb', '')}\n" for t in times_s)


def counter(times_s, disks=None, shown=str, header="sdb"):
    counts = accumulate(map(used, times_s), initial=20_000)
    rows = (f"{when(t):%F %T},{shown(count)}\n" for t, count in zip([0, *times_s], counts, strict=True))
    return f"time,{header}\n" + "".join(rows)


@pytest.mark.parametrize("tool", [sadf, sar, iostat, rate])
def test_a_disk_that_is_absent_is_not_asleep(saved, tool):
    def disks(at_s):
        return [("sda", 1)] + [("sdb", used(at_s))] * (not DAY + JOB < at_s <= 6 * DAY)

    trace = read_trace(saved(tool(every((600, 7 * DAY)), disks)), SDB)
    assert (trace.gap_s.tolist(), trace.span_s) == ([QUIET] * 15, 15 * QUIET + 17 * JOB)
    assert "missing for 5" in trace.caveats[1]


def test_sadf_leaves_out_no_disk_for_being_idle(saved):
    text = sadf(every((600, DAY)), lambda at_s: [("sda", 1)] + [("sdb", 1)] * used(at_s))
    assert read_trace(saved(text), SDB).gap_s.tolist() == []


@pytest.mark.parametrize("others", [[], [("sda", 1)]])
@pytest.mark.parametrize("tool", [sar, iostat])
def test_with_z_a_disk_that_is_left_out_is_idle(saved, tool, others):
    trace = read_trace(saved(tool(every((60, 2 * DAY)), lambda at_s: others + [("sdb", 1)] * used(at_s))), SDB)
    assert (trace.gap_s.tolist(), trace.shortest_known_s) == ([QUIET] * 15, 60)
    assert "-z" in trace.caveats[-1]


def test_with_z_the_time_around_a_restart_is_not_idle(saved):
    text = sar(every((600, 2 * ROUND)), lambda at_s: [("sdb", 1)] * used(at_s))
    text = text.replace("\n01:00:00   DEV   tps   rkB/s\n", "\n01:04:00     LINUX RESTART\t(2 CPU)\n")
    assert read_trace(saved(text)).gap_s.sum() <= QUIET - 600


@pytest.mark.parametrize(
    "stretches",
    [
        [(600, 6 * DAY), (60, DAY)],
        [(60, DAY), (600, 6 * DAY)],
        [(60, 3 * DAY), (600, DAY), (300, 3 * DAY)],
    ],
    ids=["finer", "coarser", "twice"],
)
@pytest.mark.parametrize("tool", [sadf, rate, counter])
def test_the_spacing_may_change(saved, tool, stretches):
    trace = read_trace(saved(tool(every(*stretches), lambda at_s: [("sdb", used(at_s))])))
    assert (trace.gap_s.tolist(), trace.span_s, trace.shortest_known_s) == ([QUIET] * 55, 55 * ROUND + JOB, 600)
    assert "missing" not in str(trace.caveats)


def test_samples_that_are_missing_again_and_again_are_no_new_spacing(saved):
    kept = {5400, 6000, 12_000, 20_400, 24_000, 39_000}
    times_s = [at_s for at_s in every((600, DAY)) if at_s in kept or not 4800 < at_s < 43_200]
    trace = read_trace(saved(rate(times_s, lambda at_s: [("sdb", used(at_s))])))
    assert (trace.span_s, trace.shortest_known_s) == (600 * (len(times_s) - QUIET // 600), 600)


@pytest.mark.parametrize(
    ("header", "shown"),
    [
        ("sdb", lambda count: f"{count / 3600:.2f} hours"),
        ("sdb", lambda count: f"{count / 60:.0f} mins"),
        ("sdb", lambda count: f"{count / 30:.0f} s"),
        ("sdb", lambda count: f"{count / 100:.1f}K"),
        ("sdb", lambda count: f"{count / 3600:.2f}"),
        ("written (GiB)", lambda count: f"{count // 30}"),
    ],
)
def test_a_rounded_counter_is_refused(saved, header, shown):
    with pytest.raises(BadInput, match=r"line 2: the counter .* is rounded"):
        read_trace(saved(counter(every((600, 7 * DAY)), shown=shown, header=header)))


@pytest.mark.parametrize("shown", ["{} B".format, "{} ms".format, lambda n: n / 1000, lambda n: n / 2])
def test_a_counter_with_all_its_digits_is_read(saved, shown):
    assert read_trace(saved(counter(every((600, DAY)), shown=shown))).gap_s.tolist() == [QUIET] * 7


@pytest.mark.parametrize("at_first", [0, 1, ""])
@pytest.mark.parametrize("names", ["read,write", "in,out"])
def test_a_column_counts_whatever_its_first_rows_hold(saved, names, at_first):
    rows = [(5, at_first), *[(0, at_first and 0)] * BATCH_ROWS, (0, 0), (0, 70), (0, 0), (0, 0), (5, 0)]
    text = f"time,{names}\n" + "".join(f"{60 * n},{read},{write}\n" for n, (read, write) in enumerate(rows))
    assert read_trace(saved(text)).gap_s.tolist() == [60 * (1 if at_first == "" else BATCH_ROWS + 1), 120]


def test_a_disk_whose_column_begins_late_can_be_picked(saved):
    values = [""] * BATCH_ROWS + [3, 0, 0, 3]
    text = "time,system,media\n" + "".join(f"{60 * n},{n % 2},{value}\n" for n, value in enumerate(values))
    assert read_trace(saved(text), ReadOptions(disk="media")).gap_s.tolist() == [120]


def test_a_lone_write_column_of_0_and_1_is_asked_about(saved):
    path = saved("time,write\n" + "".join(f"{at_s},{used(at_s)}\n" for at_s in every((600, DAY))))
    with pytest.raises(BadInput, match="--rows"):
        read_trace(path)
    assert read_trace(path, ReadOptions(rows="rate")).gap_s.tolist() == [QUIET] * 7


def test_a_rate_that_may_be_a_sliver_of_each_step_says_what_to_export(saved):
    times_s = every((600, DAY))
    assert "irate" in read_trace(saved(rate(times_s, lambda at_s: [("sdb", used(at_s))]))).caveats[-1]
    assert "irate" not in str(read_trace(saved(counter(times_s))).caveats)


def test_each_command_that_a_message_recommends_sets_the_locale(saved):
    for text in (BANNER, '{"sysstat": {}}'):
        with pytest.raises(BadInput, match=r"`LC_ALL=C sar -d`.*`LC_ALL=C iostat -dt 10`"):
            read_trace(saved(text))


def test_a_column_that_names_irate_is_refused_unless_each_step_may_be_one_scrape(saved):
    def export(step_s):
        rows = (f"{when(at_s):%F %T},{used(at_s)}\n" for at_s in every((step_s, DAY)))
        return saved("time,irate(node_disk_reads_completed_total[5m])\n" + "".join(rows))

    with pytest.raises(BadInput, match=r"irate.*export the counter"):
        read_trace(export(600))
    assert read_trace(export(600), ReadOptions(rows="rate")).gap_s.tolist() == [QUIET] * 7
    assert read_trace(export(60)).gap_s.tolist() == [QUIET] * 7
