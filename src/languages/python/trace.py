"""Runs Python on these arguments, and then prints the project's functions that are likeliest to hold a fault.

A function is suspect if the failing tests run it and the others don't (the Ochiai measure). Sconce gives this file to
the user's own Python as standard input, so it needs only the standard library of version 3.7. The names of the failing
tests are in FAILING_TESTS.
"""

from __future__ import annotations

import dis
import inspect
import math
import os
import runpy
import sys
from types import CodeType, FrameType
from typing import NamedTuple

MOST_PRINTED = 200


class Test(NamedTuple):
    name: str
    has_raised: bool
    ran: set[CodeType]


class Tracer:
    def __init__(self) -> None:
        self.test: FrameType | None = None
        self.outside_tests: set[CodeType] = set()
        self.current = self.outside_tests
        self.tests: list[Test] = []
        self.root = os.getcwd() + os.sep

    def path(self, code: CodeType) -> str | None:
        """The file of a function that is the project's own."""
        path = os.path.join(self.root, code.co_filename)
        if not code.co_flags & inspect.CO_OPTIMIZED or "site-packages" in path or not path.endswith(".py"):
            return None
        return os.path.relpath(path, self.root) if path.startswith(self.root) else None

    def __call__(self, frame: FrameType, event: str, _: object) -> None:
        code = frame.f_code
        if event == "call":
            if self.test is None and code.co_name.startswith("test") and self.path(code):
                self.test, self.current = frame, set()
            self.current.add(code)
        elif event == "return" and frame is self.test:
            # An exception ends a frame too, but at another instruction.
            has_returned = dis.opname[code.co_code[frame.f_lasti]].startswith("RETURN")
            self.tests.append(Test(code.co_name, not has_returned, self.current))
            self.test, self.current = None, self.outside_tests

    def report(self) -> None:
        # A skipped test raises too, one with a failing subtest does not, and two tests can share a name.
        names = os.environ["FAILING_TESTS"].split()
        raising = {test.name for test in self.tests if test.has_raised}
        failing = [test for test in self.tests if test.name in names and (test.has_raised or test.name not in raising)]
        passed = [test.ran for test in self.tests if not test.has_raised and test not in failing]
        failed = [test.ran for test in failing] or [self.outside_tests.union(*(test.ran for test in self.tests))]
        suspects = []
        for code in failed[0].union(*failed):
            path = self.path(code)
            if path:
                failures = sum(code in ran for ran in failed)
                passes = sum(code in ran for ran in passed)
                score = failures / math.sqrt(len(failed) * (failures + passes))
                suspects.append((-round(1000 * score), path, code.co_firstlineno))
        for rank, path, line in sorted(suspects)[:MOST_PRINTED]:
            print(f"\nSUSPECT {-rank} {line} {path}", file=sys.__stdout__)


def main() -> None:
    tracer, is_module = Tracer(), sys.argv[1] == "-m"
    del sys.argv[: 2 if is_module else 1]
    sys.path[0] = os.getcwd() if is_module else os.path.dirname(os.path.abspath(sys.argv[0]))
    sys.setprofile(tracer)
    try:
        if is_module:
            runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(sys.argv[0], run_name="__main__")
    finally:
        sys.setprofile(None)
        tracer.report()


main()
