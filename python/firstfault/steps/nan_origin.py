"""Reads autograd's graph, to tell in which layer a NaN arose."""

from __future__ import annotations

import contextlib
import gc
import re
from collections.abc import Iterator
from typing import Any

import torch

from firstfault.steps.clock import local

_LAYER = re.compile(r"(?:Mm|Addmm|Bmm|Linear|Convolution)Backward")
_NODES_IN_A_LOSS = 24
_NODES_BETWEEN_LOOKS = 32
_MOST_NAME = 200


def _nodes(root: Any) -> list[Any]:
    """The operators that led to it, in the order in which they ran."""
    seen, to_do = set(), [root]
    while to_do:
        if (node := to_do.pop()) is not None and node not in seen:
            seen.add(node)
            to_do += [child for child, _ in node.next_functions]
    operators = (node for node in seen if not hasattr(node, "variable"))
    return sorted(operators, key=lambda node: int(node._sequence_nr()))


def _parameter_of(node: Any) -> Any:
    variables = (getattr(child, "variable", None) for child, _ in node.next_functions)
    return next((it for it in variables if isinstance(it, torch.nn.Parameter)), None)


def first_parameter(root: Any) -> Any:
    return next((it for it in map(_parameter_of, _nodes(root)) if it is not None), None)


def last_layer(root: Any) -> Any:
    """The node of the last layer before the loss. None for a compiled model, which is one node."""
    node = root
    for _ in range(_NODES_IN_A_LOSS):
        if "CompiledFunction" in (name := node.name()):
            return None
        if _LAYER.match(name):
            return node
        node = next((child for child, _ in node.next_functions if child is not None), None)
        if node is None:
            break
    return root


def further_back(node: Any) -> Any:
    """A node that runs a little later in the backward pass, or None near its end."""
    for _ in range(_NODES_BETWEEN_LOOKS):
        children = [it for it, _ in node.next_functions if it is not None and it.next_functions]
        if not children:
            return None
        node = max(children, key=lambda it: int(it._sequence_nr()))
    return node


def is_readable(tensor: torch.Tensor) -> bool:
    """FSDP frees the memory under a weight that it has sharded again."""
    dense = tensor.layout == torch.strided and not tensor.is_nested and not tensor.is_meta
    return dense and tensor.untyped_storage().nbytes() > 0


def _saved(node: Any) -> Iterator[tuple[str, Any]]:
    """The tensor is None where a hook holds it, since to ask for it may run the layer again."""
    for key in dir(node):
        if not key.startswith("_raw_saved_") or key == "_raw_saved_tensors":
            continue
        # The last layer's nodes have run, and have let go of theirs.
        with contextlib.suppress(RuntimeError):
            raw = getattr(node, key)
            if not isinstance(raw, (tuple, list)) and raw is not None:
                hooked = getattr(raw, "unpack_hook", True) is not None
                tensor = None if hooked else getattr(node, key[len("_raw") :])
                if hooked or tensor is not None:
                    yield key[len("_raw_saved_") :], local(tensor)


def _has_nan(name: str, tensor: Any) -> bool:
    # A kernel's side results may hold padding that was never written. A mask holds -inf by design.
    meant = tensor.grad_fn is not None or name in ("self", "input", "mat1")
    plain = type(tensor) is torch.Tensor and tensor.is_floating_point()
    if not meant or not plain or tensor.element_size() == 1 or not is_readable(tensor):
        return False
    return tensor.numel() > 0 and bool(tensor.detach().max().isnan())


def in_forward(root: Any, late: bool) -> dict[str, Any]:
    """The layer is the last whose weights were used before a NaN was saved.

    If it is `late`, more layers than the last have let go of what they saved.
    """
    last_used, layers, blind = None, 0, False
    for node in _nodes(root):
        saved = list(_saved(node))
        spoilt = [tensor for name, tensor in saved if tensor is not None and _has_nan(name, tensor)]
        own = _parameter_of(node)
        if spoilt and blind:
            break
        if spoilt:
            from_outside = spoilt[0].grad_fn is None and layers == 0
            layer = own if own is not None and (from_outside or last_used is None) else last_used
            return {
                "phase": "input" if from_outside else "forward",
                "layer": _layer_name(layer),
                "operator": re.sub(r"Backward\d*$", "", node.name())[:_MOST_NAME],
            }
        if saved:
            blind = any(tensor is None for _, tensor in saved)
        layers += bool(saved)
        last_used = last_used if own is None else own
    return {"phase": "forward", "layer": None if blind or late else _layer_name(last_used)}


def _names() -> dict[int, tuple[int, str]]:
    """By a parameter's id: its place in the largest model that has it, and its name there."""
    objects = gc.get_objects()
    modules = [it for it in objects if issubclass(type(it), torch.nn.Module)]
    children = {id(child) for it in modules for child in vars(it).get("_modules", {}).values()}
    models = []
    for module in modules:
        # One that is still being built has no parameters to list.
        with contextlib.suppress(AttributeError):
            if id(module) not in children:
                models.append(list(module.named_parameters()))
    names = {}
    for named in sorted(models, key=len):
        names.update({id(p): (place, name) for place, (name, p) in enumerate(named)})
    # FSDP2 computes with another tensor than the one that the model lists.
    for it in objects:
        if type(it).__name__ == "FSDPParam":
            for pair in (
                ("_unsharded_param", "sharded_param"),
                ("sharded_param", "_unsharded_param"),
            ):
                unlisted, listed = (id(vars(it).get(key, it)) for key in pair)
                if listed in names:
                    names.setdefault(unlisted, names[listed])
    return names


def _plain(name: str) -> str:
    """A parameter's layer, without what wrappers add."""
    name = re.sub(r"^module\.|(?:_orig_mod|_\w+_wrapped_module)\.", "", name)
    return re.sub(r"\.(?:weight|bias)$", "", name)[-_MOST_NAME:]


def _places(parameters: list[Any]) -> list[tuple[int, str]]:
    names = _names() if parameters else {}
    return sorted(names[id(it)] for it in parameters if id(it) in names)


def first_of(parameters: list[Any]) -> str | None:
    return next((_plain(name) for _, name in _places(parameters)), None)


def last_of(parameters: list[Any]) -> str | None:
    return next((_plain(name) for _, name in reversed(_places(parameters))), None)


def _layer_name(parameter: Any) -> str | None:
    return None if parameter is None else first_of([parameter])
