"""Building blocks of every typed YAML section."""

from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    GetJsonSchemaHandler,
    JsonValue,
    ValidationInfo,
    model_validator,
)
from pydantic_core import PydanticCustomError

from bench.errors import unknown

Item = TypeVar("Item")


class Section(BaseModel):
    """Frozen, and an unknown key is an error that names the nearest valid one."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, value: Any) -> Any:
        if isinstance(value, dict) and cls.model_config["extra"] == "forbid":
            valid = {field.alias or name for name, field in cls.model_fields.items()}
            for key in value:
                if key not in valid:
                    context = {"key": key, "message": unknown("key", key, valid)}
                    raise PydanticCustomError("unknown_key", "{message}", context)
        return value


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if not values:
        raise ValueError("give at least one value.")
    seen = set()
    for value in map(repr, values):
        if value in seen:
            raise ValueError(f"{value} is listed twice.")
        seen.add(value)
    return values


def _text_keys(value: Any) -> Any:
    """JSON would turn `{2: 4}` into `{"2": 4}`, and the model would not find its key."""
    for key in value if isinstance(value, dict) else ():
        if not isinstance(key, str):
            raise ValueError(
                f"the key {key} would reach the model as text. Quote it if that is meant, "
                "or else give a list of pairs."
            )
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            _text_keys(item)
    return value


class _OrOne:
    @staticmethod
    def __get_pydantic_json_schema__(schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        many = handler(schema)
        return {"anyOf": [many, many["items"]]}


def _beside_file(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    return folder / path.expanduser()


# `profiles: cpu` means `profiles: [cpu]`.
Several = Annotated[tuple[Item, ...], BeforeValidator(_as_list), _OrOne]
# The values of an axis of the grid: with none, its cases would vanish.
Choices = Annotated[Several[Item], AfterValidator(_distinct)]
# A model's constructor argument.
Argument = Annotated[JsonValue, BeforeValidator(_text_keys)]
# A path as written in a YAML file, which is relative to that file.
RelativePath = Annotated[Path, AfterValidator(_beside_file)]


def shipped(folder: str) -> Path:
    """The installed `models`, `suites` or `hardware_profiles`."""
    return Path(str(files(f"bench.{folder}")))
