"""Where PyTorch is not installed, a file or a test that imports it is skipped."""

import importlib.util

import pytest

HAS_TORCH = importlib.util.find_spec("torch") is not None
REASON = "PyTorch is not installed"


def wants_torch(error):
    while error is not None and not (isinstance(error, ModuleNotFoundError) and error.name == "torch"):
        error = error.__cause__
    return error is not None and not HAS_TORCH


class Module(pytest.Module):
    def collect(self):
        try:
            return super().collect()
        except pytest.Collector.CollectError as error:
            if wants_torch(error):
                pytest.skip(REASON)
            raise


def pytest_pycollect_makemodule(module_path, parent):
    return Module.from_parent(parent, path=module_path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    try:
        return (yield)
    except ImportError as error:
        if wants_torch(error):
            pytest.skip(REASON)
        raise


pytest_runtest_call = pytest_runtest_setup


def pytest_sessionfinish(session, exitstatus):
    """CTest takes this status to mean that a whole file was skipped."""
    if exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and not HAS_TORCH:
        session.exitstatus = 77
