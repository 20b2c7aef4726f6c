"""Judges a collection of samples by name and kind, and counts the verdicts."""

import argparse
import collections
import fnmatch
import random
import time
import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from samples.device import BATCH, VERDICTS, outcomes_of
from samples.refusals import Refusals


@dataclass
class Report:
    """Of one operator or layer, in one kind."""

    #: The worst of its samples'; or "vacuous" if they are right and no value was compared; or None without samples.
    verdict: str | None
    samples: collections.Counter
    #: Each is a failure: a wrong result, a crash, a refusal that is not listed, or a listed one that did not come.
    problems: list


@dataclass
class Suite:
    names: list
    kinds: list
    #: Takes a name and a kind, and gives the Cases.
    cases: Callable
    refusals: Refusals
    #: Takes a Case that has run on the host, and says whether its check looks at any value.
    compares_values: Callable = lambda case: True

    def judge(self, name, kind, most=None, seed=0, batch=BATCH):
        """The seed decides the samples' values, and which are taken if there are more than `most`."""
        seed = zlib.crc32(f"{name} {kind} {seed}".encode())
        for set_seed in (torch.default_generator.manual_seed, random.seed, np.random.seed):
            set_seed(seed)
        with warnings.catch_warnings(action="ignore"):
            cases = list(self.cases(name, kind))
            complete = most is None or len(cases) <= most
            outcomes = outcomes_of(cases if complete else random.Random(seed).sample(cases, most), batch)

        problems = [
            f"{name} [{kind}] {one.verdict}: {one.case.title}: {one.message}"
            for one in outcomes
            if one.verdict != "right"
            and not (one.verdict == "refused" and self.refusals.expects(name, kind, one.message))
        ]
        if complete and outcomes:
            messages = [one.message for one in outcomes if one.verdict == "refused"]
            for pattern in self.refusals.unused(name, kind, messages):
                problems.append(
                    f"{name} [{kind}] is no longer refused for '{pattern}': change {self.refusals.filename}"
                )
        verdict = max((one.verdict for one in outcomes), key=VERDICTS.index, default=None)
        if verdict == "right" and not any(self.compares_values(one.case) for one in outcomes):
            verdict = "vacuous"
        return Report(verdict, collections.Counter(one.verdict for one in outcomes), problems)


def _parser(suites):
    parser = argparse.ArgumentParser(description="Compares the device with the host on PyTorch's own samples.")
    parser.add_argument("names", nargs="*", default=["*"], help="operators or layers, with wildcards (default: all)")
    parser.add_argument("--suite", choices=suites, help="only this collection")
    parser.add_argument("--skip", nargs="+", default=[], metavar="NAME", help="leave these out")
    parser.add_argument("--kinds", nargs="+", metavar="KIND", help="such as float32, noncontiguous or gradient")
    parser.add_argument("--samples", type=int, metavar="N", help="at most so many for each name and kind")
    parser.add_argument("--seed", type=int, default=0, help="for the samples' values and their choice")
    parser.add_argument("--batch", type=int, default=BATCH, metavar="N", help="the most samples in one compiled model")
    parser.add_argument("--problems", type=int, default=2, metavar="N", help="how many to print for each name and kind")
    parser.add_argument("--verbose", action="store_true", help="print each verdict and its time")
    return parser


def _matches(name, patterns):
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def _reports(suite, kind, options):
    for name in suite.names:
        if _matches(name, options.names) and not _matches(name, options.skip):
            started = time.monotonic()
            report = suite.judge(name, kind, options.samples, options.seed, options.batch)
            if options.verbose and report.verdict:
                print(f"{name} [{kind}] {dict(report.samples)} {time.monotonic() - started:.1f} s", flush=True)
            for problem in report.problems[: options.problems]:
                print(problem[:600], flush=True)
            yield report


def main(suites, arguments=None):
    """`suites` has a function that makes each Suite, by title. Returns the exit status."""
    parser = _parser(suites)
    options = parser.parse_args(arguments)
    torch.set_num_threads(1)
    columns = ("right", "vacuous", *VERDICTS[1:])
    rows, problems = [], 0
    for title in [options.suite] if options.suite else suites:
        suite = suites[title]()
        for kind in (kind for kind in suite.kinds if kind in (options.kinds or suite.kinds)):
            reports = [report for report in _reports(suite, kind, options) if report.verdict]
            counts = collections.Counter(report.verdict for report in reports)
            problems += sum(len(report.problems) for report in reports)
            if reports:
                samples = sum(report.samples.total() for report in reports)
                rows.append([f"{title}, {kind}", *(counts[column] for column in columns), samples])
    if not rows:
        parser.error("no sample has such a name and kind")
    for title, *cells in [["", *columns, "samples"], *rows]:
        print(f"{title:26}" + "".join(f"{cell:>9}" for cell in cells))
    print(f"{problems} problems")
    return int(problems > 0)
