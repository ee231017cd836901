"""A checked suite and its cases. Whatever is misspelt is refused here, before any work."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from bench.config.document import Document
from bench.config.load import ProfileNames, load_named_profile
from bench.config.profile import Profile
from bench.config.suite import ModelEntry, Suite
from bench.errors import UserError
from bench.plan import goals, grid
from bench.plan.case import Case
from bench.plan.code import Code, find_code
from bench.plan.datasets import Data, Datasets
from bench.plan.exclusions import check_exclusions, is_excluded
from bench.plan.family import resolve_family
from bench.plan.variant import Variant, variants


@dataclass(frozen=True)
class Plan:
    name: str
    document: Document
    suite: Suite
    profiles: tuple[Profile, ...]
    profile_names: Mapping[str, ProfileNames]
    variants: tuple[Variant, ...]
    metric: Code | None

    @cached_property
    def cases(self) -> list[Case]:
        return [
            case
            for variant in self.variants
            for case in grid.cases(self.suite, variant, self.profiles)
            if not is_excluded(self.suite, case, self.profile_names[case.profile].own)
        ]

    @cached_property
    def datasets(self) -> list[Data]:
        found = (variant.family.data for variant in self.variants)
        return [data for data in dict.fromkeys(found) if data]

    @cached_property
    def objectives(self) -> dict[str, str]:
        return goals.objectives(self.document, self.suite, self.datasets)

    @cached_property
    def budgets(self) -> dict[str, dict[str, dict[str, float]]]:
        return goals.budgets(self.document, self.suite, self.profile_names)

    def on(self, found: Sequence[Profile]) -> "Plan":
        """The plan for its profiles as they turned out on their machines, in the same order."""
        _check_distinct(found)
        names = {
            new.name: _renamed(self.profile_names[old.name], old, new)
            for old, new in zip(self.profiles, found, strict=True)
        }
        return replace(self, profiles=tuple(found), profile_names=names)

    def with_smoothing(self, data: Data, steps: Mapping[str, int]) -> "Plan":
        """`smoothed-velocity` averages each fold's best `steps`, and joins if any is over one."""
        model = "smoothed-velocity"
        plan = self.with_reference(model, data) if max(steps.values()) > 1 else self

        def tuned(variant: Variant) -> Variant:
            family = variant.family
            if family.data is not data or family.entry.model != model or "steps" in variant.params:
                return variant
            return replace(variant, fold_params={fold: {"steps": n} for fold, n in steps.items()})

        return replace(plan, variants=tuple(map(tuned, plan.variants)))

    def with_reference(self, model: str, data: Data) -> "Plan":
        """With a velocity model beside the scored variants of `data`, at all their batch sizes."""
        rivals = [v.family for v in self.variants if v.family.data is data and v.is_scored]
        if not rivals or any(family.entry.model == model for family in rivals):
            return self
        sizes = dict.fromkeys(
            size for family in rivals for size in grid.batches(self.suite, family)
        )
        entry = ModelEntry(
            model=model,
            precisions=("fp32",),
            batch=tuple(sizes),
            max_agents=max(family.entry.max_agents for family in rivals),
        )
        family = resolve_family(self.document, self.suite, entry, rivals[0].place, data)
        return replace(self, variants=(*self.variants, *variants(self.document, family)))


def make_plan(
    document: Document, profile_names: Sequence[str] = (), hosts: Sequence[str] = ()
) -> Plan:
    """`profile_names` replace the suite's profiles, and `hosts` the host of each."""
    suite = document.parse(Suite, document.content)
    loaded = [load_named_profile(name) for name in profile_names] or [
        load_named_profile(name, document, ("profiles", index))
        for index, name in enumerate(suite.profiles)
    ]
    profiles = [profile for profile, _ in loaded]
    names = {profile.name: called for profile, called in loaded}
    if hosts:
        placed = [(profile, _on_host(profile, host)) for profile in profiles for host in hosts]
        names = {new.name: _renamed(names[old.name], old, new) for old, new in placed}
        profiles = [new for _, new in placed]
    _check_distinct(profiles)

    datasets = Datasets(document)
    families = []
    for index, entry in enumerate(suite.models):
        data = datasets.of(suite, entry, ("models", index))
        families.append(resolve_family(document, suite, entry, ("models", index), data))
    grid.check_limits(document, suite, families, profiles)
    check_exclusions(document, suite, families, goals.known_profiles(suite, names))
    found = tuple(variant for family in families for variant in variants(document, family))
    _check_variants(document, found)
    metric = None
    if suite.metric:
        metric = document.at(("metric",), find_code, suite.metric, document.folder)

    name = suite.name or Path(document.name).stem
    plan = Plan(name, document, suite, tuple(profiles), names, found, metric)
    if not plan.cases:
        raise document.error(("exclude",), "every case is excluded.")
    for case in plan.cases:
        where = (*case.variant.family.place, "weights")
        document.at(where, case.variant.checkpoint, document.folder, case.fold, case.seed)
    for data in plan.datasets:
        if data.dataset.task == "trajectories":
            plan = plan.with_reference("constant-velocity", data)
    _ = plan.objectives, plan.budgets
    return plan


def _on_host(profile: Profile, host: str) -> Profile:
    return profile.model_copy(update={"host": host, "name": f"{profile.name}@{host}"})


def _renamed(names: ProfileNames, old: Profile, new: Profile) -> ProfileNames:
    """With the host or the board that a profile turned out to have."""
    board = (new.board,) if new.board and new.board != old.board else ()
    # `jetson` becomes the board that is found, and what extends `jetson` then extends that board.
    if old.board in names.own:
        return replace(names, own=(*names.own, *board, new.name))
    return ProfileNames(own=(*names.own, new.name), inherited=(*names.inherited, *board))


def _check_distinct(profiles: Sequence[Profile]) -> None:
    names = [profile.name for profile in profiles]
    for name in names:
        if names.count(name) > 1:
            raise UserError(f"two profiles are called '{name}': give each a `name` of its own.")


def _check_variants(document: Document, found: Sequence[Variant]) -> None:
    names: set[tuple[Data | None, str]] = set()
    incumbents: set[Data | None] = set()
    for variant in found:
        data, place = variant.family.data, variant.family.place
        if (data, variant.name) in names:
            raise document.error(place, f"two variants are called '{variant.name}': add a `label`.")
        names.add((data, variant.name))
        if variant.role == "baseline":
            if data in incumbents:
                raise document.error((*place, "baseline"), "only one variant can be the baseline.")
            incumbents.add(data)
        for axis in variant.axes:
            picks_weights = f"{{{axis}}}" in (variant.family.entry.weights or "")
            if axis.startswith("train.") and not variant.is_trained and not picks_weights:
                message = f"this model is not trained here, so '{axis}' would change nothing."
                raise document.error(place, message)
        if variant.is_trained and data and "train" not in data.dataset.splits():
            message = f"'{data.label}' has no training split: give one, or give `weights`."
            raise document.error(place, message)
