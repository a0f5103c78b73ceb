"""The sbatch example and the hook, under a real Slurm, with jobs that replay a capture."""

import os
import re
import shutil
import subprocess
import time
from contextlib import closing

import pytest
from harness import BIN, ROOT, wait_for
from slurm import USER, Slurm

HOOK = ROOT / "deploy/slurm/slurm-hook"
FINAL = ("FAILED", "COMPLETED")
STAND_IN = """#!/bin/sh
for how; do :; done
case $how.$SLURMD_NODENAME in
  fix.*) printf 'Traceback (most recent call last):\\n  File "t", line 1\\nKeyError: 1\\n' ;;
  retry.*) kill -KILL $$ ;;
  move.node1) date '+%b %e %T node1 kernel: NVRM: Xid (PCI:0000:3b:00): 79, fallen off' ;;
  *) exit 0 ;;
esac
exit 1
"""
# The first task of the array ends, the second runs on, and the last is killed once.
ARRAY_TASK = """#!/bin/sh
echo "attempt ${SLURM_RESTART_COUNT:-0}"
echo "$@" >>endpoints
case $SLURM_ARRAY_TASK_ID.${SLURM_RESTART_COUNT:-0} in
  2.*) until [ -e finish ]; do sleep 0.1; done ;;
  3.0) until [ -e fail ]; do sleep 0.1; done; kill -KILL $$ ;;
esac
"""
# Its first attempt runs until it is told to stop, and then saves a checkpoint.
LONG_JOB = """#!/bin/sh
[ -z "$SLURM_RESTART_COUNT" ] || exit 0
trap 'sleep 2; echo saved; exit 0' TERM
echo training
while :; do sleep 1; done
"""

pytestmark = pytest.mark.skipif("sanitize" in str(BIN), reason="this tests scripts, not programs")


@pytest.fixture(scope="module")
def slurm():
    if os.geteuid() != 0:
        pytest.skip("Slurm and its network namespace need root")
    with closing(Slurm()) as cluster:
        cluster.start()
        yield cluster
        assert "drain" not in cluster.node_state()


@pytest.fixture
def agent(slurm):
    started = slurm.start_agent()
    yield started
    started.stop()


def whole_report(slurm, job):
    wait_for(lambda: slurm.report(job).get("victim_ranks") == [0, 2])
    report = slurm.report(job)
    assert report["failed_ranks"] == [1, 3]
    return report


def test_the_example_reports_without_root(slurm):
    slurm.add_program("torchrun", f'#!/bin/sh\necho "$@"\ncat {slurm.capture} >&2\nexit 1\n')
    script = shutil.copy(ROOT / "deploy/slurm/train.sbatch", slurm.home)
    env = slurm.env | {"FIRSTFAULT_AGGREGATOR": "127.0.0.1:7717"}

    job = slurm.submit(script, "train.py", env=env)

    wait_for(lambda: slurm.job_state(job) == "FAILED")
    output = (slurm.home / f"slurm-{job}.out").read_text()
    assert f"--rdzv-endpoint node1:{20000 + int(job)} --rdzv-id {job} train.py" in output
    assert f"job {job}: 2 ranks asserted" in output
    report = whole_report(slurm, job)
    assert report["labels"]["user"] == USER
    assert sorted(finding["rank"] for finding in report["asserts"]) == [1, 3]


def test_the_hook_finds_output_wherever_it_goes(slurm, agent):
    replay = ["--wrap", f"cat {slurm.capture} >&2"]
    patterns = ["--output=%x %u.%N.%5j.%s%%.txt", f"--error={slurm.home}/%A-%3t.err"]

    plain = slurm.submit(*replay)
    custom = slurm.submit("--job-name=a$(b) *", "--account=vision", *patterns, *replay)
    merged = slurm.submit("--job-name=a$(b) *", patterns[0], *replay)
    array = slurm.submit("--array=3-4", *replay)

    whole_report(slurm, plain)
    labels = whole_report(slurm, custom)["labels"]
    assert labels == {"user": USER, "account": "vision", "name": "a$(b) *"}
    path = whole_report(slurm, merged)["asserts"][0]["seen"]["path"]
    assert path.startswith(f"{slurm.home}/a$(b) * {USER}.")
    assert path.endswith(f".{merged:0>5}.batch%.txt")
    for task in (f"{array}_3", f"{array}_4"):
        report = whole_report(slurm, task)
        assert slurm.report(report["labels"]["slurm_job_id"])["job_id"] == task
    wait_for(lambda: not any(slurm.job_files.iterdir()))


