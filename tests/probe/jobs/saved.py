"""Saves a compiled graph, or loads and runs one. usage: saved.py DEVICE save|load HOW PATH"""

import hashlib
import sys

import torch
from torch.fx.experimental.proxy_tensor import make_fx

device, verb, how, path = sys.argv[1:]
if device == "cpu" and "firstfault" in sys.modules:
    import cpu_checker  # noqa: F401
torch.manual_seed(0)
table = torch.randn(64, 8, device=device, requires_grad=how == "aot_compile")
# One index is expanded, so that its copy must keep a stride of 0.
arguments = [table, torch.randperm(64, device=device), torch.arange(8, device=device).expand(4, 8)]


def look_up(table, rows, columns):
    return (table[rows] * 2, table.gather(1, columns))


def save():
    if how == "aot_compile":
        torch._dynamo.config.enable_aot_compile = True
        compiled = torch.compile(look_up, fullgraph=True).aot_compile((tuple(arguments), {}))
        compiled.save_compiled_function(path)
    else:
        graph = make_fx(look_up)(*arguments)
        options = {"dynamic_shapes": "from_example_inputs"} | (
            {"aot": True} if how == "aot" else {}
        )
        compiled = torch._inductor.standalone_compile(graph, arguments, **options)
        compiled.save(path=path, format=FORMAT)
    return compiled


def load():
    if how == "aot_compile":
        with open(path, "rb") as file:
            return torch.compiler.load_compiled_function(file)
    return torch._inductor.CompiledArtifact.load(path=path, format=FORMAT)


FORMAT = "unpacked" if how == "unpacked" else "binary"
results = list((save() if verb == "save" else load())(*arguments))
if table.requires_grad:
    results += torch.autograd.grad(sum(result.sum() for result in results), table)
values = b"".join(result.detach().cpu().numpy().tobytes() for result in results)
print("digest", hashlib.sha256(values).hexdigest())
