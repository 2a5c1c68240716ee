"""`spinwise bestshift`."""

from datetime import datetime, tzinfo
from pathlib import Path
from typing import Any

import click
import numpy as np

from spinwise.analysis.bestshift.study import (
    MOST_SEGMENTS,
    SEGMENTS,
    TERMS,
    Entrant,
    Segment,
    Study,
    default_timeouts,
    gaps_alternate,
)
from spinwise.analysis.bestshift.variants import LEADER_STARTS, follow_the_leader
from spinwise.analysis.bestshift.verdict import Verdict
from spinwise.analysis.report.days import display_zone
from spinwise.analysis.subject import Subject
from spinwise.cli.options import Flags, Number, dirs_options, json_option, policy_options
from spinwise.cli.subject import Origin, load_subject, plot_option, subject_options
from spinwise.cli.terminal import progress, say, show_json, show_table
from spinwise.daemon.host.dirs import Dirs
from spinwise.learner.energy import SHORTEST_IDLE_S, Floats
from spinwise.learner.policies.registry import POLICIES, make_policy
from spinwise.learner.text import amount, duration

ALTERNATING = (
    "Short and long idle periods alternate, so the verdict and the policies were judged as with --random-pairs. "
    "The held-out curves were not."
)
SHOWN_SEGMENTS = (1, 2, 3, 5, 10, 20, 50, 100, 200, 500, 1000, 2000)


def _timeouts(ctx: click.Context, param: click.Parameter, text: str | None) -> Floats | None:
    return None if text is None else np.array([Number().convert(word, param, ctx) for word in text.split(",")])


@click.command("bestshift")
@subject_options
@click.option(
    "--timeouts",
    "timeouts_s",
    metavar="S,S,...",
    callback=_timeouts,
    help="The timeouts to choose among. The default is 50 from 1 to 600 s.",
)
@click.option(
    "--max-segments",
    "most",
    type=click.IntRange(1, MOST_SEGMENTS),
    default=SEGMENTS,
    show_default=True,
    metavar="K",
    help="Where the curves end.",
)
@click.option("--split", type=click.IntRange(1), metavar="K", help="List the best split into at most K segments.")
@click.option("--random-pairs", is_flag=True, help="Let a coin pick which of each pair is held out.")
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="For the shuffle and the coin.")
@click.option("--follow-the-leader", "leader", is_flag=True, help="Add a curve whose segments must learn.")
@click.option(
    "--shift-cost",
    type=Number(),
    metavar="N",
    help="Add a curve on which a shift costs N spinning seconds for each second between its two timeouts.",
)
@click.option("--also", metavar="POLICY", multiple=True, help="A further policy to judge. It may be repeated.")
@click.option("--curves-only", is_flag=True, help="Judge no policy.")
@plot_option
@json_option
@policy_options("all")
@dirs_options
def command(
    origin: Origin,
    timeouts_s: Floats | None,
    most: int,
    split: int | None,
    random_pairs: bool,
    seed: int,
    leader: bool,
    shift_cost: float | None,
    also: tuple[str, ...],
    curves_only: bool,
    plot: Path | None,
    as_json: bool,
    flags: Flags,
    dirs: Dirs,
) -> None:
    """Show whether a disk's workload shifts, and whether the learner follows it.

    For each k, it finds the split of the idle periods into at most k segments, each with its own timeout, that uses
    the least energy. Shuffled and held-out curves tell real shifts from chance. Policies are replayed on the curves'
    terms: no budget, and no minimum but the shortest timeout, unless flags set them. TRACE is as for `replay`.

    \b
    Examples:
      spinwise bestshift trace.csv --plot curves.svg
      spinwise bestshift --disk /dev/sdb --split 5
      spinwise bestshift trace.csv --also share --also fixed:60
      spinwise bestshift trace.csv --timeouts 1,2,5 --curves-only --json
    """
    if split and split > most:
        raise click.UsageError(f"--split {split} is more than --max-segments, which is {most}")
    if curves_only and also:
        raise click.UsageError("--curves-only judges no policy: drop it, or --also")
    for name in also:
        make_policy(name)
    everyone = flags.get("policy") == "all"
    if everyone:
        del flags["policy"]
    origin.protect(plot, dirs)
    subject = load_subject(origin, dirs, flags)
    policies = [] if curves_only else [subject.settings.policy, *also, *(POLICIES if everyone else ())]
    if timeouts_s is None:
        timeouts_s = default_timeouts(subject.trace, flags.get("min_timeout_s", SHORTEST_IDLE_S))
    variants = {}
    with progress("Finding the best splits") as advance:
        study = Study.of(subject.trace, subject.settings, timeouts_s, most, seed, random_pairs or None, advance)
    if leader:
        with progress("Following the leader") as advance:
            variants["follow_the_leader"] = follow_the_leader(study.loss.whole(), most, progress=advance)
    if shift_cost is not None:
        with progress("Charging for shifts") as advance:
            variants["shift_cost"] = study.with_shift_cost(shift_cost, advance)
    with progress("Replaying") as advance:
        entrants = study.entrants(list(dict.fromkeys(policies)), flags, advance)
    if entrants and subject.history is not None:
        entrants.insert(1, study.logged(subject.history.periods.only_finished()))
    verdict = Verdict.of(study)
    if plot:
        from spinwise.analysis.bestshift.plot import write_plot

        with progress("Drawing"):
            write_plot(plot, verdict, entrants, variants)
    if as_json:
        shown = _as_json(verdict, entrants, variants, split or verdict.segments)
        if gaps_alternate(subject.trace) and not random_pairs:  # programs rely on the pairing of these lists
            in_order = Study.of(subject.trace, subject.settings, timeouts_s, most, seed, random_pairs=False)
            shown |= {name: values.tolist() for name, values in in_order.curves.by_name.items()}
            shown["caveats"].append(ALTERNATING)
        show_json(shown)
    elif not len(study.loss):
        say(f"{subject.name}: no finished idle period, so nothing to split.")
    else:
        _show_curves(subject.name, verdict, variants)
        if split:
            _show_split(
                study.segments(split), display_zone(origin.options.time_zone, logged=subject.history is not None)
            )
        _show_entrants(verdict, entrants, subject)
        # With many policies the table tells the rest.
        say(" ".join(verdict.sentences(entrants[: 1 + len(also) + (subject.history is not None)])), "bold")


