"""Loading `file.py:Name` and `package.module:Name`, for the host and the device alike."""

import copy
import functools
import importlib
import importlib.util
import os
import sys
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, Iterator, List, Mapping, Tuple

# The folders that this module put on `sys.path`, the root last.
_searched: List[str] = []
# Those of earlier roots.
_earlier: List[str] = []


def load_object(reference: str, root: Path) -> Any:
    """`root` holds the user's files and nothing else. A path in `reference` is relative to it."""
    # The folder is named for its content, which compiled files would change.
    sys.dont_write_bytecode = True
    location, _, name = reference.rpartition(":")
    if location.endswith(".py"):
        root = root.resolve()
        with _inside(root):
            module = _load_file(root, Path(location))
        # A model that was loaded before its adapter may yet import inside `forward`.
        sys.path.extend(folder for folder in _earlier if folder not in sys.path)
    else:
        module = importlib.import_module(location)
    return functools.reduce(getattr, name.split("."), module)


def construct(reference: str, root: Path, params: Mapping[str, Any]) -> Any:
    make = load_object(reference, root)
    with _inside(root):
        # Constructors pop from and add to their arguments, which are needed again as they were.
        return make(**copy.deepcopy(params))


@contextmanager
def _inside(root: Path) -> Iterator[None]:
    """So that `open("config.json")` reads the copy, and never a file that no cache key covers."""
    before = Path.cwd()
    # Installed code has no copy.
    os.chdir(root if root.is_dir() else before)
    try:
        yield
    finally:
        os.chdir(before)


def _load_file(root: Path, relative: Path) -> ModuleType:
    _search_only([str(root / parent) for parent in relative.parents])
    if len(relative.parts) > 1:
        # By its dotted name, so that its relative imports work.
        dotted = ".".join(relative.with_suffix("").parts)
        if dotted.count(".") == len(relative.parts) - 1:
            return importlib.import_module(dotted)
    # Under a name of our own, since the file may be called `select.py` or `net.v2.py`.
    name = "user_" + relative.stem.replace(".", "_")
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, str(root / relative))
        assert spec is not None and spec.loader is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _search_only(folders: List[str]) -> None:
    """Forget the last root's modules: two models may each have their own `models` package."""
    if folders == _searched:
        return
    _earlier[:0] = _searched[::-1]
    if _earlier:
        inside = tuple({folder + "/" for folder in _earlier})
        stale = [name for name, module in list(sys.modules.items()) if _is_in(inside, module)]
        for name in stale:
            del sys.modules[name]
    # The root first, so that `models.net` is not hidden by a `models/models.py`.
    sys.path[:] = folders[::-1] + [entry for entry in sys.path if entry not in _earlier]
    _searched[:] = folders
    importlib.invalidate_caches()


def _is_in(folders: Tuple[str, ...], module: ModuleType) -> bool:
    spec = getattr(module, "__dict__", {}).get("__spec__")
    places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
    return any(str(place).startswith(folders) for place in places)
