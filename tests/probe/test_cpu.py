"""The probe on a real PyTorch, with no GPU. jobs/cpu_checker.py stands in for the check kernel."""

import json
import re
import shutil
import sys

import pytest
import torch
from harness import JOBS, keep, line_of, notices, python, results, stacks, summary, torchrun, trials
from jobs.calls import CALLS, UNGUARDED, N

TOKENS = f"model.py:{line_of('model.py', 'self.tokens(ids)')}"
FORWARD = f"modes.py:{line_of('modes.py', 'loss = forward(')}"


def checks(log):
    return [json.loads(line) for line in re.findall(r"^check (.*)", log, re.MULTILINE)]


def test_every_rank_says_where_it_is_before_a_timeout():
    job = torchrun(4, JOBS / "train.py", "gloo", "plain", "hang")
    keep("gloo-hang", job)
    waiting = ("waits", "all_reduce", line_of("train.py", "all_reduce"))
    stuck = ("is", "load_batch", line_of("model.py", "time.sleep"))
    found = sorted((s.rank, (s.verb, s.function, int(s.line))) for s in stacks(job.stdout))
    assert found == [("0", waiting), ("1", waiting), ("2", stuck), ("3", waiting)], job.stdout
    assert job.returncode == 1 and not notices(job.stdout)


@pytest.mark.parametrize("how", ["process", "pool"])
def test_forked_ranks_say_where_they_are(how, tmp_path):
    job = python(JOBS / "forked_ranks.py", how, tmp_path / "store")
    found = sorted((stack.rank, stack.function) for stack in stacks(job.stdout))
    assert found == [("0", "all_reduce"), ("1", "train")]
    assert job.returncode == 0 and not notices(job.stdout)


@pytest.mark.parametrize(
    ("code", "what"),
    [
        ("x = self.tokens(ids)  # pos(p) comes later", "token id"),
        ("x = self.transformer.wpe(position_ids)", "position"),
        ("x = self.tokens(ids) + self.pos_emb(p)", "row"),
    ],
)
def test_a_position_is_not_called_a_token_id(code, what, tmp_path):
    (tmp_path / "m.py").write_text(code)
    script = "import sys; from firstfault.values import checks, sites; "
    script += "print(sites.text_of(checks.EMBEDDING, (sys.argv[1], 1, 'forward'), None, True))"
    assert f"looked up a {what} outside its table" in python("-c", script, tmp_path / "m.py").stdout


def test_a_healthy_job_prints_nothing_more():
    job = torchrun(2, JOBS / "train.py", "gloo", "ddp", "none")
    assert job.returncode == 0 and job.stdout.count("step 4") == 2
    assert "firstfault" not in job.stdout.lower()


def test_guards_change_no_result_or_error_and_pass_what_pytorch_does():
    guarded, plain = (
        trials(python(JOBS / "trials.py", "cpu", "eager", *CALLS, probe=probe).stdout)
        for probe in (True, False)
    )
    assert [trial.outcome for trial in guarded] == [trial.outcome for trial in plain]
    assert {trial.call for trial in guarded} == set(CALLS)
    for trial in guarded:
        found = checks(trial.log)
        if trial.call in UNGUARDED:
            assert not found
        elif trial.outcome.startswith("passed"):
            assert CALLS[trial.call][0] in {check["operator"] for check in found}, trial
            assert all(check["valid"] and check["model"].startswith("calls.py") for check in found)
        elif trial.planted == 50300 and trial.call != "one_hot" and "dtype" not in trial.outcome:
            assert [check["bound"] for check in found if not check["valid"]] == [N], trial


def test_guards_change_nothing_for_unusual_tensors_and_scalars():
    guarded, plain = (
        python(JOBS / "unusual_arguments.py", "cpu", probe=probe) for probe in (True, False)
    )
    assert results(guarded) == results(plain) and checks(guarded.stdout)


def test_the_pass_names_each_operator_as_the_user_wrote_it(tmp_path):
    names = ["index_select", "gather", "scatter_add", "index_add", "index_put", "cross_entropy"]
    names += ["one_hot"] * (torch.__version__ >= "2.14")
    job = python(JOBS / "trials.py", "cpu", "compiled", *names, TORCHINDUCTOR_CACHE_DIR=tmp_path)
    assert [trial.call for trial in trials(job.stdout)] == names and not notices(job.stdout)
    for trial in trials(job.stdout):
        found = [(check["operator"], check["bound"]) for check in checks(trial.log)]
        assert trial.outcome.startswith("passed") and (CALLS[trial.call][0], N) in found, trial


@pytest.mark.parametrize(
    "mode", ["eager", "autocast", "compiled-dynamic", "compiled-with-break", "compiled-with-pass"]
)
def test_a_mode_gets_its_checks_and_the_same_bits(mode, tmp_path):
    plain, guarded = (
        python(JOBS / "modes.py", "cpu", mode, "none", probe=p, TORCHINDUCTOR_CACHE_DIR=tmp_path)
        for p in (False, True)
    )
    assert summary(guarded) == summary(plain)
    lookups = [check for check in checks(guarded.stdout) if check["operator"] == "embedding"]
    assert [check["model"] for check in lookups] == [TOKENS] * 4
    assert mode == "compiled-with-break" or lookups[0]["own"] == FORWARD
    assert ("own pass ran" in guarded.stdout) == (mode == "compiled-with-pass")


