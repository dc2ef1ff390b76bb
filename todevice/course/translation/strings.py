"""Finds the strings in a lesson's checks that a student may be shown."""

import ast
import builtins
import re
from collections.abc import Container, Iterator

from todevice.course import cells

ROLES = {
    "what": "what: a noun phrase for the value that was checked",
    "hint": "hint: shown below a failure",
    "message": "message: says what failed",
    "": "a check's text, or a part that goes into another's {placeholder}",
}
_PARAMETERS = {"that": ("condition", "message", "hint")} | dict.fromkeys(
    ("on_device", "same_device", "close", "equal", "at_most", "at_least", "choice"),
    ("value", "wanted", "what", "hint"),
)
_TWO_WORDS = re.compile(r"[A-Za-z]{2}.* .*[A-Za-z]{2}|\} [A-Za-z]{2}|[A-Za-z]{2} \{")


def in_check(source: str, values: Container[str]) -> Iterator[tuple[str, str]]:
    """Each string with its role. An f-string's fields become `{placeholders}`.

    A string often reaches an assertion through a variable or a table of cases, so any that reads
    as words is taken, unless it is one of the `values` that answers return.
    """
    for text, role in _visit(cells.parse(source), ""):
        words = re.sub(r"\{\w+\}", "", text)
        is_shown = role or (_TWO_WORDS.search(text) and text not in values)
        if is_shown and re.search("[A-Za-z]{2}", words) and not re.fullmatch(r"\w*_\w*", text):
            yield text, ROLES[role]


def literals(source: str) -> set[str]:
    nodes = ast.walk(cells.parse(source))
    return {n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)}


def _visit(node: ast.AST, role: str) -> Iterator[tuple[str, str]]:
    match node:
        case ast.Expr(ast.Constant()):  # a docstring
            return
        case ast.Call(ast.Attribute(ast.Name("warnings"))):
            return
        case ast.Call(ast.Attribute(ast.Name("check"), name)) if name in _PARAMETERS:
            given = [*zip(_PARAMETERS[name], node.args, strict=False)]
            for parameter, value in given + [(k.arg or "", k.value) for k in node.keywords]:
                if parameter in ROLES and not (name == "choice" and parameter == "what"):
                    yield from _visit(value, parameter)
        case ast.Constant(str()) | ast.JoinedStr() | ast.BinOp(op=ast.Add()) if _is_text(node):
            fields: dict[str, ast.AST] = {}
            text = _template(node, fields)
            yield ("{before}" + text if re.match(" [A-Z]", text) else text), role
            for field in fields.values():
                yield from _visit(field, "")
        case ast.IfExp(_, body, other):
            yield from _visit(body, role)
            yield from _visit(other, role)
        case ast.Assign([ast.Name(name)], value) if name in ROLES:
            yield from _visit(value, name)
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _visit(child, "")


def _is_text(node: ast.AST) -> bool:
    match node:
        case ast.BinOp(left, ast.Add(), right):
            return _is_text(left) or _is_text(right)
        case ast.Constant(str()) | ast.JoinedStr():
            return True
    return False


def _template(node: ast.AST, fields: dict[str, ast.AST]) -> str:
    match node:
        case ast.Constant(str(text)):
            return text
        case ast.JoinedStr(parts):
            return "".join(_template(part, fields) for part in parts)
        case ast.BinOp(left, ast.Add(), right) if _is_text(node):
            return _template(left, fields) + _template(right, fields)
    names = [each.id for each in ast.walk(node) if isinstance(each, ast.Name)]
    names = [name for name in names if name not in vars(builtins)]
    name = stem = names[0] if names else "value"
    while name in fields and ast.dump(fields[name]) != ast.dump(node):
        name = f"{stem}{len(fields) + 1}" if name == stem else name + "_"
    fields[name] = node
    return f"{{{name}}}"
