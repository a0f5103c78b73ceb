"""Rank 0 holds the store. After training, rank 1 waits on it, or works on once it is gone."""

import os
import sys
import time

import torch
import torch.distributed as dist

sys.modules["firstfault.steps.stalls"].SHORTEST_STALL = 4
dist.init_process_group("gloo")
store = dist.distributed_c10d._get_default_store()
weight = torch.nn.Parameter(torch.ones(3))
optimizer = torch.optim.SGD([weight], 0.1)
for _ in range(5):
    weight.sum().backward()
    dist.all_reduce(weight.grad)
    optimizer.step()
print("trained", flush=True)
if sys.argv[1] == "awaited" and dist.get_rank() == 0:
    del optimizer
    time.sleep(10)
    store.set("go", "")
    store.wait(["went"])
elif sys.argv[1] == "awaited":
    store.wait(["go"])
    store.set("went", "")
elif dist.get_rank() == 0:
    os._exit(0)
else:
    end = time.monotonic() + 8
    while time.monotonic() < end:
        weight.detach().mul(2)
        weight.detach().add(2)
