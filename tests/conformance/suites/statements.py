"""Small snippets from statements/*.txt. The answer describes the last expression, and warnings.

In those files a snippet is one line, or a paragraph of lines opened by `@block`. `${a|b}` makes one
snippet of each alternative. `@machine gpus=1 mebibytes=64` holds until the next `@machine`.
The names that snippets may use are in vocabulary.py.
"""

import ast
import itertools
import re
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import torch

from ..case import Case, describe_error, printable
from . import vocabulary

FOLDER = Path(__file__).parents[1] / "statements"
# Warnings that depend on versions, on what was imported before and on when garbage is collected.
NOT_FROM_THE_MACHINE = re.compile(r"^(Deprecation|Resource)Warning|torch\.jit\.script")
LEAVE_NO_STATE = {"mixing", "gradients"}
USES_A_SECOND_GPU = re.compile(r"\bh[0vim]?\b|cuda:1|cuda\(1\)|device[(=]1|DataParallel")
ROOMY_MEBIBYTES = 1024  # Statements on a smaller GPU are there to fill it.


def _snippets(path):
    machine = {}
    lines = iter(path.read_text(encoding="utf-8").splitlines())
    for line in lines:
        if line.startswith("@machine"):
            machine = {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", line)}
        elif line == "@block":
            yield "\n".join(itertools.takewhile(bool, lines)), machine
        elif line and not line.startswith("#"):
            yield line, machine


def alternatives(template):
    pieces = re.split(r"\$\{(.*?)\}", template)
    choices = [piece.split("|") if i % 2 else [piece] for i, piece in enumerate(pieces)]
    return ["".join(chosen) for chosen in itertools.product(*choices)]


def describe(value):
    """Everything about a result that holds whether or not its elements were computed."""
    if isinstance(value, torch.Tensor):
        words = [str(value.device), f"{str(value.dtype)[6:]}{list(value.shape)}"]
        if value.layout != torch.strided:
            words.append(str(value.layout)[6:])
        if value.requires_grad:
            words.append("requires_grad")
        return f"{type(value).__name__}({' '.join(words)})"
    if isinstance(value, np.ndarray):
        return f"ndarray({value.dtype}{list(value.shape)})"
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(describe, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {describe(item)}" for key, item in value.items()) + "}"
    return re.sub(r"0x[0-9a-f]{4,}", "0x...", repr(value))


def _evaluate(source, gpu):
    body = ast.parse(source).body
    last = body.pop().value if isinstance(body[-1], ast.Expr) else ast.Constant(None)
    names = vocabulary.namespace_for(source, gpu)
    exec(compile(ast.Module(body, []), "<statement>", "exec"), names)
    last = ast.fix_missing_locations(ast.Expression(last))
    return printable(describe(eval(compile(last, "<statement>", "eval"), names)))


def _describe_warning(warning):
    text = re.split(r" \(Triggered internally|\n", str(warning.message))[0]
    return f"{warning.category.__name__}: {printable(text)}".rstrip()


def ask(source, gpu="cuda:0"):
    # Otherwise a warning that C++ gives once a process would depend on the cases run before.
    torch.set_warn_always(True)
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            answer = _evaluate(source, gpu)
    except Exception as error:
        return describe_error(error)
    finally:
        torch.set_warn_always(False)
        vocabulary.reset_defaults(source)
    texts = [_describe_warning(w) for w in caught]
    texts = [text for text in texts if not NOT_FROM_THE_MACHINE.search(text)]
    return " warns ".join([answer, *dict.fromkeys(texts)])


def cases(keyword):
    for path in sorted(FOLDER.glob("*.txt")):
        for template, machine in _snippets(path):
            variant = " ".join(f"{name}={value}" for name, value in machine.items())
            for source in alternatives(template):
                group = f"{path.stem}: {printable(source)}"
                asked, several = partial(ask, source), USES_A_SECOND_GPU.search(source)
                fills_it = machine.get("mebibytes", ROOMY_MEBIBYTES) < ROOMY_MEBIBYTES
                case = Case(
                    group,
                    variant,
                    asked,
                    **{"gpus": 2 if several else 1, **machine},
                    ask_one_gpu=None if several or fills_it else asked,
                    needs_fresh_process=path.stem not in LEAVE_NO_STATE,
                )
                if keyword in case.name:
                    yield case
