"""The wheel, in a clean virtual environment away from the checkout.

TEST_WHEEL names a wheel that is already built, and TEST_PYTHON the Python to install it for.
TEST_PREFIX names an environment that already has the package.
"""

import fcntl
import json
import os
import re
import subprocess
import sys
from importlib.metadata import Distribution
from pathlib import Path

import pytest
from harness import BIN, CAPTURES, ROOT, Daemon, wait_for
from protocol import query
from test_install import copy_job, is_whole, output

PYTHON = os.environ.get("TEST_PYTHON", sys.executable)
# A C locale makes Python change its own environment.
CLEAN = {"PATH": "/usr/bin:/bin"} | {k: v for k, v in os.environ.items() if k.startswith("QEMU_")}

pytestmark = pytest.mark.skipif("sanitize" in str(BIN), reason="only a release build is shipped")


def install(folder):
    wheel = os.environ.get("TEST_WHEEL")
    wheel = wheel or output(ROOT / "deploy/packages/make-wheel", BIN.parent, folder).strip()
    output(PYTHON, "-m", "venv", "--without-pip", folder / "venv")
    (pip,) = Path("/usr/share/python-wheels").glob("pip-*.whl")
    flags = ["--no-index", "--no-compile"]
    output(folder / "venv/bin/python", pip / "pip", "install", *flags, wheel, env=CLEAN)


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    if prefix := os.environ.get("TEST_PREFIX"):
        return Path(prefix)
    # One installation serves all of xdist's workers.
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "the wheel"
    folder.mkdir(exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "venv/bin/firstfault").exists():
            install(folder)
    return folder / "venv"


@pytest.fixture(scope="module")
def site(venv):
    return Path(python(venv, "print(firstfault.__path__[0], end='')")).parent


def python(venv, script, *arguments, **variables):
    command = [venv / "bin/python", "-c", f"import firstfault, json, sys\n{script}", *arguments]
    return output(*command, cwd="/", env=CLEAN | variables)


def test_the_command_and_the_function_give_one_report(venv):
    logs = CAPTURES / "torchrun-logdir"

    printed = output(venv / "bin/firstfault", "decode", "--json", logs, env=CLEAN)
    script = "import pathlib; print(json.dumps(firstfault.decode(pathlib.Path(sys.argv[1]))))"
    returned = python(venv, script, logs, FIRSTFAULT_EXIT_CODE="1")

    assert is_whole(json.loads(returned)) and json.loads(returned) == json.loads(printed)


def test_decode_takes_flags_and_odd_names_and_passes_on_warnings(venv, tmp_path):
    for name in ("-", "--each", "slurm-1.out", "slurm-2.out"):
        (tmp_path / name).write_text("step 1\nKeyboardInterrupt\n")
    script = """
import os, warnings
os.chdir(sys.argv[1])
report = firstfault.decode("-", "--each", flags=["--job", "mine", "--exit-code"])
with warnings.catch_warnings(record=True) as warned:
    firstfault.decode("slurm-1.out", "slurm-2.out")
print(report["job_id"], report["coverage"]["logs"], warned[0].message)
"""
    assert python(venv, script, tmp_path).startswith("mine 2 these are the logs of 2 jobs")


def error_of(venv, call):
    return python(venv, f"try: firstfault.{call}\nexcept firstfault.Error as error: print(error)")


def test_having_no_report_is_an_error(venv):
    assert "one report" in error_of(venv, "decode('train.log', flags=['--help'])")
    assert "/no/such.log" in error_of(venv, "decode('/no/such.log')")


def test_the_agent_and_job_run_the_main_job(cluster, venv):
    aggregator = cluster.aggregator()
    flags = ["--aggregator", aggregator.address, "--job", "4711"]
    agent = [venv / "bin/firstfault-agent", *flags, "--state-dir", cluster.folder / "state"]
    cluster.own(Daemon([*agent, cluster.logs], cluster.folder / "agent.log"))

    copy_job(cluster.logs / "run")

    assert {alert["local_rank"] for alert in cluster.wait_for_alerts(2)} == {1, 3}
    script = f"print(json.dumps(firstfault.job(4711, aggregator={aggregator.address!r})))"
    wait_for(lambda: is_whole(json.loads(python(venv, script))))
    assert "4712" in error_of(venv, f"job('4712', aggregator={aggregator.address!r})")


