"""Knowing which module of a model is running, and which function of it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import takewhile
from pathlib import Path

import torch

_TORCH_FOLDER = f"{Path(torch.__file__).parent}/"


def module_paths(model: torch.nn.Module) -> list[str]:
    """The names that `float_modules` may use, with optional parts that are None in this variant."""
    paths = []
    for path, module in model.named_modules():
        absent = [name for name, value in vars(module).items() if value is None and name[0] != "_"]
        paths += [path, *(f"{path}.{name}".removeprefix(".") for name in absent)]
    return paths


def function_path(frames: Iterable[tuple[str, str]]) -> str:
    """The model's own calls since the last module's, from a stack of (file, name), innermost first.

    No file or line is kept: an exported file is passed around, and must not change with a comment.
    """
    inside = takewhile(lambda frame: frame[1] not in ("forward", "_call_impl"), frames)
    own = [name for file, name in inside if not file.startswith(_TORCH_FOLDER)]
    return ".".join(filter(str.isidentifier, reversed(own)))


@contextmanager
def watch_modules(
    model: torch.nn.Module,
    enter: Callable[[str], object],
    leave: Callable[[str], object],
    even_on_error: bool = False,
) -> Iterator[None]:
    """Call `enter` and `leave` with a module's path around each of its calls."""

    def hook(action: Callable[[str], object], path: str) -> Callable[..., None]:
        def call(*_: object) -> None:
            action(path)

        return call

    with ExitStack() as hooks:
        for path, module in model.named_modules():
            if not isinstance(module, torch.jit.ScriptModule):
                before, after = hook(enter, path), hook(leave, path)
                hooks.enter_context(module.register_forward_pre_hook(before, prepend=True))
                hooks.enter_context(module.register_forward_hook(after, always_call=even_on_error))
        yield


@contextmanager
def unfused_attention() -> Iterator[None]:
    """Turn off the kernel that runs a whole transformer layer as one opaque operation."""
    before = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(before)
