"""Turning the probe on, and how it turns itself off. Needs neither PyTorch nor a GPU."""

import re
import shutil
import subprocess
from unittest.mock import ANY

import pytest
from harness import BIN, PACKAGE, notices, python

HAS_PROBE = """
import glob
print(any(open(name).read() == "firstfault-py\\n" for name in glob.glob("/proc/self/task/*/comm")))
"""


@pytest.fixture
def package(tmp_path):
    """A copy to damage, which looks as if nvcc had been there."""
    copy = shutil.copytree(PACKAGE, tmp_path / "copy/firstfault")
    (copy / "checks.fatbin").touch()
    return copy


def test_a_process_without_torch_loads_nothing_more():
    show = "import sys; print(sorted(set(sys.modules) - {'sitecustomize'}), sys.path)"
    assert python("-c", show).stdout == python("-c", show, probe=False).stdout


def test_importing_torch_turns_it_on(empty_torch, package):
    job = python("-c", "import torch" + HAS_PROBE, path=[empty_torch], package=package)
    assert job.stdout == "True\n"


def test_looking_for_torch_does_not_use_up_the_hook(empty_torch, package):
    look = f"import importlib.util; importlib.util.find_spec('torch'){HAS_PROBE}import torch"
    job = python("-c", look + HAS_PROBE, path=[empty_torch], package=package)
    assert job.stdout == "False\nTrue\n"


def test_the_sites_own_sitecustomize_still_runs(empty_torch, package):
    (empty_torch / "sitecustomize.py").write_text("print('site'); import torch; mark = 7")
    script = "import sitecustomize; print(sitecustomize.mark)" + HAS_PROBE
    assert python("-c", script, path=[empty_torch], package=package).stdout == "site\n7\nTrue\n"


def test_an_error_in_the_sites_own_is_reported_as_before(empty_torch):
    (empty_torch / "sitecustomize.py").write_text("import absent_module")
    with_probe, without = (python("-c", "", path=[empty_torch], probe=p) for p in (True, False))
    assert "absent_module" in without.stdout and with_probe.stdout == without.stdout


@pytest.mark.parametrize("order", ["import torch; {}", "{}; import torch"])
def test_enable_reaches_this_process_and_its_children(empty_torch, package, order):
    script = order.format("import firstfault; firstfault.enable(); firstfault.enable()")
    script += f"{HAS_PROBE}import subprocess, sys; sys.stdout.flush()\n"
    script += f"subprocess.run([sys.executable, '-c', {'import torch' + HAS_PROBE!r}])"
    job = python("-c", script, probe=False, path=[empty_torch, package.parent])
    assert job.stdout == "True\nTrue\n"


@pytest.mark.parametrize(
    "change, reason",
    [
        ("version.hip = '6.4'", "this is a ROCm build of PyTorch"),
        ("__version__ = '2.1.2'", "the probe does not know PyTorch 2.1.2;"),
        ("__version__ = '3.0.0a0+git'", "the probe does not know PyTorch 3.0.0a0+git;"),
        ("version.cuda = '13.0'", "AttributeError: "),
    ],
)
def test_values_turn_off_with_one_line_and_stacks_stay(empty_torch, package, change, reason):
    with (empty_torch / "torch/__init__.py").open("a") as torch:
        torch.write(change)
    job = python("-c", "import torch" + HAS_PROBE, path=[empty_torch], package=package)
    notice, has_probe = job.stdout.splitlines()
    assert notice.startswith(f"firstfault probe: value checks are off: {reason}")
    assert (has_probe, job.returncode) == ("True", 0)


def test_a_package_built_without_nvcc_says_so(empty_torch, package):
    (package / "checks.fatbin").unlink()
    job = python("-c", "import torch", path=[empty_torch], package=package)
    assert notices(job.stdout) == ["value checks are off: the package was built without nvcc"]


def test_a_damaged_package_leaves_the_job_running(empty_torch, package):
    (package / "libprobe.so").write_text("damaged")
    job = python("-c", "import torch; print('ran')", path=[empty_torch], package=package)
    assert [notice.split(":")[0] for notice in notices(job.stdout)] == [
        "stacks are off",
        "value checks are off",
    ]
    assert job.stdout.endswith("ran\n") and job.returncode == 0


def test_the_library_asks_for_no_newer_runtime_than_pytorchs_wheels_do():
    headers = subprocess.check_output(["objdump", "-p", PACKAGE / "libprobe.so"], text=True)
    assert "GLIBC_" not in headers
    assert max(map(int, re.findall(r"GLIBCXX_3\.4\.(\d+)", headers))) <= 24


def test_the_jobs_own_signal_handler_is_kept(empty_torch, package):
    script = """
import signal
signal.signal(signal.SIGRTMAX - 5, lambda *_: print("mine"))
import torch
signal.raise_signal(signal.SIGRTMAX - 5)
"""
    notice, output = python("-c", script, path=[empty_torch], package=package).stdout.splitlines()
    assert "stacks are off: the job has its own handler" in notice and output == "mine"


def variables_under(*flags, firstfault=BIN / "firstfault", **variables):
    """What `firstfault run` gives a job, apart from PATH and what every job gets."""
    command = [firstfault, "run", *flags, "--", "env"]
    output = subprocess.check_output(command, env={"PATH": "/usr/bin", **variables}, text=True)
    pairs = (line.split("=", 1) for line in output.splitlines())
    always = ("PATH", "PET_", "PYTHONUNBUFFERED")
    return {name: value for name, value in pairs if not name.startswith(always)}


def test_run_sets_nothing_unless_asked():
    assert variables_under() == {}


def test_run_puts_the_probe_before_the_jobs_own_path():
    runs = {"FIRSTFAULT_PROBE_RUNS": ANY}
    assert variables_under("--probe") == {"PYTHONPATH": f"{PACKAGE}/inject", **runs}
    assert variables_under("--probe", "--no-context", PYTHONPATH="/own") == {
        "PYTHONPATH": f"{PACKAGE}/inject:/own",
        "FIRSTFAULT_NO_CONTEXT": "1",
        **runs,
    }


def test_run_starts_the_job_though_the_probe_is_not_installed(tmp_path, capfd):
    assert variables_under("--probe", firstfault=shutil.copy(BIN / "firstfault", tmp_path)) == {}
    assert notices(capfd.readouterr().err)[0].startswith("all parts are off")


def test_the_light_core_dump_respects_the_users_variables():
    light = variables_under("--name-kernel")
    assert light["CUDA_ENABLE_COREDUMP_ON_EXCEPTION"] == light["CUDA_COREDUMP_SHOW_PROGRESS"] == "1"
    assert light["CUDA_COREDUMP_FILE"] == "/dev/null"
    assert "skip_abort" not in light["CUDA_COREDUMP_GENERATION_FLAGS"]

    kept = {"CUDA_COREDUMP_FILE": "dump"}
    assert variables_under("--name-kernel", **kept) == {**light, **kept}
    whole = {"CUDA_ENABLE_COREDUMP_ON_EXCEPTION": "1"}
    assert variables_under("--name-kernel", **whole) == {
        **whole,
        "CUDA_COREDUMP_SHOW_PROGRESS": "1",
    }
