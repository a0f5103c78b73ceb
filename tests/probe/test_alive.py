"""Stalls, NaNs and slow ranks in real jobs. They use the GPU and NCCL if there is one."""

import re

import pytest
import torch
from harness import JOBS, findings, keep, line_of, python, stacks, torchrun

ALIVE = JOBS / "alive.py"
GPU = torch.cuda.is_available()
needs_gpu = pytest.mark.skipif(not GPU, reason="needs a GPU")
# Before this, a saved tensor cannot be read without the risk of running its layer again.
READS_SAVED = hasattr(torch._C._autograd.SavedTensor, "unpack_hook")
PHASES = ["weights", "input", "forward", "backward"]
MODELS = [("small", "ddp")]
if GPU:
    MODELS += [(it, way) for it in ("gpt2", "llama", "mixtral") for way in ("ddp", "fsdp")]


def first_nans(job):
    def onset(record):
        return record["step"], PHASES.index(record["phase"])

    found = findings(job, "nan")
    return [it for it in found if onset(it) == min(map(onset, found))]


def stalls(job):
    assert job.returncode == 0
    return {it["rank"]: it for it in findings(job, "stall") if "over" not in it}


@pytest.mark.parametrize("phase", ["forward", "backward", "weights"])
@pytest.mark.parametrize("model, wrapper", MODELS)
def test_the_first_nan_has_its_step_rank_and_layer(model, wrapper, phase):
    job = torchrun(4, ALIVE, model, wrapper, phase)
    keep(f"nan-{model}-{wrapper}-{phase}", job)
    (first,) = first_nans(job)
    assert (first["step"], first["rank"], first["phase"]) == (6, 2, phase)
    if READS_SAVED or phase != "forward":
        assert re.search(r"\b(h|layers)\.2\.", first["layer"])


@pytest.mark.parametrize("way", ["compiled", "all-compiled", "checkpointed"])
def test_where_the_layer_cannot_be_told_none_is_guessed(way):
    plain = python(ALIVE, "small", "plain", "forward", way, probe=False)
    job = python(ALIVE, "small", "plain", "forward", way)
    assert job.stdout.partition("digest")[2] == plain.stdout.partition("digest")[2] != ""
    # A compiled optimizer calls no hook, so there is no clock.
    expected = [] if way == "all-compiled" else [(6, None)]
    assert [(it["step"], it.get("layer")) for it in findings(job)] == expected


@pytest.mark.parametrize("fault", ["none", "skipped"])
def test_a_mask_and_a_skipped_step_are_no_nan_and_results_are_the_same(fault):
    job = python(ALIVE, "small", "plain", fault)
    assert job.returncode == 0
    assert job.stdout == python(ALIVE, "small", "plain", fault, probe=False).stdout


@needs_gpu
def test_a_host_that_does_not_wait_for_the_loss_names_no_wrong_layer():
    (found,) = findings(python(ALIVE, "small", "plain", "forward", "heavy-head"))
    assert found["step"] == 6 and found.get("layer") in ("layers.2.mlp", None)


def test_hiding_context_hides_the_layer():
    job = python(ALIVE, "small", "plain", "weights", FIRSTFAULT_NO_CONTEXT=1)
    assert findings(job) == [{"v": 1, "kind": "nan", "step": 6, "phase": "weights"}]


@pytest.mark.parametrize("options", [[], ["pairs", "silent"]])
def test_a_rank_that_is_stuck_in_its_loader_has_started_fewer_collectives(options):
    job = torchrun(4, ALIVE, "small", "ddp", "loader", "quick", *options, STUCK_FOR=20)
    keep("-".join(["stall", *options]), job)
    said = stalls(job)
    line = line_of("alive.py", "next(batches)")
    assert said[2]["frames"][0] == {"file": str(ALIVE), "line": line, "function": "load_batch"}
    assert (said[2]["doing"], said[2]["step"]) == ("loader", 5)
    assert said[2]["groups"]["0"] < said[0]["groups"]["0"]
    assert len(findings(job)) == 8


def test_a_rank_that_is_stuck_with_the_gil_prints_its_stack():
    job = torchrun(4, ALIVE, "small", "ddp", "gil", "quick", "long", STUCK_FOR=20)
    keep("stall-gil", job)
    assert sorted(stalls(job)) == [0, 1, 3]
    assert [it.rank for it in stacks(job.stdout)] == ["2"]


def test_a_rank_that_evaluates_alone_has_not_stalled():
    job = torchrun(4, ALIVE, "small", "ddp", "evaluation", "quick", STUCK_FOR=12)
    keep("evaluation", job)
    assert sorted(stalls(job)) == [0, 1, 3]


@pytest.mark.parametrize(
    "fault, phase", [("slow-loader", "loading"), ("slow-forward", "computing")]
)
def test_a_slow_rank_says_so(fault, phase):
    job = torchrun(4, ALIVE, "small", "ddp", fault)
    keep(fault, job)
    (slow,) = findings(job)
    assert (slow["rank"], slow["phase"]) == (2, phase) and slow["ms"] > slow["peers_ms"]


def test_uneven_batches_make_no_slow_rank():
    job = torchrun(4, ALIVE, "small", "ddp", "uneven", "long")
    assert (job.returncode, findings(job)) == (0, [])


@needs_gpu
@pytest.mark.parametrize("how, blame", [("leak", "leak"), ("batch", "activations")])
def test_what_filled_the_memory(how, blame):
    job = python(JOBS / "full.py", how)
    keep(f"memory-{how}", job)
    (record,) = findings(job)
    assert (record["blame"], record["mib"]["growth"]) == (blame, 64 * (how == "leak"))
    assert (round(record["mib"]["parameters"]), round(record["mib"]["optimizer"])) == (128, 256)


@needs_gpu
def test_a_job_that_catches_the_error_goes_on():
    job = python(JOBS / "full.py", "caught")
    keep("memory-caught", job)
    assert job.returncode == 0 and "step 19" in job.stdout and len(findings(job)) == 1
