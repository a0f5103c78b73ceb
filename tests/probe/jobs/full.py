"""Runs out of GPU memory. usage: full.py leak|batch|caught"""

import sys

import torch

how = sys.argv[1]
torch.cuda.set_per_process_memory_fraction(2**32 / torch.cuda.mem_get_info()[1])
model = torch.nn.Sequential(*[torch.nn.Linear(2048, 2048) for _ in range(8)]).cuda()
optimizer = torch.optim.AdamW(model.parameters())
kept = []


def train(rows):
    output = model(torch.randn(rows, 2048, device="cuda"))
    loss = output.square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    if how == "leak":
        kept.append(output.detach())
    return loss.item()


for step in range(1, 1000 if how == "leak" else 20):
    try:
        print(f"step {step} loss {train(80000 if step == 9 and how != 'leak' else 8192):.3f}")
    except torch.OutOfMemoryError:
        if how != "caught":
            raise
