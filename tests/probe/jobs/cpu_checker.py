"""Importing this guards the CPU's operators, with NumPy in the check kernel's place.

It shows, with no GPU, that the guards and the compiler pass fit a version of PyTorch.
"""

import json
import os

import numpy
from firstfault.imports import after_import
from firstfault.values import eager, graph_check
from firstfault.values.checks import Rule


class CpuChecker:
    device_type = "cpu"

    def check(self, check, tensor, bound, ignored, lines, wraps=False):
        values = tensor.detach().double().numpy()
        low = -bound if check.counts_from_end or wraps else 0
        valid = {
            Rule.INDEX: lambda: (values >= low) & (values < bound) | (values == ignored),
            Rule.PROBABILITY: lambda: (values >= 0) & (values <= 1),
            Rule.WEIGHT: lambda: (values >= 0) & numpy.isfinite(values),
            Rule.ROW_NOT_ZERO: lambda: (values != 0).any(-1),
        }[check.rule]()
        model, own = (line and f"{os.path.basename(line[0])}:{line[1]}" for line in lines)
        facts = {"operator": check.operator, "bound": bound, "model": model, "own": own}
        print("check", json.dumps({**facts, "valid": bool(valid.all())}), flush=True)


def guard_compiled_graphs():
    from firstfault.values import compiled

    compiled.install(CpuChecker())


eager.install(CpuChecker())
graph_check.define(CpuChecker())
after_import("torch._inductor.compile_fx", guard_compiled_graphs)
