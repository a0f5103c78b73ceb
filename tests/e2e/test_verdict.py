"""Why a job died: the cause that `firstfault decode` gives, and the ones that it must not."""

import json
import random

import pytest
from harness import DEVICE_ERROR, ROOT, append, assert_line, decode, run

CAUSES = ROOT / "tests/logs/causes"
OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
LOST = "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [192.0.2.1]:7"
DURING = "\nDuring handling of the above exception, another exception occurred:\n\n"
CAUSED = "\nThe above exception was the direct cause of the following exception:\n\n"
START = "Starting training\n"
STEPS = "".join(f"step {step} loss 2.5\n" for step in range(5))
BAR_END = "| 2/24 [00:24<04:33, 12.42s/it]\n"
XID = "NVRM: Xid (PCI:0000:2a:00): {}, pid=41, name=python, some detail\n"


def traceback(exception, rank=None, outermost="<module>", prefix=""):
    prefix = prefix if rank is None else f"[rank{rank}]: "
    lines = ["Traceback (most recent call last):", f'  File "/job/a.py", line 9, in {outermost}']
    return "".join(f"{prefix}{line}\n" for line in [*lines, "    work()", exception])


def caught(exception, **options):
    return traceback(exception, outermost="fetch", **options)


def worker_exit(code=1):
    return (
        f"E0304 10:00:09 api.py:874] failed (exitcode: {code}) local_rank: 1 (pid: 7) of binary\n"
    )


def summary(rank, code=1, host="n3"):
    return worker_exit(code) + (
        "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n====\n"
        f"Root Cause (first observed failure):\n[0]:\n  host      : {host}\n"
        f"  rank      : {rank} (local_rank: 1)\n  exitcode  : {code} (pid: 7)\n====\n"
    )


def slurm(reason="", what="JOB"):
    return f"slurmstepd: error: *** {what} 7 ON n1 CANCELLED AT 2025-03-04T10:00:10 {reason}***\n"


def timeout(rank, operation="ALLREDUCE", number=4, group="0(default_pg)"):
    head = f"[rank{rank}]:[E304 10:10:05.1 a.cpp:6]"
    return (
        f"{head} [Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum={number}, "
        f"OpType={operation}, NumelIn=1, NumelOut=1, Timeout(ms)=600000) ran for 600021 ms\n"
        f"{head} [PG ID 0 PG GUID {group} Rank {rank}]  failure detected by watchdog PG status: "
        f"last enqueued work: {number}, last completed work: {number - 1}\n"
    )


def told(rank, enqueued, completed):
    return (
        f"[rank{rank}]:[E304 10:10:06.1 a.cpp:6] Received a dump signal due to a collective "
        f"timeout from  rank 0. Last enqueued NCCL work: {enqueued}, "
        f"last completed NCCL work: {completed}.\n"
    )


def stack(rank, where):
    return f"FIRSTFAULT_STACK rank {rank} pid 4 (n1) {where} at `/job/a.py:33`\n"


def own(text):
    return f"[firstfault] {text}\n"


WORLD = "n:1:2 [0] NCCL INFO comm 0x5 rank 0 nranks 4 cudaDev 0 - Init COMPLETE\n"
LAUNCH_FAILURE = traceback("RuntimeError: CUDA error: unspecified launch failure", 5)