def test_a_job_does_not_inherit_the_failure_in_a_reused_file(slurm, agent):
    shutil.chown(shutil.copy(slurm.capture, slurm.home / "train.log"), USER)

    job = slurm.submit("--output=train.log", "--wrap", "echo fine")

    wait_for(lambda: slurm.job_state(job) == "COMPLETED" and slurm.report(job))
    agent.stop()
    assert slurm.report(job)["asserts"] == []


def test_a_job_does_not_get_the_failure_of_the_next_one_in_its_file(slurm, agent):
    healthy = slurm.submit("--output=again.log", "--wrap", "echo fine")
    wait_for(lambda: slurm.report(healthy))

    # A real job also takes a while to reach its first kernel.
    started = f"until [ -e {slurm.job_files}/$SLURM_JOB_ID.job ]; do sleep 0.1; done; sleep 1"
    failing = slurm.submit("--output=again.log", "--wrap", f"{started}; cat {slurm.capture}")

    wait_for(lambda: any(slurm.report(job).get("asserts") for job in (healthy, failing)))
    assert slurm.report(healthy)["asserts"] == []
    whole_report(slurm, failing)


def test_a_requeued_job_is_a_new_attempt(slurm, agent):
    script = f'cat {slurm.capture}; [ -n "$SLURM_RESTART_COUNT" ] || sleep 60'
    job = slurm.submit("--requeue", "--wrap", script)
    whole_report(slurm, job)

    slurm.run("scontrol", "requeue", job)
    slurm.start_requeued(job)

    wait_for(lambda: len(slurm.report(job)["attempts"]) == 2)
    assert whole_report(slurm, job)["attempt"] == 1


def test_the_hook_tells_how_a_job_ended(slurm, agent):
    scripts = {"true": "SUCCEEDED", "exit 3": "FAILED", "kill -SEGV $$": "FAILED"}
    # The hook gives no status for a job that ends before it is announced.
    begin = (
        f"until [ -e {slurm.folder}/jobs-$SLURMD_NODENAME/$SLURM_JOB_ID.job ]; do sleep 0.1; done"
    )
    jobs = {slurm.submit("--wrap", f"{begin}; {it}"): outcome for it, outcome in scripts.items()}

    wait_for(lambda: {job: slurm.report(job).get("outcome") for job in jobs} == jobs)
    _, failed, crashed = (slurm.report(job).get("cause") for job in jobs)
    assert "status 3" in failed["evidence"][0]["text"]
    assert crashed["kind"] == "SIGNAL"


def told(slurm, name):
    """A job's output, once it has a verdict."""
    path = slurm.home / name
    wait_for(lambda: path.exists() and "[firstfault] job " in path.read_text())
    return path.read_text()


