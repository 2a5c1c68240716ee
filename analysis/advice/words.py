"""The list in words, for the terminal and the page alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from spinwise.analysis.advice.advice import Advice
from spinwise.analysis.figures import Range
from spinwise.learner.text import amount, listed, printable

Money = Callable[[Range], str]  # what some watt-hours cost


@dataclass(frozen=True)
class Entry:
    heading: str
    paragraphs: list[str]
    lines: list[str]  # to type
    costs: str
    serious: bool


def entries(agenda: Sequence[Advice], money: Money | None = None) -> list[Entry]:
    made = []
    for number, advice in enumerate(agenda, 1):
        where = f", on {advice.where}" if advice.where else ""
        heading = f"{number}. {'Problem' if advice.serious else 'Advice'}: {advice.concerns}{where}"
        paragraphs = [f"{advice.what} {saves(advice, money)}".strip(), advice.how]
        if advice.saved_wh and advice.source == "machine":  # its sentences are about the cause, so the fix leads
            paragraphs = [advice.what, f"{saves(advice, money, 'ending that')} {advice.how}"]
        costs = f"Costs: {advice.costs}" if advice.costs else ""
        texts = [printable(text) for text in paragraphs]
        made.append(Entry(printable(heading), texts, [*map(printable, advice.lines)], printable(costs), advice.serious))
    return made


def split(agenda: Sequence[Advice]) -> tuple[list[Advice], str]:
    """What `why` and the report give in full, and a sentence for the end of the list, which no evidence speaks for."""
    rest = [advice for advice in agenda if not advice.seen and not advice.serious]
    names = listed([advice.concerns for advice in rest])
    return list(agenda[: len(agenda) - len(rest)]), names and f"`sudo spinwise doctor` also has advice about: {names}."


def saves(advice: Advice, money: Money | None = None, subject: str = "that") -> str:
    """A sentence, or nothing if the log cannot tell."""
    if advice.saved_wh is None:
        return ""
    if advice.after:
        subject = f"together with the {'fixes' if advice.after[1:] else 'fix'} for {listed(advice.after)}, {subject}"
    subject = subject[0].upper() + subject[1:]
    if advice.saved_wh_a_year is None:
        return f"{subject} would have saved about {amount(advice.saved_wh)} Wh so far."
    yearly = f"{amount(wh / 1000 for wh in advice.saved_wh_a_year)} kWh"
    if money:
        yearly += f" or {money(advice.saved_wh_a_year)}"
    more = advice.more_stops_per_day or 0.0
    stops = f"{abs(more):,.1f} {'more' if more > 0 else 'fewer'} stops a day" if round(more, 1) else "no more stops"
    return f"{subject} would save about {yearly} a year, with {stops}."