# Each is a log, and its cause's kind, action, ranks, hosts and a part of its summary.
FAILED = {
    "a script's failed command before the ranks": (
        traceback("ImportError: no") + traceback("KeyError: 'a'", 2),
        ("EXCEPTION", "FIX", [2], [], "KeyError"),
    ),
    "a traceback printed twice": (
        caught("KeyError: 'a'") + traceback("KeyError: 'a'", 2) + summary(2),
        ("EXCEPTION", "FIX", [2], ["n3"], "rank 2 on n3 raised KeyError: 'a' (a.py:9)"),
    ),
    "W&B prints a traceback over a progress bar": (
        STEPS + "OSError: cannot save.py, line 4, in __exit__" + " " * 40 + BAR_END,
        ("EXCEPTION", "FIX", [], [], "raised OSError: cannot save"),
    ),
    "and an interrupt": (
        STEPS + 'KeyboardInterrupt(x)ls.py", line 35, in accuracy' + " " * 40 + BAR_END,
        ("SIGNAL", "NONE", [], [], "Ctrl-C"),
    ),
    "a Ctrl-C that CoreNet handles, while other ranks wait": (
        "LOGS - Keyboard interruption. Exiting from early training\n" + timeout(1),
        ("SIGNAL", "NONE", [], [], "Ctrl-C"),
    ),
    "DeepSpeed's launcher is told to stop": (
        STEPS + "[INFO] [launch.py:324:sigkill_handler] Main process received SIGTERM, exiting\n",
        ("SIGNAL", "RETRY", [], [], "the launcher was ended by signal 15"),
    ),
    "srun clears up": (
        traceback(OOM, 3)
        + "srun: error: n2: task 1: Exited with exit code 1\n"
        + slurm(what="STEP"),
        ("GPU_OUT_OF_MEMORY", "FIX", [3], [], "asking for 2.00 GiB"),
    ),
    "another node goes on after one launcher": (
        traceback(OOM, 3) + summary(3) + "step 7 loss 2\n" + timeout(0) + summary(0, -6, "n1"),
        ("GPU_OUT_OF_MEMORY", "FIX", [3], ["n3"], "rank 3"),
    ),
    "a peer notices first": (
        traceback(LOST, 0) + summary(6, -9),
        ("SIGNAL", "RETRY", [6], ["n3"], "SIGKILL"),
    ),
    "an oom-kill explains a kill": (
        summary(6, -9) + "slurmstepd-n3: error: Detected 1 oom_kill event in StepId=7.0.\n",
        ("HOST_OUT_OF_MEMORY", "FIX", [6], ["n3"], "host memory"),
    ),
    "an oom-kill on another host does not": (
        summary(6, -9) + "Mar  4 10:00:05 n9 kernel: Out of memory: Killed process 5 (x)\n",
        ("SIGNAL", "RETRY", [6], ["n3"], "SIGKILL"),
    ),
    "a cause inside a chain": (
        caught(OOM) + CAUSED + traceback("RuntimeError: the step failed"),
        ("GPU_OUT_OF_MEMORY", "FIX", [], [], "GPU memory"),
    ),
    "an exception that only chose a branch": (
        caught("KeyError: 'cache'") + DURING + traceback("ValueError: bad shape"),
        ("EXCEPTION", "FIX", [], [], "ValueError"),
    ),
    "a worker's error that its parent raises again": (
        traceback("RuntimeError: Caught RuntimeError in replica 0 on device 0.")
        + caught(OOM).replace("Traceback", "Original Traceback"),
        ("GPU_OUT_OF_MEMORY", "FIX", [], [], "GPU memory"),
    ),
    "NCCL's last error": (
        traceback("torch.distributed.DistBackendError: NCCL error in: a.cpp:9, invalid usage", 1)
        + "[rank1]: Last error:\n[rank1]: Duplicate GPU detected\n",
        ("EXCEPTION", "FIX", [1], [], "Duplicate GPU detected"),
    ),
    "a library's error after an assert": (
        assert_line() + traceback("RuntimeError: CUDA error: CUBLAS_STATUS_EXECUTION_FAILED", 2),
        ("DEVICE_ASSERT", "FIX", [2], [], "rank 2 asserted at k.cu:7"),
    ),
    "an error that was only printed, and then a lost peer": (
        "INFO - CUDA out of memory. Tried to allocate 5.40 GiB.\n" + traceback(LOST, 4),
        ("GPU_OUT_OF_MEMORY", "FIX", [], [], "5.40 GiB"),
    ),
    "the launcher names the rank": (
        traceback("ImportError: no") + summary(9),
        ("EXCEPTION", "FIX", [9], ["n3"], "rank 9 on n3"),
    ),
    "but not where two failures have no rank": (
        traceback("ImportError: no") + traceback("KeyError: 'a'") + summary(9),
        ("EXCEPTION", "FIX", [], [], "a process raised ImportError"),
    ),
    "a time limit": (
        slurm("DUE TO TIME LIMIT ") + traceback("RuntimeError: worker died", 1),
        ("SCHEDULER", "RETRY", [], [], "time limit"),
    ),
    "a cancel at the end of a progress bar": (
        " 5%|# | 5/100 [00:05<01:35,  1.00it/s]" + slurm(),
        ("SCHEDULER", "NONE", [], [], "cancelled"),
    ),
    "a failed node": (
        traceback(LOST, 0) + "srun: error: Node failure on n7\n" + slurm("DUE TO NODE FAILURE "),
        ("SCHEDULER", "RETRY_ELSEWHERE", [], ["n7"], "n7"),
    ),
    "Ctrl-C": (
        traceback("KeyboardInterrupt") + DURING + traceback("OSError: closed"),
        ("SIGNAL", "NONE", [], [], "Ctrl-C"),
    ),
    "an Xid explains a launch failure": (
        LAUNCH_FAILURE + summary(5) + "Mar  4 10:00:05 n3 kernel: " + XID.format(79),
        ("GPU_HARDWARE", "RETRY_ELSEWHERE", [5], ["n3"], "fell off the bus"),
    ),
    "a driver's name is no host": (
        "nvidia-nvswitch0: SXid (PCI:0000:c3:00.0): 20034, Fatal, Link 30\n",
        ("GPU_HARDWARE", "RETRY_ELSEWHERE", [], [], "NVSwitch"),
    ),
    "only the kernel's last burst counts": (
        LAUNCH_FAILURE + "[   10.5] " + XID.format(79) + "[ 9000.5] " + XID.format(43),
        ("GPU_FAULT", "FIX", [5], [], "launch failure"),
    ),
    "a core dump names the kernel": (
        "coredump: Detected an exception of type CUDBG_EXCEPTION_WARP_ILLEGAL_ADDRESS (14)\n"
        "coredump:   #0\t0x7f48\t_ZN2at5scaleIfEEvPT_\n" + worker_exit(-6),
        ("GPU_FAULT", "FIX", [], [], "in kernel at::scale"),
    ),
    "a tensor-parallel index is a rank": (
        caught(OOM, prefix="(Worker_TP2 pid=9) ERROR 03-04 10:00:05 [a.py:6] "),
        ("GPU_OUT_OF_MEMORY", "FIX", [2], [], "rank 2"),
    ),
    "but not beside other parallelism": (
        caught(OOM, prefix="(Worker_DP1_TP2 pid=9) ERROR 03-04 10:00:05 [a.py:6] "),
        ("GPU_OUT_OF_MEMORY", "FIX", [], [], "a process"),
    ),
    "a logger names the rank once": (
        "[2025-03-04 10:00:05 TP3] Scheduler hit an exception: " + caught("KeyError: 'a'"),
        ("EXCEPTION", "FIX", [3], [], "rank 3"),
    ),
    "a line's number is no rank": (
        "".join(
            f"[{n}] {line}\n"
            for n, line in enumerate((STEPS + traceback("KeyError: 'a'")).splitlines(), 70)
        ),
        ("EXCEPTION", "FIX", [], [], "a process raised"),
    ),
    "a rank that enqueued less": (
        timeout(0) + timeout(1) + told(2, 3, 3) + told(3, 4, 3),
        ("HANG", "RETRY", [2], [], "rank 2 never entered all-reduce 4"),
    ),
    "a rank that waits in no group": (
        WORLD
        + timeout(0, group="1(DP)")
        + timeout(1, group="2(DP)")
        + timeout(2, group="4(TP)")
        + told(3, 9, 9),
        ("HANG", "RETRY", [3], [], "rank 3 was in no collective"),
    ),
    "but not while another rank is unheard": (
        WORLD + timeout(0, group="1(DP)") + timeout(1, group="2(DP)") + told(3, 9, 9),
        ("HANG", "RETRY", [], [], "timed out"),
    ),
    "a rank that calls another collective": (
        timeout(0) + timeout(1, "BROADCAST") + timeout(2),
        ("HANG", "FIX", [1], [], "rank 1 called broadcast 4 where ranks 0, 2 called all-reduce 4"),
    ),
    "of two ranks that differ, neither is blamed": (
        timeout(0) + timeout(1, "BROADCAST"),
        ("HANG", "FIX", [], [], "called"),
    ),
    "a silent rank is mentioned, and not blamed": (
        timeout(1) + timeout(2) + summary(1, -6),
        ("HANG", "RETRY", [], [], "rank 0 printed no timeout"),
    ),
    "a desync report": (
        timeout(0) + "     [1, 3] finished collective #3, but didn't join collective #4\n",
        ("HANG", "RETRY", [1, 3], [], "ranks 1, 3 never entered"),
    ),
    "a stall with stacks": (
        own("no output for 60 s")
        + "".join(stack(rank, "waits in `all_reduce`") for rank in (0, 1, 3))
        + stack(2, "is in `load_batch`")
        + own("the job was ended by signal 9"),
        ("HANG", "RETRY", [2], [], "ranks 0-1, 3 wait in all_reduce at a.py:33; rank 2 is in load"),
    ),
    "a failed exit outweighs later output": (
        caught("KeyError: 'a'") + STEPS + own("the job exited with status 1"),
        ("EXCEPTION", "FIX", [], [], "KeyError"),
    ),
    "the latest run of a sweep": (
        STEPS + traceback("KeyError: 'a'") + START + STEPS + slurm("DUE TO TIME LIMIT "),
        ("SCHEDULER", "RETRY", [], [], "time limit"),
    ),
    "a passing fault that comes again at its step": (
        (STEPS + "[rank1]: Fatal Python error: Segmentation fault\n" + worker_exit(-11)) * 2,
        ("SIGNAL", "FIX", [1], [], "SIGSEGV"),
    ),
    "faults that follow one host": (
        "".join(
            STEPS + f"step {n}0 loss 1\n" + LAUNCH_FAILURE + summary(5) + summary(9, -15, "n4")
            for n in range(1, 4)
        ),
        ("GPU_FAULT", "RETRY_ELSEWHERE", [5], ["n3"], "launch failure"),
    ),
}


