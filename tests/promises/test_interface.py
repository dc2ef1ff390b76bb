"""A program written against a release keeps working. A line may only grow by optional arguments."""

import inspect
import tomllib
from pathlib import Path
from unittest.mock import Mock

import torch

import todevice
from todevice import check, data, pytest_plugin


def surface(owner, names):
    """Each name, with its signature if it is a function."""
    found = {}
    for name in names:
        found[name] = None
        if inspect.isroutine(value := getattr(owner, name)):
            parameters = inspect.signature(value).parameters.values()
            bare = [each.replace(annotation=each.empty) for each in parameters]
            found[name] = str(inspect.Signature(bare))
    return found


def test_the_package():
    assert surface(todevice, dir(todevice)) == {
        "RaceWarning": None,
        "check": None,
        "data": None,
        "doctor": "()",
        "explain": "(on=True)",
        "progress": "(lesson=None)",
        "setup": "(gpus=1, *, card=None, mps=False)",
        "simulate": "(gpus=1, memory=None, *, card=None, compute=True, mps=False)",
        "starter": "(exercise)",
        "trace": "()",
        "where": "(*values, **named)",
    }


def test_the_check_library():
    assert surface(check, check.__all__) == {
        "CheckFailed": None,
        "NotAnswered": None,
        "at_least": "(value, limit, what, hint='')",
        "at_most": "(value, limit, what, hint='')",
        "choice": "(value, options, what, hint='')",
        "close": "(actual, expected, what, hint='', *, rtol=0.0001, atol=1e-05)",
        "equal": "(actual, expected, what, hint='')",
        "exercise": "(name, gpus=1, memory=None, *, card=None, compute=True, mps=False, part='')",
        "machine": "(gpus=0, mps=False, memory=None, *, card=None, compute=True)",
        "on_device": "(value, device, what, hint='')",
        "ranks": "(function, *args, size=2, env=None, timeout=30)",
        "reveal": "(name, encoded)",
        "same_device": "(value, device, what, hint='')",
        "that": "(condition, message, hint='')",
    }
    assert check.NotAnswered.__mro__[1:3] == (check.CheckFailed, AssertionError)


def test_with_no_card_and_no_memory_the_gpu_is_the_released_one():
    for machine in (todevice.simulate(), check.exercise("card"), check.machine(gpus=1)):
        with machine:
            gpu = torch.cuda.get_device_properties(0)
        assert (gpu.name, gpu.major, gpu.minor) == ("Simulated GPU", 8, 0)
        assert gpu.total_memory == 16 * 2**30


def test_the_data():
    assert surface(data, data.__all__) == {
        "DownloadError": None,
        "FASHION_CLASSES": None,
        "fashion_mnist": "(*, whole=False, root='~/.cache/todevice')",
        "image_folder": "(folder=None, transform=None)",
        "photo": "()",
        "resnet18_weights": "(file=None)",
        "write_script": "(file='finetune.py')",
    }


def test_a_trace():
    wanted = {
        "busy": None,
        "bytes_copied": None,
        "copies": None,
        "count_bytes": "(*, source=None, to=None, pinned=None)",
        "count_copies": "(*, source=None, to=None, pinned=None)",
        "memory": "()",
        "peak_memory": None,
        "peak_memory_on": "(device)",
        "roofline": "()",
        "syncs": None,
        "time": None,
        "timeline": "()",
    }
    assert surface(todevice.trace(), wanted) == wanted


def test_the_pytest_plugin():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    name = "todevice.pytest_plugin"
    assert project["project"]["entry-points"]["pytest11"] == {name: name}
    parser, config = Mock(), Mock(option=Mock(simulate_gpus=None))
    pytest_plugin.pytest_addoption(parser)
    assert [call.args for call in parser.getgroup().addoption.mock_calls] == [("--simulate-gpus",)]
    pytest_plugin.pytest_configure(config)
    marker = config.addinivalue_line.call_args.args[1].partition(":")[0]
    assert marker == "simulate" + surface(todevice, ["simulate"])["simulate"]
