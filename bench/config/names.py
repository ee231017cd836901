"""What a suite's entries and variants are called."""

import json
from collections.abc import Mapping
from typing import Any


def spell(value: Any) -> str:
    """A value as it stands in a variant's name."""
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def entry_name(model: str, label: str | None) -> str:
    return label or model.rpartition(":")[2].rpartition("/")[2]


def variant_name(entry: str, axes: Mapping[str, Any]) -> str:
    return " ".join([entry, *(f"{axis}={spell(value)}" for axis, value in axes.items())])
