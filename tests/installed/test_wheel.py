"""The wheel needs nothing of the checkout, and of the system only the libraries of C and C++."""

import json
import re
import shutil
import subprocess
from pathlib import Path

from manual_pages import output_of

#: The manylinux policy takes these from the system.
SYSTEM = re.compile(r"lib(c|dl|gcc_s|m|pthread|rt|stdc\+\+|z)\.so")


def ipusim(installation, *words):
    return json.loads(output_of(["ipusim", *words, "--json"], environment=installation.environment))


def digits(installation):
    folder = Path(ipusim(installation, "locate")["examples"]) / "digits"
    return ["run", folder / "digits.onnx", f"--input=images={folder}/images.npy", "--config=small"]


def test_its_programs_load_only_its_own_libraries(installation):
    programs = [
        *installation.package.glob("bin/*"),
        *installation.package.glob("*.so"),
        *installation.package.glob("lib/*.so"),
    ]
    assert len(programs) >= 7
    for program in programs:
        for name, path in re.findall(r"(\S+) => (\S+)", output_of(["ldd", program])):
            assert SYSTEM.match(name) or Path(path).is_relative_to(installation.folder), (program, name)


def test_no_file_names_the_programs_of_its_build(installation):
    checkout = bytes(Path(__file__).resolve().parents[2] / "build-wheel/bin")
    assert [path for path in installation.package.rglob("*") if path.is_file() and checkout in path.read_bytes()] == []


def test_it_has_every_folder_that_can_be_located(installation):
    names = re.search(r"\{(.*)\}", output_of(["ipusim", "locate", "--help"], environment=installation.environment))[1]
    places = ipusim(installation, "locate")
    assert set(places) == set(names.split(","))
    assert all(Path(folder).is_relative_to(installation.package) for folder in places.values())


def test_it_runs_under_the_systems_mpirun(installation, tmp_path):
    run = [*digits(installation), "--replicas=2", "--outputs"]
    ipusim(installation, *run, tmp_path / "alone")
    mpirun = [shutil.which("mpirun"), "--allow-run-as-root", "--oversubscribe", "-n", "2"]
    output_of([*mpirun, "ipusim", *run, tmp_path / "divided"], environment=installation.environment)
    assert (tmp_path / "alone/output_0.npy").read_bytes() == (tmp_path / "divided/output_0.npy").read_bytes()


def test_asking_for_the_libraries_that_it_lacks_says_where_to_get_them(installation, tmp_path):
    places = ipusim(installation, "locate")
    command = ["cmake", "-S", places["examples"], "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={places['cmake']}"]
    cmake = subprocess.run(command, capture_output=True, text=True, env=installation.environment)
    assert cmake.returncode != 0
    assert "use the Debian package" in " ".join(cmake.stderr.split())


def test_it_carries_the_licences_of_what_it_bundles(installation):
    [folder] = installation.package.parent.glob("ipusim-*.dist-info/licenses/bundled")
    assert {"libsystemc", "libelf1", "liblzma5", "nanobind", "Apache-2.0"} <= {path.name for path in folder.iterdir()}
