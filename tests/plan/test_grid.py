import itertools
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper

from bench.config.base import shipped
from bench.config.document import Document
from bench.config.load import read_suite
from bench.errors import UserError
from bench.plan.plan import make_plan
from bench.plan.schema import profile_schema, suite_schema

SUITES = sorted(path.stem for path in shipped("suites").glob("*.yaml"))


def plan_of(suite, **options):
    return make_plan(Document("suite", Path.cwd(), suite), **options)


def some(*values):
    return st.lists(st.sampled_from(values), min_size=1, unique=True)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    depths=some(1, 2, 4),
    widths=some(16, 32),
    folds=some("eth", "hotel", "univ"),
    seeds=some(0, 1, 7),
    precisions=some("fp32", "int8"),
    batches=some("scene", 1, 32),
    data=st.data(),
)
def test_the_grid_is_the_product_less_the_exclusions(
    depths, widths, folds, seeds, precisions, batches, data
):
    rule = {"depth": data.draw(st.sampled_from(depths)), "precision": "int8"}
    suite = {
        "dataset": {"name": "eth-ucy", "folds": folds},
        "models": [{"model": "edgevtp", "sweep": {"depth": depths, "width": widths}}],
        "train": {"seeds": seeds},
        "precisions": precisions,
        "batch": batches,
        "exclude": [rule],
    }
    expected = [
        combination
        for combination in itertools.product(depths, widths, folds, seeds, precisions, batches)
        if (combination[0], combination[4]) != (rule["depth"], "int8")
    ]
    if not expected:
        with pytest.raises(UserError, match="every case is excluded"):
            plan_of(suite)
        return
    cases = plan_of(suite).cases
    own = [case for case in cases if case.variant.role is None]
    found = [(*c.variant.params.values(), c.fold, c.seed, c.precision, c.batch) for c in own]
    assert found == expected
    # Constant velocity joins once for each fold and batch, whatever the seeds and precisions.
    assert len(cases) - len(own) == len(folds) * len(batches)
    assert len({case.id for case in cases}) == len(cases)


def test_variants_cross_with_sweeps_and_recipe_keys_are_axes():
    entry = {
        "model": "edgevtp",
        "variants": [{"depth": 1, "width": 16}, {"depth": 4}],
        "sweep": {"train.distill": ["none", "features"]},
        "train": {"steps": 7},
    }
    plan = plan_of({"dataset": "simulated", "models": [entry], "train": {"learning_rate": 0.5}})
    first, second, _, last, reference = plan.variants
    assert first.name == "edgevtp depth=1 width=16 train.distill=none"
    assert (first.teacher, second.teacher.reference) == (None, "teacher.py:TransformerTeacher")
    assert (last.params, last.recipe.steps, last.recipe.learning_rate) == ({"depth": 4}, 7, 0.5)
    assert reference.name == "constant-velocity"


def test_a_profiles_own_budget_wins_also_on_a_named_host():
    budget = {"macs": {"max": 9}, "flops": {"max": 9}, "jetson-nano": {"macs": {"max": 1}}}
    suite = {"dataset": "simulated", "models": ["edgevtp"], "budget": budget}
    plan = plan_of(suite, profile_names=["cpu", "jetson-nano"], hosts=["h"])
    assert plan.budgets == {
        "cpu@h": {"macs": {"max": 9}, "flops": {"max": 9}},
        "jetson-nano@h": {"macs": {"max": 1}, "flops": {"max": 9}},
    }


def test_a_budget_reaches_a_profile_by_its_file_and_by_all_that_it_extends(tmp_path):
    (tmp_path / "lab.yaml").write_text("extends: jetson-orin-nx")
    (tmp_path / "orin-07.yaml").write_text("name: front\nextends: lab.yaml")
    limits = {"jetson": "flops", "jetson-orin-nx": "macs", "orin-07": "model_bytes"}
    suite = {"dataset": "simulated", "models": ["edgevtp"]}
    suite["profiles"] = ["cpu", str(tmp_path / "orin-07.yaml")]
    suite["budget"] = {name: {column: {"max": 1}} for name, column in limits.items()}
    assert list(plan_of(suite).budgets["front"]) == list(limits.values())
    excluded = plan_of(suite | {"exclude": {"profile": "orin-07"}})
    assert {case.profile for case in excluded.cases} == {"cpu"}


