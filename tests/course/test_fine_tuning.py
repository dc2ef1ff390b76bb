"""What a build of lesson 14 does not show: a student's own folder, no network, and a real GPU."""

import re

import matplotlib
import matplotlib.pyplot as plt
import pytest

import todevice
from tests.course.toy import ROOT
from tests.data.messy import READABLE, contents, write_messy_folder
from todevice import data
from todevice.course import cells, layout
from todevice.course.files import read_notebook

CELLS = read_notebook(layout.Lesson(ROOT, "14-fine-tuning").source).cells
TEXT = {cell.id: cell.source for cell in CELLS}


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
def test_the_demonstrations_run_offline_on_a_messy_folder(tmp_path, monkeypatch, capsys):
    def offline():
        raise data.DownloadError("No network.")

    matplotlib.use("agg")
    monkeypatch.setattr(data, "resnet18_weights", offline)
    monkeypatch.chdir(tmp_path)
    folder = write_messy_folder(tmp_path / "mine")
    before, names = contents(folder), {}
    with todevice.simulate():
        for cell in CELLS:
            if cell.id == "my-images":
                names["my_images"] = "mine"
            elif cell.id.startswith("audit-"):  # each starts a process, and nbval runs them
                continue
            elif cell.id in ("setup", "step-cost") or cells.SLOW in cells.tags(cell):
                exec(cell.source, names)
    plt.close("all")
    assert (names["saved"]["classes"], names["saved"]["size"]) == (list(READABLE), 224)
    assert names["matrix"].sum(axis=1).tolist() == [1, 2]
    shown = capsys.readouterr().out
    assert "Going on with random weights. No network." in shown and "measured" not in shown
    assert contents(folder) == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["finetune.py", "mine"]


def test_the_prediction_is_true_and_a_named_card_is_measured_too(capsys):
    names = {}
    with todevice.simulate(card="A100", compute=False):  # it stands in for a real one
        exec(TEXT["setup"] + "\n" + TEXT["step-cost"], names)
        for parts in ("all", ["fc"], ["conv1", "fc"], ["layer4", "fc"]):
            names["show_cost"](parts)
    rows = re.findall(r"(\d+) ms, peak (\S+) GiB  \((\w+)", capsys.readouterr().out)
    assert [row[2] for row in rows] == ["modelled", "measured"] * 4
    assert int(rows[1][0]) < int(rows[0][0])
    whole, head, conv1, layer4 = (float(row[1]) for row in rows[::2])
    assert layer4 < (whole + head) / 2 < conv1
    assert head / whole == pytest.approx(1 / 3, abs=0.06)
    assert int(rows[2][0]) / int(rows[0][0]) == pytest.approx(1 / 3, abs=0.06)