def test_a_failed_jobs_output_ends_with_its_verdict(slurm):
    replay = f"cat {slurm.capture} >&2; exit 1"
    asserted = slurm.submit("--wrap", replay)
    parted = slurm.submit("--output=a b.out", "--error=a b.err", "--wrap", f"printf half; {replay}")
    silent = slurm.submit("--wrap", "kill -SEGV $$")
    wrapped = slurm.submit("--wrap", f"firstfault run -- sh -c '{replay}'")
    fine = slurm.submit("--wrap", f"cat {slurm.capture}")

    capture = slurm.capture.read_text()
    output = told(slurm, f"slurm-{asserted}.out")
    assert output.startswith(f"{capture}\n[firstfault] job {asserted}: 2 ranks asserted")
    added = output.removeprefix(f"{capture}\n").splitlines()
    assert all(line.startswith("[firstfault] ") for line in added)
    again = slurm.run("firstfault", "decode", f"slurm-{asserted}.out").stdout
    assert added[0] == "[firstfault] " + again.splitlines()[0]
    assert told(slurm, "a b.out").startswith(f"half\n[firstfault] job {parted}: 2 ranks asserted")
    assert (slurm.home / "a b.err").read_text() == capture
    assert "SIGSEGV" in told(slurm, f"slurm-{silent}.out")
    wait_for(lambda: not any(slurm.job_files.iterdir()))
    assert told(slurm, f"slurm-{wrapped}.out").count("[firstfault] coverage ") == 1
    assert (slurm.home / f"slurm-{fine}.out").read_text() == capture


def test_a_verdict_goes_only_where_the_owner_may_write_and_into_no_other_jobs_output(slurm):
    roots = slurm.folder / "roots.txt"
    roots.write_text("kept\n")
    closed = slurm.folder / "closed"
    closed.mkdir(mode=0o700)
    (closed / "out").write_text("kept\n")
    shutil.chown(closed / "out", USER)
    (slurm.home / "results").mkdir()
    shutil.chown(slurm.home / "results", USER)
    scripts = {
        "linked": f"ln -sf {roots} linked",
        "results/out": f"rm -r results; ln -s {closed} results",
        "read-only": "chmod 400 read-only",
        "deleted": "rm deleted",
        "reused": "true",
    }
    jobs = [slurm.submit(f"--output={it}", "--wrap", f"{scripts[it]}; exit 3") for it in scripts]
    slurm.submit(f"--dependency=afterany:{jobs[-1]}", "--output=reused", "--wrap", "echo next")

    wait_for(lambda: {slurm.job_state(job) for job in jobs} == {"FAILED"})
    wait_for(lambda: "next" in (slurm.home / "reused").read_text())
    wait_for(lambda: not any(slurm.job_files.iterdir()))
    assert roots.read_text() == (closed / "out").read_text() == "kept\n"
    assert (slurm.home / "read-only").read_text() == ""
    assert not (slurm.home / "deleted").exists()
    assert (slurm.home / "reused").read_text() == "next\n"


def test_a_hook_that_may_ask_the_aggregator_tells_of_an_xid(slurm):
    kernel_log = slurm.folder / "kern.log"
    kernel_log.touch()
    agent = slurm.start_agent("--kernel-log", kernel_log)
    error = "RuntimeError: CUDA error: unspecified launch failure"
    script = f"echo step 1; until [ -e broken ]; do sleep 0.1; done; echo {error}; exit 1"
    job = slurm.submit("--nodelist=node1", "--wrap", script)
    (slurm.folder / f"ask-for-{job}").touch()
    wait_for(lambda: slurm.report(job))

    kernel_log.write_text("4,92,2000,-;NVRM: Xid (PCI:0000:3b:00): 79, fallen off the bus\n")
    (slurm.home / "broken").touch()

    assert "Xid 79" in told(slurm, f"slurm-{job}.out").splitlines()[3]
    agent.stop()


def test_every_node_knows_its_job_and_one_reads_its_output(slurm):
    wait_for(lambda: not slurm.job_paths())
    script = slurm.home / "parts.sbatch"
    script.write_text("#!/bin/sh\nsrun --het-group=0,1 sleep 60\n")
    job = slurm.submit("--nodelist=node1", ":", "--nodelist=node2", script)

    wait_for(lambda: len(slurm.job_paths()) == 2)
    first, second = (path.read_text() for path in sorted(slurm.job_paths()))
    slurm.run("scancel", job)
    assert first.startswith(f"job={job}\n") and f"slurm-{job}.out" in first
    assert second.startswith(f"job={job}\n") and "path=" not in second


