"""`decode` on the logs of many jobs."""

import re

import pytest
from harness import ROOT, append, run

CRASH = 'Traceback (most recent call last):\n  File "t.py", line 5, in f\n{}: 1\n'
OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.\n"
PEER_LOST = "RuntimeError: [../third_party/gloo/pair.cc:534] Connection closed by peer\n"


def steps(last, loss=1.9, first=1, prefix=""):
    return "".join(f"{prefix}step {it}/100 loss {loss}\n" for it in range(first, last + 1))


def test_each_gives_a_table_and_counts_by_reason(tmp_path):
    endings = [
        steps(100, 0.25) + "[firstfault] the job exited with status 0\n",
        steps(40) + OOM,
        steps(40) + OOM + "[firstfault] the job exited with status 1\n" + steps(60, 1.5, first=31),
        steps(7) + CRASH.format("OwnError"),
        steps(10) + steps(50, "nan", first=11),
        steps(3) + OOM,
    ]
    for number in range(30):
        append(tmp_path / f"run{number:02}.log", endings[number % 6])

    result = run("firstfault", "decode", "--each", "--exit-code", ".", cwd=tmp_path)

    table, total, reasons = result.stdout.split("\n\n")
    rows = [re.split(r"  +", line)[:6] for line in table.splitlines()]
    assert len(rows) == 31 and rows[:6] == [
        ["JOB", "OUTCOME", "STEP", "LOSS", "CONCERNS", "REASON"],
        ["./run00.log", "succeeded", "100/100", "0.25", "-", "-"],
        ["./run01.log", "failed", "40/100", "1.9", "-", "gpu-memory"],
        ["./run02.log", "recovered", "60/100", "1.5", "-", "-"],
        ["./run03.log", "failed", "7/100", "1.9", "-", "exception"],
        ["./run04.log", "no failure seen", "50/100", "NaN", "NAN", "-"],
    ]
    assert (
        total == "30 jobs: 15 failed, 5 recovered, 5 succeeded, 5 no failure seen; 5 with a concern"
    )
    counts = [re.split(r"  +", line) for line in reasons.splitlines()[1:]]
    assert counts[0] == ["10", "gpu-memory", "out of GPU memory"]
    assert [count[:2] for count in counts[1:]] == [["5", "exception"]]
    assert (result.returncode, result.stderr) == (10, "")


def test_the_table_stays_in_line_whatever_the_paths_lengths(tmp_path):
    for name in ("a", "b" * 60, "c" * 150):
        append(tmp_path / f"{name}.log", steps(3) + OOM)

    heading, *rows = run("firstfault", "decode", "--each", tmp_path).stdout.splitlines()[:4]

    assert [row.index(" failed ") for row in rows] == [heading.index(" OUTCOME ")] * 3


SEVERAL = {
    "settings": {"lr0.1.log": steps(100, 2.5), "lr0.01.log": steps(100, 1.5)},
    "ids": {"train_447066.out": "", "train_447091.out": OOM},
    "folders": {"bert/train.log": steps(100, 2.5), "gpt/train.log": steps(100, 1.5)},
    "lengths": {"0.log": steps(100), "1.log": steps(20) + OOM},
    "errors": {"a.log": CRASH.format("KeyError"), "b.log": CRASH.format("OSError")},
    "ranks of two": {
        f"{job}-rank{it}.log": steps(last) for it in (0, 1) for job, last in [("a", 9), ("b", 90)]
    },
}
ONE = {
    "ranks": {"rank0.log": steps(100, 2.5), "rank1.log": steps(20, 1.5) + OOM},
    "hosts": {"nid0012.log": steps(50, 2.5), "nid0013.log": steps(50, 1.5)},
    "stated ranks": {
        "a.log": steps(50, 2.5, prefix="[rank0]: "),
        "b.log": steps(9, prefix="[rank1]: "),
    },
    "Ray": {"worker-ab-01-12345.out": steps(9), "worker-cd-01-12399.out": steps(90)},
    "tasks": {f"train_447066_{it}.out": steps(50, it + 1) for it in range(12)},
    "a victim": {"a.log": steps(20) + OOM, "b.log": steps(50) + PEER_LOST},
    "a copy": {"train.log": steps(50, 1.9321), "wandb/output.log": steps(48, 1.93)},
}


@pytest.mark.parametrize("case", SEVERAL | ONE)
def test_a_folder_that_looks_like_several_jobs_says_so(tmp_path, case):
    for name, text in (SEVERAL | ONE)[case].items():
        append(tmp_path / name, text)

    assert ("several jobs" in run("firstfault", "decode", tmp_path).stderr) == (case in SEVERAL)
    assert run("firstfault", "decode", "--job", "j", tmp_path).stderr == ""


def test_no_folder_of_a_captured_job_says_so():
    for job in (ROOT / "tests/logs").glob("*/torchrun-logdir"):
        for folder in [job, *job.glob("*"), *job.glob("*/attempt_0")]:
            result = run("firstfault", "decode", folder)
            assert (result.returncode, result.stderr) == (0, "")
