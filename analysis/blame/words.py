"""A ranking as a table and sentences, for the terminal and the page alike."""

from spinwise.analysis.blame.ranking import Culprit, Ranking
from spinwise.learner.records import UNKNOWN
from spinwise.learner.text import amount, duration, printable

MOST_ROWS = 12
MOST_UNITS = 2
TEXT_HEADERS = ("program", "unit", "does")
FIGURE_HEADERS = ("woke it", "kept awake", "every", "Wh saved", "stops")
METHOD = (
    "The last two columns estimate what would have changed in that time without the program, by replaying the log "
    "without the bursts that were its alone."
)


def summary(ranking: Ranking) -> str:
    if not ranking.periods:
        return "No idle period has ended yet."
    asked = f", and {_times(ranking.asked_wakes)} on request" if ranking.asked_wakes else ""
    return f"In the last {duration(ranking.watched_s)} that were watched it was woken {_times(ranking.wakes)}{asked}."


def rows(ranking: Ranking) -> list[list[str]]:
    return [_row(culprit) for culprit in ranking.culprits[:MOST_ROWS]]


def notes(ranking: Ranking) -> list[str]:
    said = [
        f"{printable(culprit.program)} sent the stopped disk commands after {culprit.polls:,} of its stops. "
        "They may have woken it: a SMART query does, and a check of its power state does not."
        for culprit in ranking.culprits[:MOST_ROWS]
        if culprit.polls
    ]
    if more := len(ranking.culprits[MOST_ROWS:]):
        said.append(f"`spinwise why --json` lists {more:,} more.")
    return [*said, METHOD] if any(culprit.saved_wh for culprit in ranking.culprits) else said


def _row(culprit: Culprit) -> list[str]:
    units = [*culprit.units[:MOST_UNITS], *["..."] * (len(culprit.units) > MOST_UNITS)]
    return [
        printable(culprit.program),
        printable(", ".join(units)) or (UNKNOWN if culprit.named else ""),
        ", ".join(culprit.kinds),
        f"{culprit.wakes:,}",
        f"{culprit.kept_awake:,}",
        "" if culprit.every_s is None else duration(culprit.every_s),
        "" if culprit.saved_wh is None else amount(round(wh, 2) for wh in culprit.saved_wh),
        "" if culprit.more_stops is None else f"{culprit.more_stops:+,}" if culprit.more_stops else "0",
    ]


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"
