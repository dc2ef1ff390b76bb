"""What leaves the checkout: the sdist, the wheel made from it, and the students' bundle."""

import ast
import io
import json
import os
import re
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from importlib.metadata import entry_points, packages_distributions, requires
from pathlib import Path

import pytest
from hatchling.builders.sdist import SdistBuilder
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from todevice.course import bundle, layout
from todevice.launch import inheritance
from todevice.simulator.patches import Patches
from todevice.tutor.checks import truths

ROOT = Path(__file__).resolve().parents[1]
LESSONS = layout.select_lessons(ROOT, appendices=True)
SECRET = re.compile(r"### BEGIN (?:SOLUTION|HIDDEN TESTS)\n(.*?)### END", re.DOTALL)
REVEAL = re.compile(r"\n# .*\ncheck\.reveal\(.*")


def unzipped(content):
    members = {}
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for name in archive.namelist():
            member = archive.read(name)
            members |= unzipped(member) if name.endswith(".zip") else {name: member}
    return members


def text_of(notebook):
    return "\n".join("".join(cell["source"]) for cell in json.loads(notebook)["cells"])


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Each archive's files, by name."""
    folder = tmp_path_factory.mktemp("dist")
    (sdist,) = SdistBuilder(str(ROOT)).build(directory=str(folder))
    with tarfile.open(sdist) as archive:
        sources = {m.name.partition("/")[2]: archive.extractfile(m).read() for m in archive}
    write_all(sources, folder / "sdist")
    (wheel,) = WheelBuilder(str(folder / "sdist")).build(
        directory=str(folder), versions=["standard"]
    )
    bundle.write(ROOT, LESSONS, folder / "all.zip")
    return {
        "sdist": sources,
        "wheel": unzipped(Path(wheel).read_bytes()),
        "bundle": unzipped((folder / "all.zip").read_bytes()),
    }


def write_all(members, folder):
    for name, content in members.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


@pytest.mark.parametrize("kind", ["sdist", "wheel", "bundle"])
def test_it_holds_the_lessons_the_package_and_the_licence(made, kind):
    members = made[kind]
    notebooks = sorted((Path(n).stem, text_of(members[n])) for n in members if n.endswith(".ipynb"))
    wanted = [(each.name, text_of(each.release.read_bytes())) for each in LESSONS]
    if kind == "bundle":
        wanted = [(name, REVEAL.sub("", text)) for name, text in wanted]
    assert notebooks == wanted
    for path in (ROOT / "todevice").rglob("*.*"):
        if path.suffix != ".pyc" and not path.name.startswith("."):
            assert members[path.relative_to(ROOT).as_posix()] == path.read_bytes()
    assert (ROOT / "LICENSE").read_bytes() in members.values()


@pytest.mark.parametrize("kind", ["sdist", "wheel", "bundle"])
def test_it_holds_no_answer(made, kind):
    members = made[kind]
    private = [path.read_bytes() for path in ROOT.glob("tests/exercises/answers/*.yaml")]
    assert private
    assert not set(private) & set(members.values())
    assert not [n for n in members if {"source", "solutions", "tests"} & set(n.split("/"))]
    everything = "\n".join(
        text_of(content) if name.endswith(".ipynb") else content.decode("utf-8", "replace")
        for name, content in members.items()
    )
    sources = "\n".join(text_of(lesson.source.read_bytes()) for lesson in LESSONS)
    taught = SECRET.sub("", sources)  # a short answer may also be a line of a demonstration
    secrets = {block.strip() for block in SECRET.findall(sources)}
    secrets = {block for block in secrets if "\n" in block and block not in taught}
    assert len(secrets) > 50
    assert [block for block in secrets if block in everything] == []


@pytest.mark.parametrize("kind", ["sdist", "wheel", "bundle"])
def test_it_holds_nothing_of_a_secret_catalogue(made, kind):
    shipped = b"\n".join(content for name, content in made[kind].items() if name.endswith(".po"))
    assert b"Further reading" in shipped
    secret = "\n".join(path.read_text("utf-8") for path in ROOT.glob("solutions/locale/*/*.po"))
    reasons = re.findall(r"#\. the reason why .*\n(msgid .{40,})", secret)
    assert len(reasons) > 50
    assert [each for each in reasons if each.encode() in shipped] == []


def test_the_bundle_tells_the_truth_about_no_prediction(made):
    given = "\n".join(text_of(lesson.release.read_bytes()) for lesson in LESSONS)
    encoded = re.findall(r'check\.reveal\("\w+", "(.+)"\)', given)
    assert len(encoded) >= 20
    everything = "\n".join(
        text_of(content) if name.endswith(".ipynb") else content.decode("utf-8", "replace")
        for name, content in made["bundle"].items()
    )
    lines = [f"{each.name} = {each.value}  #" for text in encoded for each in truths.decode(text)]
    assert [secret for secret in encoded + lines if secret in everything] == []


def test_the_bundle_has_the_students_pages_and_any_that_a_lesson_names(made):
    lessons = "\n".join(text_of(lesson.release.read_bytes()) for lesson in LESSONS)
    pages = set(re.findall(r"docs/[\w-]+\.md", lessons))
    pages |= {"docs/students.md", "docs/cheat-sheet.md", "docs/troubleshooting.md"}
    assert pages <= made["bundle"].keys()


def test_the_bundle_has_the_whole_package(made):
    package = {name for name in made["sdist"] if "todevice/" in name}
    wanted = {name[name.index("todevice/") :] for name in package}
    assert wanted == {name for name in made["bundle"] if name.startswith("todevice/")}


