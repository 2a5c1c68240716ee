"""The status as Prometheus metrics. The table here is also their manual."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from spinwise.daemon.log.tally import DECLARED, Declaration
from spinwise.learner.text import HEALTH_COUNTS, printable

JOULES_PER_WH = 3600
STATES = ("spinning", "standby", "unknown")


class Series(NamedTuple):
    name: str  # a counter's ends in _total
    meaning: str
    value: Callable[[dict[str, Any]], Any]  # None leaves it out
    label: str = ""  # a further one. The value is then a dict, by that label


def _health(key: str) -> Callable[[dict[str, Any]], Any]:
    return lambda disk: (disk["health"] or {}).get(key)


def _total(declared: Declaration) -> Callable[[dict[str, Any]], Any]:
    """A status that an earlier release left behind may lack it."""
    return lambda disk: disk.get(declared.status or "")


OF_THE_SERVICE = (
    Series("up", "1 while the service runs.", lambda status: status["running"]),
    Series("dry_run", "1 while it only watches.", lambda status: status["dry_run"]),
    Series("service_problems", "Problems with its settings or its log.", lambda status: len(status["problems"])),
)
OF_EACH_DISK = (
    Series("state", "1 for the state that it is in.", lambda d: {each: d["state"] == each for each in STATES}, "state"),
    Series("problem", "1 while it is not being stopped as it should be.", lambda d: bool(d["problem"])),
    Series("budget_left_stops", "Stops that the wear budget allows now.", lambda d: d["budget_left"]),
    Series("timeout_seconds", "The timeout of the present idle period, or else the last.", lambda d: d["timeout_s"]),
    Series("idle_seconds", "Time since the last request, during an idle period.", lambda d: d["idle_s"]),
    Series("slow", "1 while it spins at low RPM.", lambda d: d["slow"]),
    *(Series(each.metric, each.meaning, _total(each)) for each in DECLARED.values() if each.metric),
    Series(
        "saved_joules",
        "Estimated energy saved against never stopping. The bounds differ where the disk's size is unknown.",
        lambda d: {"low": d["saved_wh"][0] * JOULES_PER_WH, "high": d["saved_wh"][1] * JOULES_PER_WH},
        "bound",
    ),
    Series("wakes_total", "Wakes, by who caused them. Only for root and the group.", lambda d: d["wakes"], "program"),
    Series("temperature_celsius", "The temperature, as last read while the disk spun.", _health("temperature_c")),
    Series("smart_passed", "1 if the disk's own verdict on its health was good, as last read.", _health("passed")),
    Series("odometer_starts", "Starts in the disk's life, by its own count.", _health("starts")),
    Series("odometer_head_loads", "Head loads in the disk's life, by its own count.", _health("head_loads")),
    *(
        Series(words.lower().replace(" ", "_"), f"The disk's own count of {words}, as last read.", _health(key))
        for key, words in HEALTH_COUNTS.items()
    ),
    Series("health_age_seconds", "Time since its temperature, verdict and counts were read.", _health("age_s")),
)


def metrics_text(status: dict[str, Any], programs: bool = True) -> str:
    registry = CollectorRegistry()
    registry.register(_Collector(status, programs))
    return generate_latest(registry).decode()


class _Collector(Collector):
    def __init__(self, status: dict[str, Any], programs: bool) -> None:
        self._status, self._programs = status, programs

    def collect(self) -> Iterator[Metric]:
        for series in OF_THE_SERVICE:
            yield GaugeMetricFamily(f"spinwise_{series.name}", series.meaning, series.value(self._status))
        yield from (self._family(series) for series in OF_EACH_DISK if self._programs or series.label != "program")

    def _family(self, series: Series) -> Metric:
        kind = CounterMetricFamily if series.name.endswith("_total") else GaugeMetricFamily
        labels = list(filter(None, ("device", "disk", "label", series.label)))
        family = kind(f"spinwise_{series.name}", series.meaning, labels=labels)
        for disk in self._status["disks"]:
            if (value := series.value(disk)) is not None:
                names = [disk["device"], printable(disk["identity"]), printable(disk["label"])]
                for key, number in value.items() if series.label else [(None, value)]:
                    family.add_metric(names if key is None else [*names, printable(key)], number)
        return family
