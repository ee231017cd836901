"""Wayformer: attention over history, neighbours, road and signals, fused early, late or in turn.

Each input becomes tokens, [targets, elements × times, width], with a mask. An element is an agent,
a road segment or a signal. What is computed from weights alone is computed once, at export.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import groupby
from typing import Literal, NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

Batch = dict[str, Tensor]

# Softmax turns a score this far below the rest into exactly zero, and half precision can hold it.
MASKED = 1e4
# A spread below this is rounding, and must not be scaled up into a signal.
SMALLEST_SPREAD_M = 0.01


class Tokens(NamedTuple):
    values: Tensor
    mask: Tensor
    times: int = 1
    pending: nn.Linear | None = None
    """A layer that the values have yet to pass. Attention folds it into its keys and values."""

    def finished(self) -> Tensor:
        return self.values if self.pending is None else by_rows(self.pending, self.values)

    def project(self, weight: Tensor) -> Tensor:
        if self.pending is None:
            return self.values @ weight.t()
        weight, bias = weight @ self.pending.weight, functional.linear(self.pending.bias, weight)
        return by_rows(partial(functional.linear, weight=weight, bias=bias), self.values)


class Attention(nn.Module):
    """What `x` gathers from the context, or with none from itself. A 2-D `x` serves all targets.

    The heads share one key and one value, so that no tensor is transposed. Neither here nor in
    `Layer` is there a bias: on a CPU, adding one takes as long as the product before it.
    """

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.head_width = heads, width // heads
        self.norm = nn.LayerNorm(width)
        self.query, self.out = (nn.Linear(width, width, bias=False) for _ in range(2))
        self.key, self.value = (nn.Linear(width, self.head_width, bias=False) for _ in range(2))

    def forward(self, x: Tensor, context: Sequence[Tokens], mask: Tensor | None) -> Tensor:
        x = self.norm(x)
        if not (context or self.training) and x.shape[1] == 1:
            # Every head gives a lone token its own value.
            heads_summed = self.out.weight.view(-1, self.heads, self.head_width).sum(1)
            return functional.linear(self.value(x), heads_summed)
        key, value = (
            join([tokens.project(weight) for tokens in context]) if context else x @ weight.t()
            for weight in (self.key.weight / math.sqrt(self.head_width), self.value.weight)
        )
        query, rows = self.query(x), x.shape[-2] * self.heads
        if x.dim() == 2 and mask is not None:
            # One product scores and masks the tokens of all targets.
            keys, hidden = key.flatten(0, 1).t(), mask.reshape(-1) - 1
            scores = torch.addmm(hidden, query.view(rows, -1), keys, beta=MASKED)
            weights = scores.view(rows, -1, key.shape[1]).softmax(-1).transpose(0, 1)
        else:
            scores = query.view(-1, rows, self.head_width) @ key.transpose(1, 2)
            if mask is not None:
                scores = scores + ((mask - 1) * MASKED)[:, None]
            weights = scores.softmax(-1)
        out: Tensor = self.out((weights @ value).view(-1, *x.shape[-2:]))
        return out


class Layer(nn.Module):
    """Pre-norm attention and an MLP. With `gated`, each token learns how much to let in.

    An `optional` context gives zero if it is wholly masked. Any other holds the target, or masks
    the layer's result with it.
    """

    def __init__(self, width: int, heads: int, optional: bool = False, gated: bool = False) -> None:
        super().__init__()
        self.optional = optional
        self.attention = Attention(width, heads)
        self.gate = nn.Linear(2 * width, width) if gated else None
        self.mlp = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 2 * width, bias=False),
            nn.ReLU(),
            nn.Linear(2 * width, width, bias=False),
        )

    def forward(self, x: Tensor, context: Sequence[Tokens], mask: Tensor | None) -> Tensor:
        gathered = self.attention(x, context, mask)
        if self.optional and mask is not None:
            gathered = gathered * mask[:, None].amax(2, keepdim=True)
        if self.gate is not None:
            gathered = gathered * by_rows(self.gate, torch.cat([x, gathered], -1)).sigmoid()
        x = x + gathered
        out: Tensor = x + self.mlp(x)
        return out


class Encoder(nn.Module):
    """One set of tokens from several. The first layer reduces the elements to `latents`.

    Factorised, it attends over each element's times and each time's elements in turn; an input with
    one time is repeated between the two. Otherwise it attends over all tokens at once.
    """

    def __init__(self, width: int, heads: int, depth: int, latents: int, factorised: bool) -> None:
        super().__init__()
        self.latents = nn.Parameter(torch.randn(latents, width)) if latents else None
        self.layers = nn.ModuleList(Layer(width, heads) for _ in range(depth))
        self.over_time = nn.ModuleList(Layer(width, heads) for _ in range(depth * factorised))

    def forward(self, parts: Sequence[Tokens]) -> Tokens:
        if not self.over_time:
            for index in range(len(self.layers)):
                parts = [self.over_elements(index, parts)]
            return parts[0]
        times = parts[0].times
        for index, over_time in enumerate(self.over_time):
            grids, masks = [], []
            for own, alike in groupby(parts, lambda part: part.times):
                x, mask = merged(list(alike))
                elements, mask = x.shape[1] // own, mask.reshape(-1, own)
                x = over_time(x.reshape(-1, own, x.shape[2]), [], mask)
                grids.append(by_time(x, elements, times))
                masks.append(by_time(mask, elements, times))
            x, mask, *_ = self.over_elements(index, [Tokens(join(grids), join(masks))])
            parts = [Tokens(by_element(x, times), by_element(mask, times), times)]
        return parts[0]

    def over_elements(self, index: int, parts: Sequence[Tokens]) -> Tokens:
        if index or self.latents is None:
            x, mask = merged(parts)
            return Tokens(self.layers[index](x, [], mask), mask)
        mask = join([part.mask for part in parts])
        present = mask.amax(1, keepdim=True).repeat(1, len(self.latents))
        return Tokens(self.layers[0](self.latents, parts, mask), present)


class Fixed(nn.Module):
    """A linear function of the last axis, as one product."""

    matrix: Tensor

    def __init__(self, function: Callable[[Tensor], Tensor], numbers: int) -> None:
        super().__init__()
        self.register_buffer("matrix", function(torch.eye(numbers)), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.matrix


class Embedding(nn.Module):
    """An MLP over an element's features. They are linear in its numbers, so `describe`, which
    gives [rows, times, features], runs only once, to make a matrix."""

    matrix: Tensor

    def __init__(self, describe: Callable[[Tensor], Tensor], numbers: int, width: int) -> None:
        super().__init__()
        matrix = describe(torch.eye(numbers))
        _, self.times, features = matrix.shape
        self.register_buffer("matrix", matrix.flatten(1))
        self.first = nn.Linear(features, width)
        self.rest = nn.Sequential(nn.ReLU(), nn.Linear(width, width))
        self.time = (
            nn.Parameter(0.5 * torch.randn(self.times, features)) if self.times > 1 else None
        )

    def prepare(self, rows: Tensor) -> None:
        if len(rows):
            features = (rows @ self.matrix).view(-1, self.first.in_features)
            self.matrix /= spread(features).repeat(self.times)

    def forward(self, elements: Tensor, seen: Tensor) -> Tokens:
        time = None if self.time is None else self.time.view(-1)
        features = functional.linear(elements.flatten(0, 1), self.matrix.t(), time)
        # Clamped, so that a far outlier cannot overflow a layer norm in half precision.
        features = features.clamp(-20, 20).view(-1, self.first.in_features)
        relu, last = self.rest
        count = elements.shape[1] * self.times
        values = relu(self.first(features)).view(-1, count, self.first.out_features)
        return Tokens(values, seen.view(-1, count), self.times, cast(nn.Linear, last))


def describe_tracks(rows: Tensor, stretches: Tensor) -> Tensor:
    """Each stretch's end, pace, pace less the target's, changes of pace, and what was seen."""
    observed = (rows.shape[1] - 2) // 3
    points, seen, own_step = rows.split([2 * observed, observed, 2], 1)
    points = points.view(-1, observed, 2)[:, stretches]
    steps = points.diff(dim=2)
    pace = steps.mean(2)
    change = (steps - pace[:, :, None]).flatten(2)
    closing = pace - own_step[:, None]
    return torch.cat([points[:, :, -1], pace, closing, change, seen[:, stretches]], -1)


def describe_road(rows: Tensor) -> Tensor:
    """Each segment's start, direction and kind."""
    return torch.cat([rows[:, :2], rows[:, 2:4] - rows[:, :2], rows[:, 4:]], 1)[:, None]


