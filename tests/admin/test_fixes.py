"""Applying a fix and taking it back, on files in a folder of the test's own."""

import io
from dataclasses import replace
from functools import partial

import pytest
from made_up_root import SDA, Root

from spinwise.admin.fixes import applied
from spinwise.admin.fixes.fix import Fix
from spinwise.analysis.advice.advice import Advice
from spinwise.cli import doctor
from spinwise.learner.errors import BadInput


@pytest.fixture
def records(tmp_path):
    return tmp_path / "fixes"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "it's $(touch ran) \\n.service.d" / "spinwise.conf"


@pytest.fixture
def fix(path):
    return Fix("Let it wait.", ("SER-1",), "job.service", "Much.", "Little.", {str(path): "[Service]\n"}, [["true"]])


def test_a_fix_is_remembered_and_its_undoing_leaves_nothing(tmp_path, records, path, fix, monkeypatch):
    monkeypatch.chdir(tmp_path)
    applied.apply(fix, records)
    assert path.read_text() == f"{applied.MARK}[Service]\n"
    [known] = applied.in_force(records)
    assert (known.concerns, known.disks) == ("job.service", ["SER-1"])
    assert applied.is_applied(fix)
    assert applied.undo(known) == [f"Removed {path}"]
    assert list(tmp_path.iterdir()) == []


def test_a_later_fix_replaces_an_earlier_one(records, path, fix):
    applied.apply(fix, records)
    applied.apply(replace(fix, files={str(path): "new\n"}), records)
    assert (len(applied.in_force(records)), path.read_text().split()[-1]) == (1, "new")


def test_a_file_that_the_owner_has_edited_is_neither_replaced_nor_removed(records, path, fix):
    applied.apply(fix, records)
    path.write_text("mine")
    with pytest.raises(BadInput, match="edited"):
        applied.apply(fix, records)
    assert "Kept" in applied.undo(*applied.in_force(records))[0]
    with pytest.raises(BadInput, match="did not write"):
        applied.apply(fix, records)
    assert (path.read_text(), applied.recorded(records)) == ("mine", [])


def test_a_fix_whose_command_fails_is_taken_back(tmp_path, records, fix):
    with pytest.raises(BadInput, match="`false` failed"):
        applied.apply(replace(fix, commands=[["false"]]), records)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("yes", "typed", "optional", "written"),
    [
        (False, "y\n", True, True),
        (False, "\n", False, False),
        (False, "", False, False),
        (True, "", False, True),
        (True, "y\n", True, False),
    ],
)
def test_each_file_is_shown_and_written_only_with_consent(
    records, path, fix, monkeypatch, capsys, yes, typed, optional, written
):
    monkeypatch.setattr(applied, "apply", partial(applied.apply, records=records))
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    agenda = [Advice("job.service", "program", "", "")]
    assert doctor._fix(agenda, lambda advice: replace(fix, optional=optional), yes) == 0
    printed = capsys.readouterr().out
    assert all(part in printed for part in (str(path), "| [Service]", "Saves: Much.", "Costs: Little."))
    assert path.exists() == written


@pytest.mark.parametrize("has_tlp", [False, True])
def test_a_laptop_is_offered_longer_write_back_and_told_the_risk(tmp_path, has_tlp):
    root = Root(tmp_path)
    root.under |= {"/": {SDA.device}, "/home": {SDA.device}}
    mounts = ("/dev/sda1 / ext4", "/dev/sda2 /home btrfs", "/dev/sda2 /home/bound btrfs", "/dev/nvme0n1 /fast ext4")
    root.write("/proc/self/mounts", "".join(f"{mount} rw,noatime 0 0\n" for mount in mounts))
    root.install(*["tlp"] * has_tlp)
    assert root.findings() == []
    root.add_battery()
    finding = root.finds((SDA.device,), "hardly ever sleeps", "on battery", serious=False)
    assert finding.optional
    assert "loses up to 20 minutes" in finding.terms.costs
    written = "".join(finding.files.values())
    assert "ExecStart=/etc/spinwise/write-back / /home\n" in written
    assert "MAX_LOST_WORK_SECS" not in written  # which from TLP 1.9 goes by the profile, and not by the supply
    root.follow(finding)
    assert root.findings() == []
    root.write("/etc/tlp.d/90-spinwise-write-back.conf", "MAX_LOST_WORK_SECS_ON_BAT=600\n")
    assert root.finds((SDA.device,), "on mains too", "Replace that fix").files == finding.files
