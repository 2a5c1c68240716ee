import re
from importlib.resources import files

import pytest

from spinwise.daemon.config.file import Config, load_config
from spinwise.daemon.config.selection import plan_for, strictest, why_left_alone
from spinwise.daemon.host.interface import DiskInfo
from spinwise.daemon.quirks import Quirks
from spinwise.learner.energy import candidates
from spinwise.learner.errors import BadInput
from spinwise.learner.settings import make_settings

DISK = DiskInfo("/dev/sda", "S1", "1", "ata", names=frozenset(["S1"]), rpm=5400, inches=2.5)


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "spinwise.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(tmp_path / "spinwise.toml")

    return load


def test_the_example_changes_nothing_and_loads_with_every_line_in_force(load):
    text = files("spinwise.systemd").joinpath("spinwise.toml").read_text()
    assert not load(text).model_fields_set
    assert load(re.sub(r"(?m)^#(?=\S)", "", text)).disk["SERIAL2"].rated_cycles == 20_000


def test_a_flag_beats_the_disk_and_the_disk_beats_the_defaults(load):
    config = load(
        "min_timeout_s = 11\nbreak_even_s = 12\ncycles_per_day = 13\n[battery]\nbreak_even_s = 22\nspin_up_s = 1\n"
        '[disk.S1]\ncycles_per_day = "unlimited"\nspin_up_s = 3\n[disk.S1.mains]\nspin_up_s = 4\n'
    )
    for power, expected in (("battery", (7, 22, None, 3)), ("mains", (7, 12, None, 4))):
        s = plan_for(DISK, Quirks(), config, power, {"min_timeout_s": 7}).settings
        assert (s.min_timeout_s, s.break_even_s, s.cycles_per_day, s.spin_up_s) == expected


LARGE = {"inches": 3.5, "rpm": 7200}
PARKS = {"conditions_enabled": True, "idle_b_s": 120.0}
SLOWS = Quirks(has_idle_c=True, **PARKS)


@pytest.mark.parametrize(
    ("facts", "said", "profile", "idle_w", "why"),
    [
        ({}, {}, "laptop", [0.55], "2.5-inch"),
        ({"rpm": 10000}, {}, "desktop", [0.55, 6.98], "server's"),
        ({"bus": "sas"}, PARKS, "desktop", [0.55, 6.98], "server's"),
        ({"inches": 3.5}, PARKS, "green", [3.83], "5,400 rpm"),
        (LARGE, {}, "desktop", [6.98], "no timer"),
        (LARGE, PARKS | {"conditions_enabled": False}, "desktop", [6.98], "no timer"),
        (LARGE, PARKS, "server", [5.38], "by a timer"),
        (LARGE, PARKS | {"helium": True}, "server", [3.83, 5.38], "helium"),
        (LARGE | {"rpm": None}, {}, "desktop", [3.83, 6.98], "its speed"),
        ({"inches": None}, {}, "desktop", [0.55, 6.98], "its size"),
    ],
)
def test_the_profile_follows_the_disk(load, facts, said, profile, idle_w, why):
    plan = plan_for(DiskInfo(**vars(DISK) | facts), Quirks(**said), load(""), "battery", {})
    assert (plan.settings.profile, [one.idle_w for one in candidates(plan.settings)]) == (profile, idle_w)
    assert why in plan.profile_why


@pytest.mark.parametrize("text", ['profile = "green"', "idle_w = 3.83"])
def test_watts_that_the_owner_gives_are_no_range(load, text):
    plan = plan_for(DiskInfo(**vars(DISK) | {"rpm": 10000}), Quirks(), load(text), "battery", {})
    assert [one.idle_w for one in candidates(plan.settings)] == [3.83]


@pytest.mark.parametrize(
    ("text", "said", "after_s"),
    [
        ("", {}, 600),
        ("", {"idle_c_default_s": 240}, 600),
        ("", {"idle_c_default_s": 1800}, 1800),
        ('policy = "never"', {}, None),
        ('policy = "fixed:900"', {}, None),
        ('policy = "never"\nslow_after_s = 240', {"idle_c_default_s": 1800}, 240),
        ('slow_after_s = "never"', {}, None),
        ("slow_after_s = 240", {"has_idle_c": False}, None),
        ("slow_after_s = 240", {"conditions_enabled": False}, None),
    ],
)
def test_only_a_disk_with_the_state_is_slowed_and_unasked_only_by_a_learner(load, text, said, after_s):
    assert plan_for(DISK, SLOWS._replace(**said), load(text), "mains", {}).settings.slow_after_s == after_s


def test_an_array_is_slowed_when_all_its_members_may_be():
    def after_s(*each):
        return strictest(make_settings(slow_after_s=one) for one in each)["slow_after_s"]

    assert (after_s(600, 1800), after_s(600, None)) == (1800, None)


def test_manage_at_the_top_never_forces_a_disk(load):
    virtio = DiskInfo("/dev/vda", "V", "2", "other")
    assert why_left_alone(virtio, Quirks(), load("manage = true"))
    assert why_left_alone(DISK, Quirks(), load("manage = false"))
    assert not why_left_alone(DISK, Quirks(), load("manage = false\n[disk.S1]\nmanage = true"))


