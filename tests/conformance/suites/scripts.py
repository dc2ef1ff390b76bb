"""Whole scripts that assert what they expect, so each needs no recording: it must finish."""

import re
import runpy
import warnings
from functools import partial
from pathlib import Path

from ..case import RAISES, Case, printable

FOLDER = Path(__file__).parents[1] / "scripts"
FINISHES = "finishes"
NEED_COMPUTED_VALUES = {
    "adam_built_before_move",
    "cpu_indices_into_cuda_tensor",
    "cpu_scalar_with_cuda_tensor",
    "cross_entropy_label_out_of_range",
    "device_assert_poisons_later_calls",
    "gradient_reaches_cpu_leaf",
}
REFERENCE_CANNOT = dict.fromkeys(NEED_COMPUTED_VALUES, "needs computed values")
REFERENCE_CANNOT["ddp_unused_parameter"] = "needs NCCL"


def run(path):
    import pytest

    try:
        with warnings.catch_warnings(action="ignore"):
            runpy.run_path(str(path), run_name="__main__")
    except pytest.fail.Exception as failure:  # What pytest.raises raises; not an Exception.
        return f"{RAISES}Failed: {printable(str(failure))}"
    return FINISHES


def cases(keyword):
    for path in sorted(FOLDER.glob("*.py")):
        gpus = re.search(r"^# gpus: (\d+)", path.read_text(encoding="utf-8"), re.MULTILINE)
        if keyword in path.stem:
            yield Case(
                path.stem,
                "",
                partial(run, path),
                gpus=int(gpus[1]) if gpus else 1,
                expected=FINISHES,
                reference_cannot=REFERENCE_CANNOT.get(path.stem),
            )