def _as_json(verdict: Verdict, entrants: list[Entrant], variants: dict[str, Floats], split: int) -> dict[str, Any]:
    study = verdict.study
    return {
        "trace": study.trace.name,
        "caveats": list(study.trace.caveats),
        "idle_periods": len(study.loss),
        "break_even_s": study.settings.break_even_s,
        "timeouts_s": study.timeouts_s.tolist(),
        **{key: values.tolist() for key, values in (study.curves.by_name | variants).items()},
        "split": [
            {"idle_period": one.first, "start_s": one.start_s, "timeout_s": one.timeout_s}
            for one in study.segments(split)
        ],
        "policies": [study.figures(entrant) | {"share_of_gain": verdict.taken(entrant)} for entrant in entrants],
        "verdict": {
            "shifts": verdict.shifts,
            "segments": verdict.segments,
            "every_s": verdict.every_s,
            "gain_s": verdict.gain_s,
            "text": " ".join(verdict.sentences(entrants)),
        },
    }


def _show_curves(name: str, verdict: Verdict, variants: dict[str, Floats]) -> None:
    study, trace = verdict.study, verdict.study.trace
    most, columns = len(study.curves.curve), study.curves.by_name | variants
    say(f"{name}: {len(study.loss):,} idle periods in {duration(trace.span_s)}", "bold")
    say(
        f"{len(study.timeouts_s)} timeouts from {duration(study.timeouts_s.min())} to "
        f"{duration(study.timeouts_s.max())}, break-even {duration(study.settings.break_even_s)}"
    )
    say()
    show_table(
        [">segments", *(">" + key.replace("_", " ") for key in columns)],
        (
            [str(k), *(f"{values[k - 1]:,.0f}" for values in columns.values())]
            for k in sorted({*(k for k in SHOWN_SEGMENTS if k < most), most, verdict.segments})
        ),
    )
    say()
    say("In spinning seconds above standby, for the idle periods alone.")
    say("Held out: chosen on one of each pair of periods, and charged on the other.")
    if "follow_the_leader" in variants and len(study.loss) > LEADER_STARTS:
        say(f"Follow the leader: a segment may start at {LEADER_STARTS} evenly spaced periods.")
    for caveat in trace.caveats:
        say(caveat)
    say()


def _show_split(segments: list[Segment], zone: tzinfo | None) -> None:
    def when(segment: Segment) -> str:
        if segment.wall_s is None:
            return f"{segment.start_s:,.0f} s"
        return f"{datetime.fromtimestamp(segment.wall_s, zone).astimezone(zone):%Y-%m-%d %H:%M:%S %Z}"

    show_table(
        [">segment", ">starts", ">idle periods", ">timeout"],
        ([str(n), when(one), f"{one.idle_periods:,}", duration(one.timeout_s)] for n, one in enumerate(segments, 1)),
    )
    say()


def _show_entrants(verdict: Verdict, entrants: list[Entrant], subject: Subject) -> None:
    show_table(
        ["", ">all periods", ">held out", ">watt-hours", ">stops a day"],
        (
            [
                row["label"],
                f"{row['energy_s']:,.0f}",
                f"{row['held_out_s']:,.0f}",
                amount(row["watt_hours"]),
                f"{row['stops_per_day']:,.1f}",
            ]
            for row in map(verdict.study.figures, verdict.standings(entrants))
        ),
    )
    say()
    say("Watt-hours are an estimate for the whole trace, standby included.")
    if entrants and any(key in subject.flags for key in TERMS):
        say("The curves know no budget and no price on waiting. The policies keep what the flags set.")
    elif entrants:
        say("The curves know no budget, so the policies are replayed without one too.")
    if entrants and subject.history is not None:
        say("As logged is what the service really did, under its budget and minimum timeout.")
    say()
