"""A job in which rank 1 meets a bad token id: torchrun --nproc-per-node 3 train.py"""

import os
from importlib.util import find_spec

import torch
import torch.distributed as dist

ROWS = 1000


def main() -> None:
    extension = find_spec("checked_lookup")
    if extension is None:
        raise SystemExit("build the extension first: python setup.py build_ext --inplace")
    torch.ops.load_library(extension.origin)

    dist.init_process_group("gloo")  # Unlike NCCL, it lets ranks share a GPU.
    rank = dist.get_rank()
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    torch.ops.checked_lookup.init(rank)

    table = torch.rand(ROWS, 256, device="cuda")
    for step in range(5):
        ids = torch.randint(ROWS, (64,), device="cuda")
        if rank == 1 and step == 3:
            ids[17] = 1234
        loss = torch.ops.checked_lookup.lookup(table, ids).mean().cpu()
        dist.all_reduce(loss)
        print(f"step {step} loss {loss.item():.3f}", flush=True)


if __name__ == "__main__":
    main()
