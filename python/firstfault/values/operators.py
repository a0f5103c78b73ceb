"""The operators that are guarded: for each, which arguments get which check."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Callable, NamedTuple, Optional

import torch

from firstfault.values import checks
from firstfault.values.checks import Check

# A check, the tensor that it reads, the tensor that this indexes (or itself), the dimension of that
# which bounds it (None for all its elements), and a value to let pass.
Input = tuple[Check, torch.Tensor, torch.Tensor, Optional[int], int]
# Takes an operator's positional arguments, of which trailing defaults may be missing.
Inputs = Callable[[Check, Sequence[Any]], Sequence[Input]]

_MASKS = (torch.bool, torch.uint8)


def _rows(check: Check, args: Sequence[Any]) -> Sequence[Input]:
    return ((check, args[1], args[0], 0, 0),)


def _bags(check: Check, args: Sequence[Any]) -> Sequence[Input]:
    includes_last_offset = len(args) > 7 and args[7]
    has_no_bag = _is(args[2].numel(), int(includes_last_offset))
    return () if has_no_bag else _rows(check, args)


def _along_dim(check: Check, args: Sequence[Any]) -> Sequence[Input]:
    return ((check, args[2], args[0], args[1], 0),)


def _flattened(check: Check, args: Sequence[Any]) -> Sequence[Input]:
    return ((check, args[1], args[0], None, 0),)


def _subscripts(check: Check, args: Sequence[Any]) -> Sequence[Input]:
    inputs: list[Input] = []
    dimension, masked = 0, False
    for index in args[1]:
        if index is None:
            dimension += 1
        elif index.dtype in _MASKS:
            dimension += index.dim()
            masked = True
        elif _is(index.numel(), 0):
            return ()  # The others are broadcast to nothing.
        else:
            inputs.append((check, index, args[0], dimension, 0))
            dimension += 1
    if masked:
        # The mask may select nothing, and then an index that is broadcast against it is not read.
        return [each for each in inputs if each[1].dim() and not _is(each[1].shape[-1], 1)]
    return inputs


def _labels(check: Check, args: Sequence[Any]) -> Sequence[Input]:
    return ((check, args[1], args[0], 1 if args[0].dim() > 1 else 0, args[4]),)


def _input_and_target(check: Check, args: Sequence[Any]) -> Sequence[Input]:
    return (check, args[0], args[0], None, 0), (checks.BCE_TARGET, args[1], args[0], None, 0)


def _distributions(check: Check, args: Sequence[Any]) -> Sequence[Input]:
    return (check, args[0], args[0], None, 0), (checks.MULTINOMIAL_ROW, args[0], args[0], None, 0)


def _is(size: object, expected: object) -> bool:
    """Whether two sizes are equal, where asking must not specialise a compiled graph."""
    return (size == expected) is True


class Operator(NamedTuple):
    check: Check
    inputs: Inputs
    # Names in torch.ops.aten.
    overloads: str
    # Those that reach one of the above in eager mode, but stand for themselves in a graph.
    graph_overloads: str = ""


OPERATORS = (
    Operator(checks.EMBEDDING, _rows, "embedding"),
    Operator(checks.EMBEDDING_BAG, _bags, "_embedding_bag _embedding_bag_forward_only"),
    Operator(checks.EMBEDDING_RENORM, _rows, "embedding_renorm_"),
    Operator(checks.INDEX_SELECT, _along_dim, "index_select index_select.out"),
    # Not gather.out, through which every embedding would make a third trip into Python.
    Operator(checks.GATHER, _along_dim, "gather"),
    Operator(
        checks.SCATTER,
        _along_dim,
        """scatter.src scatter.value scatter.reduce scatter.value_reduce
        scatter_.src scatter_.value scatter_.reduce scatter_.value_reduce
        scatter.src_out scatter.value_out scatter.reduce_out scatter.value_reduce_out
        scatter_add scatter_add_ scatter_add.out
        scatter_reduce.two scatter_reduce_.two scatter_reduce.two_out""",
    ),
    Operator(checks.INDEX_ADD, _along_dim, "index_add index_add_ index_add.out"),
    Operator(checks.INDEX_REDUCE, _along_dim, "index_reduce index_reduce_ index_reduce.out"),
    Operator(checks.INDEX_COPY, _along_dim, "index_copy index_copy_ index_copy.out"),
    Operator(
        checks.INDEX_FILL,
        _along_dim,
        "index_fill_.int_Scalar index_fill_.int_Tensor",
        "index_fill.int_Scalar index_fill.int_Tensor",
    ),
    Operator(checks.TAKE, _flattened, "take take.out"),
    Operator(checks.PUT, _flattened, "put_", "put"),
    Operator(checks.INDEX, _subscripts, "index.Tensor index.Tensor_out"),
    # Not _index_put_impl_, which indexing's backward calls with indices that it does not assert on.
    Operator(checks.INDEX_PUT, _subscripts, "index_put_", "index_put"),
    Operator(checks.NLL_LOSS, _labels, "nll_loss_forward nll_loss2d_forward"),
    Operator(checks.BCE_INPUT, _input_and_target, "binary_cross_entropy"),
    Operator(checks.MULTINOMIAL, _distributions, "multinomial multinomial.out"),
)


def overloads(names: str) -> list[Any]:
    split = (name.partition(".") for name in names.split())
    return [getattr(getattr(torch.ops.aten, name), kind or "default") for name, _, kind in split]


def bound_of(source: torch.Tensor, dimension: int | None) -> Any:
    """0 if the operator will read nothing, or will refuse its arguments by itself."""
    elements = source.numel()
    if dimension is None or _is(elements, 0):
        return elements
    shape = source.shape or (1,)
    return shape[dimension] if -len(shape) <= dimension < len(shape) else 0
