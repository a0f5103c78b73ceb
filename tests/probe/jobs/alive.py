"""Trains with a fault that kills nothing, on rank 2 if there are ranks.

usage: alive.py MODEL plain|ddp|fsdp|fsdp1 FAULT [OPTION...]
"""

import contextlib
import ctypes
import functools
import hashlib
import os
import random
import sys
import time

import torch
import torch.distributed as dist
from ranks import join
from torch.utils import checkpoint

name, wrapper, fault, *options = sys.argv[1:]
device = "cuda" if torch.cuda.is_available() and "cpu" not in options else "cpu"
rank = join("nccl" if device == "cuda" else "gloo") if "RANK" in os.environ else 2
AT = int(os.environ.get("FAULT_AT", 6))
CULPRITS = (2, 3) if "two-culprits" in options else (2,)
STEPS = 100 if fault.startswith("slow") or "long" in options else 10
# Seconds in a forward pass that is timed. It must be a fair part of the step, and FSDP's is long.
PASS = 0.2 if wrapper.startswith("fsdp") else 0.06
if "quick" in options:
    sys.modules["firstfault.steps.stalls"].SHORTEST_STALL = 4
CHECKPOINT = {}
if {"checkpointed", "reentrant", "selective"} & {*options}:
    CHECKPOINT["use_reentrant"] = "reentrant" in options
if "selective" in options:
    contexts = checkpoint.create_selective_checkpoint_contexts
    CHECKPOINT["context_fn"] = functools.partial(contexts, [torch.ops.aten.bmm.default])


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.mlp = torch.nn.LayerNorm(32), torch.nn.Linear(32, 32)

    def forward(self, x):
        mask = torch.full((16, 16), float("-inf"), device=x.device).triu(1)
        return x + self.mlp(self.norm((x @ x.mT + mask).softmax(-1) @ x))


