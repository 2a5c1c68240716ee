"""A ranking as a table and sentences, for the terminal and the page alike."""

from collections.abc import Iterator, Sequence

from spinwise.analysis.blame import programs
from spinwise.analysis.blame.culprit import Culprit
from spinwise.analysis.blame.outcome import Effect
from spinwise.analysis.blame.ranking import Ranking
from spinwise.analysis.blame.remedies import Remedy
from spinwise.analysis.bursts import LongestBurst
from spinwise.analysis.figures import Basis
from spinwise.learner.energy import HOUR_S
from spinwise.learner.settings import DAY_S
from spinwise.learner.text import amount, disk_name, duration, listed, printable

MOST_ROWS = 12
MOST_NAMES = 3  # in a sentence
LEAST_COST_SHARE = 0.002  # of the energy that the disk used: a smaller cost is noise
LEAST_BURSTS_SHARE = 0.1  # a program that woke nothing and cost nothing is shown if it took part in this many
LONG_BURST_SHARE = 0.25  # of the time watched
TEXT_HEADERS = ("program", "does")
FIGURE_HEADERS = ("woke it", "kept awake", "every", "cost, Wh")
DEEDS = {"read": "read", "write": "write", "metadata": "list folders", "command": "send commands"}
TOO_SOON = "Advice on a program takes about a day of log."
METHOD = "A cost is an estimate of what the disk would have saved without that program."


def summary(ranking: Ranking) -> str:
    figures = ranking.figures
    if not ranking.watched_s:
        return "Nothing has been seen yet: watching has only just begun."
    during, saved = f"In the last {duration(ranking.watched_s)}", amount(figures.saved_wh)
    if not figures.stops and not figures.asleep_s:
        return f"{during} it was never {'stopped' if figures.idle_periods else 'idle'}."
    if figures.basis is Basis.DRY_RUN:
        return f"{during} of a dry run it would have been woken {_times(ranking.dry_run_wakes)}, and saved {saved} Wh."
    asked = f" and {_times(ranking.asked_wakes)} on request" if ranking.asked_wakes else ""
    dry = f" In a dry run it would have been woken {_times(ranking.dry_run_wakes)} more." * bool(ranking.dry_run_wakes)
    return f"{during} it was woken {_times(ranking.wakes)}{asked}, and saved {saved} Wh.{dry}"


def about_burst(burst: LongestBurst, watched_s: float, never_rested: bool) -> str:
    """A sentence, if the burst is long enough to matter."""
    if not burst.duration_s or burst.duration_s < max(LONG_BURST_SHARE * watched_s, 0.0 if never_rested else HOUR_S):
        return ""
    who = f"{listed(burst.names, MOST_NAMES)} kept it busy" if burst.names else "Busy"
    return f"{who} for {duration(burst.duration_s)} without a pause."


def what_to_do(culprit: Culprit, remedy: Remedy) -> str:
    name, every = printable(culprit.name), duration(culprit.every_s or 0.0)
    lists = " It only lists folders, which reaches the disk when they have left the cache." * culprit.only_lists
    if remedy.kind == "defer":
        wait_h = (remedy.at_latest_s or 0.0) / HOUR_S
        return f"Let {name}, which runs every {every}, wait up to {wait_h:.0f} h for the disk's next use.{lists}"
    who = name if culprit.named or culprit.through else "an unknown program"
    if not remedy.rounds:
        return f"Keep {who} off the disk.{lists}"
    return f"End the {remedy.rounds} of {who}{f', which come every {every}' if culprit.every_s else ''}.{lists}"


def about_listings(scanners: Sequence[Culprit]) -> str:
    names = listed([culprit.name for culprit in scanners], MOST_NAMES)
    return f"End the visits in which {names} only listed folders or looked at files' dates and sizes."


def seen(culprit: Culprit) -> str:
    who = printable(culprit.name) if culprit.named else "something that it cannot name"
    every = (
        f" every {duration(culprit.every_s)}"
        if culprit.every_s
        else " again and again"
        if culprit.recurs
        else " all the time"
    )
    return f"The service has seen {who} {DEEDS.get(next(iter(culprit.kinds), ''), 'use the disk')}{every}."


def costs(remedy: Remedy) -> str:
    if remedy.kind != "defer":
        return remedy.costs
    run = "Runs that come due meanwhile are skipped, and one" if remedy.skips else "A run"
    late = f"It runs up to {duration(remedy.at_latest_s or 0.0)} late."
    return f"{late} {run} that still waits at a shutdown or a reboot is lost."


