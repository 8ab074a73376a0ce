"""python -m sklearnpatch."""

import json

import pytest

PROGRAM = """
import json, sys, threading
from sklearn.cluster import DBSCAN
import neighbour

thread = threading.Thread(target=DBSCAN().fit, args=[[[0.0], [1.0]]])
thread.start()
thread.join()
print(json.dumps([__name__, *sys.argv]))
if "fail" in sys.argv:
    sys.exit(3)
"""


@pytest.fixture
def program(tmp_path):
    (tmp_path / "neighbour.py").touch()
    path = tmp_path / "program.py"
    path.write_text(PROGRAM)
    return path


@pytest.fixture
def cli(run_python):
    return lambda *arguments, **options: run_python("-m", "sklearnpatch", *arguments, **options)


def test_script_runs_as_main_with_its_own_arguments_and_no_output_of_ours(cli, program):
    arguments = ["-v", "--target", "x", "--", "-m", "y"]
    process = cli(program, *arguments)
    assert json.loads(process.stdout) == ["__main__", str(program), *arguments]
    assert process.stderr == ""


def test_module_runs_accelerated(cli, program):
    process = cli("-v", "-m", "program", "--profile", cwd=program.parent)
    assert json.loads(process.stdout) == ["__main__", str(program), "--profile"]
    [line] = process.stderr.splitlines()
    assert line.startswith("sklearn.cluster.DBSCAN.fit: running accelerated version on CPU")


def test_target_and_profile_cover_every_thread_and_survive_an_exit(cli, program):
    process = cli("--target", "opencl:cpu:0", "--profile", program, "fail", status=3)
    header, row = process.stderr[process.stderr.index("method ") :].splitlines()[:2]
    assert header.split()[:3] == ["method", "device", "calls"]
    assert row.split()[:3] == ["sklearn.cluster.DBSCAN.fit", "opencl:cpu:0", "1"]


def test_second_v_adds_details(cli, program):
    assert len(cli("-vv", "--target=opencl:cpu:0", program).stderr.splitlines()) > 1


def test_devices(cli):
    targets = [line.split()[0] for line in cli("--devices").stdout.splitlines()]
    assert targets[:2] == ["target", "cpu"]
    assert "opencl:cpu:0" in targets


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give a script"),
        (["absent.py"], "cannot open 'absent.py'"),
        (["-m", "absent.module"], "no module named 'absent.module'"),
        (["--target", "gpuu", "-m", "json"], "gpuu"),
        (["--fast", "script.py"], "unrecognized arguments: --fast"),
    ],
)
def test_usage_errors(cli, arguments, message):
    errors = cli(*arguments, status=2).stderr
    assert message in errors
    assert "Traceback" not in errors