def test_the_recipe_stops_retries_or_moves_a_job(slurm):
    # A stand-in for torchrun, which fails as its last argument says, on the first node.
    slurm.add_program("torchrun", STAND_IN)
    script = shutil.copy(ROOT / "deploy/slurm/retry.sbatch", slurm.home)
    env = slurm.env | {"RETRIES": "1"}
    # So that the first job starts on the first node.
    wait_for(lambda: slurm.node_state() == "idle")
    move, fix, retry = (slurm.submit(script, how, env=env) for how in ("move", "fix", "retry"))

    slurm.start_requeued(retry)
    slurm.start_requeued(move)

    wait_for(lambda: all(slurm.job_state(job) in FINAL for job in (fix, retry, move)))
    assert slurm.job_fields(fix, "State,RestartCnt") == ["FAILED", "0"]
    assert slurm.job_fields(retry, "State,RestartCnt") == ["FAILED", "1"]
    assert slurm.job_fields(move, "State,RestartCnt,NodeList") == ["COMPLETED", "1", "node2"]


def test_the_recipe_requeues_one_task_of_an_array_and_keeps_its_output(slurm):
    slurm.add_program("torchrun", ARRAY_TASK)
    script = shutil.copy(ROOT / "deploy/slurm/retry.sbatch", slurm.home)
    array = slurm.submit("--array=1-3", script)
    done, healthy, last = tasks = [f"{array}_{task}" for task in (1, 2, 3)]
    wait_for(lambda: [slurm.job_state(it) for it in tasks] == ["COMPLETED", "RUNNING", "RUNNING"])
    assert slurm.job_fields(last, "JobID") == [array]
    endpoints = slurm.home / "endpoints"
    wait_for(lambda: len(endpoints.read_text().splitlines()) == 3)
    assert len(set(re.findall(r"node\d:(\d+)", endpoints.read_text()))) == 3

    (slurm.home / "fail").touch()
    slurm.start_requeued(last)
    wait_for(lambda: slurm.job_state(last) == "COMPLETED")

    assert slurm.job_fields(done, "State,RestartCnt") == ["COMPLETED", "0"]
    assert slurm.job_fields(healthy, "State,RestartCnt") == ["RUNNING", "0"]
    (slurm.home / "finish").touch()
    first = (slurm.home / f"slurm-{last}.out.attempt-0").read_text()
    assert "0: attempt 0\n" in first and "the verdict on attempt 0 is RETRY" in first
    assert (slurm.home / f"slurm-{last}.out").read_text() == "0: attempt 1\n"


def test_the_next_nodes_agent_does_not_read_the_last_attempts_failure(slurm, agent):
    script = shutil.copy(ROOT / "deploy/slurm/retry.sbatch", slurm.home)
    second = slurm.start_agent(node="node2")
    # The hook gives no status for a job that ends before it is announced.
    announced = f"{slurm.folder}/jobs-$SLURMD_NODENAME/$SLURM_JOB_ID.job"
    wait = f'#!/bin/sh\nuntil [ -e {announced} ]; do sleep 0.1; done\necho "step 1"\n'
    slurm.add_program("torchrun", STAND_IN.replace("#!/bin/sh\n", wait))
    wait_for(lambda: slurm.node_state() == "idle")
    job = slurm.submit(script, "move")

    slurm.start_requeued(job)

    wait_for(lambda: slurm.report(job).get("outcome") == "RECOVERED")
    second.stop()
    assert [each["attempt"] for each in slurm.report(job)["attempts"] if "cause" in each] == [0]


