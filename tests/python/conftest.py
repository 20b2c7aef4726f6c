import importlib.util
import os

import pytest

import ipusim

os.environ["IPUSIM_CONFIG"] = "small"
torch = importlib.import_module("torch") if importlib.util.find_spec("torch") else None


@pytest.fixture(autouse=True)
def seeded():
    if torch:
        torch.manual_seed(0)
        torch.set_num_threads(1)


def pytest_configure(config):
    config.addinivalue_line("markers", "provokes_internal_error: the test makes an InternalError on purpose")


@pytest.fixture(autouse=True)
def no_internal_error(request, monkeypatch):
    """An InternalError fails the test, even if the test or the package has caught it as some wider class."""
    made = []

    def note(error, *arguments):
        made.append(arguments)
        ipusim.Error.__init__(error, *arguments)

    monkeypatch.setattr(ipusim.InternalError, "__init__", note)
    yield
    if made and not request.node.get_closest_marker("provokes_internal_error"):
        pytest.fail(f"there were internal errors: {made}", pytrace=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """So does one that a device or a command has printed. A test that captures a process's output must pass it on."""
    report = yield
    if call.when == "teardown" and report.passed and not item.get_closest_marker("provokes_internal_error"):
        lines = f"{report.capstdout}\n{report.capstderr}".splitlines()
        if found := [line for line in lines if "internal error while " in line]:
            report.outcome, report.longrepr = "failed", f"another process had internal errors: {found}"
    return report
