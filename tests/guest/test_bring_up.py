"""Linux's driver in a QEMU guest without KVM, through a day on which everything goes wrong."""

import json
import os
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
IPUSIM, DIGITS = ROOT / "build/bin/ipusim", ROOT / "examples/digits"
IS_FULL = os.environ.get("IPUSIM_GUEST") == "all"
GUESTS = ["", "--iommu --unshared", *(["--iommu", "--unshared"] if IS_FULL else [])]


def ipusim(*words):
    return subprocess.run([IPUSIM, *words], check=True, capture_output=True, text=True).stdout


def run_guest(options, script):
    guest = subprocess.Popen([ROOT / "tools/guest", "--device=socket", *options.split(), "--", "sh", *script])
    try:
        while guest.poll() is None:
            if Path("vanish").exists() and not Path("injected").exists():
                Path("injected").touch()
                ipusim("inject", "--device=socket", "{kind: surprise_removal, event: stream}")
            time.sleep(0.05)
    finally:
        guest.terminate()
    # A warning of the kernel would make this 3.
    assert guest.wait() == 0


@pytest.mark.parametrize("options", GUESTS)
def test_the_device_works_after_each_mishap(options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    images = f"--input=images={DIGITS / 'images.npy'}"
    ipusim("compile", DIGITS / "digits.onnx", images, "--config=small", "-o", "digits.ipux")
    expected = json.loads(ipusim("run", "digits.ipux", images, "--config=small", "--outputs=host", "--json"))

    script = [Path(__file__).with_name("bad_day.sh"), DIGITS, "" if IS_FULL else "interrupt.driver"]
    serve = [IPUSIM, "serve", "--socket=socket", "--config=small", "--set=chips=2"]
    # The conformance suite breaks rules on purpose, and the server warns of each.
    with Path("server.err").open("w") as warnings, subprocess.Popen(serve, stderr=warnings) as server:
        try:
            while not Path("socket").exists():
                assert server.poll() is None
                time.sleep(0.01)
            run_guest(options, script)
            # A device that has fallen off the bus is back for its next client.
            run_guest(options, script)
        finally:
            server.terminate()
    assert "internal error" not in Path("server.err").read_text()

    for stage in ("loaded", "killed", "reloaded", "unplugged", "vanished", "rebooted"):
        assert json.loads(Path(stage, "result.json").read_text())["cycles"] == expected["cycles"], stage
        assert Path(stage, "output_0.npy").read_bytes() == Path("host/output_0.npy").read_bytes(), stage
    conformance = json.loads(Path("conformance.json").read_text())
    print({verdict: conformance[verdict] for verdict in ("passed", "failed", "skipped")})
    assert conformance["failed"] == 0
    assert conformance["passed"] >= (300 if IS_FULL else 5)
    assert "in use by another process" in Path("second_owner.err").read_text()
    assert [line.split(":")[1] for line in Path("counters.txt").read_text().split()] == ["0", "0"]
    for stage in ("unplugged", "vanished"):
        assert Path(f"{stage}.status").read_text() == "3\n"
        assert "has been removed" in Path(f"{stage}.err").read_text()