@pytest.mark.parametrize("case", FAILED)
def test_the_cause(case):
    log, (kind, action, ranks, hosts, says) = FAILED[case]
    report = decode(input=log)
    cause = report["cause"]
    assert (report["outcome"], cause["kind"], cause["action"]) == ("FAILED", kind, action)
    assert (cause["ranks"], cause["hosts"]) == (ranks, hosts)
    assert says in cause["summary"]
    assert 1 <= cause["evidence"][0]["line"] <= log.count("\n")


HEALTHY = {
    "an ignored exception": "Exception ignored in: <function f>\n" + caught("OSError: busy"),
    "its chain": "Exception ignored in: f\n"
    + caught("KeyError: 1")
    + DURING
    + caught("OSError: 2"),
    "a thread's exception": "Exception in thread Thread-4:\n" + caught("OSError: gone"),
    "a traceback and more steps": caught("OSError: busy") + STEPS,
    "a batch that did not fit": (caught(OOM) + STEPS) * 2,
    "a failed command before the job": traceback("ImportError: no") + START + STEPS,
    "a failed step before the job": "srun: error: n2: task 0: Exited with exit code 2\n"
    + START
    + STEPS,
    "a traceback that a logger calls a warning": traceback(
        "KeyError: 1", prefix="W0304 1 a.py:3] "
    ),
    "a store reset at exit": "[rank1]:[W304 10:42:07.1 a.cpp:1] [c10d] Connection reset by peer\n",
    "the same as a notice": "[I socket.cpp:7] [c10d] Connection reset by peer, retrying\n",
    "NCCL at exit": "n1:4:9 [0] NCCL INFO [Service thread] Connection closed by localRank 0\n",
    "a harmless Xid": XID.format(63),
    "a stack alone": stack(0, "is in `evaluate`"),
    "a stall that ended": own("no output for 60 s") + own("output resumed"),
    "look-alikes": f'Mean Abs Error: 0.5\n    raise RuntimeError("{OOM}")\nKilled 3 monsters\n',
    "our own report": own("job 7: rank 2 raised KeyError: 'a'") + own(OOM),
}


