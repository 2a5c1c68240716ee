import gzip
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from spinwise.analysis.readers.batches import BATCH_ROWS
from spinwise.analysis.readers.options import ReadOptions
from spinwise.analysis.readers.read import read_requests, read_trace
from spinwise.learner.errors import BadInput

CLEAN = "time,op,offset,size\n10.25,read,4096,512\n40.5,write,8192000,4096\n1240.75,read,0,1024\n"
LINES = CLEAN.splitlines()

SAME = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode()),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "capitals and spaces": CLEAN.upper().replace(",", " , "),
    "units": CLEAN.replace("time", "Time (s)").replace("size", "size_bytes"),
    "timestamp": "Date,today\n" + CLEAN.replace("time", "Timestamp"),
    "a row of units": CLEAN.replace("size\n", "size\ns,,bytes,bytes\n"),
    "a row of no units": CLEAN.replace("size\n", "size\n-,,-,-\n"),
    "a row of other units": "time;op;offset;size\n[ms];-;[KiB];[sectors]\n10250;R;4;1\n40500;W;8000;8\n1240750;R;0;2",
    "quotes": "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in LINES),
    "reordered columns": "\n".join(",".join(line.split(",")[::-1]) for line in LINES),
    "extra column": "\n".join(f'"a, note",{line},' for line in LINES),
    "title": "sep=,\nIdle time of my disk\nTime,12:30\n2026-03-14\n\n" + CLEAN,
    "title in a Windows code page": b"R\xe9sultats\n" + CLEAN.encode(),
    "empty rows": CLEAN.replace("\n", "\n\n  \n,,,\n"),
    "out of order": "\n".join(LINES[i] for i in (0, 2, 1, 3)),
    "newest first": "\n".join(LINES[i] for i in (0, 3, 2, 1)),
    "thousands": CLEAN.replace("1240.75", '"1,240.75"').replace("8192000", '"8,192,000"'),
    "thousands points": "time;op;offset;size\n10,25;R;4.096;512\n40,5;W;8.192.000;4.096\n1.240,75;R;0;1\xa0024\n",
    "exponents": CLEAN.replace("1240.75", "1.24075E+03").replace("4096", "4.096E+03"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_it_reads_as_the_clean_file(saved, content):
    requests = read_requests(saved(content))
    assert requests.time_s.tolist() == [0, 30.25, 1230.5]
    assert requests.is_write.tolist() == [False, True, False]
    assert requests.offset_bytes.tolist() == [4096, 8192000, 0]
    assert requests.size_bytes.tolist() == [512, 4096, 1024]
    assert requests.origin_s is None


@pytest.mark.parametrize(
    "text",
    [
        "time\n2026-03-14T23:59:30Z\n2026-03-15T00:00:00.5Z",
        "time\n2026-03-15T05:29:30+05:30\n2026-03-14 19:00:00.5-0500",
        "time\n2026-03-14 23:59:30\n2026-03-15 00:00:00,5",
        "time\n14/03/2026 23:59:30\n15/03/2026 0:00:00.5",
        "time\n3/14/2026 11:59:30 PM\n3/15/2026 12:00:00.5 AM",
        "time\n14.03.2026 23:59:30\n15.03.2026 00:00:00,5",
        "time\n2026/03/14 23:59:30 UTC\n2026/03/15 00:00:00.5 UTC",
        "date,time\n2026-03-14,23:59:30\n2026-03-15,00:00:00.5",
        "time\n14 Mar 2026 23:59:30\n15-Mar-26 00:00:00.5",
        'time\n"March 14, 2026 at 11:59:30 PM"\n"Sun, 15 Mar 2026 01:00:00.5 CET"',
        "time\nSat Mar 14 23:59:30 2026\nSun Mar 15 00:00:00.5 UTC 2026",
        "date\nyyyy-mm-dd hh:mm:ss\n2026-03-14 23:59:30\n2026-03-15 00:00:00.5",
        "timestamp\n1773532770000\n1773532800500",
        "time (days)\n46095.9996527778\n46096.000005787",
        "time\n1773532770\n1773532800.5",
    ],
)
def test_dates_give_the_same_instants(saved, text):
    requests = read_requests(saved(text), ReadOptions(time_zone=UTC))
    assert requests.time_s.tolist() == [0, 30.5]
    assert requests.origin_s == datetime(2026, 3, 14, 23, 59, 30, tzinfo=UTC).timestamp()


def test_a_flag_settles_day_and_month(saved):
    path = saved("time\n03/04/2026 10:00:00\n04/04/2026 10:00:00\n")
    with pytest.raises(BadInput, match=r"line 2: .*03/04/2026.*--date-order"):
        read_trace(path)
    assert read_trace(path, ReadOptions(date_order="dmy")).span_s == 86_400
    assert read_trace(path, ReadOptions(date_order="mdy", time_zone=UTC)).span_s == 31 * 86_400


def test_a_date_far_down_the_file_settles_day_and_month(saved):
    assert read_trace(saved("time\n" + "04/12/2026 10:00\n" * BATCH_ROWS + "04/13/2026 10:00\n")).span_s == 86_400


def test_a_named_zone_allows_for_the_hour_that_comes_twice(saved):
    path = saved("time\n2026-10-25 01:50\n2026-10-25 02:50\n2026-10-25 02:10\n2026-10-25 03:10\n")
    assert read_trace(path, ReadOptions(time_zone=ZoneInfo("Europe/Paris"))).gap_s.tolist() == [3600, 1200, 3600]


@pytest.mark.parametrize(("unit", "span_s"), [("s", 0.25), ("days", 21_600)])
def test_a_flag_settles_serial_dates(saved, unit, span_s):
    assert read_trace(saved("time\n46095.5\n46095.75\n"), ReadOptions(time_unit=unit)).span_s == span_s


SPRING = "time\n2026-03-29 01:50\n2026-03-29 03:10\n"
AUTUMN = "time\n2026-10-25 01:50\n2026-10-25 02:50\n2026-10-25 02:10\n2026-10-25 03:10\n"


@pytest.mark.parametrize(("text", "gap_s"), [(SPRING, [1200]), (AUTUMN, [3600, 1200, 3600])])
def test_summer_time_is_this_machines(saved, machine_zone, text, gap_s):
    machine_zone("Europe/Paris")
    trace = read_trace(saved(text))
    assert trace.gap_s.tolist() == gap_s
    assert "this machine's" in trace.caveats[0]


def test_another_zones_summer_time_is_asked_about_where_it_shows(saved):
    with pytest.raises(BadInput, match=r"line 4: .*summer time.*--time-zone"):
        read_trace(saved(AUTUMN))
    with pytest.raises(BadInput, match=r"line 3: .*summer time.*--time-zone"):
        read_trace(saved(SPRING.replace("01:50", "01:58")))
    assert read_trace(saved(AUTUMN.replace("10-25", "07-25"))).caveats == ()


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("name", ["Europe/Paris", "Europe/Dublin", "Australia/Lord_Howe", "America/Santiago"])
def test_two_years_of_local_times_come_back_as_they_were(saved, name, step):
    zone, time_s = ZoneInfo(name), range(1_767_225_600, 1_830_297_600, 86_400)
    days_s = [
        at_s for at_s in time_s if len({datetime.fromtimestamp(t, zone).dst() for t in (at_s, at_s + 86_400)}) > 1
    ]
    time_s = [at_s for day_s in days_s for at_s in range(day_s, day_s + 86_400, 420)]
    rows = [f"{datetime.fromtimestamp(at_s, zone):%F %T}\n" for at_s in time_s]
    requests = read_requests(saved("time\n" + "".join(rows[::step])), ReadOptions(time_zone=zone))
    assert (len(days_s), (requests.origin_s + requests.time_s).tolist()) == (4, time_s)


@pytest.mark.parametrize("step", [1, -1])
def test_idle_rows_show_another_zones_summer_time(saved, step):
    rows = [f"2026-03-29 {at},1200\n" for at in ("01:05", "01:25", "01:45", "03:05", "03:25")]
    assert read_trace(saved("start,idle\n" + "".join(rows[::step]))).end_s[-1] == 5 * 1200


def test_a_zone_in_which_a_time_never_was_is_refused(saved):
    with pytest.raises(BadInput, match="line 3: the time was skipped"):
        read_trace(saved(SPRING.replace("03:10", "02:10")), ReadOptions(time_zone=ZoneInfo("Europe/Paris")))


def test_rows_that_run_through_the_night_show_that_no_clock_changed(saved):
    rows = np.arange("2026-03-29T00:00", "2026-03-29T06:00", 7, "datetime64[m]")
    assert set(read_trace(saved("time\n" + "\n".join(map(str, rows)))).gap_s) == {420}


def test_a_flag_settles_decimals_and_thousands(saved):
    path = saved("idle\n30\n1,250\n")
    with pytest.raises(BadInput, match=r"line 3: .*1,250.*--decimal"):
        read_trace(path)
    assert read_trace(path, ReadOptions(decimal="comma")).gap_s.tolist() == [30, 1.25]
    assert read_trace(path, ReadOptions(decimal="point")).gap_s.tolist() == [30, 1250]
    assert read_trace(saved("idle\n1,250\n2,5\n")).gap_s.tolist() == [1.25, 2.5]


REFUSED = [
    ("", "line 1: the file is empty"),
    ("time,op\n\n", "line 1: there are no rows"),
    ("when,op\n1,read\n", "line 1: 'when,op' does not begin a trace"),
    ("time (weeks)\n1\n", "line 1: the unit of `time`, 'weeks'"),
    ("time,size\ns,KB\n1,4\n", "line 1: the unit of `size`, 'kb'"),
    ("time\n46095.3958333\n46095.4\n", "line 2: .*serial date.*--time-unit"),
    ("time\n14 März 2026 10:00\n", "line 2: .*not English"),
    ("time\nMar 14 10:00:00\n", "line 2: .*no year"),
    ("time\n10:00:00\n", "line 2: .*no date"),
    ("time\n14/03/26 10:00\n", "line 2: .*four digits"),
    ('{"labels": ["time", "reads"]}', "line 1: .*JSON"),
    (CLEAN.encode("utf-16"), "line 1: .*UTF-8"),
    ("time,idle\n1,2\n", "line 1: .*rename"),
    ("time,Time\n1,2\n", "line 1: two columns"),
    ("title\n\ntime\n1\n\nNaN\n", "line 6: time 'NaN' is not a number"),
    ("time\nNaN\n1\n", "line 2: time 'NaN' is not a time"),
    ("idle\n1\ninf\n", "line 3: idle 'inf' is not a number"),
    ("idle\n1\n1_0\n", "line 3: idle '1_0' is not a number"),
    ("idle\n1\n1e999\n", "line 3: idle '1e999' is past the limit"),
    ("idle\n5\n-2\n", "line 3: idle '-2' is negative"),
    ("idle\n2e9\n2e9\n", "line 3: .*100 years"),
    ("time\n0\n9000000000\n", "line 3: .*100 years"),
    ("idle\n2.5\n3,5\n", "line 3: .*another decimal mark"),
    ("time,op\n1,read\n,read\n", "line 3: time is empty"),
    ("time,op\n1,read\n2,reed\n", "line 3: op 'reed'"),
    ("time,op\n,read\n1,read\n", "line 2: time is empty"),
    ("time,size\n1,-1\n", "line 2: size '-1' is negative"),
    ("time,size\n1,2.5\n", "line 2: size '2.5' is not a whole number"),
    ("time,size\n1,5,512\n", "line 2: expected 2 cells, and found 3"),
    (CLEAN + "1300,re", "line 5: expected 4 cells, and found 2"),
    (CLEAN + CLEAN, "line 5: time 'time' is not a number"),
    ('time,note\n1,"open\n2,b\n3,c\n', "line 2: a quote is not closed"),
    ("time\n177353277000\n", "line 2: .*milliseconds"),
    ("time\n1.77353E+09\n", "line 2: .*rounded"),
    ("time\n2026-02-30 10:00\n", "line 2: .*not a date that exists"),
    ("time\n2026-03-14 10:00Z\n2026-03-14 11:00\n", "line 3: .*--time-zone"),
    ("time\n" + "".join(f"{i % 200}\n" for i in range(400)), "line 202: time goes back by 3.3 min"),
    ("time\n" + "1\n" * BATCH_ROWS + "x\n", f"line {BATCH_ROWS + 2}: time 'x'"),
]


@pytest.mark.parametrize(("content", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_bad_input_names_the_file_the_line_and_the_cause(saved, content, message):
    with pytest.raises(BadInput, match=f"trace, {message}"):
        read_trace(saved(content))


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("time\n1\n", "missing or empty"),
        ("time,offset,size\n1,0,512\n2,,512\n", "line 3 has no offset"),
        ("time,offset,size\n1,0,512\n2,0,\n", "line 3 has no size"),
        ("time,offset\n1,0\n2,1.82E+11\n", "rounded"),
    ],
)
def test_offsets_that_cannot_be_trusted_are_withheld(saved, text, why):
    requests = read_requests(saved(text))
    assert requests.offset_bytes is None
    assert why in requests.why_no_offsets


def test_short_idle_rows_are_busy_time(saved):
    trace = read_trace(saved("idle\n0.25\n30\n0.5\n0\n0.25\n600\n0.5\n"))
    assert (trace.span_s, trace.gap_s.tolist(), trace.burst_s.tolist()) == (631.5, [30, 600], [0.25, 0.75])
    assert trace.start_s.tolist() == [0.25, 31]


def test_adding_up_rows_does_not_lengthen_a_gap(saved):
    busy = np.random.default_rng(0).random(2000)
    assert set(read_trace(saved("idle\n" + "".join(f"{one}\n600\n" for one in busy))).gap_s) == {600}


def test_idle_rows_keep_their_order_when_the_clock_is_set_but_not_when_the_sheet_is_sorted(saved):
    assert read_trace(saved("start,idle\n100,1\n101,2\n103,3\n50,4\n54,5\n")).gap_s.tolist() == [1, 2, 3, 4, 5]
    assert read_trace(saved("start,idle\n106,4\n103,3\n101,2\n100,1\n")).gap_s.tolist() == [1, 2, 3, 4]


def test_an_exported_log_keeps_its_bursts_and_the_time_that_nobody_watched(saved):
    path = saved(
        "device,start,idle,timeout,outcome,stop_after,asleep,spin_up,power,ended_by,burst,reads,writes,sectors\n"
        "'=a,2026-03-14T10:00:00+01:00,100.25,,spun,,0,,mains,request,2,3,4,56\n"
        "/dev/sdb,2026-03-14T10:00:05+01:00,7,5,stopped,5,2,,mains,request,0,1,0,8\n"
        "'=a,2026-03-14T10:01:45+01:00,50,,spun,,0,,mains,request,5,1,0,8\n"
        "'=a,2026-03-14T10:02:40+01:00,900,,spun,,0,,mains,suspend,5,9,9,9\n"
        "'=a,2026-03-14T11:02:35+01:00,20,,spun,,0,,mains,request,0,0,2,16\n"
    )
    with pytest.raises(BadInput, match=r"several disks \(=a, /dev/sdb\); pick one with --disk"):
        read_trace(path)
    with pytest.raises(BadInput, match="no disk 'sdc': it holds =a, /dev/sdb"):
        read_trace(path, ReadOptions(disk="sdc"))
    assert read_trace(path, ReadOptions(disk="sdb")).gap_s.tolist() == [7]
    trace = read_trace(path, ReadOptions(disk="=a"))
    assert (trace.span_s, trace.start_s.tolist()) == (177.25, [2, 107.25, 3757.25])
    assert (trace.reads.tolist(), trace.writes.tolist(), trace.sectors.tolist()) == ([3, 1, 0], [4, 0, 2], [56, 8, 16])
    assert trace.wall_s[0] == datetime(2026, 3, 14, 9, tzinfo=UTC).timestamp()
