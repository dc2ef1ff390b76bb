"""Each suite is a function from a keyword to the cases that have it in their name."""

from functools import partial

from . import combinations, dtypes, mac, operators, programs, scripts, statements

SUITES = {
    "scripts": scripts.cases,
    "statements": statements.cases,
    "combinations": combinations.cases,
    "operators": operators.cases,
    "operators-held-out": partial(operators.cases, held_out=True),
    "dtypes": dtypes.cases,
    "programs": programs.cases,
    "programs-held-out": partial(programs.cases, held_out=True),
    "mac": mac.cases,
}
