"""The pytest plug-in: `--simulate-gpus N` for a whole suite, and a `simulate` marker for one test.

pytest loads this file wherever the package is installed, so all it does is listen for those two.
The work is in `simulation`, which needs torch and is imported when one of them asks for it.
"""

from __future__ import annotations

import os
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from todevice.pytest_plugin.simulation import SimulatedSession

_SIMULATION = "todevice-simulation"  # its name among pytest's plug-ins

# A process that inherits a machine starts it when todevice is imported, but pytest's import hook
# hides that moment. The other one, torch's import, must not fall inside a module of ours.
if "TODEVICE_RUN_MACHINE" in os.environ:
    with suppress(ImportError):
        import_module("torch")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("todevice").addoption(
        "--simulate-gpus",
        type=int,
        metavar="N",
        help="run the tests on a simulated machine with N GPUs; 0 is a laptop",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    _start_for_suite(early_config, early_config.known_args_namespace.simulate_gpus)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "simulate(gpus=1, memory=None, *, card=None, compute=True, mps=False): "
        "run this test and its function-scoped fixtures on a fresh simulated machine.",
    )
    # If a conftest.py names this plug-in, it comes too late for the hook above.
    _start_for_suite(config, config.option.simulate_gpus)


def pytest_runtest_setup(item: pytest.Item) -> None:
    """After pytest has decided on skipping, and before it sets up any fixture."""
    if marker := item.get_closest_marker("simulate"):
        try:
            _simulation(item.config).prepare_for_test(marker)
        except (TypeError, ValueError) as error:
            raise pytest.fail.Exception(f"pytest.mark.simulate: {error}", pytrace=False) from None


def _start_for_suite(config: pytest.Config, gpus: int | None) -> None:
    if gpus is not None and not config.pluginmanager.has_plugin(_SIMULATION):
        try:
            _simulation(config).start_for_suite(config, gpus)
        except ValueError as error:
            raise pytest.UsageError(f"--simulate-gpus: {error}") from None


def _simulation(config: pytest.Config) -> SimulatedSession:
    if not config.pluginmanager.has_plugin(_SIMULATION):
        try:
            from todevice.pytest_plugin.simulation import SimulatedSession
        except (ImportError, RuntimeError) as error:  # torch is missing, broken or too old
            raise ValueError(f"the simulator cannot start: {error}") from None
        config.pluginmanager.register(SimulatedSession(), _SIMULATION)
    return config.pluginmanager.get_plugin(_SIMULATION)  # type: ignore[return-value]
