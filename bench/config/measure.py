"""A suite's `measure` section."""

from typing import Literal, get_args

from pydantic import PositiveFloat

from bench.config.base import Section, Several

Pass = Literal["latency", "accuracy", "layers", "memory", "dram", "power"]


class Measure(Section):
    passes: Several[Pass] = get_args(Pass)
    rate_hz: PositiveFloat | None = None
    """Pace calls at the sensor's rate, and count missed deadlines. Default: back to back."""
    time_s: PositiveFloat = 0.5
    """The time that a case gets for its latency, loading included. Raise it to narrow intervals."""
    tail_time_s: PositiveFloat = 8
    """A slow or paced case may take this long to reach the 662 calls of p99, or the 64 of p90."""
    interval_pct: PositiveFloat = 1.5
    """Timing stops early once each case's ratio to the rest of its group is known to this.
    Ratios move by about 1% between runs anyway, so a much smaller figure gains little."""
    sustain_s: PositiveFloat = 3
    """How long each case runs for the probes of power and DDR traffic, where there are any."""
    timeout_s: PositiveFloat = 600
    """A device process that is silent for this long has hung, and its case fails."""
