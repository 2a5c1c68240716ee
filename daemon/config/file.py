"""The configuration file. The descriptions here are its manual page."""

import re
import tomllib
import unicodedata
from collections.abc import Collection, Iterator
from functools import reduce
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from spinwise.daemon.config.broker import broker_at
from spinwise.daemon.config.statements import Keys, dotted, line_of, unfinished_line
from spinwise.daemon.host.dirs import DEFAULT_CONFIG
from spinwise.learner.errors import BadInput
from spinwise.learner.settings import LEAST_SLOW_AFTER_S, PROFILES, Power, make_settings

Fault = tuple[Keys, str]  # a key, and what is wrong with it

LARGEST_FILE_BYTES = 1 << 20
_WATTS_KEYS = ("idle_w", "standby_w", "slow_w", "profile")
# The keys that take a word in place of a number, with their least number.
_NO_NUMBER = {"cycles_per_day": (0.0, "unlimited"), "slow_after_s": (LEAST_SLOW_AFTER_S, "never")}
_HOURS = re.compile(r"([01]?\d|2[0-3]):([0-5]\d) *- *([01]?\d|2[0-3]|24(?=:00)):([0-5]\d)")


def minutes_of(hours: str) -> tuple[int, int]:
    """The first minute of the day inside a span such as "18:00-23:30", and the first past it."""
    if not (match := _HOURS.fullmatch(hours.strip())):
        raise ValueError('should look like "18:00-23:30"')
    first_h, first_m, last_h, last_m = map(int, match.groups())
    if (first_h, first_m) == (last_h, last_m):
        raise ValueError('begins where it ends: the whole day is "00:00-24:00"')
    return first_h * 60 + first_m, last_h * 60 + last_m


def _hours(text: str) -> str:
    minutes_of(text)
    return text


def _policy(name: str) -> str:
    from spinwise.learner.policies.registry import make_policy  # this loads numpy, which few callers need

    try:
        make_policy(name)
    except BadInput as error:
        raise ValueError(str(error)) from None
    return name


def _broker(url: str) -> str:
    broker_at(url)
    return url


def _absolute(path: str) -> str:
    if not path.startswith("/") or path.endswith("/") or "\0" in path:
        raise ValueError("should be the whole path of a file, beginning with /")
    return path


File = Annotated[str, AfterValidator(_absolute)]
Amount = Annotated[float, Field(ge=0, le=1e9)]
Positive = Annotated[float, Field(ge=0.001, le=1e9)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False, defer_build=True)


