"""A made-up job of many ranks, sent as agents would send it."""

import time

from protocol import Sender, error, failure, observation

EMBEDDING = {
    "file": "/pytorch/aten/src/ATen/native/cuda/Indexing.cu",
    "line": 1515,
    "function": "indexSelectSmallIndex",
    "condition": "srcIndex < srcSelectDimSize",
    "threads": 4096,
    "context": ["step 48210 loss 1.94", "step 48211 loss 1.93"],
}
LOOKUP = {
    "file": "lookup.cu",
    "line": 17,
    "function": "LookupRows",
    "condition": "id >= 0 && id < rows",
    "message": "token id 131079 is outside a table of 131072 rows",
    "values": [{"type": "int64", "text": "131079"}, {"type": "int64", "text": "131072"}],
    "threads": 1,
}
TIMEOUT = "Watchdog caught collective operation timeout: WorkNCCL(SeqNum=96424, OpType=ALLREDUCE)"


def send_job(aggregator, job, ranks, failures, silent=(), labels=None):
    """`failures` maps ranks to findings, in order. The others time out, unless they are silent."""
    start_ms = int(time.time() - 700) * 1000

    def seen(rank, after_ms):
        seconds, ms = divmod(start_ms + after_ms, 1000)
        read_at = {"seconds": seconds, "nanos": ms * 1_000_000}
        return {"path": f"/logs/{job}/rank{rank}.log", "line": 88123, "read_at": read_at}

    observations = [
        failure(job, rank, labels=labels, seen=seen(rank, 2370 * order), **finding)
        for order, (rank, finding) in enumerate(failures.items())
    ]
    for rank in set(range(ranks)) - set(failures) - set(silent):
        timeout = error("COLLECTIVE_TIMEOUT", TIMEOUT, seen=seen(rank, 600_000))
        observations.append(observation(job, rank, labels=labels, evidence=[timeout]))
        observations[-1].opens_failure = False
    for each in observations:
        each.writer.world_size = ranks
    with Sender(aggregator) as sender:
        for at in range(0, len(observations), 4096):
            sender.send(*observations[at : at + 4096])