def test_an_installed_wheel_works_from_an_empty_folder_without_nbgrader(made, tmp_path):
    write_all(made["wheel"], tmp_path / "site")
    (tmp_path / "empty").mkdir()
    code = """if True:
        import os, sys
        sys.modules["nbgrader"] = None
        from todevice.cli import main
        assert main(["lab", "--copy-only"]) == main(["progress"]) == 0
        os.chdir("work/01-devices")
        assert main(["progress"]) == 0
    """
    printed = subprocess.check_output(
        [sys.executable, "-Xutf8", "-c", code],
        cwd=tmp_path / "empty",
        env={**os.environ, "PYTHONPATH": str(tmp_path / "site")},
        encoding="utf-8",
    )
    assert layout.notebook_names(tmp_path / "empty/work") == [lesson.name for lesson in LESSONS]
    for page in ("cheat-sheet", "troubleshooting"):  # where a lesson's links lead in JupyterLab
        assert (tmp_path / f"empty/work/docs/{page}.md").is_file()
    assert len(re.findall("05-resnet18 +not started", printed)) == 2


def with_what_they_require(names):
    found = set()
    for name in names:
        needs = [Requirement(line) for line in requires(name) or ()]
        always = [each.name for each in needs if not each.marker or each.marker.evaluate()]
        found |= {canonicalize_name(name), *with_what_they_require(always)}
    return found


def test_the_install_without_jupyter_runs_scripts_and_registers_the_plugin(made, tmp_path):
    manual = (ROOT / "docs/install.md").read_text(encoding="utf-8")
    listed = re.search(r"pip install (.+)\npip install --no-deps \.", manual)[1].split()
    others = [each for each in entry_points(group="pytest11") if "todevice" not in each.name]
    present = with_what_they_require([*listed, "pytest"]) | {"todevice"}
    absent = [
        module
        for module, owners in packages_distributions().items()
        if present.isdisjoint(map(canonicalize_name, owners))
        and module not in sys.stdlib_module_names
    ]
    assert {"IPython", "nbformat", "matplotlib", "torchvision", "PIL"} <= set(absent)
    words = ["test_it.py", "-Werror::pytest.PytestWarning", *(f"-pno:{p.name}" for p in others)]
    words.append("-rN")  # where CI is set, pytest's closing summary repeats each message whole
    write_all(made["wheel"], tmp_path / "site")
    test = b"import torch\ndef test_it():\n    torch.ones(2, device='cuda') + torch.ones(2)\n"
    write_all({"test_it.py": test, "script.py": test + b"test_it()"}, tmp_path)
    write_all({"sound.py": b"import torch\ntorch.ones(2, device='cuda').sum().item()"}, tmp_path)
    code = f"""if True:
        import sys
        from importlib.machinery import PathFinder
        find = PathFinder.find_spec
        PathFinder.find_spec = classmethod(
            lambda _, name, *rest: None if name in {absent} else find(name, *rest)
        )
        import pytest
        from todevice.cli import main
        assert main(["run", "script.py"]) == main(["lab"]) == main(["progress"]) == 1
        assert main(["audit", "--out", "audit.html", "sound.py"]) == 0
        assert pytest.main([*{words}, "--simulate-gpus=1"]) == pytest.ExitCode.TESTS_FAILED
        assert pytest.main([*{words}, "--simulate-gpus=-1"]) == pytest.ExitCode.USAGE_ERROR
    """
    done = subprocess.run(
        [sys.executable, "-Xutf8", "-c", code],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(tmp_path / "site")},
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("Note from To Device") == done.stderr.count("Note from To Device") == 1
    assert re.findall(r"todevice (\w+): This needs", done.stderr) == ["lab", "progress"]
    assert "--simulate-gpus: gpus must be a whole number" in done.stderr


def test_an_installed_plugin_lets_a_child_pytest_inherit_a_machine(made, tmp_path, monkeypatch):
    test = b"""from todevice import simulate
import torch
def test_it():
    assert torch.cuda.device_count() == 3
"""
    write_all(made["wheel"], tmp_path / "site")
    write_all({"test_it.py": test}, tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    monkeypatch.chdir(tmp_path)
    with Patches() as patches:
        inheritance.pass_on(patches, {"gpus": 3}, explain=True)
        subprocess.run([sys.executable, "-m", "pytest", "test_it.py"], check=True)


def test_a_students_dependencies_cover_a_students_imports():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    declared = {re.match(r"[\w-]+", each)[0].lower() for each in project["dependencies"]}
    declared |= {"ipython", "traitlets", "jupyter_client", "pyzmq"}  # ipykernel is built on them
    declared |= {"jupyter_server", "jupyter_core", "tornado"}  # and JupyterLab on these
    declared |= {"pytest"}  # only pytest imports the plug-in
    building = ("build", "config", "preprocessors", "lint", "marking")
    instructors = ("grading/", "course/site/", *(f"course/{name}.py" for name in building))
    imported = set()
    for path in (ROOT / "todevice").rglob("*.py"):
        if not path.relative_to(ROOT / "todevice").as_posix().startswith(instructors):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Import):
                    imported |= {alias.name for alias in node.names}
                elif isinstance(node, ast.ImportFrom) and not node.level:
                    imported.add(node.module)
    modules = {name.partition(".")[0] for name in imported} - {*sys.stdlib_module_names, "todevice"}
    owners = packages_distributions()
    needed = {owners.get(name, [name])[0].lower().replace("-", "_") for name in modules}
    assert "torch" in needed
    assert needed <= declared
