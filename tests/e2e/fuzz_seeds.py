"""Writes the forms that the tests know as seeds, into a folder for each fuzzer."""

import re
import sys
from pathlib import Path

from deaths import CAUSES, death
from harness import ROOT
from protocol import failure, ingest
from test_flight_recorder import ALL_GATHER, ALL_REDUCE, dump
from test_formats import DIALECTS, ERRORS, LINE, PREFIXES
from test_saved_logs import EVENTS, EXPORTS


def without_repeats(log):
    lines = log.read_text(errors="replace").splitlines(True)
    return list({re.sub(r"\d+", "", line): line for line in lines}.values())


logs = [without_repeats(log) for log in (ROOT / "tests/logs").rglob("*.log")]
text = ["".join(lines[at : at + 4]) for lines in logs for at in range(0, len(lines), 4)]
text += [f"{line}\n" for line in [*(line for line, _ in DIALECTS.values()), *ERRORS]]
text += [f"{prefix}step 1\n{prefix}{LINE}\n" for prefix in PREFIXES]
text.append('{"log":"a","stream":"stderr","time":"2025-03-04T10:00:00Z"}\n')

observations = [failure("j", 0), *(death("j", kind, rank=1) for kind in CAUSES)]
SEEDS = {
    "paths": text,
    "report": text,
    "kernel": without_repeats(ROOT / "tests/logs/causes/kernel-log.log"),
    "exports": [
        *(write(EVENTS[:3]) for _, write in EXPORTS.values()),
        '{"cells": [{"execution_count": 1, "outputs": [{"text": ["a\\n"]}, {"ename": "KeyError",'
        ' "evalue": "1", "traceback": ["File a.py:2, in f(x)"]}]}], "nbformat": 4}',
    ],
    "dumps": [
        dump([ALL_REDUCE], [call]) + dump([ALL_REDUCE], [other])
        for call, other in [(ALL_REDUCE, ALL_GATHER), ("send 0->1", "recv 1<-0")]
    ],
    "ingest": [
        ingest.IngestRequest(observations=[observations[0], other]).SerializeToString()
        for other in observations
    ],
    "names": [
        "l/job/r3.log\nl/job/r3.log.2.gz",
        "slurm-41_2.out\nslurm-41.err",
        "t/none_ab/attempt_0/2/stderr.log\n0.log.20250304-100000",
        "var/log/pods/ns_train-worker-0_1a/main/0.log\ntrain.log-20250304",
    ],
    "settings": ["1h30m", "job=1\npath=/l/{job}/*.log\nrestart=1\nuid=0\nuser=a\nexit-status=0\n"],
}
for target, seeds in SEEDS.items():
    folder = Path(sys.argv[1]) / target
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (folder / f"seed-{number}").write_bytes(seed if isinstance(seed, bytes) else seed.encode())
