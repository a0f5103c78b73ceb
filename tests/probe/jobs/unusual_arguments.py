"""Calls each guarded operator with arguments that a trip through Python might change.

usage: unusual_arguments.py DEVICE. Prints "result", a name and all that a job can see of the call.
"""

import functools
import sys
import warnings

import torch
import torch.nn.functional as F

device = sys.argv[1]
if device == "cpu" and "firstfault" in sys.modules:
    import cpu_checker  # noqa: F401
torch.set_default_device(device)
torch.ones(1)
warnings.simplefilter("ignore")


class Subclass(torch.Tensor):
    pass


def inference(tensor):
    with torch.inference_mode():
        return tensor.clone()


def named(tensor):
    return tensor.refine_names(*"ABC"[: tensor.dim()])


def conjugate(tensor):
    return (tensor * (1 + 2j)).conj() if tensor.is_floating_point() else tensor


# Each is applied to one argument at a time.
KINDS = {
    "plain": lambda t: t,
    "named": named,
    "conjugate": conjugate,
    "negative": lambda t: (-t)._neg_view(),
    "subclass": lambda t: t.as_subclass(Subclass),
    "inference": inference,
    "with a gradient": lambda t: t.requires_grad_().clone() if t.is_floating_point() else t,
    "named with a gradient": lambda t: named(KINDS["with a gradient"](t)),
}
SCALARS = [True, 3, 2**62 + 1, -0.0, 0.1, float("nan"), 1e300, 2j]
# PyTorch 2.4 cannot hand this one to a guard.
SCALARS += [2**63 + 1] * (torch.__version__ >= "2.5")
# Each takes a 4 x 4 table, an index of two rows, and two rows of values.
CALLS = {
    "embedding": lambda t, i, v: F.embedding(i, t),
    "embedding_renorm": lambda t, i, v: torch.embedding_renorm_(t, i, 1.0, 2.0),
    "embedding_bag": lambda t, i, v: F.embedding_bag(i[None], t, per_sample_weights=None),
    "index_select": lambda t, i, v: t.index_select(0, i),
    "index_select out": lambda t, i, v: torch.index_select(t, 0, i, out=v),
    "gather": lambda t, i, v: t.gather(0, i[None]),
    "scatter": lambda t, i, v: t.scatter(0, i[None], v),
    "scatter_": lambda t, i, v: t.scatter_(0, i[None], v),
    "scatter out": lambda t, i, v: torch.scatter(t, 0, i[None], v, out=t.new_empty(4, 4)),
    "scatter_add_": lambda t, i, v: t.scatter_add_(0, i[None], v),
    "scatter_reduce": lambda t, i, v: t.scatter_reduce(0, i[None], v, "sum", include_self=False),
    "index_add": lambda t, i, v: t.index_add(0, i, v),
    "index_reduce_": lambda t, i, v: t.index_reduce_(0, i, v, "prod"),
    "index_copy": lambda t, i, v: t.index_copy(0, i, v),
    "index_copy_": lambda t, i, v: t.index_copy_(0, i, v),
    "index_fill": lambda t, i, v: t.index_fill(0, i, 2),
    "index_fill_": lambda t, i, v: t.index_fill_(0, i, 2),
    "index_fill_ by name": lambda t, i, v: t.index_fill_("A", i, 2),
    "index_fill tensor": lambda t, i, v: t.index_fill(0, i, v[0, 1]),
    "index_fill_ tensor by name": lambda t, i, v: t.index_fill_("B", i, v[0, 1]),
    "take": lambda t, i, v: t.take(i),
    "put_": lambda t, i, v: t.put_(i, v[0, :2]),
    "index": lambda t, i, v: t[i],
    "index_put": lambda t, i, v: t.__setitem__(i, v),
    "nll_loss": lambda t, i, v: F.nll_loss(v, i),
    "one_hot": lambda t, i, v: F.one_hot(i, 4),
    "binary_cross_entropy": lambda t, i, v: F.binary_cross_entropy(v, t[:2]),
    "multinomial": lambda t, i, v: torch.multinomial(
        t + 1, 2, generator=torch.Generator(device).manual_seed(1)
    ),
}
SCALAR_CALLS = {
    "scatter": lambda t, i, s: t.scatter_(0, i[None], s),
    "index_add": lambda t, i, s: t.index_add_(0, i, t[:2].clone(), alpha=s),
    "index_fill": lambda t, i, s: t.index_fill_(0, i, s),
    "index_put": lambda t, i, s: t.__setitem__(i, s),
}


def facts(tensor):
    if not isinstance(tensor, torch.Tensor):
        return tensor
    names = getattr(tensor, "names", ())
    values = tensor.rename(None) if any(names) else tensor
    version = tensor.is_inference() or tensor._version
    flags = (tensor.is_conj(), tensor.is_neg(), type(tensor.grad_fn).__name__)
    return type(tensor).__name__, names, tensor.stride(), version, flags, values.tolist()


def show(name, call, arguments):
    try:
        result = call(*arguments)
        seen = [facts(result), [result is each for each in arguments]]
    except Exception as error:
        seen = [type(error).__name__, str(error).splitlines()[0]]
    print("result", name, *seen, *map(facts, arguments))


def arguments(dtype=torch.float32):
    table = torch.arange(16.0).view(4, 4)
    table = table / 16 if dtype.is_floating_point else table
    return [table.to(dtype), torch.tensor([2, 0]), table[2:].to(dtype).clone()]


if not hasattr(torch.Tensor, "refine_names"):
    del KINDS["named"], KINDS["named with a gradient"]
for name, call in CALLS.items():
    for kind, change in KINDS.items():
        for changed in ((0,), (1,), (2,), (0, 2)):
            given = [change(t) if n in changed else t for n, t in enumerate(arguments())]
            show(f"{name}, {kind} {changed}", call, given)
for name, call in SCALAR_CALLS.items():
    for dtype in (torch.bool, torch.int64, torch.float16, torch.float64, torch.complex64):
        for scalar in SCALARS:
            show(f"{name}, {dtype}", functools.partial(call, s=scalar), arguments(dtype)[:2])
