"""Imports run one way, and the core stays pure."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
MAY_IMPORT = {
    "learner": set(),
    "analysis": {"learner"},
    "daemon": {"learner"},
    "admin": {"daemon", "learner", "systemd"},
}
IMPURE = {"os", "sys", "time", "datetime", "pathlib", "io", "subprocess", "logging", "socket", "sqlite3", "threading"}


def imports_of(folder):
    for path in [ROOT / folder] if folder.endswith(".py") else (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".") for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import"
                yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_run_one_way(folder):
    assert {parts[1] for parts in imports_of(folder) if parts[0] == "spinwise"} <= {folder, *MAY_IMPORT[folder]}


def test_the_parts_of_the_daemon_form_no_cycle():
    parts = {path.relative_to(ROOT / "daemon").parts[0] for path in (ROOT / "daemon").rglob("*.py")} - {"__init__.py"}
    assert parts == {"core", "protocols", "host", "tracing", "log", "saving", "config", "ipc", "demo"} | {
        f"{name}.py" for name in ("loop", "roster", "docks", "sending", "quirks", "veto")
    }
    needs = {}
    for part in parts:
        used = {words[2] for words in imports_of(f"daemon/{part}") if words[:2] == ["spinwise", "daemon"]}
        needs[part.removesuffix(".py")] = used - {part}
    graphlib.TopologicalSorter(needs).prepare()
    assert "core" not in needs["log"]


@pytest.mark.parametrize("folder", ["core", "protocols"])
def test_the_core_is_pure(folder):
    imported = list(imports_of(f"daemon/{folder}"))
    assert imported
    assert not {parts[0] for parts in imported} & IMPURE
    assert not {word for parts in imported for word in parts} & {"linux", "store", "spool", "Host", "Port", "Tracer"}


def test_each_field_of_the_service_is_written_only_in_the_file_that_declares_it():
    strays = []
    for path in (ROOT / "daemon").rglob("*.py"):
        nodes = [] if {"simulated", "demo"} & set(path.parts) else list(ast.walk(ast.parse(path.read_text())))
        classes = [node for node in nodes if isinstance(node, ast.ClassDef)]
        own = {field.target.id for each in classes for field in each.body if isinstance(field, ast.AnnAssign)}
        for node in nodes:
            written = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
            # The first is sqlite3's, and the second is declared by the interface for a host to write.
            if written and ast.unparse(node.value) != "self" and node.attr not in {"row_factory", "withdrawn", *own}:
                strays.append(f"{path.name}: {ast.unparse(node)}")
    assert strays == []


def test_only_the_table_and_the_questions_beside_it_know_the_power_states():
    state = ["spinwise", "daemon", "core", "power", "State"]
    paths = [str(path.relative_to(ROOT)) for path in (ROOT / "daemon").rglob("*.py")]
    assert {path for path in paths if state in imports_of(path)} == {
        "daemon/core/evidence.py",
        "daemon/core/questions.py",
    }


def test_the_learner_has_no_clock_file_process_or_logger():
    assert not {parts[0] for parts in imports_of("learner")} & IMPURE


def test_the_service_imports_only_what_it_needs():
    code = "import sys, spinwise.cli.main, spinwise.cli.run; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert {"spinwise.daemon.loop", "psutil"} <= loaded
    assert not loaded & {"rich", "matplotlib", "jinja2", "prometheus_client", "spinwise.analysis"}
