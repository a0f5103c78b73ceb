"""Planted faults on a real GPU, where PyTorch's own assert is the judge."""

import re
import signal

import pytest
import torch
from harness import (
    BIN,
    JOBS,
    keep,
    line_of,
    notices,
    python,
    records,
    results,
    stacks,
    summary,
    torchrun,
    trials,
)
from jobs.calls import CALLS, UNGUARDED

pytestmark = pytest.mark.skipif(not torch.version.cuda, reason="needs a GPU")

TOKENS = ("model.py", line_of("model.py", "self.tokens(ids)"))
TOKEN_ROW = "50300 at [3, 117] of an [8, 512] tensor; 1 of 4096 is outside [0, {})"
# Compiled, these have no assert, and so no failure to explain.
NOT_COMPILED = {"one_hot", "bce_input", "bce_target"}
MODES = ["eager", "autocast", "stream", "graph", "compiled", "compiled-dynamic", "compiled-graphs"]
MODES += ["compiled-with-pass", "compiled-with-break"]


@pytest.fixture(autouse=True)
def settings(monkeypatch, tmp_path):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path.parents[1] / "triton"))
    monkeypatch.setenv("TORCHINDUCTOR_COMPILE_THREADS", "1")
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")


def only_record(job):
    """The job must still have died of PyTorch's own assert."""
    assert job.returncode != 0 and "Assertion `" in job.stdout, job.stdout
    assert not notices(job.stdout) and len(records(job.stdout)) == 1, job.stdout
    return records(job.stdout)[0]


def check_trial(trial):
    # embedding's max_norm has no assert, and may fault instead.
    asserted = bool(
        re.search("Assertion `|device-side assert|illegal memory", trial.log + trial.outcome)
    )
    assert len(records(trial.log)) == asserted and not notices(trial.log), trial
    assert asserted or trial.outcome.startswith("passed"), trial
    for record in records(trial.log):
        position, count = trial.first, trial.count
        if trial.planted == "zeros":
            position, count = [*position[:-1], ":"], count // trial.shape[-1]
        where = f" at [{', '.join(map(str, position))}] of an? {trial.shape} tensor; {count} of "
        assert re.search(where.replace("[", r"\["), record.row), trial
        assert str(record.values[0]) == str(0.0 if trial.planted == "zeros" else trial.planted)
        assert record.operator.startswith(CALLS[trial.call][0]), trial
        assert record.model == ("calls.py", CALLS[trial.call][2].__code__.co_firstlineno), trial
        assert record.own[0] == "trials.py"
    return asserted


@pytest.mark.parametrize("mode", ["eager", "compiled"])
@pytest.mark.parametrize("name", CALLS)
def test_a_record_comes_exactly_when_pytorch_asserts(name, mode):
    if mode == "eager" and name in UNGUARDED:
        pytest.skip("this PyTorch has named tensors")
    job = python(JOBS / "trials.py", "cuda", mode, name)
    keep(f"trials-{name}-{mode}", job)
    assert job.returncode == 0, job.stdout
    failures = sum(map(check_trial, trials(job.stdout)))
    assert failures > 0 or (mode == "compiled" and name in NOT_COMPILED)


@pytest.mark.parametrize("mode", MODES)
def test_a_token_in_each_mode(mode):
    record = only_record(python(JOBS / "modes.py", "cuda", mode, "token"))
    assert record.sentence == "looked up token id 50300 in a table of 1000 rows"
    assert (record.row, record.model, record.rank) == (TOKEN_ROW.format(1000), TOKENS, None)
    assert record.own[0] == "modes.py"


@pytest.mark.parametrize("mode", ["autocast", "graph", "compiled-graphs"])
def test_a_label_in_some_modes(mode):
    record = only_record(python(JOBS / "modes.py", "cuda", mode, "label"))
    assert record.sentence == "gave label 1000 to a loss over 1000 classes"
    assert record.row == "1000 at [2569] of a [4096] tensor; 1 of 4096 is outside [0, 1000)"
    assert record.model == ("model.py", line_of("model.py", "F.cross_entropy"))


