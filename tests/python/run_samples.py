"""Compares the device with the host on all of PyTorch's own samples, and prints the counts. See --help."""

import sys

from samples import extremes, layers, operators, suite

SUITES = {"operators": operators.suite, "extremes": extremes.suite, "layers": layers.suite}

if __name__ == "__main__":
    sys.exit(suite.main(SUITES))