@pytest.mark.parametrize("case", HEALTHY)
def test_no_cause(case):
    report = decode(input=STEPS * (not case.endswith("before the job")) + HEALTHY[case])
    assert (report["outcome"], report.get("cause")) == ("NO_FAILURE_SEEN", None)
    assert report["victim_ranks"] == []


@pytest.mark.parametrize(
    ("sequel", "outcome"),
    [
        ("", "FAILED"),
        (STEPS, "RECOVERED"),
        (own("the job exited with status 0"), "RECOVERED"),
        (summary(2) + STEPS, "FAILED"),
        (summary(2) + START + STEPS, "RECOVERED"),
        (STEPS + own("the job exited with status 1"), "FAILED"),
    ],
)
def test_only_work_or_an_exit_status_shows_recovery(sequel, outcome):
    assert decode(input=traceback(OOM, 2) + worker_exit() + sequel)["outcome"] == outcome


@pytest.mark.parametrize(("restarted", "attempt"), [(False, 0), (True, 1)])
def test_steps_that_the_launcher_flushes_as_it_gives_up_are_no_restart(restarted, attempt):
    ending = summary(2) if restarted else summary(2).removeprefix(worker_exit())
    log = traceback(OOM, 2) + worker_exit() + STEPS + ending + own("the job exited with status 1")

    report = decode(input=log)

    assert (report["outcome"], len(report["attempts"])) == ("FAILED", attempt + 1)
    assert report["attempts"][0]["cause"]["kind"] == "GPU_OUT_OF_MEMORY"


