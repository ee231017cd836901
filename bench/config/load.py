"""Finding suites and profiles, by name or by path."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.config.base import shipped
from bench.config.document import Document, Place
from bench.config.profile import Profile
from bench.errors import UserError, unknown

_SUFFIXES = (".yaml", ".yml")


def read_suite(name: str) -> Document:
    return Document.read(_find("suite", "suites", name, Path()))


@dataclass(frozen=True)
class ProfileNames:
    """What a suite may call a profile, from the most general name to the most particular."""

    own: tuple[str, ...]
    inherited: tuple[str, ...]
    """Those of the profiles that it extends."""


def load_profile(name: str) -> Profile:
    return load_named_profile(name)[0]


def load_named_profile(
    name: str, named_in: Document | None = None, place: Place = ()
) -> tuple[Profile, ProfileNames]:
    """The profile with everything it extends. `named_in` is the file that names it, if one does."""
    chain: list[Path] = []
    names: tuple[str, ...] = ()
    settings: dict[str, Any] = {}
    wanted: str | None = name
    while wanted is not None:
        try:
            folder = named_in.folder if named_in else Path()
            path = _find("profile", "hardware_profiles", wanted, folder, skip=chain[-1:])
            if path.resolve() in chain:
                raise UserError(f"'{wanted}' extends itself.")
        except UserError as error:
            raise named_in.error(place, str(error)) if named_in else error from None
        chain.append(path.resolve())
        named_in, place = Document.read(path), ("extends",)
        own = named_in.parse(Profile, {"name": path.stem, **named_in.content})
        settings = own.model_dump(exclude_unset=True) | settings
        names, wanted = (path.stem, own.name, *names), own.extends
    return Profile(**settings), ProfileNames(own=names[-2:], inherited=names[:-2])


def _find(kind: str, shelf: str, name: str, folder: Path, skip: list[Path] | None = None) -> Path:
    """A path wins, then the user's own files of that name, then the shipped ones.

    `skip` lets a user's `cpu.yaml` extend the shipped `cpu`.
    """
    path = folder / Path(name).expanduser()
    if path.is_file():
        return path
    if path.suffix in _SUFFIXES or "/" in name:
        beside = [p.name for p in path.parent.glob("*") if p.suffix in _SUFFIXES]
        hint = f": {unknown(kind, path.name, beside)}" if beside else "."
        raise UserError(f"there is no file {path}{hint}")
    # Loose YAML beside a suite is mostly other suites, so a bare name looks only on shelves.
    shelves = (shipped(shelf), folder / ".." / shelf, folder / shelf)
    known = {
        found.stem: found
        for place in shelves
        for found in sorted(place.glob("*"))
        if found.suffix in _SUFFIXES and found.resolve() not in (skip or ())
    }
    if name in known:
        return known[name]
    own = [p.name for p in folder.glob("*") if p.suffix in _SUFFIXES]
    raise UserError(unknown(kind, name, [*known, *own]))