def test_a_file_saved_on_windows_reads_the_same(load):
    assert load(b'\xef\xbb\xbfpolicy = "never"\r\n').policy == "never"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# a\npolcy = 1", "line 2: polcy: unknown key"),
        ('verify = true\n[disk."/dev/x"]\nverify = "no"', 'line 3: disk."/dev/x".verify: should be a valid boolean'),
        ("[battery]\nmanage = false", "line 2: battery.manage: unknown key"),
        ("min_timeout_s = -1", "min_timeout_s: should be greater"),
        ("break_even_s = nan", "break_even_s"),
        ("min_timeout_s = true", "min_timeout_s"),
        ('cycles_per_day = "many"', 'cycles_per_day: should be a number from 0 to 1,000,000,000, or "unlimited"'),
        ('policy = "fixed:soon"', "policy: policy 'fixed:soon' needs a number"),
        ('awake_hours = ["9 to 5"]', "awake_hours: should look like"),
        ("idle_w = 1", "idle_w (1) must be more than standby_w"),
        ("slow_after_s = 239", 'slow_after_s: should be a number from 240 to 1,000,000,000, or "never"'),
        ('profile = "server"\nslow_w = 6', "slow_w (6) must lie between"),
        ("disk = 3", "disk: should be a table"),
        ("[group.a]", "group.a.disks: missing"),
        ("policy = auto", "line 1"),
        ('policy = "fixed:1e300"', "needs a number of seconds up to"),
        ('[events]\nmqtt = "http://broker"', "events.mqtt: should look like mqtt://HOST:PORT"),
        ('[events]\nmqtt = "mqtt://broker:99999"', "events.mqtt: should look like mqtt://HOST:PORT"),
        ('[events]\nmetrics_file = "spinwise.prom"', "events.metrics_file: should be the whole path"),
        ("wait_cost =\u00a05", "no-break space"),
        ('policy = "auto"'.encode("utf-16"), "not UTF-8"),
        pytest.param("#" * 2**21, "larger than", id="huge"),
    ],
)
def test_a_bad_file_gets_a_message_that_names_the_key(load, text, message):
    with pytest.raises(BadInput, match=r"spinwise\.toml: .*" + re.escape(message)):
        load(text)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "rest",
    [
        "idle_w = 1  # here",
        "idle_w = 3\nstandby_w = 2\n[disk.a]\nverify = true\n[disk.a.mains]\nstandby_w = 4  # here",
        'awake_hours = [  # here\n"1:00-2:00",\n"soon",\n]',
        'awake_hours = [\n"1:00-2:00", # ] "\n]\n[disk."a]=#"]\nawake_hours = 3  # here',
        'policy = """\nauto"""\n' + "# verify\n" * 200 + "verify = 1  # here",
        "[group.a]  # here\n[group.b]\ndisks = ['a', 'b']",
        "disk.a.verify = true\ndisk.b = {verify = 1}  # here",
        "[[disk]]  # here",
        'awake_hours = ["1:00-2:00",  # here\n\n',
        'policy = """auto  # here\nverify = true\n',
        "verify = true\nverify = true  # here",
        "# caf\xe9  # here",
    ],
)
def test_every_fault_names_its_line(load, rest, newline):
    text = f"trace = true\n\n{rest}"
    line = text.count("\n", 0, text.index("# here")) + 1
    with pytest.raises(BadInput, match=rf"spinwise\.toml: line {line}: "):
        load(text.replace("\n", newline).encode("latin-1"))


def numbers(schema):
    """Each key that takes a number, with that part of its schema."""
    for model in (schema, *schema["$defs"].values()):
        for key, field in model["properties"].items():
            yield from (
                (key, kind) for kind in field.get("anyOf", [field]) if kind.get("type") in ("number", "integer")
            )


def test_every_number_has_a_range():
    found = list(numbers(Config.model_json_schema()))
    assert {"rated_cycles", "wake_at_once", "cycles_per_day"} <= dict(found).keys()
    assert [key for key, kind in found if not {"minimum", "maximum"} <= kind.keys()] == []


@pytest.mark.parametrize("number", ["9" * 401, "9" * 5000, "0x" + "f" * 5000, "1e999", "-1", "nan"], ids=len)
def test_a_number_out_of_range_gets_a_short_message_with_its_line(load, number):
    for key in dict(numbers(Config.model_json_schema())):
        with pytest.raises(BadInput, match=r"spinwise\.toml: line 2: .{10,150}$"):
            load(f"trace = true\n{key} = {number}")


def test_a_password_in_the_brokers_address_is_refused_and_not_repeated(load):
    with pytest.raises(BadInput, match="login file") as refusal:
        load('[events]\nmqtt = "mqtt://me:hunter2@broker"')
    assert "hunter2" not in str(refusal.value)


def test_nothing_starts_with_a_bad_file(spinwise, tmp_path):
    (tmp_path / "c.toml").write_text("polcy = 1")
    dirs = ("--state-dir", tmp_path / "s", "--runtime-dir", tmp_path / "r")
    done = spinwise("run", "--dry-run", "--disk", tmp_path / "none", "--config", tmp_path / "c.toml", *dirs, status=2)
    assert "polcy" in done.stderr
    assert not (tmp_path / "r").exists()


def test_drop_ins_add_keys_and_the_owners_file_beats_them(tmp_path):
    (path := tmp_path / "spinwise.toml").write_text("wait_cost = 5\n[disk.A]\nkeep_listings = false\nidle_w = 7\n")
    (folder := tmp_path / "spinwise.conf.d").mkdir()
    (folder / "a.toml").write_text("[disk.A]\nkeep_listings = true\nverify = false\n[disk.B]\nkeep_listings = true\n")
    (folder / "a.toml.old").write_text("not TOML")
    config = load_config(path)
    assert config.keys_for(["A"], "mains") == {"wait_cost": 5, "keep_listings": False, "idle_w": 7, "verify": False}
    assert config.keys_for(["B"], "mains") == {"wait_cost": 5, "keep_listings": True}

    (folder / "b.toml").write_text("\nkeep_listings = 1\n")
    with pytest.raises(BadInput, match=r"b\.toml: line 2: keep_listings"):
        load_config(path)
