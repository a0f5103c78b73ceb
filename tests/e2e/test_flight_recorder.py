"""The dumps of PyTorch's flight recorder, alone and beside logs."""

import os
import pickle
import shutil
import time
from pathlib import Path
from typing import Any

import pytest
from harness import ROOT, decode, run

# PyTorch 2.11 wrote these on a GPU. Rank 3 was stuck in its loader, and the others in call 54.
REAL = ROOT / "tests/logs/dumps"
REAL_TIME = 1798758729
ALL_REDUCE, ALL_GATHER = "all_reduce", "_all_gather_base"
GROUPS = {"0": [0, 1, 2, 3], "1": [0, 1], "2": [2, 3]}

# An operation, or one with its group.
Call = str | tuple[str, str]


def dump(finished: list[Call], waiting: list[Call], at: int = REAL_TIME, size: int = 8) -> bytes:
    counts = dict.fromkeys(GROUPS, 0)
    entries: list[dict[str, Any]] = []
    for call in finished + waiting:
        name, group = (call, "0") if isinstance(call, str) else call
        pair = name.startswith(("send", "recv"))
        counts[group] += not pair
        done = len(entries) < len(finished)
        entries.append(
            {
                "record_id": len(entries),
                "process_group": (group, "undefined"),
                "collective_seq_id": counts[group],
                "p2p_seq_id": int(pair),
                "profiling_name": f"nccl:{name}",
                "time_created_ns": at * 10**9 + len(entries),
                "input_sizes": [[8 if done else size]],
                # A batch's own calls are never marked.
                "state": "completed" if done and not pair else "scheduled",
                "timeout_ms": 600_000,
            }
        )
    config = {name: {"name": name, "ranks": str(ranks)} for name, ranks in GROUPS.items()}
    return pickle.dumps({"version": "2.10", "pg_config": config, "entries": entries})


def save(folder: Path, dumps: list[bytes | None]) -> Path:
    for rank, data in enumerate(dumps):
        if data is not None:
            (folder / f"nccl_trace_rank_{rank}").write_bytes(data)
    return folder


def timeouts(number: int, at: int) -> str:
    stamp = time.strftime("%m%d %H:%M:%S", time.gmtime(at))
    return "".join(
        f"[rank{rank}]:[E{stamp}.1 a.cpp:6] [Rank {rank}] Watchdog caught collective operation "
        f"timeout: WorkNCCL(SeqNum={number}, OpType=ALLREDUCE, NumelIn=288896\n"
        for rank in range(2)
    )


def test_real_dumps_name_the_rank_that_was_waited_for() -> None:
    cause = decode(REAL)["cause"]
    assert (cause["kind"], cause["ranks"]) == ("HANG", [3])
    assert cause["summary"] == "rank 3 never entered all-reduce 54, in which ranks 0-2 wait"
    assert "pretrain.py:47" in cause["evidence"][0]["text"]
    assert "pretrain.py" not in run("firstfault", "decode", "--no-context", REAL).stdout


DONE: list[Call] = [ALL_REDUCE]
WAITS, IDLE = dump(DONE, [ALL_REDUCE]), dump(DONE, [])
IN_PAIR = dump(DONE, [(ALL_GATHER, "2")])
HANGS = {
    "a chain through two groups": ([WAITS, WAITS, IN_PAIR, IDLE], [3], "rank 3 never entered"),
    "another call": ([WAITS, dump(DONE, [ALL_GATHER]), WAITS, WAITS], [1], "called all-gather 2"),
    "another size": ([WAITS, WAITS, dump(DONE, DONE, size=9), WAITS], [2], "on 9 elements"),
    "another group": ([WAITS, WAITS, WAITS, IN_PAIR], [3], "wait for each other"),
    "a receive": (
        [
            WAITS,
            WAITS,
            dump(DONE, [("recv 0<-1", "2")]),
            dump([*DONE, "send 3->0", "coalesced"], []),
        ],
        [3],
        "rank 3 is in no collective",
    ),
    "all entered": ([WAITS] * 4, [], "no dump shows a rank that stayed out"),
    "a missing dump": ([WAITS, WAITS, None, WAITS], [], "there is no dump of rank 2"),
    "an earlier attempt's": ([*[WAITS] * 3, dump(DONE, [], REAL_TIME - 900)], [], "dump of rank 3"),
    "another job's": ([*[WAITS] * 3, dump([ALL_GATHER], [], REAL_TIME - 1)], [], "dump of rank 3"),
}


@pytest.mark.parametrize("name", HANGS)
def test_a_hang_is_followed_across_groups(name: str, tmp_path: Path) -> None:
    dumps, ranks, words = HANGS[name]
    cause = decode(save(tmp_path, list(dumps)))["cause"]
    assert (cause["kind"], cause["ranks"]) == ("HANG", ranks)
    assert words in cause["summary"]


def test_dumps_in_which_nobody_waits_show_no_failure(tmp_path: Path) -> None:
    assert decode(save(tmp_path, [IDLE] * 4))["outcome"] == "NO_FAILURE_SEEN"


BESIDE = {
    "the same hang": (timeouts(54, REAL_TIME + 15), 0, [3]),
    "a log that fell silent then": ("step 1 loss 2.0\nstep 2 loss 1.9\n", 0, [3]),
    "a later hang in another call": (timeouts(900, REAL_TIME + 600), 600, []),
    "the same call, days later": (timeouts(54, REAL_TIME + 3 * 86400), 0, []),
    "another failure": (
        "[rank1]: Traceback (most recent call last):\n[rank1]: KeyError: 1\n",
        0,
        [1],
    ),
    "a job that ran on": ("step 1 loss 2.0\nstep 2 loss 1.9\n", 600, None),
}


@pytest.mark.parametrize("name", BESIDE)
def test_dumps_count_only_if_the_logs_end_with_their_hang(name: str, tmp_path: Path) -> None:
    text, written_after, ranks = BESIDE[name]
    shutil.copytree(REAL, tmp_path / "dumps")
    (tmp_path / "train.log").write_text(text)
    os.utime(tmp_path / "train.log", (0, REAL_TIME + written_after))
    report = decode(tmp_path)
    assert (report.get("cause", {}).get("ranks"), len(report["attempts"])) == (ranks, 1)
    assert ("passing over" in run("firstfault", "decode", tmp_path).stderr) == (ranks != [3])


def test_what_is_no_plain_pickle_within_the_limits_is_refused(tmp_path: Path) -> None:
    start = b"\x80\x02X\x09\x00\x00\x00pg_config"
    marker = tmp_path / "ran"
    refusals = {
        start + f"cos\nmkdir\n(V{marker}\ntR.".encode(): "more than plain data",
        start + b"\x85" * 40 + b".": "nested over 32 deep",
        start + b"N" * 2_000_001 + b".": "over 2,000,000 values",
        start + bytes(64 << 20): "over 64 MiB",
        WAITS[:-9]: "cut short",
    }
    result = run("firstfault", "decode", save(tmp_path, list(refusals)))
    for rank, reason in enumerate(refusals.values()):
        assert any(f"rank_{rank}:" in it and reason in it for it in result.stderr.splitlines())
    assert result.returncode == 0 and "5 gaps" in result.stdout and not marker.exists()
