"""Each page is laid out by headless Chromium, at three widths."""

import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from made_up_logs import DESKTOP, history, in_a_row, never_stopped, period, write_log

from spinwise.learner.records import Cause, Ending, Outcome

NAME = '<img src=x onerror="document.title=1">$\\bad{$&amp;\x1b[2J' + "W" * 60
WIDTHS = (360, 680, 1280)  # a phone, a printed page and a desktop


def gaps_s(count, typical_s):
    return 1 + np.random.default_rng(0).lognormal(np.log(typical_s), 2, count)


SLOWED = period(0, 9000, 5000.0)._replace(slow_at_s=600.0, slow_s=4400.0)

# Each with the number of plots that it gets.
LOGS = {
    "one period cut short": ([history([period(0, 500, ended_by=Ending.EXIT)])], 2),
    "an hour": ([history(in_a_row(gaps_s(60, 10), start_s=84_000))], 7),
    "a year": ([history(in_a_row(gaps_s(1000, 4800)))], 7),
    "twenty disks": (
        [history([SLOWED], "/dev/sda", label=NAME), history([], "/dev/sdb")]
        + [history(never_stopped([5, 9, 30]), f"/dev/sd{name}", label="/srv/pool") for name in "cdefghijklmnopqrst"],
        2,
    ),
    "odd disks": (
        [
            history(
                in_a_row(gaps_s(300, 60), causes=(Cause(NAME, NAME, "read", True),)),
                NAME,
                NAME,
                DESKTOP.but(size_known=False),
            ),
            history(in_a_row(gaps_s(300, 600), outcome=Outcome.DRY_RUN), "/dev/sdy"),
            history(never_stopped([5] * 500), "/dev/sdz", settings=DESKTOP.but(policy="never", cycles_per_day=None)),
        ],
        15,
    ),
}

# The page allows no script, so another holds it in frames and measures it.
MEASURE = """
onload = () => document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(frame => {
  const page = frame.contentDocument, all = selector => [...page.querySelectorAll(selector)];
  all("details").forEach(folded => folded.open = true);
  const box = element => element.getBoundingClientRect(), labels = all("svg text");
  const outside = (a, b) => a.left < b.left - 2 || a.right > b.right + 2 || a.top < b.top - 2;
  const cross = (a, b) => a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 3 && b.top < a.bottom - 3;
  const boxes = labels.map(box), targets = all("svg use, svg [clip-path]");
  return {
    width: page.documentElement.scrollWidth,
    heading: all("article h2").map(one => one.textContent).join(),
    cut_off: all("th, td, pre, dd, p").filter(one => one.scrollWidth > one.clientWidth + 1
      || box(one).right > box(one.closest(".card, main")).right).map(one => one.textContent),
    plots: all("figure svg").filter(svg => box(svg).width > 280 && box(svg).height > 180).length,
    type_px: labels.map(text => parseFloat(text.style.fontSize) * Math.hypot(text.getCTM().a, text.getCTM().b)),
    clipped: labels.filter(text => outside(box(text), box(text.ownerSVGElement))).map(text => text.textContent),
    crossed: labels.filter((_, i) => boxes.some((b, j) => i != j && cross(boxes[i], b))).map(text => text.textContent),
    ids: all("[id]").map(element => element.id),
    wanted_ids: targets.map(one => (one.href?.baseVal ?? one.getAttribute("clip-path")).match(/#([^)]+)/)[1]),
    foreign: all("script, img, link, iframe, object").length,
  };
}));
"""

# Columns break by the same rules as printed pages. A heading is alone if the first card after it is in a later column.
ALONE = """
onload = () => {
  const page = document.querySelector("iframe").contentDocument, all = selector => [...page.querySelectorAll(selector)];
  const left = element => element.getClientRects()[0].left, alone = [];
  all("details").forEach(folded => folded.open = true);
  const parts = all("h2, section > h3, .more > summary, .card, .tiles > div, figure");
  for (let height = 800; height < 1100; height += 20) {
    page.querySelector("main").style = `height: ${height}px; columns: 1; column-fill: auto; column-gap: 700px`;
    parts.forEach((part, index) => {
      const next = parts.slice(index).find(other => other.matches(".card, div, figure"));
      if (left(next) > left(part) + 700) alone.push(part.textContent);
    });
  }
  document.body.textContent = JSON.stringify({alone, last_px: left(parts.at(-1))});
};
"""


@pytest.fixture(scope="module")
def chromium():
    if not (path := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs chromium")
    return path


def measure(chromium, page, script=MEASURE, widths=WIDTHS):
    source, holder = html.escape(page.read_text()), page.with_name("holder.html")
    frames = "".join(f'<iframe style="width:{width}px;border:0" srcdoc="{source}"></iframe>' for width in widths)
    holder.write_text(f'<meta charset="utf-8"><script>{script}</script>{frames}')
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync hide-scrollbars dump-dom" + " no-sandbox" * (os.geteuid() == 0)
    command = [chromium, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={page.parent / 'profile'}"]
    done = subprocess.run([*command, holder.as_uri()], capture_output=True, text=True, check=True, timeout=120)
    return json.loads(html.unescape(re.search("<body>(.*)</body>", done.stdout, re.DOTALL)[1]))


@pytest.mark.parametrize("log", LOGS)
def test_it_fits_and_can_be_read(printed, chromium, tmp_path, log):
    (histories, plots), page = LOGS[log], tmp_path / "report.html"
    assert "\x1b" not in printed("--html", page, "--currency", "<script>", *write_log(tmp_path, *histories))
    assert not re.search(
        r'https?://|@import|(href="|url\()(?!#|data:)|\bnan\b', re.sub('"data:[^"]*', '"#', page.read_text())
    )
    for width, seen in zip(WIDTHS, measure(chromium, page), strict=True):
        assert seen["width"] == width
        assert seen["plots"] == plots
        assert all(size_px >= 10 for size_px in seen["type_px"])
        assert seen["clipped"] == seen["crossed"] == seen["cut_off"] == []
        assert len(seen["ids"]) == len(set(seen["ids"]))
        assert set(seen["wanted_ids"]) <= set(seen["ids"])
        assert seen["foreign"] == 0
        assert all(one.device.removeprefix("/dev/").replace("\x1b", "\\x1b") in seen["heading"] for one in histories)


def test_no_heading_is_left_alone_at_the_foot_of_a_page(printed, chromium, tmp_path):
    printed("--html", tmp_path / "report.html", *write_log(tmp_path, *LOGS["odd disks"][0]))
    seen = measure(chromium, tmp_path / "report.html", ALONE, [680])
    assert seen["last_px"] > 5000
    assert seen["alone"] == []
