"""Load a module, or compile a pattern, when it is first used. A hook runs on every prompt.

In a package that calls `defer_submodules`, `from package import module` gives a
stand-in, and the module is imported at the first use of one of its names. An import of a name, as
in `from package.module import name`, is not put off. `from noema_node.lazy import shutil` gives a
stand-in for one of the slow libraries below.
"""

import re
import sys
from importlib import import_module
from importlib.machinery import PathFinder
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    import difflib as difflib
    import secrets as secrets
    import shutil as shutil

    import zstandard as zstandard

_LIBRARIES = ("difflib", "secrets", "shutil", "zstandard")
_put_off: list[str] = []


class _Module:
    """Unlike `importlib.util.LazyLoader` before Python 3.12, it is safe among threads."""

    def __init__(self, name: str) -> None:
        vars(self)["__name__"] = name
        _put_off.append(name)

    def _load(self) -> object:
        module = import_module(vars(self)["__name__"])
        # With one dictionary for both, a later lookup costs no more than in the module.
        object.__setattr__(self, "__dict__", vars(module))
        return module

    def __getattr__(self, name: str) -> Any:
        return getattr(self._load(), name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._load(), name, value)


def defer_submodules(package: str) -> None:
    def find(name: str) -> Any:
        if not PathFinder.find_spec(f"{package}.{name}", sys.modules[package].__path__):
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return vars(sys.modules[package]).setdefault(name, _Module(f"{package}.{name}"))

    vars(sys.modules[package])["__getattr__"] = find


def defer_exports(module: str, home: str) -> None:
    """Take what `__all__` names, and the module lacks, from `home` when it is asked for."""
    own = vars(sys.modules[module])

    def find(name: str) -> Any:
        if name not in own["__all__"]:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return getattr(import_module(home), name)

    own.update(__getattr__=find, __dir__=lambda: sorted({*own, *own["__all__"]}))


def load_all() -> None:
    """For a node, which must not meet the modules of a newer release after an upgrade."""
    while _put_off:
        import_module(_put_off.pop())


class _Pattern:
    def __init__(self, pattern: str, flags: int) -> None:
        self.pattern, self._flags = pattern, flags

    def __getattr__(self, name: str) -> Any:
        found = vars(self)[name] = getattr(re.compile(self.pattern, self._flags), name)
        return found


def pattern(text: str, flags: int = 0) -> re.Pattern[str]:
    """Use it through its methods. The functions of `re` do not take it."""
    return cast(re.Pattern[str], _Pattern(text, flags))


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LIBRARIES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return sys.modules[name] if name in sys.modules else _Module(name)