class Small(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens = torch.nn.Embedding(1000, 32)
        self.layers = torch.nn.ModuleList(Block() for _ in range(4))
        self.head = torch.nn.Linear(32, 1000)

    def forward(self, input_ids, labels):
        x = self.tokens(input_ids) / 8
        for layer in self.layers:
            x = checkpoint.checkpoint(layer, x, **CHECKPOINT) if CHECKPOINT else layer(x)
        if "heavy-head" in options:
            torch.cuda._sleep(4_000_000)
        return (torch.nn.functional.cross_entropy(self.head(x).flatten(0, 1), labels.flatten()),)


def build():
    if name == "small":
        model = Small()
        return model, model.layers
    import transformers

    small = {"hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 4}
    config = {
        "gpt2": lambda: transformers.GPT2Config(n_layer=4),
        "llama": lambda: transformers.LlamaConfig(num_attention_heads=4, **small),
        "mixtral": lambda: transformers.MixtralConfig(num_attention_heads=8, **small),
    }[name]()
    config.use_cache = False
    model = transformers.AutoModelForCausalLM.from_config(config)
    if CHECKPOINT:
        model.gradient_checkpointing_enable(CHECKPOINT)
    return model, model.transformer.h if name == "gpt2" else model.model.layers


def planted(kind, at):
    return (fault, rank, at) == (kind, 2, AT)


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return STEPS

    def __getitem__(self, index):
        time.sleep(float(os.environ.get("STUCK_FOR", 1000)) * planted("loader", index + 1))
        time.sleep(0.03 * (fault == "slow-loader" and rank == 2))
        return torch.randint(1000, (4, 16), generator=torch.Generator().manual_seed(index + rank))


def compute(seconds):
    if device == "cuda" and "on-gpu" in options:
        torch.cuda._sleep(int(seconds * 2e9))
    else:
        time.sleep(seconds)


def spoil(_module, _inputs, output):
    """Multiplies by a tensor, so that a compiled model meets the NaN with no new graph."""
    if fault == "backward":
        output.register_hook(lambda gradient: gradient * poison)
    if fault in ("slow-forward", "slow-loader", "uneven"):
        slower = 1.3 if fault == "slow-forward" and rank in CULPRITS else 1
        compute(PASS * (random.uniform(0.5, 2) if fault == "uneven" else slower))
    return output * poison.to(output.dtype) if fault in ("forward", "skipped") else output


def evaluate(seconds, group=None):
    end, done = time.monotonic() + seconds, torch.zeros(1, device=device)
    with torch.no_grad():
        while not done.item():
            model(input_ids=ids, labels=ids)[0].item()
            done.fill_(time.monotonic() > end)
            if group:
                dist.all_reduce(done, group=group)


def spin_until_all_have_come():
    work = dist.all_reduce(torch.ones(1, device=device), async_op=True)
    while rank == 0 and not work.is_completed():
        evaluate(0)
    work.wait()


torch.manual_seed(0)
# Otherwise Inductor adds an embedding's gradients with atomics, in any order.
torch.use_deterministic_algorithms(fault == "none" and "all-compiled" in options)
model, layers = build()
model.to(device)
poison = torch.ones(16, 1, device=device)
layers[2].mlp.register_forward_hook(spoil)
if wrapper == "fsdp":
    from torch.distributed.fsdp import fully_shard

    for module in [*layers, model]:
        fully_shard(module)
forward = torch.nn.parallel.DistributedDataParallel(model) if wrapper == "ddp" else model
if wrapper == "fsdp1":
    from torch.distributed import fsdp

    policy = fsdp.wrap.ModuleWrapPolicy([type(layers[0])])
    own = torch.device(device, 0) if device == "cuda" else torch.device(device)
    forward = fsdp.FullyShardedDataParallel(model, auto_wrap_policy=policy, device_id=own)
optimizer = torch.optim.AdamW(model.parameters(), 1e-4, capturable="graphed" in options)
scaler = torch.amp.GradScaler(device, enabled=fault == "skipped")
pairs = [dist.new_group([0, 1]), dist.new_group([2, 3])] if "pairs" in options else None


def train(ids):
    for _ in range(4 if "accumulated" in options else 1):
        with (
            torch.autograd.graph.save_on_cpu()
            if "offloaded" in options
            else contextlib.nullcontext()
        ):
            loss = forward(input_ids=ids, labels=ids)[0]
        scaler.scale(loss).backward()
    if fault != "skipped":
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
    scaler.step(optimizer)
    scaler.update()
    optimizer.zero_grad()
    return loss


def graphed(function):
    """Runs it plainly for three steps, and from then on as a CUDA graph."""
    graph, side, fixed = torch.cuda.CUDAGraph(), torch.cuda.Stream(), {}
    torch.cuda.synchronize()
    torch.cuda.set_stream(side)

    def replay(ids):
        if step <= 3:
            return function(ids)
        if not fixed:
            fixed["ids"] = ids.clone()
            with torch.cuda.graph(graph, stream=side):
                fixed["loss"] = function(fixed["ids"])
        fixed["ids"].copy_(ids)
        graph.replay()
        return fixed["loss"]

    return replay


backend = "inductor" if device == "cuda" else "aot_eager"
if "compiled" in options:
    forward = torch.compile(forward, backend=backend)
if "all-compiled" in options:
    train = torch.compile(train, backend=backend)
if "blocks-compiled" in options:
    # Otherwise the layer with the fault would share the graph of the others.
    torch._dynamo.config.skip_nnmodule_hook_guards = False
    for layer in layers:
        layer.compile(backend=backend)
if "optimizer-compiled" in options:
    optimizer.step = torch.compile(optimizer.step, backend=backend)
if "reduce-overhead" in options:
    forward = torch.compile(forward, mode="reduce-overhead")
if "graphed" in options:
    train = graphed(train)
workers = int(fault == "loader")
loader = torch.utils.data.DataLoader(Samples(), batch_size=None, num_workers=workers)
batches = iter(loader)


def load_batch():
    return next(batches).to(device)


for step in range(1, STEPS + 1):
    ids = load_batch()
    poison[5] = float("nan") if planted(fault, step) else 1
    if planted("weights", step):
        weight = next(layers[2].mlp.parameters()).data
        getattr(weight, "_local_tensor", weight).fill_(float("nan"))
    if planted("gil", step):
        ctypes.PyDLL(None).sleep(int(os.environ["STUCK_FOR"]))
    if (fault, step) == ("evaluation", AT) and rank in CULPRITS:
        evaluate(float(os.environ["STUCK_FOR"]), pairs and pairs[1])
        time.sleep(float(os.environ.get("THEN_STUCK_FOR", 0)))
    if "spinning" in options:
        spin_until_all_have_come()
    if pairs:
        dist.all_reduce(shared := torch.ones(1, device=device), group=pairs[rank // 2])
        shared.item()
    loss = train(ids).item()
    if "silent" not in options and (rank == 0 or "RANK" not in os.environ):
        print(f"step {step} loss {loss:.3f}\n", end="", flush=True)
weights = [getattr(it, "_local_tensor", it).detach().flatten() for it in model.parameters()]
digest = hashlib.sha256(torch.cat(weights).cpu().numpy()).hexdigest()
counts = torch._dynamo.utils.counters
breaks = sum(counts["graph_break"].values())
print(f"digest {digest} {counts['stats']['unique_graphs']} graphs {breaks} breaks\n", end="")
if dist.is_initialized():
    dist.destroy_process_group()
