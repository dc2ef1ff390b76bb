"""Imports run in one direction. The source is read, so an import inside a function counts too."""

import ast
import graphlib
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]

# Each part of a package may import only the parts before it.
LAYERS = {
    "todevice": (
        "language simulator tracing tutor launch data course engine grading lab cli "
        "pytest_plugin __main__"
    ),
    "todevice.simulator": (
        "tracebacks lines patches loopback interrupts hardware operators calls api lifecycle runner"
    ),
}
# Only these may import the module, or anything in it.
USERS = {
    "todevice.simulator.api": ("todevice.simulator",),
    "todevice.simulator.calls": ("todevice.simulator",),
    "nbgrader": ("todevice.course", "todevice.engine", "todevice.grading"),
}


def within(module, package):
    return f"{module}.".startswith(f"{package}.")


def imports_of(module, path):
    """Each dotted name that `module` imports, by a statement or by `import_module`."""
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    for node in ast.walk(ast.parse(path.read_bytes())):
        match node:
            case ast.Import(names):
                yield from (each.name for each in names)
            case ast.ImportFrom(origin, names, level):
                base = package.rsplit(".", level - 1)[0] if level else None
                yield from (".".join(filter(None, (base, origin, each.name))) for each in names)
            case ast.Call(function, [ast.Constant(str(name)), *_]):
                if ast.unparse(function).endswith(("import_module", "__import__")):
                    yield name


def faults(root):
    modules = {
        ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (root / "todevice").rglob("*.py")
    }
    graph = {module: set() for module in modules}
    for module, path in modules.items():
        for name in imports_of(module, path):
            target = name if name in modules else name.rpartition(".")[0]
            if target in modules:
                graph[module].add(target)
                yield from against_the_layers(module, target)
                if name.rpartition(".")[2].startswith("_") and name != "todevice.language._":
                    yield f"{module} imports the private {name}"
            for used, users in USERS.items():
                if within(name, used) and not any(within(module, user) for user in users):
                    yield f"{module} may not import {used}"
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        yield f"a cycle: {' <- '.join(error.args[1])}"


def against_the_layers(module, target):
    for package, layers in LAYERS.items():
        if module != package and within(module, package) and within(target, package):
            order = [*layers.split(), ""]  # a package's own __init__ stands on all its parts
            own, used = (name[len(package) + 1 :].partition(".")[0] for name in (module, target))
            if own not in order or used not in order:
                yield f"{module} or {target} has no place in LAYERS"
            elif order.index(used) > order.index(own):
                yield f"{module} may not import {target}"


def test_imports_run_in_one_direction():
    assert sorted(set(faults(ROOT))) == []


@pytest.mark.parametrize(
    ("file", "source", "fault"),
    [
        ("tracing", "def f():\n    from todevice import cli", "may not import todevice.cli"),
        ("tracing", "from . import cli", "may not import todevice.cli"),
        ("tracing", "from todevice import setup", "may not import todevice"),
        ("simulator/hardware", "import todevice.simulator.api", "may not import todevice.sim"),
        ("simulator/api", "import_module('todevice.simulator')", "may not import todevice.sim"),
        ("tracing", "from todevice.simulator.api import install", "may not import todevice.sim"),
        ("tracing", "from nbgrader.api import Gradebook", "may not import nbgrader"),
        ("tracing", "from todevice.simulator import _secret", "private"),
        ("tutor/b", "import todevice.tutor.a", "a cycle"),
        ("new", "import todevice.simulator", "no place"),
    ],
)
def test_a_wrong_import_is_found(tmp_path, file, source, fault):
    def write(name, text=""):
        path = tmp_path / "todevice" / f"{name}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")

    for name in ("__init__", "cli", "simulator/__init__", "simulator/api", "tutor/b"):
        write(name)
    write("tutor/a", "import todevice.tutor.b")
    assert list(faults(tmp_path)) == []
    write(file, source)
    assert any(fault in found for found in faults(tmp_path))


def test_no_two_classes_share_a_name():
    names = Counter(
        node.name
        for path in (ROOT / "todevice").rglob("*.py")
        for node in ast.parse(path.read_bytes()).body
        if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_a_student_loads_nothing_of_the_instructors():
    script = """
import sys, todevice
assert "torch" not in sys.modules
todevice.setup()
from todevice import *
with check.exercise("one"), trace():
    check.equal(1, 1, "one")
print(*sys.modules)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0, done.stderr
    loaded = set(done.stdout.splitlines()[-1].split())
    assert {"todevice.simulator", "todevice.tutor.checks.assertions", "todevice.data"} <= loaded
    assert not loaded & {"nbgrader", "sqlalchemy", "todevice.course", "todevice.grading"}