def outcome(effect: Effect) -> str:
    before, after = effect.before, effect.after
    return (
        f"The fix for {listed(effect.concerns)} {'has helped' if effect.helped else 'has not helped'}: from "
        f"{before.wakes:.1f} wakes and {before.asleep_h:.1f} h asleep a day to {after.wakes:.1f} and "
        f"{after.asleep_h:.1f} h.{'' if effect.helped else ' `sudo spinwise doctor --undo` takes fixes back.'}"
    )


def that_matter(ranking: Ranking) -> list[Culprit]:
    bursts = sum(culprit.wakes + culprit.dry_run_wakes + culprit.kept_awake for culprit in ranking.culprits)

    def matters(culprit: Culprit) -> bool:
        is_frequent = culprit.kept_awake > LEAST_BURSTS_SHARE * bursts
        return bool(culprit.wakes or culprit.dry_run_wakes or culprit.remedy or is_frequent or _cost(culprit, ranking))

    return list(filter(matters, ranking.culprits))


def rows(ranking: Ranking, most: int = MOST_ROWS) -> list[list[str]]:
    return [_row(culprit, ranking) for culprit in that_matter(ranking)[:most]]


def wakes(real: int, dry: int) -> str:
    """A cell of the table, which is empty for none."""
    return " + ".join([f"{real:,}"] * bool(real) + [f"{dry:,} dry"] * bool(dry))


def notes(*rankings: Ranking, most: int = MOST_ROWS) -> list[str]:
    """For the table's first `most` rows. Each is said once, however many of the disks it fits."""
    shown = [(ranking, culprit) for ranking in rankings for culprit in that_matter(ranking)[:most]]
    said = list(_gone([pair for pair in shown if pair[1].gone_s], several=len(rankings) > 1))
    if senders := [name for ranking in rankings for name in _possible_wakers(ranking)]:
        said.append(f"A command of {listed(senders, MOST_NAMES)} may be behind a wake whose cause is unknown.")
    for _, culprit in shown:
        if not (culprit.remedy or culprit.gone_s) and (row := programs.go_between(culprit.through or "")):
            said.append(f"To find {row.user}, run `{row.line}`.")
    has_a_remedy = any(culprit.remedy for ranking in rankings for culprit in ranking.culprits)
    if not has_a_remedy and any(ranking.watched_s < DAY_S for ranking, _ in shown):
        said.append(TOO_SOON)
    if any(that_matter(ranking)[most:] for ranking in rankings):
        said.append(f"`spinwise why {'--json' if most == MOST_ROWS else 'DEV'}` lists more programs.")
    if any(_cost(culprit, ranking) for ranking, culprit in shown):
        said.append(METHOD)
    return list(dict.fromkeys(said))


def _possible_wakers(ranking: Ranking) -> list[str]:
    if not any(culprit.wakes for culprit in ranking.culprits if not culprit.named and not culprit.through):
        return []
    return [culprit.name for culprit in ranking.culprits if culprit.polls and not culprit.gone_s]


def _gone(gone: list[tuple[Ranking, Culprit]], several: bool) -> Iterator[str]:
    for name in dict.fromkeys(culprit.name for _, culprit in gone):
        its = [(ranking, culprit) for ranking, culprit in gone if culprit.name == name]
        verb = "woken" if any(culprit.wakes for _, culprit in its) else "used"
        names = [disk_name(ranking.label, ranking.device) for ranking, _ in its]
        disks = listed(names, MOST_NAMES) if several else "the disk"
        since = duration(min(culprit.gone_s or 0.0 for _, culprit in its))
        yield f"{printable(name)} came regularly, but has not {verb} {disks} in the last {since}, so it needs no fix."


def _row(culprit: Culprit, ranking: Ranking) -> list[str]:
    return [
        printable(culprit.name),
        ", ".join(culprit.kinds),
        wakes(culprit.wakes, culprit.dry_run_wakes),
        f"{culprit.kept_awake:,}" if culprit.kept_awake else "",
        "" if culprit.every_s is None else duration(culprit.every_s),
        _cost(culprit, ranking),
    ]


def _cost(culprit: Culprit, ranking: Ranking) -> str:
    least_wh = max(LEAST_COST_SHARE * ranking.figures.used_wh[-1], 0.005)
    if culprit.saved_wh is None or culprit.saved_wh[-1] < least_wh:
        return ""
    return amount(round(wh, 2) for wh in culprit.saved_wh)


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"
