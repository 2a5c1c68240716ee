"""Every command that names a disk works in a locale that lacks the letters of its label."""

import os

import pytest
from made_up_logs import history, in_a_row, write_log

ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


@pytest.mark.parametrize("command", ["why", "report", "log", "replay --disk /dev/sdx"])
def test_a_label_is_spelled_out_in_an_ascii_locale(spinwise, tmp_path, command):
    dirs = write_log(tmp_path, history(in_a_row([40, 900] * 5), label="/srv/média"))
    assert r"/srv/m\xe9dia" in spinwise(*command.split(), *dirs, env=os.environ | ASCII).stdout