def test_the_recipe_requeues_at_the_time_limit_but_not_after_scancel(slurm):
    slurm.add_program("torchrun", LONG_JOB)
    script = shutil.copy(ROOT / "deploy/slurm/retry.sbatch", slurm.home)
    timed, cancelled = (slurm.submit("--time=10", script) for _ in range(2))
    outputs = [slurm.home / f"slurm-{job}.out" for job in (timed, cancelled)]
    wait_for(lambda: all(path.exists() and "training" in path.read_text() for path in outputs))

    slurm.run("scancel", cancelled)
    slurm.run("scontrol", "update", f"JobId={timed}", "EndTime=now+2")
    # The controller looks at time limits every 30 s.
    wait_for(lambda: slurm.job_state(timed) != "RUNNING", timeout=120)
    slurm.start_requeued(timed)

    wait_for(lambda: slurm.job_state(timed) == "COMPLETED")
    first = (slurm.home / f"slurm-{timed}.out.attempt-0").read_text()
    assert "DUE TO TIME LIMIT" in first and first.count("saved") == 1
    assert slurm.job_fields(cancelled, "State,RestartCnt") == ["CANCELLED", "0"]


@pytest.mark.parametrize("delay", [0, 1], ids=["at once", "once the log is open"])
def test_a_job_cannot_have_another_users_file_read(slurm, agent, delay):
    private = slurm.folder / "private.log"
    shutil.copy(slurm.capture, private)
    private.chmod(0o600)
    # The hook would wait a minute for Slurm to truncate a file that is older than the job.
    os.utime(private, (time.time() + 3600,) * 2)

    log = slurm.home / f"mine-{delay}.log"
    script = f"sleep {delay}; ln -sf {private} {log}; sleep 60"
    job = slurm.submit(f"--output={log}", "--wrap", script)

    gaps = wait_for(lambda: slurm.report(job).get("coverage", {}).get("gaps"))
    assert gaps[0]["path"] in (str(private), str(log))
    assert slurm.report(job)["asserts"] == []
    slurm.run("scancel", job)


@pytest.mark.parametrize("context", ["prolog_slurmd", "epilog_slurmd", ""])
def test_the_hook_succeeds_at_once_when_all_else_fails(tmp_path, context):
    never = tmp_path / "never"
    os.mkfifo(never)
    (tmp_path / "scontrol").write_text(f"#!/bin/sh\nread -r line < {never}\n")
    (tmp_path / "scontrol").chmod(0o755)
    env = {"SLURM_SCRIPT_CONTEXT": context, "FIRSTFAULT_JOB_FILES": "/dev/null/jobs"}

    result = subprocess.run(
        [HOOK], env=env | {"PATH": str(tmp_path)}, capture_output=True, check=False
    )

    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")
    if context == "prolog_slurmd":
        # Something must still be reading: the hook did not wait for it.
        wait_for(lambda: is_being_read(never))


def is_being_read(fifo):
    try:
        os.close(os.open(fifo, os.O_WRONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True


@pytest.mark.parametrize(
    ("shape", "step"),
    [
        ("--nodes=2 --ntasks-per-node=2", ""),
        ("-N1 -n2 -w node1 : -N1 -n2 -w node2", "--het-group=0,1"),
    ],
)
def test_ranks_under_srun_print_their_stacks_and_are_not_woken(slurm, shape, step):
    if not (slurm.folder / "lib").exists():
        shutil.copytree(BIN.parent / "lib/firstfault", slurm.folder / "lib/firstfault")
    (slurm.home / "torch.py").write_text("__version__ = '2.11'\nclass version: hip = cuda = None")
    (slurm.home / "pause.py").write_text(
        "import signal, torch\nprint('ready', flush=True)\nsignal.pause()\nprint('woken')\n"
    )
    run = f"firstfault run --probe --stall-after 3 -- srun {step} /usr/bin/python3 -u pause.py"
    slurm.add_program("pause.sbatch", f"#!/bin/sh\n{run}\n")

    job = slurm.submit(*shape.split(), slurm.folder / "bin/pause.sbatch")

    def hosts():
        output = slurm.home / f"slurm-{job}.out"
        text = output.read_text() if output.exists() else ""
        assert "woken" not in text and "never started" not in text
        return sorted(host for _, host in set(re.findall(r"_STACK pid (\d+) \((\w+)\)", text)))

    wait_for(lambda: hosts() == ["node1", "node1", "node2", "node2"])
    slurm.run("scancel", job)
    wait_for(lambda: slurm.node_state() == "idle")