def test_the_probe_reaches_a_job_in_another_environment(venv, site, tmp_path):
    (tmp_path / "torch.py").write_text("__version__ = '2.11.0'")
    (tmp_path / "train.py").write_text(f"""\
import os, signal, sys, time, torch, firstfault
assert {str(site)!r} not in sys.path
assert firstfault.decode({str(CAPTURES / "torchrun-logdir")!r})["failed_ranks"] == [1, 3]
os.kill(os.getppid(), signal.SIGURG); sys.stdin.read()
""")
    output(PYTHON, "-m", "venv", "--without-pip", tmp_path / "other")
    command = [venv / "bin/firstfault", "run", "--probe", "--", "other/bin/python", "train.py"]
    log = tmp_path / "console"

    with (
        log.open("w") as console,
        subprocess.Popen(
            command, cwd=tmp_path, env=CLEAN, stdin=subprocess.PIPE, stdout=console, stderr=console
        ) as job,
    ):
        wait_for(lambda: "FIRSTFAULT_STACK" in log.read_text() or job.poll() is not None)

    assert re.search(r"FIRSTFAULT_STACK .*train\.py:4`", log.read_text()), log.read_text()
    assert job.returncode == 0


def test_the_probe_reaches_an_isolated_python_that_has_the_package(venv, tmp_path):
    (tmp_path / "torch.py").write_text("__version__ = '2.11.0'")
    script = "import sys; sys.path.append('.'); import torch; print('firstfault' in sys.modules)"
    job = [venv / "bin/python", "-I", "-c", script]
    run = [venv / "bin/firstfault", "run", "--probe", "--"]

    assert output(*run, *job, cwd=tmp_path, env=CLEAN).endswith("True\n")
    assert output(*job, cwd=tmp_path, env=CLEAN) == "False\n"


@pytest.mark.parametrize("variables", [{}, {"LC_CTYPE": "C"}])
def test_a_job_inherits_nothing_from_the_wheels_python(venv, site, variables):
    job = ["run", "--", "sh", "-c", "env | grep -v ^PET_ | sort; grep ^SigIgn /proc/self/status"]
    script, program = (
        output(folder / "bin/firstfault", *job, env=CLEAN | variables)
        for folder in (venv, site / "firstfault/bundle")
    )
    assert script == program


def test_importing_the_package_loads_only_the_probe(venv):
    loaded = python(venv, "print(*sys.modules)").split()
    ours = {name for name in loaded if name.startswith("firstfault")}
    assert ours == {"firstfault", "firstfault.imports", "firstfault.parts"}
    assert "subprocess" not in loaded


def test_the_headers_are_all_there(venv):
    def files(folder):
        return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}

    folder = Path(python(venv, "print(firstfault.include_dir(), end='')"))
    assert folder.is_relative_to(venv) and files(folder) == files(ROOT / "device/include")


@pytest.mark.parametrize(
    ("name", "message"), [("Report", "JobReport"), ("Cause", "Cause"), ("Finding", "Finding")]
)
def test_the_types_have_the_keys_of_the_messages(venv, name, message):
    script = f"from firstfault.report import {name} as T\n"
    script += "print(json.dumps({key: key in T.__required_keys__ for key in T.__annotations__}))"
    fields = query.DESCRIPTOR.pool.FindMessageTypeByName(f"firstfault.v1.{message}").fields

    assert json.loads(python(venv, script)) == {
        field.name: field.label == field.LABEL_REPEATED
        or not (field.message_type or field.containing_oneof)
        for field in fields
    }


def test_it_has_its_notices_and_needs_no_other_package(site):
    (info,) = site.glob("firstfault-*.dist-info")
    metadata = Distribution.at(info).metadata

    assert metadata["Requires-Python"] == ">=3.9" and "Requires-Dist" not in metadata
    notices = metadata.get_all("License-File")
    assert {"libc6", "libstdc++6", "libssl3", "common-licenses/LGPL-2.1"} <= set(notices)
    assert all((info / "licenses" / notice).stat().st_size for notice in notices)
    assert (site / "firstfault/py.typed").exists()


def test_the_probe_asks_for_no_more_than_the_tag_promises(site):
    (info,) = site.glob("firstfault-*.dist-info")
    headers = output("readelf", "--dynamic", "--version-info", site / "firstfault/libprobe.so")
    # From PEP 599. The probe names no version of glibc, so scripts/test-packages tries it on 2.17.
    newest = {"GLIBCXX": (3, 4, 19), "CXXABI": (1, 3, 7), "GCC": (4, 8, 0)}

    assert "Tag: py3-none-manylinux_2_17_" in (info / "WHEEL").read_text()
    assert set(re.findall(r"Shared library: \[(.*)]", headers)) <= {
        "libstdc++.so.6",
        "libgcc_s.so.1",
    }
    asked = re.findall(r"Name: (\w+)_([\d.]+)", headers)
    assert asked
    for library, version in asked:
        assert tuple(map(int, version.split("."))) <= newest[library], (library, version)
