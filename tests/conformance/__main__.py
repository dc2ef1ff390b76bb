"""python -m tests.conformance: run the suites on one back end and print how far it agrees."""

import argparse
import subprocess
import sys
from collections import Counter

import torch

from . import recordings
from .agreement import answers_by_key, measure, measure_against
from .backends import BACKENDS, CUDA_PYTHON, reference_command, reference_runtime
from .case import LEFT_OUT
from .suites import SUITES


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.conformance", description=__doc__)
    parser.add_argument("--on", choices=BACKENDS, default="simulator")
    parser.add_argument("--against", choices=["gpu"], help="expect its answers, not the recorded")
    parser.add_argument("--only", choices=SUITES, action="append", help="this suite; repeatable")
    parser.add_argument("-k", default="", metavar="TEXT", help="cases with TEXT in their name")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="one case in N")
    parser.add_argument("--record", action="store_true", help="store these answers as expected")
    parser.add_argument("--show-held-out", action="store_true", help="list their disagreements")
    arguments = parser.parse_args()
    if arguments.record and arguments.on == "simulator":
        parser.error("--record needs --on reference or --on gpu: the simulator is what is tested")
    if arguments.record and (arguments.k or arguments.every > 1):
        parser.error("--record stores whole suites, so it does not go with -k or --every")
    machines = {arguments.on, arguments.against} - {"simulator", None}
    suited = [suite for suite in SUITES if all((suite == "mac") == (m == "mps") for m in machines)]
    if not set(arguments.only or ()) <= set(suited):
        parser.error("the suite mac is for --on mps, and the others are for CUDA")
    arguments.only = arguments.only or suited
    return arguments


def record(suite, backend_name):
    cases = [case for case in SUITES[suite]("") if case.expected is None]
    if not cases:
        return
    by_key = answers_by_key(cases, BACKENDS[backend_name])
    answers = by_key.values()
    recordings.save(suite, by_key, f"the {backend_name}, torch {torch.__version__}")
    print(f"{suite}: recorded {len(by_key)} answers")
    for reason, count in Counter(a for a in answers if a.startswith(LEFT_OUT)).most_common():
        print(f"  {count} {reason}")


def main():
    arguments = parse_arguments()
    if arguments.on == "reference" and not reference_runtime():
        command = reference_command("-m", "tests.conformance", *sys.argv[1:])
        if not command:
            sys.exit(f"Set {CUDA_PYTHON} to a Python with torch's CUDA build: see README.md.")
        return subprocess.call(command)

    torch.set_num_threads(1)  # The choice of CPU convolution, hence its error, depends on it.
    failed = False
    for suite in arguments.only:
        if arguments.record:
            record(suite, arguments.on)
            continue
        backend, chosen = BACKENDS[arguments.on], (arguments.k, arguments.every)
        if arguments.against:
            agreement = measure_against(suite, backend, BACKENDS[arguments.against], *chosen)
        else:
            agreement = measure(suite, backend, *chosen)
        if arguments.show_held_out or not suite.endswith("held-out"):
            print(*agreement.disagreements, sep="\n", end="\n" if agreement.disagreements else "")
        print(f"== {suite}: {agreement.figures()}", flush=True)
        failed |= bool(agreement.disagreements)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
