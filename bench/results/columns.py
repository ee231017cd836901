"""Every column of the results table, besides `axis_<name>`. docs/results.md defines them."""

from dataclasses import dataclass, replace
from typing import Literal

Kind = Literal["text", "count", "measured", "modelled", "score"]


@dataclass(frozen=True)
class Column:
    name: str
    label: str
    kind: Kind
    unit: str = ""
    higher_is_better: bool = False


IDENTITY = (
    Column("case", "Case", "text"),
    Column("model", "Model", "text"),
    Column("variant", "Variant", "text"),
    Column("role", "Role", "text"),
    Column("task", "Task", "text"),
    Column("dataset", "Dataset", "text"),
    Column("data_source", "Data source", "text"),
    Column("fold", "Fold", "text"),
    Column("seed", "Seed", "count"),
    Column("profile", "Profile", "text"),
    Column("runtime", "Runtime", "text"),
    Column("precision", "Precision", "text"),
    Column("threads", "Threads", "count"),
    Column("batch", "Batch", "text"),
    Column("status", "Status", "text"),
    Column("error", "Error", "text"),
    Column("notes", "Notes", "text"),
    Column("missing", "Why figures are missing", "text"),
    Column("timing_group", "Timed with", "text"),
    Column("timed_case", "Timed as", "text"),
    Column("file_sha256", "File hash", "text"),
    Column("data_sha256", "Data hash", "text"),
)

COSTS = (
    Column("parameter_count", "Parameters", "count"),
    Column("macs", "MACs", "count"),
    Column("flops", "FLOPs", "count"),
    Column("fvcore_macs", "MACs by fvcore", "count"),
    Column("uncounted_ops", "Operators not counted", "text"),
    Column("model_bytes", "Size", "count", "B"),
    Column("latency_p50_ms", "Latency p50", "measured", "ms"),
    Column("latency_p50_lo_ms", "Latency p50, low", "measured", "ms"),
    Column("latency_p50_hi_ms", "Latency p50, high", "measured", "ms"),
    Column("latency_mean_ms", "Latency mean", "measured", "ms"),
    Column("latency_p90_ms", "Latency p90", "measured", "ms"),
    Column("latency_p99_ms", "Latency p99", "measured", "ms"),
    Column("latency_samples", "Timed calls", "count"),
    Column("loaded_p50_ms", "Latency p50 under load", "measured", "ms"),
    Column("loaded_p99_ms", "Latency p99 under load", "measured", "ms"),
    Column("deadline_miss_pct", "Missed deadlines", "measured", "%"),
    Column("device_ms", "GPU time", "measured", "ms"),
    Column("input_build_ms", "Building inputs, on the host", "measured", "ms"),
    Column("load_ms", "Load time", "measured", "ms"),
    Column("first_call_ms", "First call", "measured", "ms"),
    Column("build_s", "Engine build", "measured", "s"),
    Column("layers_raw_ms", "Layers as profiled", "measured", "ms"),
    Column("layers_remainder_ms", "Outside any layer", "measured", "ms"),
    Column("peak_memory_mib", "Peak memory", "measured", "MiB"),
    Column("process_memory_mib", "Process memory", "measured", "MiB"),
    Column("runtime_memory_mib", "Runtime's own memory", "measured", "MiB"),
    Column("weights_memory_mib", "Memory to load", "measured", "MiB"),
    Column("activations_memory_mib", "Memory to run", "measured", "MiB"),
    Column("device_memory_mib", "GPU memory", "measured", "MiB"),
    Column("dram_modelled_mb", "DDR traffic", "modelled", "MB"),
    Column("dram_modelled_gbps", "DDR bandwidth", "modelled", "GB/s"),
    Column("dram_measured_mb", "DDR traffic", "measured", "MB"),
    Column("dram_measured_gbps", "DDR bandwidth", "measured", "GB/s"),
    Column("dram_resolution_gbps", "DDR counter's resolution", "measured", "GB/s"),
    Column("dram_peak_pct", "Share of peak DDR bandwidth", "measured", "%"),
    Column("power_w", "Power", "measured", "W"),
    Column("energy_mj", "Energy", "measured", "mJ"),
    Column("temperature_c", "Temperature", "measured", "°C"),
)

SCORES = (
    Column("ade", "ADE", "score", "m"),
    Column("fde", "FDE", "score", "m"),
    Column("min_ade", "minADE", "score", "m"),
    Column("min_fde", "minFDE", "score", "m"),
    Column("miss_rate", "Miss rate", "score"),
    Column("brier_fde", "Brier-FDE", "score", "m"),
    Column("map", "mAP", "score", higher_is_better=True),
    Column("mode_usage", "Mode usage", "score", higher_is_better=True),
    Column("lane_accuracy", "TuSimple accuracy", "score", higher_is_better=True),
    Column("lane_fp", "Lane FP", "score"),
    Column("lane_fn", "Lane FN", "score"),
    Column("lane_f1", "Lane F1", "score", higher_is_better=True),
    Column("lane_iou", "Lane IoU", "score", higher_is_better=True),
    Column("mae", "Mean absolute error", "score"),
    Column("top1", "Top-1 accuracy", "score", higher_is_better=True),
    Column("metric", "Your metric", "score"),
)

# The score columns that each task can fill, and so can take as its objective.
TASK_SCORES = {
    "trajectories": ("ade", "fde", "min_ade", "min_fde", "miss_rate", "brier_fde", "map"),
    "lanes": ("lane_accuracy", "lane_fp", "lane_fn", "lane_f1", "lane_iou"),
    "arrays": ("mae", "top1", "ade", "fde", "min_ade", "min_fde", "miss_rate", "brier_fde"),
}

_TEST = (
    *(
        replace(score, name=score.name + suffix, label=score.label + label)
        for score in SCORES
        for suffix, label in (("", ""), ("_lo", ", low"), ("_hi", ", high"))
    ),
    Column("scored_samples", "Scored samples", "count"),
    Column("unscored_agents_pct", "Agents never scored", "measured", "%"),
)
_VALIDATION = tuple(
    replace(column, name=f"val_{column.name}", label=f"{column.label} (validation)")
    for column in _TEST
)

COLUMNS = {
    column.name: column
    for column in (*IDENTITY, *COSTS, Column("k", "K", "count"), *_TEST, *_VALIDATION)
}
NUMERIC = tuple(name for name, column in COLUMNS.items() if column.kind != "text")
