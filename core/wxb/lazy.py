"""Package exports that are imported on first use, so that `wxb --help` never waits for numpy."""

from collections.abc import Callable
from importlib import import_module


def exports(package: str, **modules: list[str]) -> Callable[[str], object]:
    """A module-level `__getattr__` that finds each name in the submodule that lists it."""

    def find(name: str) -> object:
        for module, names in modules.items():
            if name in names:
                return getattr(import_module(f"{package}.{module}"), name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
