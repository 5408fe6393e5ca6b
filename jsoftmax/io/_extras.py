"""Importing optional dependencies."""

import importlib
from types import ModuleType


def require(module: str, package: str) -> ModuleType:
    """Import `module`, or say in one line how to install the `package` that provides it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != module.partition(".")[0]:
            raise
        raise ImportError(f"this needs {package}; install it with: pip install {package}") from None
