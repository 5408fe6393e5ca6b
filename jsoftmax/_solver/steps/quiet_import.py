"""Importing a package without its warning, and without a filter, which all threads would share."""

import builtins
import importlib
import importlib.util
import sys
import threading
from types import ModuleType, SimpleNamespace
from typing import Any

_lock = threading.Lock()


def import_quietly(name: str) -> ModuleType:
    """The package, whose `__init__.py` alone is given a `warnings` that says nothing."""
    with _lock:
        spec = None if name in sys.modules else importlib.util.find_spec(name)
        if spec and spec.loader:
            module = sys.modules[name] = importlib.util.module_from_spec(spec)
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": _import}
            try:
                spec.loader.exec_module(module)
            except BaseException:
                del sys.modules[name]
                raise
        return importlib.import_module(name)


def _import(name: str, *details: Any) -> Any:
    if name == "warnings":
        return SimpleNamespace(warn=lambda *_, **__: None)
    return builtins.__import__(name, *details)
