"""Forks two ranks, of which the second is late. usage: forked_ranks.py process|pool STORE"""

import datetime
import multiprocessing
import sys
import time

import torch
import torch.distributed as dist


def train(rank):
    patience = datetime.timedelta(seconds=60)
    dist.init_process_group("gloo", f"file://{sys.argv[2]}", patience, world_size=2, rank=rank)
    # The shortest timeout counts, so this one brings the stacks and ends nothing.
    dist.new_group(timeout=datetime.timedelta(seconds=5))
    if rank == 1:
        time.sleep(10)
    dist.all_reduce(torch.ones(1))


if sys.argv[1] == "pool":
    with multiprocessing.get_context("fork").Pool(2) as pool:
        pool.map(train, range(2), chunksize=1)
else:
    torch.multiprocessing.start_processes(train, nprocs=2, start_method="fork")
