"""What a removal says of the lines that still call spinwise."""

import subprocess
from pathlib import Path

from spinwise.admin.fixes import applied
from spinwise.admin.fixes.fix import Fix

SCRIPT = Path(__file__).parents[2] / "admin/callers.sh"
WAIT = "[Service]\nExecCondition=-+spinwise when-awake /srv -- true\n"
CALLS = {
    "etc/crontab": "0 3 * * * root cd /x; /opt/pipx/venvs/spinwise/bin/spinwise when-awake /srv -- job",
    "etc/cron.d/backup": "0 3 * * * root '/opt/spin wise/bin/spinwise' hold --all -- job",
    "etc/cron.d/spinwise": "0 3 * * * root spinwise when-awake /srv -- job",
    "etc/cron.daily/du": "spinwise is-awake /srv && du /srv",
    "var/spool/cron/crontabs/alice": "WAIT=/usr/local/bin/spinwise",
    "var/spool/cron/bob": "@daily spinwise\twhen-awake /srv/média -- job",
    "etc/systemd/system/a.service.d/override.conf": 'ExecStart="/opt/spinwise/bin/spinwise" hold /srv -- job',
    "home/alice/.config/systemd/user/b.service": "ExecCondition=-+spinwise when-awake /srv -- true",
    "usr/local/sbin/backup": "exec spinwise hold /srv -- job",
}
NO_CALLS = """  # spinwise hold /srv -- job
Description=Run when spinwise says so
After=spinwise.service
0 3 * * * spinwise /bin/job
cp /var/lib/spinwise/log.db /srv
"""


def printed(root):
    return subprocess.check_output(["sh", SCRIPT, root], text=True)


def test_each_line_that_calls_it_is_named_and_kept(tmp_path):
    assert printed(tmp_path) == ""
    for name, line in CALLS.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{NO_CALLS}{line}\n")
    named = [line.strip() for line in printed(tmp_path).splitlines() if line.startswith("    ")]
    assert sorted(named) == sorted(
        f"{tmp_path / name}, line 6: {line}".replace("\t", " ") for name, line in CALLS.items()
    )
    assert all(line in (tmp_path / name).read_text() for name, line in CALLS.items())


def test_only_its_own_unedited_fixes_that_call_it_are_undone(tmp_path):
    units = tmp_path / "etc/systemd/system"
    waits, edited, other = (units / f"{name}.service.d/spinwise.conf" for name in ("it's", "edited", "other"))
    for path, text in {waits: WAIT, edited: WAIT, other: "[Service]\nNice=5\n"}.items():
        applied.apply(Fix("", (), "", "", "", {str(path): text}), tmp_path / "etc/spinwise/fixes")
    edited.write_text(WAIT + "Nice=5\n")
    assert f"{edited}, line 2" in printed(tmp_path)
    assert [path.exists() for path in (waits, edited, other)] == [False, True, True]