class Tuning(Section):
    """Keys that may differ by disk and by power source."""

    policy: Annotated[str, AfterValidator(_policy)] | None = Field(
        default=None, description='How timeouts are chosen: "auto" (the default), "share", "fixed:SECONDS" or "never".'
    )
    profile: Literal["laptop", "green", "server", "desktop"] | None = Field(
        default=None,
        description='Where the figures below come from. By default "laptop" for a laptop\'s 2.5-inch disk, "green" for '
        'a 3.5-inch disk of under 6,000 rpm, "server" for one of 7,200 rpm that parks its heads by a timer, and '
        '"desktop" for any other.',
    )
    idle_w: Positive | None = Field(default=None, description="Watts while the disk spins and does nothing.")
    standby_w: Amount | None = Field(default=None, description="Watts while it is stopped.")
    slow_w: Positive | None = Field(
        default=None, description="Watts at low RPM. By default 57% of the way from standby_w to idle_w."
    )
    speed_up_j: Amount | None = Field(default=None, description="The energy of regaining speed from low RPM.")
    speed_up_s: Amount | None = Field(
        default=None, description="How long a request waits for that. By default what the disk states, or 3.2."
    )
    break_even_s: Positive | None = Field(
        default=None, description="The energy of one stop and start, divided by (idle_w - standby_w)."
    )
    min_timeout_s: Amount | None = Field(
        default=None,
        description="The disk is never stopped sooner after a request. The default is 180, or 5 for a laptop's disk "
        "on battery.",
    )
    cycles_per_day: Amount | Literal["unlimited"] | None = Field(
        default=None,
        description='The wear budget: stops a day, or "unlimited". Below 1 the disk is never stopped. By default '
        "24, or 100 for a laptop's disk on battery, and less if five years of that would take the disk past its "
        "rating. In a disk's own table it holds even for a worn disk.",
    )
    slow_after_s: Annotated[float, Field(ge=LEAST_SLOW_AFTER_S, le=1e9)] | Literal["never"] | None = Field(
        default=None,
        description='How long after a request a disk that has a low-RPM state (idle_c) is slowed, or "never". By '
        "default 600, or the disk's own default timer for that state if that is longer. Under the policies fixed and "
        "never, a disk is slowed only if this is set.",
    )
    rated_cycles: Annotated[int, Field(ge=1, le=1_000_000_000)] | None = Field(
        default=None,
        description="The starts or head loads that the disk is rated for, whichever is less. It takes the place of "
        "the rating that the disk states, or else the profile's.",
    )
    spin_up_s: Amount | None = Field(default=None, description="How long a request waits for the disk to start.")
    wait_cost: Amount | None = Field(
        default=None,
        description="How much you mind waiting: the seconds of spinning that are worth paying to avoid one second "
        f"of waiting for a spin-up. The default is {PROFILES['desktop'].wait_cost:g}, or "
        f"{PROFILES['laptop'].wait_cost:g} for a laptop's disk. 0 minimises energy alone.",
    )
    awake_hours: list[Annotated[str, AfterValidator(_hours)]] | None = Field(
        default=None,
        description='Local times between which the disk is woken and kept spinning, such as ["18:00-23:30"].',
    )


class DiskSection(Tuning):
    """Keys for one disk or, at the top of the file, for all."""

    manage: bool | None = Field(
        default=None,
        description="false leaves the disk alone. In a disk's own table, true takes it even if it does not look "
        "like a hard disk.",
    )
    command: Literal["auto", "ata", "scsi"] | None = Field(
        default=None,
        description='How the disk is stopped. "auto" (the default) uses hdparm, and a SCSI command if the disk rejects '
        "that. A SCSI stop is only ever sent to a disk that will start again.",
    )
    verify: bool | None = Field(
        default=None,
        description="false never asks the disk whether it spins, and takes each stop on trust. For a bridge that "
        "answers wrongly, or wakes the disk when asked.",
    )
    self_test_check: bool | None = Field(
        default=None, description="false never asks the disk whether a self-test runs, so a stop may abort one."
    )
    keep_listings: bool | None = Field(
        default=None,
        description="true keeps the folders of the disk's ext2, ext3 and ext4 file systems in memory, so that listing "
        "them wakes no disk. They have to be mounted noatime. It takes about 256 bytes a file and 4 KiB a folder.",
    )
    battery: Tuning | None = Field(default=None, description="Keys that apply on battery.")
    mains: Tuning | None = Field(
        default=None, description="Keys that apply on mains, and on a machine with no battery."
    )


class GroupSection(Section):
    """Disks that sleep and wake together. md, btrfs and ZFS members are found without one."""

    disks: list[str] = Field(min_length=2, description="The members, named as for a disk's table.")


class EventsSection(Section):
    """What spinwise-events.service passes on. It also runs the hooks, which need no setting."""

    mqtt: Annotated[str, AfterValidator(_broker)] | None = Field(
        default=None,
        description='The broker that is told of each disk: "mqtt://HOST:PORT", or "mqtts://HOST:PORT" for TLS. Its '
        "user name and password are the two lines of mqtt-login, beside this file, which only root may read.",
    )
    mqtt_ca: File | None = Field(
        default=None,
        description="A PEM file of the authority that signed the broker's certificate. By default, any "
        "that the system trusts.",
    )
    metrics_file: File | None = Field(
        default=None,
        description="A file that is kept filled with the metrics, for node_exporter's textfile collector, such as "
        '"/run/node_exporter/spinwise.prom". It is never written to a hard disk.',
    )
    programs: bool = Field(
        default=False,
        description="true also gives the broker and the metrics file the names of the programs that wake the disks.",
    )