@pytest.mark.parametrize("message", ["找不到文件", "❌ no data", "échec"])
def test_an_exception_in_any_language_is_found(message):
    padding = "." * 200 + "\n"
    report = decode(input=f"{padding}ValueError: {message}\n{padding}" + worker_exit())
    assert message in report["cause"]["summary"]


def test_an_exit_status_of_0_outweighs_a_traceback():
    report = decode(input=traceback("KeyError: 1") + own("the job exited with status 0"))
    assert (report["outcome"], report.get("cause")) == ("SUCCEEDED", None)


@pytest.mark.parametrize(
    ("log", "confirmed"),
    [(caught("KeyError: 1"), False), ("srun: error: n2: task 1: Exited with exit code 3\n", True)],
)
def test_thin_evidence_says_so(log, confirmed):
    cause = decode(input=log)["cause"]
    assert cause["doubt"] and cause["confirmed"] == confirmed
    assert "\ndoubt " in run("firstfault", "decode", input=log).stdout


def test_a_log_that_ends_inside_a_traceback_gets_no_cause():
    report = decode(input=traceback("")[:-1])
    assert "cause" not in report and "ends inside a traceback" in report["verdict"]


def test_a_kernel_log_beside_the_jobs_explains_only_its_own_host(tmp_path):
    append(tmp_path / "train.log", LAUNCH_FAILURE + summary(5))
    append(tmp_path / "kern.log", "Mar  4 10:00:05 n9 kernel: " + XID.format(79))
    assert decode(tmp_path)["cause"]["kind"] == "GPU_FAULT"


def test_one_assert_on_a_shared_console_is_one_block():
    log = assert_line() + f"[rank3]: {DEVICE_ERROR}" + traceback(LOST, 0)
    report = decode(input=log)
    assert [(group["who"], group["title"]) for group in report["failures"]] == [
        ("rank 3", "k.cu:7")
    ]


@pytest.mark.parametrize("case", sorted(CAUSES.glob("*.json")), ids=lambda path: path.stem)
def test_a_real_log_that_is_cut_or_reversed_gets_no_invented_cause(case):
    wanted = json.loads(case.read_text())["cause"] or {"kind": []}
    lines = case.with_suffix(".log").read_text().splitlines(True)
    cuts = random.Random(1).sample(range(len(lines)), 6)
    whole = decode(input="".join(lines)).get("cause")
    assert (whole is None) == (not wanted["kind"])
    # A log that is cut behind the line of its cause still has one.
    cause_line = max(line["line"] for line in whole["evidence"]) if whole else len(lines)
    for cut in [None, cause_line, *cuts]:
        cause = decode(input="".join(lines[::-1] if cut is None else lines[:cut])).get("cause")
        if whole and cut is not None and cut >= cause_line:
            assert cause is not None, cut
        if cause is not None:
            assert cause["kind"] in wanted["kind"] or cause.get("doubt"), cause["summary"]
            assert set(cause["ranks"]) <= set(wanted.get("ranks", []))