@pytest.mark.parametrize(
    "mode, model",
    [
        ("backward", ("modes.py", line_of("modes.py", "torch.embedding"))),
        ("builtin-backward", ("modes.py", line_of("modes.py", "loss.backward()"))),
        ("recomputed", TOKENS),
    ],
)
def test_a_fault_that_only_backward_meets(mode, model):
    record = only_record(python(JOBS / "modes.py", "cuda", mode, "token"))
    assert (record.row, record.model) == (TOKEN_ROW.format(1000), model)


@pytest.mark.parametrize("mode", [*MODES, "recomputed"])
def test_a_valid_job_gets_the_same_bits_and_no_record(mode):
    plain, guarded = (
        python(JOBS / "modes.py", "cuda", mode, "none", probe=probe) for probe in (False, True)
    )
    assert summary(guarded) == summary(plain) and not records(guarded.stdout)


@pytest.mark.parametrize("where", ["backward", "step"])
def test_a_job_that_handles_a_fault_ends_as_it_would_without_the_probe(where):
    def ending(probe):
        job = python(JOBS / "late_fault.py", where, probe=probe)
        lines = [it for it in job.stdout.splitlines() if not re.search("Assertion `|] ff1 ", it)]
        return job.returncode, lines

    assert ending(True) == ending(False) == (3, ["handled"])


def test_a_compiled_sequence_that_is_too_long():
    script = """
import torch
embed = torch.compile(lambda x, table: x + table[torch.arange(len(x), device="cuda")], dynamic=True)
for length in (64, 66):
    embed(torch.ones(length, 8, device="cuda"), torch.ones(65, 8, device="cuda")).cpu()
"""
    record = only_record(python("-c", script))
    assert record.row == "65 at [65] of a [66] tensor; 1 of 66 is outside [-65, 65)"


def test_unusual_graphs_compile_and_give_the_same_bits():
    plain, guarded = (python(JOBS / "graphs.py", "cuda", probe=probe) for probe in (False, True))
    assert summary(guarded) == summary(plain) and not records(guarded.stdout)


@pytest.mark.parametrize("how", ["binary", "unpacked", "aot", "aot_compile"])
def test_a_graph_that_was_saved_under_the_probe_runs_without_it(how, tmp_path):
    saved, loaded = (
        python(JOBS / "saved.py", "cuda", verb, how, tmp_path / "graph", probe=verb == "save")
        for verb in ("save", "load")
    )
    assert summary(saved) == summary(loaded)


def test_guards_change_nothing_for_unusual_tensors_and_scalars():
    guarded, plain = (
        python(JOBS / "unusual_arguments.py", "cuda", probe=probe) for probe in (True, False)
    )
    assert results(guarded) == results(plain) and not records(guarded.stdout)


def test_hiding_context_hides_the_values():
    job = python(JOBS / "modes.py", "cuda", "eager", "token", FIRSTFAULT_NO_CONTEXT=1)
    keep("no-context", job)
    record = only_record(job)
    assert (record.sentence, record.row) == ("looked up a token id outside its table", "")
    assert (record.values, record.own) == ([], None) and "50300" not in job.stdout


def test_what_pytorch_never_reads_gets_no_record():
    script = """
import torch, torch.nn.functional as F
torch.set_default_device("cuda")
bad, none, table = torch.tensor([9]), torch.tensor([], dtype=torch.long), torch.ones(3, 2)
table[bad, none]
table[torch.zeros(3, dtype=torch.bool), bad]
torch.ones(3, 0).index_select(0, bad)
table.to_sparse().index_select(0, torch.tensor([-1]))
F.embedding_bag(bad, table, torch.tensor([0]), include_last_offset=True)
F.cross_entropy(table, torch.tensor([-5, 1, -5]), ignore_index=-5, label_smoothing=0.1)
torch.ones(()).gather(0, torch.tensor(0))
torch.vmap(torch.take)(table, torch.tensor([[-1], [0], [1]]))
torch.cuda.synchronize()
print("passed")
"""
    assert python("-W", "ignore", "-c", script).stdout == "passed\n"


