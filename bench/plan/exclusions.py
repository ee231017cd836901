"""A suite's `exclude` rules."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, get_args

from bench.config.document import Document, Place
from bench.config.names import spell
from bench.config.profile import Precision, Runtime
from bench.config.suite import Suite
from bench.errors import unknown
from bench.plan.case import Case
from bench.plan.family import Family
from bench.plan.grid import batches

_SETTINGS = ("fold", "seed", "profile", "runtime", "precision", "threads", "batch")


def is_excluded(suite: Suite, case: Case, profile_names: Sequence[str]) -> bool:
    """A rule may call the case's profile by any of `profile_names`."""
    variant, family = case.variant, case.variant.family
    own = {"model": family.name, **{key: getattr(case, key) for key in _SETTINGS}}
    values = {key: [value] for key, value in {**variant.params, **variant.axes, **own}.items()}
    values["profile"] = list(profile_names)
    return any(
        all(any(value in among for value in values.get(key, ())) for key, among in rule.items())
        for rule in (*suite.exclude, *family.entry.exclude)
    )


def check_exclusions(
    document: Document, suite: Suite, families: Sequence[Family], profiles: Collection[str]
) -> None:
    """A misspelt rule would exclude nothing, and say nothing."""

    def check(rules: Sequence[Mapping[str, Any]], place: Place, scope: Sequence[Family]) -> None:
        known: dict[str, list[Any]] = {key: [] for key in ("model", *_SETTINGS)}
        known.update(runtime=list(get_args(Runtime)), precision=list(get_args(Precision)))
        known["profile"] = list(profiles)
        for family in scope:
            known["model"].append(family.name)
            known["batch"] += batches(suite, family)
            known["fold"] += family.data.dataset.all_folds if family.data else ()
            entry = family.entry
            for fixed in (entry.params, *entry.variants):
                for key, value in fixed.items():
                    known.setdefault(key, []).append(value)
            for key, values in entry.sweep.items():
                known.setdefault(key, []).extend(values)
        for index, rule in enumerate(rules):
            if not rule:
                raise document.error((*place, index), "an empty rule would exclude everything.")
            for key, values in rule.items():
                if key not in known:
                    raise document.error((*place, index, key), unknown("axis", key, known))
                for value in values:
                    if known[key] and value not in known[key]:
                        message = unknown(key, value, set(map(spell, known[key])))
                        raise document.error((*place, index, key), message)

    check(suite.exclude, ("exclude",), families)
    for family in families:
        check(family.entry.exclude, (*family.place, "exclude"), [family])
