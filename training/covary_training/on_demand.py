"""Names that a package offers but imports only when they are asked for."""

from collections.abc import Callable
from importlib import import_module


def on_demand(package: str, homes: dict[str, str]) -> Callable[[str], object]:
    """A `__getattr__` for `package`. The estimators need scikit-learn, which loads slower than a small model trains."""

    def find(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return find
