"""A suite as it is written. `bench.plan` checks what its names refer to."""

from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    JsonValue,
    PlainValidator,
    PositiveInt,
    model_validator,
)

from bench.config.base import Argument, Choices, Section, Several
from bench.config.measure import Measure
from bench.config.profile import Precision, Runtime
from bench.config.recipe import Int8, Recipe


def _batch(value: Any) -> Any:
    if value == "scene":
        return value
    if not str(value).isdecimal() or int(value) < 1:
        raise ValueError(f"a batch is `scene` or a whole number from 1; found {value!r}.")
    return int(value)


def _short_for(key: str, forms: Any) -> BeforeValidator:
    """Let a section with only `key` be written as that key's value."""
    return BeforeValidator(
        lambda value: value if isinstance(value, dict) else {key: value},
        json_schema_input_type=forms,
    )


Batch = Annotated[
    int | Literal["scene"], PlainValidator(_batch, json_schema_input_type=int | Literal["scene"])
]
# Each dataset has options of its own, which the plan checks once it knows the dataset.
DatasetOptions = Annotated[dict[str, Any], _short_for("name", str | dict[str, Any])]
Exclusions = Several[dict[str, Several[JsonValue]]]


class Input(Section):
    shape: tuple[PositiveInt, ...]
    dtype: Literal["float32", "float16", "float64", "int64", "int32", "uint8", "bool"] = "float32"


class ModelEntry(Section):
    model: str
    """A built-in, `file.py:Class`, `package.module:Class` or `file.onnx`."""
    label: str | None = None
    params: dict[str, Argument] = {}
    """Constructor arguments."""
    sweep: dict[str, Choices[Argument]] = {}
    """Axes and their values: constructor arguments, `train.KEY` or `int8.KEY`."""
    variants: Choices[dict[str, Argument]] = ({},)
    """Axis values listed one variant at a time. Each is crossed with `sweep`."""
    exclude: Exclusions = ()
    weights: str | None = None
    """A checkpoint to load, which may hold {axis}, {fold} and {seed}; `random` for cost only."""
    baseline: bool = False
    """The incumbent: every other variant is told as a change from it."""
    inputs: dict[str, Annotated[Input, _short_for("shape", list[int] | Input)]] | None = None
    """With no dataset: input shapes in argument order."""
    adapter: str | None = None
    """`file.py:Name` that prepares this model's inputs and decodes its outputs."""
    files: Several[str] = ()
    """Files and folders that the model's code needs besides those it imports by name."""
    max_agents: PositiveInt = 256
    """A trajectory model is exported for 1 to this many agents."""
    dataset: DatasetOptions | None = None
    train: Recipe = Recipe()
    int8: Int8 = Int8()
    """This and `train` change the suite's key by key; the other overrides replace its value."""
    runtimes: Choices[Runtime] | None = None
    precisions: Choices[Precision] | None = None
    batch: Choices[Batch] | None = None


class Bound(Section):
    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _can_be_met(self) -> "Bound":
        if self.min is None and self.max is None:
            raise ValueError("give `min` or `max`, as in {max: 5}.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` is above `max`.")
        return self


class Suite(Section):
    name: str | None = None
    """Default: the file's name."""
    dataset: DatasetOptions | None = None
    """None: cost only, and each model gives `inputs`."""
    models: Several[Annotated[ModelEntry, _short_for("model", str | ModelEntry)]] = Field(
        min_length=1
    )
    train: Recipe = Recipe()
    int8: Int8 = Int8()
    profiles: Choices[str] = ("cpu",)
    """Names or paths."""
    runtimes: Choices[Runtime] | None = None
    """Default: the profile's."""
    precisions: Choices[Precision] = ("fp32",)
    threads: Choices[PositiveInt] | None = None
    """Default: the profile's."""
    batch: Choices[Batch] | None = None
    """Targets per call. `scene`, the default for trajectories, replays real frames."""
    exclude: Exclusions = ()
    """Combinations to leave out, by axis or by model, profile, runtime, precision and so on."""
    measure: Measure = Measure()
    metric: str | None = None
    """`file.py:function` of (prediction, truth) giving an error per sample: the `metric` column."""
    objective: Several[str] = ()
    """The score that fronts are drawn on, one per task. Default: the task's main score."""
    budget: dict[str, dict[str, Any]] = {}
    """{column: {min, max}}, or the same under a profile's name."""
