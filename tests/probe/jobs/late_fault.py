"""Meets a device assert, handles it, and ends with status 3. usage: late_fault.py backward|step

The GPU lags, so the host gets that far into the next backward pass or step before it hears.
"""

import gc
import sys

import torch
from model import Model, load_batch

if record := sys.modules.get("firstfault.steps.record"):
    record.world_size = lambda: 2  # So that it times its steps, as a rank with peers does.
model = Model().cuda()
optimizer = torch.optim.SGD(model.parameters(), 0.1)
ids, labels = load_batch("cuda"), load_batch("cuda")
outside = torch.tensor([5000], device="cuda")


def fail_soon():
    torch.cuda._sleep(400_000_000)
    model.tokens(outside)


try:
    for step in range(20):
        if (step, sys.argv[1]) == (10, "backward"):
            fail_soon()
        model(ids, labels).backward()
        if (step, sys.argv[1]) == (10, "step"):
            fail_soon()
        optimizer.step()
    torch.cuda.synchronize()
except RuntimeError:
    print("handled")
gc.collect()
sys.exit(3)