class Config(DiskSection):
    trace: bool = Field(default=True, description="false leaves programs' names out of all that is recorded.")
    wake_at_once: int = Field(
        default=4, ge=1, le=1000, description="The most members of an array that spin up at the same time."
    )
    listings_limit_mb: Annotated[int, Field(ge=1, le=1_000_000_000)] | None = Field(
        default=None,
        description="The most memory that keep_listings takes for all disks together, in megabytes. By default a "
        "tenth of the machine's memory, and never more than half. A file system that does not fit is left out.",
    )
    disk: dict[str, DiskSection] = Field(
        default={},
        description="A table for each disk, named by a link in /dev/disk/by-id, a serial number or a WWN, or by what "
        "lies on it: a mount point, a partition, LABEL= or UUID=, or an md, LVM, LUKS, btrfs or ZFS name.",
    )
    group: dict[str, GroupSection] = Field(default={}, description="A table for each group, under any name.")
    events: EventsSection = Field(default_factory=EventsSection, description="A table of the keys under EVENTS.")

    @property
    def disk_names(self) -> list[str]:
        return [*self.disk, *(name for group in self.group.values() for name in group.disks)]

    def sections_of(self, names: Collection[str]) -> list[DiskSection]:
        return [table for name, table in self.disk.items() if name in names]

    def keys_for(self, names: Collection[str], power: Power) -> dict[str, Any]:
        """The keys that are set for the disk with these names. The disk's own tables beat the top of the file."""
        keys: dict[str, Any] = {}
        for table in (self, *self.sections_of(names)):
            for layer in filter(None, (table, table.battery if power == "battery" else table.mains)):
                keys |= {key: getattr(layer, key) for key in layer.model_fields_set & _DISK_KEYS}
        return keys | {key: None for key, (_, word) in _NO_NUMBER.items() if keys.get(key) == word}


_DISK_KEYS = DiskSection.model_fields.keys() - {"battery", "mains"}


def load_config(path: Path | None) -> Config:
    """Without a path, the default file if there is one. The file's own keys beat those of its drop-ins."""
    paths = sorted(drop_in_folder(path or DEFAULT_CONFIG).glob("[!.]*.toml"))
    if path is not None or DEFAULT_CONFIG.exists():
        paths.append(path or DEFAULT_CONFIG)
    configs = [parse_config(read_settings(each), each) for each in paths]
    if len(configs) < 2:
        return configs[0] if configs else Config.model_construct()
    config = Config.model_validate(reduce(_merged, (each.model_dump(exclude_unset=True) for each in configs)))
    if fault := next(_watts_faults(config), None):
        raise BadInput(f"{paths[-1]}: together with the files in {paths[0].parent}: {dotted(fault[0])}: {fault[1]}")
    return config


def drop_in_folder(path: Path) -> Path:
    """Where more settings may lie, such as those that `doctor --fix` writes: spinwise.conf.d for spinwise.toml."""
    return path.parent / f"{path.stem}.conf.d"


def _merged(weaker: dict[str, Any], stronger: dict[str, Any]) -> dict[str, Any]:
    tables = [key for key in weaker.keys() & stronger.keys() if isinstance(weaker[key], dict)]
    return weaker | stronger | {key: _merged(weaker[key], stronger[key]) for key in tables}