class Wayformer(nn.Module):
    """Returns a Gaussian mixture: means [B, K, F, 2], logits [B, K], and standard deviations in
    metres [B, K, F, 2].

    Each track is cut into `time_tokens` stretches, a token each. `latent_queries=0` keeps every
    token. `neighbours`, `road` or `signals` set to false removes that input.
    """

    spread_m: Tensor

    def __init__(
        self,
        observed: int = 8,
        future: int = 12,
        fusion: Literal["early", "late", "hierarchical"] = "early",
        attention: Literal["joint", "factorised"] = "joint",
        width: int = 32,
        depth: int = 1,
        heads: int = 2,
        latent_queries: int = 8,
        time_tokens: int = 2,
        modes: int = 6,
        neighbours: bool = True,
        road: bool = True,
        signals: bool = True,
    ) -> None:
        super().__init__()
        if min(width, depth, heads, modes) < 1 or latent_queries < 0 or width % heads:
            raise ValueError(
                "width, depth, heads and modes start at 1, latent_queries at 0, "
                "and width must be a multiple of heads"
            )
        factorised = attention == "factorised"
        if not 1 + factorised <= time_tokens < observed:
            raise ValueError(
                f"time_tokens is {time_tokens}; with {attention} attention over {observed} "
                f"positions it may be {1 + factorised} to {observed - 1}"
            )
        # Neighbouring stretches share a position, so that no displacement is lost between them.
        steps = math.ceil((observed - 1) / time_tokens)
        ends = torch.linspace(steps, observed - 1, time_tokens).round().long()
        stretches = ends[:, None] + torch.arange(-steps, 1)
        self.sightings = Fixed(lambda seen: seen[:, stretches].sum(2), observed)
        self.last_step = Fixed(lambda points: points[:, -2:] - points[:, -4:-2], 2 * observed)
        horizon = torch.arange(1.0, future + 1).repeat(modes)
        self.steady = Fixed(lambda step: torch.kron(horizon, step), 2)
        self.register_buffer("spread_m", torch.ones(future, 2))

        track = partial(describe_tracks, stretches=stretches)
        self.embed = nn.ModuleDict({"history": Embedding(track, 3 * observed + 2, width)})
        if neighbours:
            self.embed["neighbours"] = Embedding(track, 3 * observed + 2, width)
        if road:
            self.embed["road"] = Embedding(describe_road, 7, width)
        if signals:
            self.embed["signals"] = Embedding(lambda rows: rows[:, None], 7, width)
        self.input_names = tuple(n for name in self.embed for n in (name, f"{name}_mask"))

        tracks = [name for name in self.embed if name in ("history", "neighbours")]
        self.encoded = {
            "early": {"all": list(self.embed)},
            "late": {name: [name] for name in self.embed},
            "hierarchical": {"agents": tracks},
        }[fusion]
        self.encoders = nn.ModuleDict()
        for key, names in self.encoded.items():
            latents = 0 if names == ["history"] else latent_queries
            over_time = factorised and names[0] in tracks
            self.encoders[key] = Encoder(width, heads, depth, latents, over_time)
        later = [name for name in self.embed if fusion == "hierarchical" and name not in tracks]
        self.fuse = nn.ModuleDict(
            {name: Layer(width, heads, optional=True, gated=name == "signals") for name in later}
        )
        # Latents that have seen the target are never masked.
        self.all_seen = fusion != "late" and latent_queries > 0 and not factorised

        self.queries = nn.Parameter(torch.randn(modes, width))
        self.among_modes = nn.ModuleList(Attention(width, heads) for _ in range(depth - 1))
        self.decoder = nn.ModuleList(Layer(width, heads) for _ in range(depth))
        self.mlp = nn.Sequential(nn.Linear(width, 2 * width), nn.ReLU())
        self.means, self.deviations = (nn.Linear(2 * width, 2 * future) for _ in range(2))
        self.confidence = nn.Linear(2 * width, 1)

    def forward(
        self,
        history: Tensor,
        history_mask: Tensor,
        neighbours: Tensor | None = None,
        neighbours_mask: Tensor | None = None,
        road: Tensor | None = None,
        road_mask: Tensor | None = None,
        signals: Tensor | None = None,
        signals_mask: Tensor | None = None,
    ) -> tuple[Tensor, Tensor, Tensor]:
        given = {
            "history": (history, history_mask),
            "neighbours": (neighbours, neighbours_mask),
            "road": (road, road_mask),
            "signals": (signals, signals_mask),
        }
        step = self.last_step(history.flatten(1))
        tokens = {}
        for name, embed in self.embed.items():
            values, mask = given[name]
            if values is None or mask is None:
                raise ValueError(f"give {name} and {name}_mask, or build the model without them")
            tokens[name] = embed(*self.elements(name, values, mask, step))
        encoded = [
            self.encoders[key]([tokens[name] for name in names])
            for key, names in self.encoded.items()
        ]
        scene, seen = merged(encoded)
        for name, layer in self.fuse.items():
            scene = layer(scene, [tokens[name]], tokens[name].mask)

        # The queries start from the target's own track, which training would be slow to find.
        x = self.queries + tokens["history"].finished().sum(1, keepdim=True)
        for index, layer in enumerate(self.decoder):
            if index:
                x = x + self.among_modes[index - 1](x, [], None)
            x = layer(x, [Tokens(scene, seen)], None if self.all_seen else seen)
        return self.mixture(self.mlp(x.flatten(0, 1)), step)

    def elements(
        self, name: str, values: Tensor, mask: Tensor, step: Tensor
    ) -> tuple[Tensor, Tensor]:
        """One input as [targets, elements, numbers], and its mask, [targets, elements, times]."""
        if name in ("road", "signals"):
            return values, mask[:, :, None]
        if name == "history":
            numbers = torch.cat([values.flatten(1), mask, step], -1)
            return numbers[:, None], self.sightings(mask).clamp(max=1)[:, None]
        points = values.reshape(-1, mask.shape[1], 2 * mask.shape[2])
        numbers = torch.cat([points, mask, step[:, None].expand(-1, mask.shape[1], -1)], -1)
        return numbers, self.sightings(mask).clamp(max=1)

    def mixture(self, x: Tensor, step: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """A target's modes lie in one row, since broadcasting over short rows is slow."""
        modes = -1, len(self.queries), *self.spread_m.shape
        spread_m = self.spread_m.view(-1).repeat(modes[1])
        means = self.steady(step) + self.means(x).view(-1, len(spread_m)) * spread_m
        deviations = self.deviations(x).view(-1, len(spread_m)).clamp(-3, 3).exp() * spread_m
        return means.view(modes), self.confidence(x).view(modes[:2]), deviations.view(modes)

    def float_modules(self) -> list[str]:
        return ["sightings", "last_step", "embed", "steady", "means", "deviations", "confidence"]

    @torch.no_grad()
    def prepare(self, batches: Iterable[tuple[Batch, Batch]]) -> None:
        """Takes the scales of inputs and outputs from training data."""
        seen: dict[str, list[Tensor]] = {name: [] for name in self.embed}
        misses = []
        for inputs, targets in batches:
            step = self.last_step(inputs["history"].flatten(1))
            for name, rows in seen.items():
                values, mask = self.elements(name, inputs[name], inputs[f"{name}_mask"], step)
                rows.append(values[mask.amax(2) > 0])
            missed = (
                targets["future"]
                - self.steady(step).view(len(step), -1, *self.spread_m.shape)[:, 0]
            )
            misses.append(missed * targets["future_mask"][..., None])
        for name, embed in self.embed.items():
            cast(Embedding, embed).prepare(torch.cat(seen[name]))
        self.spread_m.copy_(spread(torch.cat(misses)))

    def loss(self, inputs: Batch, targets: Batch) -> Tensor:
        """The likelihood and probability of the closest mode; its ADE and the likeliest mode's."""
        means, logits, deviations = self(**inputs)
        share = targets["future_mask"] / targets["future_mask"].sum(1, keepdim=True).clamp(min=1)
        missed = means - targets["future"][:, None]
        ade = (missed.norm(dim=-1) * share[:, None]).sum(-1) / self.spread_m.mean()
        row, closest = torch.arange(len(ade)), ade.argmin(1)
        deviation = deviations[row, closest]
        surprise = 0.5 * (missed[row, closest] / deviation).square() + deviation.log()
        likelihood = (surprise.sum(-1) * share).sum(-1).mean()
        loss: Tensor = (ade[row, closest] + ade[row, logits.argmax(1)]).mean() + 0.02 * likelihood
        return loss + 0.2 * functional.cross_entropy(logits, closest)


def by_rows(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Runtimes fuse a bias or an activation into a product only if it is 2-D."""
    rows = function(x.flatten(0, 1))
    return rows.view(-1, x.shape[1], rows.shape[1])


def join(parts: Sequence[Tensor]) -> Tensor:
    return torch.cat(list(parts), 1) if len(parts) > 1 else parts[0]


def merged(parts: Sequence[Tokens]) -> tuple[Tensor, Tensor]:
    return join([part.finished() for part in parts]), join([part.mask for part in parts])


def by_time(x: Tensor, elements: int, times: int) -> Tensor:
    """From [targets × elements, times or 1, ...] to [targets × times, elements, ...]."""
    grid = x.view(-1, elements, *x.shape[1:]).transpose(1, 2)
    return grid.expand(-1, times, elements, *x.shape[2:]).reshape(-1, elements, *x.shape[2:])


def by_element(x: Tensor, times: int) -> Tensor:
    """From [targets × times, elements, ...] to [targets, elements × times, ...]."""
    grid = x.view(-1, times, *x.shape[1:]).transpose(1, 2)
    return grid.reshape(-1, x.shape[1] * times, *x.shape[2:])


def spread(values: Tensor) -> Tensor:
    return values.square().mean(0).sqrt().clamp(min=SMALLEST_SPREAD_M)
