"""Names a parameter's layer. It searches every object, so only a NaN calls it."""

from __future__ import annotations

import contextlib
import gc
import re
from typing import Any

import torch

_MOST_NAME = 200


def _is_dynamos(module: Any) -> bool:
    """Dynamo's modules hold the same parameters under names of their own."""
    return isinstance(module, torch.fx.GraphModule) or type(module).__name__ == "FakeRootModule"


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
                models.append((not _is_dynamos(module), list(module.named_parameters())))
    names = {}
    for _, named in sorted(models, key=lambda it: (it[0], len(it[1]))):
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