@pytest.mark.parametrize(
    "name, mode",
    [("gpt2", "eager"), ("gpt2", "compiled"), ("llama", "eager"), ("mixtral", "eager")],
)
class TestTransformers:
    def test_a_token(self, name, mode):
        job = python(JOBS / "finetune.py", name, mode, "token")
        keep(f"{name}-{mode}-token", job)
        record = only_record(job)
        assert record.row == TOKEN_ROW.format(50257 if name == "gpt2" else 32000)
        assert record.model[0] == f"modeling_{name}.py"
        assert record.own == ("finetune.py", line_of("finetune.py", "loss = forward("))

    def test_the_same_bits(self, name, mode):
        plain, guarded = (
            python(JOBS / "finetune.py", name, mode, "none", probe=probe) for probe in (False, True)
        )
        assert summary(guarded) == summary(plain) and not records(guarded.stdout)


@pytest.mark.parametrize(
    "fault, row, file",
    [
        ("label", "-1 at [2568] of a [4096] tensor; 1 of 4096 is outside [0, 32000)", "loss_utils"),
        ("nan", "nan at [0, 0] of an [8, 32000] tensor; 256000 of 256000 are negative", "utils"),
    ],
)
def test_other_faults_in_transformers(fault, row, file):
    job = python(JOBS / "finetune.py", "llama", "eager", fault)
    keep(f"llama-{fault}", job)
    record = only_record(job)
    assert record.row.startswith(row) and record.model[0] == f"{file}.py"


@pytest.mark.parametrize("wrapper", ["ddp", "fsdp"])
def test_four_nccl_ranks_on_one_console(wrapper):
    job = torchrun(4, JOBS / "train.py", "nccl", wrapper, "token")
    keep(f"nccl-{wrapper}-token", job)
    record = only_record(job)
    assert (record.rank, record.row, record.model) == (2, TOKEN_ROW.format(1000), TOKENS)
    assert record.own == ("train.py", line_of("train.py", "loss = model("))


def test_gpt2_on_four_nccl_ranks():
    job = torchrun(4, JOBS / "finetune.py", "gpt2", "eager", "token")
    keep("nccl-gpt2-token", job)
    record = only_record(job)
    assert (record.rank, record.row) == (2, TOKEN_ROW.format(50257))
    assert (record.model[0], record.own[0]) == ("modeling_gpt2.py", "finetune.py")


@pytest.mark.parametrize(
    "how, kernel", [("triton", "scale_rows"), ("graph", "vectorized_elementwise_kernel")]
)
def test_the_driver_names_the_kernel_behind_an_illegal_address(how, kernel):
    run = [BIN / "firstfault", "run", "--name-kernel", "--"]
    job = python(JOBS / "address.py", how, probe=False, under=run)
    keep(f"address-{how}", job)
    assert re.search(rf"coredump: +#0\s+0x\w+\s+\S*{kernel}", job.stdout)
    assert job.returncode == -signal.SIGABRT


def test_both_flags_together_keep_the_value_and_still_end_the_job():
    run = [BIN / "firstfault", "run", "--probe", "--name-kernel", "--"]
    job = python(JOBS / "modes.py", "cuda", "eager", "token", probe=False, under=run)
    keep("token-with-core-dump", job)
    assert only_record(job).row == TOKEN_ROW.format(1000) and "digest" not in job.stdout


def test_stacks_before_an_nccl_timeout():
    # By default PyTorch waits a further minute before it ends the job.
    quick = {"TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": 1000}
    job = torchrun(4, JOBS / "train.py", "nccl", "plain", "hang", **quick)
    keep("nccl-hang", job)
    before_timeout = job.stdout[: job.stdout.index("collective operation timeout")]
    found = {stack.rank: stack.function for stack in stacks(before_timeout)}
    assert found == {"0": "train", "1": "train", "2": "load_batch", "3": "train"}, job.stdout
