"""scripts/, the tour and the benchmarks. System packages are only ever installed into mocks."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from paths import ROOT
from run_modes import DEVICE

INSTALL = "apt-get install --no-install-recommends"


def run(*command, **options):
    options = {"input": "", "cwd": ROOT, **options}
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


class MockMachine:
    """A copy of the scripts, and a PATH that holds mocks and a few harmless tools."""

    def __init__(self, folder):
        self.scripts = shutil.copytree(ROOT / "scripts", folder / "scripts")
        self.bin, self.log = folder / "bin", folder / "log"
        self.bin.mkdir()
        self.log.touch()
        for tool in ("bash", "cat", "dirname", "env", "readlink"):
            (self.bin / tool).symlink_to(shutil.which(tool))
        self.mock("pkg-config", "true")
        self.mock("id", "echo 1000")
        # The installation fails, which ends the script before it sets up anything else.
        self.mock("apt-get", f"echo apt-get $* >>'{self.log}'; [[ $1 == update ]]")
        self.lack("libhwloc-dev", "pocl-opencl-icd")

    def mock(self, name, body):
        (self.bin / name).write_text(f"#!/usr/bin/env bash\n{body}\n")
        (self.bin / name).chmod(0o755)

    def lack(self, *packages):
        self.mock(
            "dpkg-query",
            f"""for package in "${{@:4}}"; do
                [[ " {" ".join(packages)} " == *" $package "* ]] && echo -n not-
                echo installed $package
            done""",
        )

    def run(self, script, *arguments):
        return run(self.scripts / script, *arguments, env={"PATH": str(self.bin)})


@pytest.fixture
def machine(tmp_path):
    return MockMachine(tmp_path)


@pytest.mark.parametrize("script", ["run", "test", "bench"])
@pytest.mark.parametrize("sudo", ["absent", "refusing"])
def test_without_the_right_to_install_it_names_the_missing_packages(machine, script, sudo):
    if sudo == "refusing":
        machine.mock("sudo", "false")
    result = machine.run(script)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.endswith(f"{INSTALL} pocl-opencl-icd libhwloc-dev\n")
    assert machine.log.read_text() == ""
    assert not (machine.scripts.parent / ".venv").exists()


@pytest.mark.parametrize("right", ["root", "sudo"])
def test_with_the_right_it_installs_only_the_missing_packages(machine, right):
    if right == "root":
        machine.mock("id", "echo 0")
    else:
        machine.mock("sudo", '[[ $1 == -n ]] || "$@"')
    result = machine.run("run")
    assert machine.log.read_text().splitlines() == [
        "apt-get update",
        "apt-get install -y --no-install-recommends pocl-opencl-icd libhwloc-dev",
    ]
    assert result.returncode == 1
    assert f"{INSTALL} pocl-opencl-icd libhwloc-dev" in result.stderr


def test_the_benchmark_also_needs_its_data(machine):
    machine.lack("dataset-fashion-mnist")
    assert machine.run("bench").stderr.endswith(f"{INSTALL} dataset-fashion-mnist\n")


def test_an_unknown_stage_is_refused(machine):
    result = machine.run("test", "pytset")
    assert result.returncode == 1
    assert "no stage 'pytset'" in result.stderr


USERS_SCRIPT = """
import os, sys
from sklearn.cluster import DBSCAN
print(os.getcwd(), sys.argv[1:], input(), DBSCAN(min_samples=2).fit_predict([[0], [0], [9]]))
sys.exit(7)
"""


@pytest.mark.skipif(
    not (ROOT / "build" / "main").is_dir(), reason="scripts/run would have to set this checkout up"
)
def test_runs_a_users_script_accelerated_and_otherwise_as_python_would(tmp_path):
    (tmp_path / "mine.py").write_text(USERS_SCRIPT)
    command = [ROOT / "scripts" / "run", "-v", "mine.py", "two words", "--target"]
    result = run(*command, cwd=tmp_path, input="typed\n")
    assert result.stdout == f"{tmp_path} ['two words', '--target'] typed [ 0  0 -1]\n"
    assert "running accelerated version" in result.stderr
    assert result.returncode == 7


def test_the_tour_agrees_with_upstream():
    result = run(sys.executable, ROOT / "examples" / "tour.py")
    assert result.returncode == 0, result.stdout + result.stderr
    families = ("KMeans", "DBSCAN", "HistGradientBoosting")
    rows = [line for line in result.stdout.splitlines() if line.startswith(families)]
    assert len(rows) == 5
    assert all("yes" in row and "sklearn" not in row for row in rows)


def bench(folder, *arguments):
    figures = folder / "figures.json"
    options = ["--cache", folder, "--fashion", folder, "--json", figures, "--repeats=1"]
    result = run(sys.executable, "-m", "bench", *arguments, *options)
    return result, json.loads(figures.read_text())["results"]


@pytest.mark.slow
def test_the_benchmark_compares_ours_with_upstream(tmp_path):
    result, comparisons = bench(tmp_path, "dbscan-100x2", "kmeans-100x2", "--target=cpu")
    assert result.returncode == 0, result.stdout + result.stderr
    assert len(comparisons) == 2
    for finished in comparisons:
        upstream, ours = finished["runs"]
        assert (ours["device"], ours["agreement"]) == ("cpu", "equal")
        assert finished["ratio"] == upstream["seconds"] / ours["seconds"]


@pytest.mark.slow
def test_the_benchmark_shows_a_devices_work(tmp_path):
    result, (finished,) = bench(tmp_path, "kmeans-100x2", "--libraries=ours", f"--target={DEVICE}")
    work = finished["runs"][0]["device_work"]
    assert work["bytes_sent"] >= 100 * 2 * 4
    assert work["bytes_fetched"] > 0
    assert f"{work['waits']} waits for {work['launches']} launches" in result.stdout
    assert work["host_seconds"] > 0


@pytest.mark.slow
def test_the_benchmark_compares_a_device_with_the_cpu(tmp_path):
    arguments = ["kmeans-100x2", "knn-100x2", f"--target={DEVICE}", f"--cache={tmp_path}"]
    result = run(sys.executable, "-m", "bench", "offload", "--profile", *arguments, cwd=ROOT)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("the same") == 2
    assert result.stdout.count("later: ") == 2


@pytest.mark.slow
def test_the_gpu_check_builds_from_a_kit_and_reports(tmp_path):
    script, kit, report = ROOT / "scripts" / "gpu-check", tmp_path / "kit", tmp_path / "report.md"
    prepared = run(script, "--prepare", kit)
    assert prepared.returncode == 0, prepared.stderr
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    options = ["--quick", "--device", DEVICE, "--report", report]
    result = run(script, kit, *options, env=os.environ | {"PATH": path})
    assert result.returncode == 0, result.stdout + result.stderr
    text = report.read_text()
    assert f"- passed: Tests on {DEVICE}" in text
    assert "MB fetched; waiting" in text
    assert ("which is not a GPU" in text) == (":cpu:" in DEVICE)

    (kit / "kernels.sha256").write_text("of other kernels")
    assert "Prepare it again" in run(script, kit, *options).stderr


@pytest.mark.slow
def test_the_benchmark_shows_failures_and_carries_on(tmp_path):
    arguments = ["dbscan-fashion", "dbscan-100x2", "--libraries=ours", "--target=opencl:gpu:99"]
    result, _ = bench(tmp_path, *arguments)
    assert result.returncode == 1
    without_data, without_device = result.stdout.splitlines()[-2:]
    assert "failed: no data" in without_data
    assert "failed" in without_device
    assert "opencl:gpu:99" in without_device
