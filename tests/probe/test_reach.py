"""`run --probe` reaches a job, or says why not. Needs neither PyTorch nor a GPU."""

import re
import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest
from harness import BIN, JOBS, PACKAGE, environment

TRAIN = """
import sys
sys.path.append(sys.argv[1])
import torch
print("probe", "firstfault.stacks" in sys.modules, flush=True)
sys.stdin.read()
"""
# Each starts train.py where PYTHONPATH alone cannot bring the probe, and has the reason.
OBSTACLES = [
    ("PYTHONPATH=src python", "the job replaced PYTHONPATH"),
    ("env -u PYTHONPATH python", "the job replaced PYTHONPATH"),
    ("python -u -W ignore -I", "python -I ignores PYTHONPATH"),
    ("python -BE", "python -E ignores PYTHONPATH"),
    ("PYTHONPATH=own:$PYTHONPATH python", "the job's own sitecustomize.py comes first"),
]
EVEN_IF_INSTALLED = [
    ("python -S", "python -S runs no start-up code"),
    ("env -i venv/bin/python", "the job cleared its environment"),
]


@pytest.fixture
def folder(tmp_path, empty_torch):
    """A job and its environment. Its torch maps a library under the name of the real one's."""
    shutil.copy(PACKAGE / "libprobe.so", empty_torch / "libtorch_python.so")
    with (empty_torch / "torch/__init__.py").open("a") as torch:
        torch.write(f"import ctypes; ctypes.CDLL('{empty_torch}/libtorch_python.so')\n")
    (tmp_path / "train.py").write_text(TRAIN)
    (tmp_path / "own").mkdir()
    (tmp_path / "own/sitecustomize.py").write_text("print('own', flush=True)")
    venv.create(tmp_path / "venv", symlinks=True)
    return tmp_path


def install(folder):
    """As the wheel does. tests/e2e/test_wheel.py tries the real one."""
    site = Path(sysconfig.get_path("purelib", "posix_prefix", {"base": folder / "venv"}))
    shutil.copytree(PACKAGE, site / "firstfault")
    shutil.copy(JOBS.parents[2] / "python/firstfault.pth", site)


def run(folder, script, until="probe ", flags=("--probe",)):
    """The job's console. It ends once a line has `until`."""
    command = [BIN / "firstfault", "run", *flags, "--", "sh", "-c", script]
    variables = environment(probe=False, PATH=f"{folder}/venv/bin:/usr/bin:/bin")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(
        ["timeout", "60", *command], cwd=folder, env=variables, text=True, **pipes
    ) as job:
        console = ""
        while until not in console and (line := job.stdout.readline()):
            console += line
        job.stdin.close()
        console += job.stdout.read()
    assert job.returncode == 0, console
    return console


@pytest.mark.parametrize("python", ["python", "PYTHONPATH=src:$PYTHONPATH python -X dev"])
def test_nothing_is_said_of_a_job_that_it_reached(folder, python):
    console = run(folder, f"python -I -c 'import time; time.sleep(0.3)'; {python} train.py site")
    assert console == "probe True\n"


@pytest.mark.parametrize("python, reason", OBSTACLES + EVEN_IF_INSTALLED)
def test_run_says_why_not_while_the_job_runs(folder, python, reason):
    console = run(folder, f"{python} train.py site", until="never started")
    (said,) = re.findall(r"\[firstfault] the probe never started in process \d+: (.*)", console)
    assert said.startswith(reason) and "probe False" in console


def test_a_launcher_with_the_probe_does_not_hide_workers_without_it(folder):
    script = "python train.py site </dev/null; python -I train.py site"
    assert "python -I ignores" in run(folder, script, until="never started")


def test_a_job_that_ends_without_torch_is_told_too(folder):
    assert run(folder, "true").startswith("[firstfault] the probe never started on this host: no ")


@pytest.mark.parametrize("python", [python for python, _ in OBSTACLES])
def test_an_installed_package_reaches_the_job(folder, python):
    install(folder)
    assert run(folder, f"{python} train.py site") == "own\n" * ("own" in python) + "probe True\n"


def test_an_installed_package_does_nothing_unasked(folder):
    script = "python -c 'import sys; print(sys.path, sys.meta_path[0])'; python train.py site"
    before = run(folder, script, flags=())
    install(folder)
    address = re.compile("0x\\w+")
    assert address.sub("", run(folder, script, flags=())) == address.sub("", before)
    assert before.endswith("probe False\n")