@pytest.mark.parametrize("profile", ["jetson", "lab.yaml"])
def test_a_budget_reaches_the_board_that_is_found_on_a_host(tmp_path, monkeypatch, profile):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lab.yaml").write_text("extends: jetson")
    budget = {"jetson-nano": {"macs": {"max": 1}}, "jetson": {"macs": {"max": 9}}}
    suite = {"dataset": "simulated", "models": ["edgevtp"], "budget": budget}
    plan = plan_of(suite, profile_names=[profile], hosts=["h"])
    found = plan.profiles[0].model_copy(update={"board": "jetson-nano"})
    assert plan.on([found]).budgets == {found.name: {"macs": {"max": 1}}}


def test_shipped_files_plan_and_fit_the_schemas():
    suites = jsonschema.Draft202012Validator(suite_schema())
    for name in SUITES:
        suites.validate(read_suite(name).content)
        assert make_plan(read_suite(name)).cases
    for path in shipped("hardware_profiles").glob("*.yaml"):
        jsonschema.validate(Document.read(path).content, profile_schema())
    assert not suites.is_valid({"models": ["edgevtp"], "dataset": {"name": "eth-ucy", "fold": 1}})
    assert not suites.is_valid({"models": [{"model": "edgevtp", "swep": {}}]})


def test_a_dry_run_counts_engines_and_imports_no_runtime(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "bench", "run", "jetson", "--dry-run"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    cases = [line for line in done.stdout.splitlines() if " tensorrt " in line]
    assert f"after {len(cases)} TensorRT engine builds" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "pydantic" in imported
    assert not imported & {"torch", "onnx", "onnxruntime"}
    assert not list(tmp_path.iterdir())


def test_a_rule_finds_its_profile_on_a_named_host_and_spares_those_that_extend_it(tmp_path):
    (tmp_path / "four.yaml").write_text("extends: cpu\nthreads: 4")
    suite = {"dataset": "simulated", "models": ["edgevtp"], "exclude": {"profile": "cpu"}}
    plan = plan_of(suite, profile_names=["cpu", str(tmp_path / "four.yaml")], hosts=["h"])
    assert {case.profile for case in plan.cases} == {"four@h"}


@pytest.mark.parametrize("asked", [[], ["smoothed-velocity"]])
def test_smoothed_velocity_is_smoothed_whether_or_not_it_was_asked_for(asked):
    plan = plan_of({"dataset": "simulated", "models": ["edgevtp", *asked]})
    variants = plan.with_smoothing(plan.datasets[0], {"all": 3}).variants
    tuned = [(variant.name, variant.fold_params) for variant in variants if variant.fold_params]
    assert tuned == [("smoothed-velocity", {"all": {"steps": 3}})]


@pytest.mark.parametrize(
    ("weights", "folds", "shared"),
    [("w.pt", [], True), ("w.pt", ["eth"], False), ("{fold}.pt", ["eth", "hotel"], False)],
)
def test_one_checkpoint_on_several_folds_is_noticed(tmp_path, weights, folds, shared):
    for name in ("w", "eth", "hotel"):
        (tmp_path / f"{name}.pt").touch()
    model = {"model": "edgevtp", "weights": str(tmp_path / weights)}
    plan = plan_of({"dataset": {"name": "eth-ucy", "folds": folds}, "models": [model]})
    assert plan.variants[0].folds_share_a_checkpoint == shared


@pytest.mark.parametrize(
    ("name", "shape", "batch"),
    [
        ("scene_history", [1, "agents", 10, 2], "scene"),
        ("history", ["batch", 10, 2], "scene"),
        ("history", [1, 10, 2], 1),
        ("neighbours", [1, "neighbours", 10, 2], 1),
    ],
)
def test_an_onnx_file_of_one_whole_scene_has_no_fixed_batch(tmp_path, name, shape, batch):
    fed, given = (helper.make_tensor_value_info(n, TensorProto.FLOAT, shape) for n in (name, "y"))
    graph = helper.make_graph([helper.make_node("Relu", [name], ["y"])], "net", [fed], [given])
    (tmp_path / "net.onnx").write_bytes(helper.make_model(graph).SerializeToString())
    plan = plan_of({"dataset": "simulated", "models": [str(tmp_path / "net.onnx")]})
    assert {case.batch for case in plan.cases} == {batch}
