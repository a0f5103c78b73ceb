"""Stalls, NaNs and slow ranks in real jobs. They use the GPU and NCCL if there is one."""

import re
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from harness import JOBS, findings, free_port, keep, line_of, notices, python, stacks, torchrun

ALIVE = JOBS / "alive.py"
GPU = torch.cuda.is_available()
needs_gpu = pytest.mark.skipif(not GPU, reason="needs a GPU")
needs_selective = pytest.mark.skipif(torch.__version__ < "2.5", reason="it has no such checkpoints")
needs_fsdp2 = pytest.mark.skipif(torch.__version__ < "2.7", reason="it has no FSDP2")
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
    assert re.search(r"\b(h|layers)\.2\.", first["layer"])


@pytest.mark.parametrize(
    "model, wrapper, way",
    [(*it, "reentrant" if i % 3 == 1 else "checkpointed") for i, it in enumerate(MODELS)],
)
def test_activation_checkpointing_hides_no_layer(model, wrapper, way):
    job = torchrun(4, ALIVE, model, wrapper, "forward", way)
    keep(f"nan-{model}-{wrapper}-{way}", job)
    (first,) = first_nans(job)
    assert (first["step"], first["rank"], first["phase"]) == (6, 2, "forward")
    assert re.search(r"\b(h|layers)\.2\.", first["layer"])


def alone_and_unchanged(*arguments):
    """The records of a job whose weights, graphs, breaks and recompiles the probe leaves alone."""
    command = [ALIVE, "small", "plain", *arguments]
    plain, job = (python(*command, probe=it, TORCH_LOGS="recompiles") for it in (False, True))
    assert job.stdout.count("Recompiling") == plain.stdout.count("Recompiling")
    assert job.stdout.partition("digest")[2] == plain.stdout.partition("digest")[2] != ""
    return [(it["step"], it["phase"], it.get("layer")) for it in findings(job)]


@pytest.mark.parametrize(
    "way, layer",
    [
        ("checkpointed", "layers.2.mlp"),
        ("reentrant", "layers.2.mlp"),
        pytest.param("selective", "layers.2.mlp", marks=needs_selective),
        ("optimizer-compiled", "layers.2.mlp"),
        ("offloaded", None),
        ("compiled", None),
        ("blocks-compiled", None),
        ("all-compiled", None),
        pytest.param("reduce-overhead", None, marks=needs_gpu),
        pytest.param("graphed", None, marks=needs_gpu),
    ],
)
def test_each_way_to_run_has_the_step_and_no_wrong_layer(way, layer):
    assert alone_and_unchanged("forward", way) == [(6, "forward", layer)]


@pytest.mark.parametrize(
    "way", ["optimizer-compiled", "all-compiled", pytest.param("graphed", marks=needs_gpu)]
)
def test_a_compiled_or_captured_step_gives_the_same_bits(way):
    assert alone_and_unchanged("none", way) == []


@pytest.mark.parametrize(
    "way, phase",
    [
        ("all-compiled", "forward"),
        ("optimizer-compiled", "backward"),
    ],
)
def test_a_compiled_optimizer_has_the_step_and_the_rank(way, phase):
    job = torchrun(4, ALIVE, "small", "ddp", phase, way)
    keep(f"nan-{way}", job)
    (first,) = first_nans(job)
    assert (first["step"], first["rank"], first["phase"]) == (6, 2, phase)


@needs_gpu
def test_a_cuda_graph_has_the_step_of_a_nan_in_backward():
    assert alone_and_unchanged("backward", "graphed") == [(6, "backward", None)]


def test_a_nan_in_the_first_step_has_its_rank():
    (first,) = first_nans(torchrun(4, ALIVE, "small", "ddp", "forward", FAULT_AT=1))
    assert (first["step"], first["rank"], first["layer"]) == (1, 2, "layers.2.mlp")


def test_a_job_with_no_clock_is_told_so_once():
    script = """
import time, torch
weight = torch.nn.Parameter(torch.ones(3))
step = torch.compile(torch.optim.SGD([weight], 0.1).step, backend="eager")
for _ in range(12):
    (weight.grad,) = torch.autograd.grad(weight.square().sum(), weight)
    step()
    time.sleep(0.25)
"""
    assert notices(python("-c", script).stdout) == [
        "checks of steps are off: the optimizer is compiled, and Python runs no backward()"
    ]


@pytest.mark.parametrize("handler", ["def stop(number, frame)", "def stop(*arguments)"])
def test_what_a_signal_handler_raises_inside_the_probe_reaches_the_job(handler):
    script = f"""
import signal, torch
{handler}:
    raise TimeoutError
class State(dict):
    def values(self):  # SGD does not call it, and the probe's clock does.
        signal.raise_signal(signal.SIGALRM)
signal.signal(signal.SIGALRM, stop)
optimizer = torch.optim.SGD([torch.nn.Parameter(torch.ones(3))], 0.1)
optimizer.state = State()
try:
    optimizer.step()
except TimeoutError:
    print("timed out")
"""
    assert python("-c", script).stdout == "timed out\n"