def read_settings(path: Path) -> str:
    """The text of a small file, with its line ends as they are."""
    try:
        with path.open("rb") as file:
            content = file.read(LARGEST_FILE_BYTES + 1)
        if len(content) > LARGEST_FILE_BYTES:
            raise BadInput(f"{path}: larger than 1 MiB, the limit for settings")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{path}: line {line}: not UTF-8 text: save it as UTF-8") from None


def parse_config(text: str, path: Path) -> Config:
    """`path` is only for the messages, each of which names its line."""
    text = re.sub(r"\r\n?", "\n", text)
    try:
        config = Config.model_validate(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{path}: {_explain_syntax(error, text)}") from None
    except RecursionError:
        raise BadInput(f"{path}: its brackets are nested too deeply") from None
    except ValidationError as error:
        fault: Fault | None = _explain(error)
    except ValueError:  # Python reads no whole number of thousands of digits
        line = text.count("\n", 0, max(re.finditer(r"[\d_]+", text), key=lambda run: len(run[0])).start()) + 1
        raise BadInput(f"{path}: line {line}: its number is far too long") from None
    else:
        fault = next(_watts_faults(config), None)
    if fault:
        keys, cause = fault
        raise BadInput(f"{path}: line {line_of(keys, text)}: {dotted(keys)}: {cause}")
    return config


def _watts_faults(config: Config) -> Iterator[Fault]:
    """Any profile may turn out to be a disk's, so the watts have to make sense with each."""
    powers: tuple[Power, ...] = ("battery", "mains")
    for name, power, profile in product(("", *config.disk), powers, PROFILES):
        keys: dict[str, Any] = {"profile": profile} | config.keys_for([name], power)
        try:
            make_settings(**{key: keys[key] for key in keys.keys() & _WATTS_KEYS})
        except BadInput as error:
            own: list[tuple[Keys, DiskSection]] = [(("disk", name), config.disk[name])] if name else []
            strongest_first = (
                (*above, *below, key)
                for above, table in (*own, ((), config))
                for below, layer in (((power,), getattr(table, power)), ((), table))
                for key in _WATTS_KEYS
                if layer and key in layer.model_fields_set
            )
            yield next(strongest_first), f"{error}: set them together, or set profile"


def _explain_syntax(error: tomllib.TOMLDecodeError, text: str) -> str:
    cause, _, place = str(error).rpartition(" (at ")
    if not (numbers := re.findall(r"\d+", place)):
        return f"line {unfinished_line(text)}: not valid TOML: {cause}, at the end of the file"
    line, column = map(int, numbers)
    # A no-break space or a curly quote, pasted from a web page, looks right in an editor.
    found = text.split("\n")[line - 1][column - 1 : column]
    odd = "" if found.isascii() else f" (found a {unicodedata.name(found, 'stray character').lower()})"
    return f"line {line}: not valid TOML at column {column}: {cause}{odd}"


def _explain(error: ValidationError) -> Fault:
    first = error.errors()[0]
    # For a union, pydantic adds the name of the type that was tried to the key. That means nothing to the user.
    keys = tuple(key for key in first["loc"] if isinstance(key, str) and not key.startswith("constrained-"))
    if first["type"] == "extra_forbidden":
        cause = "unknown key"
    elif first["type"] == "missing":
        cause = "missing"
    elif keys[-1] in _NO_NUMBER:
        least, word = _NO_NUMBER[keys[-1]]
        cause = f'should be a number from {least:g} to 1,000,000,000, or "{word}"{_found(first["input"])}'
    else:
        words = "should be a table" if first["type"] in ("model_type", "dict_type") else first["msg"]
        cause = f"{words.removeprefix('Value error, ').removeprefix('Input ')}{_found(first['input'])}"
    return keys, cause


def _found(value: object) -> str:
    """A value for the end of a message, unless it is too long to read, or a URL with a password."""
    try:
        shown = repr(value)
    except ValueError:  # thousands of digits, written in hexadecimal
        return ""
    return "" if len(shown) > 80 or "@" in shown else f" (found {shown})"