@pytest.mark.skipif(torch.__version__ < "2.8", reason="it cannot compile them all")
def test_unusual_graphs_get_checks_wherever_they_can_hold_one(tmp_path):
    plain, guarded = (
        python(JOBS / "graphs.py", "cpu", probe=probe, TORCHINDUCTOR_CACHE_DIR=tmp_path)
        for probe in (False, True)
    )
    assert summary(guarded) == summary(plain)
    checked = {check["model"] for check in checks(guarded.stdout)}
    for text in (
        "rows[chosen]",
        "table[ids] + 1",
        "table[ids] * 2",
        "positions - 1",
        "index_copy_",
    ):
        assert f"graphs.py:{line_of('graphs.py', text)}" in checked
    assert f"graphs.py:{line_of('graphs.py', 'positions + 64')}" not in checked


def test_the_compile_cache_works_and_never_gives_stale_checks(tmp_path):
    jobs = shutil.copytree(JOBS, tmp_path / "jobs")

    def run(probe):
        cache = {"TORCHINDUCTOR_CACHE_DIR": tmp_path / "cache", "TORCHINDUCTOR_FX_GRAPH_CACHE": 1}
        job = python(jobs / "modes.py", "cpu", "compiled", "none", probe=probe, **cache)
        lines = {check["model"] for check in checks(job.stdout) if check["operator"] == "embedding"}
        return "cache misses 0" in summary(job), lines

    assert run(probe=True) == (False, {TOKENS})
    assert run(probe=True) == (True, {TOKENS})
    assert run(probe=False) == (False, set())
    (jobs / "model.py").write_text("\n" + (JOBS / "model.py").read_text())
    assert run(probe=True) == (False, {f"model.py:{line_of('model.py', 'self.tokens(ids)') + 1}"})


@pytest.mark.skipif(torch.__version__ < "2.10", reason="it cannot save them all")
@pytest.mark.parametrize("how", ["binary", "unpacked", "aot", "aot_compile"])
def test_a_graph_that_was_saved_under_the_probe_runs_without_it(how, tmp_path):
    def run(verb, probe):
        cache = {"TORCHINDUCTOR_CACHE_DIR": tmp_path.parent / "saved-graphs"}
        return python(JOBS / "saved.py", "cpu", verb, how, tmp_path / "graph", probe=probe, **cache)

    saved, plain, guarded = run("save", True), run("load", False), run("load", True)
    assert summary(saved) == summary(plain) == summary(guarded)
    assert {"index", "gather"} <= {check["operator"] for check in checks(guarded.stdout)}


def test_an_error_in_a_guard_costs_one_line():
    script = """
import torch, cpu_checker
cpu_checker.CpuChecker.check = None
print([torch.arange(5)[torch.tensor([n, 0])].tolist() for n in (3, 4)])
"""
    assert python("-c", script, path=[JOBS]).stdout.splitlines() == [
        "firstfault probe: value checks are off: TypeError: 'NoneType' object is not callable",
        "[[3, 0], [4, 0]]",
    ]


def test_what_the_jobs_signal_handler_raises_in_a_guard_reaches_the_job():
    script = """
import signal, torch, cpu_checker
def expire(*_):
    raise TimeoutError
signal.signal(signal.SIGALRM, expire)
cpu_checker.CpuChecker.check = lambda *_: signal.raise_signal(signal.SIGALRM)
torch.arange(5)[torch.tensor([1, 0])]
"""
    job = python("-c", script, path=[JOBS])
    assert job.stdout.endswith("TimeoutError\n") and not notices(job.stdout)


@pytest.mark.skipif(sys.version_info < (3, 11), reason="the guard's frame stays")
def test_an_operators_error_has_the_same_traceback():
    script = "torch.arange(5)[torch.tensor([9, 0])]"
    guarded = python("-c", "import torch, cpu_checker\n" + script, path=[JOBS]).stdout
    assert guarded.split("\n", 1)[1] == python("-c", "import torch\n" + script, probe=False).stdout


def test_other_kinds_of_tensor_and_mode_see_no_difference():
    script = """
import os, torch, cpu_checker
index, table = torch.tensor([1, 0]), torch.ones(3, 2)
table.to_sparse().index_select(0, torch.tensor([-1]))
table.to("meta")[index]
with torch._subclasses.FakeTensorMode() as fake:
    fake.from_tensor(table)[fake.from_tensor(index)]
table[torch.tensor([9]), torch.tensor([], dtype=torch.long)]
torch.jit.trace(lambda i: torch.embedding(table, i), index)(index)
torch.vmap(torch.take)(table, torch.tensor([[-1], [0], [1]]))
if os.fork() == 0:
    table[index], os._exit(0)
os.wait()
class Watching(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        print("saw", function.__name__)
        return function(*args, **kwargs or {})
print("now")
with Watching():
    torch.embedding(table, index)
"""
    before, _, after = python("-W", "ignore", "-c", script, path=[JOBS]).stdout.partition("now\n")
    assert (
        all(check["valid"] for check in checks(before))
        and "Error" not in before
        and not notices(before)
    )
    assert [line.split()[0] for line in after.splitlines()] == ["saw", "check"]