def test_a_failed_backward_pass_has_the_same_traceback():
    script = """
import torch
weight = torch.nn.Parameter(torch.ones(3))
torch.optim.SGD([weight], 0.1)
weight.register_hook(lambda _: 1 / 0)
weight.sum().backward()
"""
    plain, job = (python("-c", script, probe=it).stdout for it in (False, True))
    assert "ZeroDivisionError" in job and (job == plain or sys.version_info < (3, 11))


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


@pytest.mark.parametrize("options", [[], ["pairs", "silent"], ["optimizer-compiled"]])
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


@needs_gpu
def test_a_job_that_evaluates_for_long_says_that_it_is_at_work():
    job = python(ALIVE, "small", "plain", "evaluation", "quick", STUCK_FOR=8)
    assert [(it["kind"], it["step"]) for it in findings(job)] == [("busy", 5)]


@pytest.mark.parametrize("options", [[], ["two-culprits", "pairs"]])
def test_ranks_that_wait_for_an_evaluation_keep_quiet(options):
    job = torchrun(4, ALIVE, "small", "ddp", "evaluation", "quick", *options, STUCK_FOR=20)
    keep("-".join(["evaluation", *options]), job)
    assert job.returncode == 0
    assert {(it["kind"], it["rank"]) for it in findings(job)} == ({("busy", 0)} if GPU else set())


def test_a_rank_that_hangs_after_its_evaluation_is_waited_for():
    job = torchrun(4, ALIVE, "small", "ddp", "evaluation", "quick", STUCK_FOR=12, THEN_STUCK_FOR=20)
    said = stalls(job)
    assert said[2]["frames"][0]["line"] == line_of("alive.py", "THEN_STUCK_FOR")
    assert all(said[2]["groups"]["0"] < said[it]["groups"]["0"] for it in (0, 1, 3))


def test_a_rank_that_spins_while_it_waits_silences_nobody():
    job = torchrun(4, ALIVE, "small", "ddp", "loader", "quick", "spinning", STUCK_FOR=20)
    keep("stall-spinning", job)
    said = stalls(job)
    assert sorted(said) == [1, 2, 3] and said[2]["groups"]["0"] < said[1]["groups"]["0"]


@pytest.mark.parametrize("store, records", [("awaited", ["stall"]), ("gone", [])])
def test_the_store_neither_blocks_the_probe_nor_adds_to_the_log(store, records):
    variables = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "WORLD_SIZE": 2}
    with ThreadPoolExecutor() as pool:
        ranks = [pool.submit(python, JOBS / "store.py", store, RANK=i, **variables) for i in (0, 1)]
    job = ranks[1].result()
    assert job.returncode == 0
    assert [it["kind"] for it in findings(job) if "over" not in it] == records
    assert all(
        "FIRSTFAULT_RECORD" in it for it in job.stdout.partition("trained\n")[2].splitlines()
    )


@pytest.mark.parametrize(
    "fault, phase, options",
    [
        ("slow-loader", "loading", []),
        ("slow-forward", "computing", []),
        ("slow-forward", "computing", ["accumulated"]),
        ("slow-loader", "loading", ["optimizer-compiled"]),
    ],
)
def test_a_slow_rank_says_so(fault, phase, options):
    job = torchrun(4, ALIVE, "small", "ddp", fault, *options)
    keep("-".join([fault, *options]), job)
    (slow,) = findings(job)
    assert (slow["rank"], slow["phase"]) == (2, phase) and slow["ms"] > slow["peers_ms"]


@pytest.mark.parametrize(
    "wrapper",
    [pytest.param("ddp", marks=needs_gpu), pytest.param("fsdp", marks=needs_fsdp2), "fsdp1"],
)
def test_a_slow_kernel_is_found_with_the_gpu_to_itself(wrapper):
    """Other jobs' time slices would drown it, so scripts/test-probe runs this one by itself."""
    job = torchrun(4, ALIVE, "small", wrapper, "slow-forward", "on-gpu")
    keep(f"slow-{wrapper}", job)
    assert [(it["rank"], it["phase"]) for it in findings(job)] == [(2, "computing")]


def test_a_slow_ranks_partner_says_that_it_may_only_be_waiting():
    job = torchrun(4, ALIVE, "small", "ddp", "slow-loader", "pairs")
    keep("slow-partner", job)
    said = {it["rank"]: it["phase"] for it in findings(job)}
    assert said == {2: "loading", 3: "computing-or-waiting"}


@pytest.mark.parametrize("hosts, options", [(4, []), (2, ["two-culprits"])])
def test_a_slow_host_is_told_from_the_others(hosts, options):
    job = torchrun(4 // hosts, ALIVE, "small", "ddp", "slow-forward", *options, hosts=hosts)
    keep(f"slow-of-{hosts}-hosts", job)
    (slow,) = findings(job)
    assert (slow["rank"], slow["phase"], "whole_host" in slow) == (2, "computing", hosts == 2)
    assert job.returncode == 0


@pytest.mark.parametrize("hosts", [1, 4])
def test_uneven_batches_make_no_slow_rank(hosts):
    job = torchrun(4 // hosts, ALIVE, "small", "ddp", "uneven", "long", hosts=hosts)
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
