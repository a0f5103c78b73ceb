"""Runs code once a module has been imported, without importing it."""

from __future__ import annotations

import contextlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Callable


class _Watcher:
    def __init__(self, name: str, then: Callable[[], None]) -> None:
        self._name: str | None = name
        self._then = then
        self._finding = False

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name != self._name or self._finding:
            return None
        self._finding = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._finding = False
        loader: Any = spec and spec.loader
        if hasattr(loader, "exec_module"):
            loader.exec_module = _ExecuteOnce(loader, name, self._imported)
        return spec

    def _imported(self) -> None:
        if self._name is not None:
            self._name = None
            self._then()


class _ExecuteOnce:
    """Stands in for a loader's exec_module, and leaves the loader as it was once that is called."""

    def __init__(self, loader: Any, name: str, then: Callable[[], None]) -> None:
        self._loader, self._name, self._then = loader, name, then
        self._execute = loader.exec_module
        self._replaced = vars(loader).get("exec_module")

    def __call__(self, module: ModuleType) -> None:
        # One loader may serve many modules.
        watched = module.__name__ == self._name
        if watched and self._replaced is None:
            with contextlib.suppress(AttributeError):
                del self._loader.exec_module
        elif watched:
            self._loader.exec_module = self._replaced
        self._execute(module)
        if watched:
            self._then()

    def __reduce__(self) -> tuple[Any, ...]:
        """A job may look for the module, and pickle its spec, without importing it."""
        return getattr, (self._loader, "exec_module")


def after_import(name: str, then: Callable[[], None]) -> None:
    """Calls `then` once: now if the module is loaded, or else as its import ends."""
    if name in sys.modules:
        then()
    else:
        sys.meta_path.insert(0, _Watcher(name, then))
