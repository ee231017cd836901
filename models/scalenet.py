"""SCALE-Net: every vehicle of a scene in one call, however many there are.

Shapes: C scenes, A agents (the ego first), N candidate neighbours of each, W channels.
Neighbour weights fade to zero before a neighbour leaves the radius or the chosen few, so the
outputs depend neither on how ties are broken nor on rounding at a threshold.

A call's time goes on launching kernels, and on those that step along a short last axis. So layers
are 2-D, pairs have their features first, and `Fixed` products pick, repeat and add columns.
"""

from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

Batch = dict[str, Tensor]

RADIUS_M = 50.0
FEWEST, MOST = 3, 12
"""The neighbours that an agent keeps. Past the fewest, only those that score above `CUT`."""
CUT = 0.1
GROUP = 3
EDGE_FEATURES = 9
CHANNEL_SHARES = (0.5, 0.75, 1.0)
CROWD_STEPS = (4.5, 8.5, 16.5, 32.5)
"""The vehicle counts between which a looked-up temperature changes."""
# A spread below this is rounding, and must not be scaled up into a signal.
SMALLEST_SPREAD_M = 0.01


class Agents(NamedTuple):
    node: Tensor
    """[C, A, W], from each agent's own history."""
    motion: Tensor
    """[C, A, 6]: position, velocity and heading in the ego's frame, at about unit scale."""
    confidence: Tensor
    step_m: Tensor
    """[C, A, 2]: the latest displacement seen, in the agent's own frame."""


class SceneState(NamedTuple):
    """What `ScaleNet.extend` needs to decode a vehicle that is seen later."""

    agents: Agents
    memory: tuple[Tensor, Tensor]


class Fixed(nn.Module):
    """An affine function of each row, as one product, into which runtimes fuse an activation."""

    matrix: Tensor
    offset: Tensor

    def __init__(self, numbers: int, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        offset = function(torch.zeros(1, numbers))[0]
        self.register_buffer("matrix", function(torch.eye(numbers)) - offset, persistent=False)
        self.register_buffer("offset", offset, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return torch.addmm(self.offset, x, self.matrix)


class Embedding(nn.Module):
    """The MLP that all agents share. A missed detection gives no displacement."""

    step_spread_m: Tensor
    change_spread_m: Tensor

    def __init__(self, observed: int, width: int) -> None:
        super().__init__()
        self.first = nn.Linear(3 * observed - 1, width)
        self.rest = nn.Sequential(nn.ReLU(), nn.Linear(width, width), nn.ReLU())
        self.register_buffer("step_spread_m", torch.ones(()))
        self.register_buffer("change_spread_m", torch.ones(2))
        count = self.count = observed - 1
        self.differences = Fixed(2 * observed, lambda points: points[:, 2:] - points[:, :-2])
        self.both_seen = Fixed(observed, lambda seen: seen[:, 1:] + seen[:, :-1] - 1)
        self.for_xy = Fixed(count, lambda moved: moved.repeat_interleave(2, 1))
        # 1 for the latest displacement seen, and 0 or less for every other.
        self.less_later = Fixed(count, lambda x: self.for_xy(x + x.cumsum(1) - x.sum(1, True)))
        self.total = Fixed(2 * count, lambda steps: steps.view(-1, count, 2).sum(1))
        self.for_each_step = Fixed(2, lambda step: step.repeat(1, count))
        # Velocity is step x times the heading, plus step y times the direction to its left.
        self.axes = Fixed(4, lambda pose: pose[:, [2, 3, 3, 2]] * torch.tensor([1, 1, -1, 1]))
        self.for_axes = Fixed(2, lambda step: step.repeat_interleave(2, 1))
        self.motion = Fixed(
            8, lambda x: torch.cat([x[:, :2] / RADIUS_M, x[:, 4:6] + x[:, 6:], x[:, 2:4]], 1)
        )

    def steps(self, history: Tensor, seen: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """A row per agent: the latest displacement, how each differs from it, which were seen."""
        steps = self.differences(history.reshape(-1, 2 * seen.shape[2]))
        moved = self.both_seen(seen.flatten(0, 1)).relu()
        step = self.total(steps * self.less_later(moved).relu())
        return step, (steps - self.for_each_step(step)) * self.for_xy(moved), moved

    def forward(self, history: Tensor, seen: Tensor, pose: Tensor, confidence: Tensor) -> Agents:
        step_m, change_m, moved = self.steps(history, seen)
        step, pose = step_m / self.step_spread_m, pose.flatten(0, 1)
        features = torch.cat([step, change_m / self.change_spread_m.repeat(self.count), moved], 1)
        node = self.rest(self.first(features))
        motion = self.motion(torch.cat([pose, self.axes(pose) * self.for_axes(step)], 1))
        node, motion, step_m = (by_scene(x, confidence) for x in (node, motion, step_m))
        return Agents(node, motion, confidence, step_m)


class Neighbourhood(nn.Module):
    """Describes and weighs each agent's candidates: all agents, or those in its edge list."""

    zoom: Tensor

    def __init__(self, learned: bool) -> None:
        super().__init__()
        self.score = (
            nn.Sequential(nn.Linear(EDGE_FEATURES, 16), nn.ReLU(), nn.Linear(16, 1))
            if learned
            else None
        )
        # (cos, sin) @ turn is the matrix that takes three vectors into an agent's own frame.
        # Speeds differ far less than they vary, so their difference is magnified.
        gain = torch.diag(torch.tensor([1.0, 4.0, 1.0]))
        parts = torch.eye(2), torch.tensor([[0.0, 1.0], [-1.0, 0.0]])
        turn = torch.stack([torch.kron(gain, part).flatten() for part in parts])
        self.rotation = Fixed(6, lambda motion: motion[:, 4:] @ turn)
        # A close-up of the position: a gap of 12 m ahead, and the next lane 3 m aside.
        zoom = RADIUS_M / torch.tensor([12.0, 3.0])
        self.register_buffer("zoom", zoom.view(2, 1, 1, 1), persistent=False)

    def forward(self, own: Tensor, others: Tensor, allowed: Tensor) -> tuple[Tensor, Tensor]:
        """Edge features [9, C, A, N], and weights [C, A, N] from 0 to 1."""
        rotation = self.rotation(own.flatten(0, 1)).view(own.shape[0], -1, 6, 6)
        relative = rotation @ (others.transpose(2, 3) - own[..., None])
        # Clamped, so that the square stays within half precision.
        relative = relative.permute(2, 0, 1, 3).clamp(-8, 8)
        place = relative[:2]
        distance = (place * place).sum(0).sqrt()
        edge = torch.cat([relative, (place * self.zoom).tanh(), distance[None]])
        weight = (1 - distance).relu() * allowed
        if self.score is not None:
            first, _, last = cast(Iterable[nn.Linear], self.score)
            x = torch.addmm(first.bias[:, None], first.weight, edge.reshape(EDGE_FEATURES, -1))
            score = torch.addmm(last.bias, last.weight, x.relu()).sigmoid()
            weight = weight * score.view_as(weight)
        return edge, weight


class ChannelGate(nn.Module):
    """Lets busier nodes use more channels, by Gumbel-softmax. The noise is for training only."""

    masks: Tensor
    crowd_steps: Tensor
    rank: Tensor

    def __init__(self, width: int, lookup: bool) -> None:
        super().__init__()
        self.lookup = lookup
        shares = torch.tensor(CHANNEL_SHARES)
        masks = (torch.arange(width) < width * shares[:, None]).float()
        self.register_buffer("masks", masks, persistent=False)
        self.register_buffer("crowd_steps", torch.tensor(CROWD_STEPS), persistent=False)
        self.register_buffer("rank", torch.arange(float(len(shares))), persistent=False)
        self.bias = nn.Parameter(-self.rank)
        self.log_slope = nn.Parameter(torch.zeros(()))
        self.log_temperature = nn.Parameter(torch.zeros(len(CROWD_STEPS) + 1 if lookup else 1))

    def forward(self, load: Tensor, confidence: Tensor) -> Tensor:
        logits = load * (self.log_slope.exp() * self.rank) + self.bias
        if self.training:
            logits = logits - torch.empty_like(logits).exponential_().clamp(min=1e-10).log()
        log_temperature: Tensor = self.log_temperature
        if self.lookup:
            count = (confidence > 0).float().sum(1, keepdim=True)
            row = (count > self.crowd_steps).float().sum(1).long()
            log_temperature = log_temperature[row].view(-1, 1, 1)
        return (logits / log_temperature.exp()).softmax(-1) @ self.masks


class Messages(nn.Module):
    """One round of edge-aware message passing."""

    def __init__(self, width: int, lookup: bool) -> None:
        super().__init__()
        self.sender = nn.Linear(width, width, bias=False)
        self.edge = nn.Linear(EDGE_FEATURES, width)
        self.update = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU())
        self.gate = ChannelGate(width, lookup)

    def forward(
        self, node: Tensor, scene: Agents, index: Tensor | None, edge: Tensor, weight: Tensor
    ) -> Tensor:
        # The bias is added to each sender, not to each of the many more edges.
        senders = functional.linear(scene.node.flatten(0, 1), self.sender.weight, self.edge.bias)
        message = as_rows(edge) @ self.edge.weight.t()
        message = message.view(weight.shape[0], -1, weight.shape[2], node.shape[1])
        message = (rows(by_scene(senders, weight), index) + message).relu_()
        mean = (shares(weight)[:, :, None] @ message).view(-1, node.shape[1])
        update = self.update(torch.cat([node, mean], 1))
        gate = self.gate(weight.sum(-1, keepdim=True), scene.confidence)
        out: Tensor = node + update * gate.flatten(0, 1)
        return out


class Groups(nn.Module):
    """Orders agents by their interaction with the ego: three in a group, the rest in the last."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.count = count
        self.farness = Fixed(6, lambda squares: 1 + 100 * squares[:, :2].sum(1, True))

    def forward(self, agents: Agents, weight: Tensor, index: Tensor) -> tuple[Tensor, ...]:
        """The order [C, 1, A], who is in a group and their share of it, both [C, groups, A]."""
        confidence = agents.confidence[:, None]
        number = torch.arange(agents.confidence.shape[1], device=confidence.device)
        motion = agents.motion.flatten(0, 1).clamp(-100, 100)
        nearness = self.farness(motion * motion).reciprocal().view(confidence.shape[0], 1, -1)
        interaction = weight[:, :1] @ (index[:, 0, :, None] == number).to(weight.dtype)
        # Distance orders those whom the ego ignores; padding comes last.
        order = (interaction + 0.01 * nearness + (number == 0)) * confidence.sign()
        if self.count == 1:
            return order, torch.ones_like(nearness), nearness * confidence
        rank = (order.transpose(1, 2) >= order).to(order.dtype).sum(1, keepdim=True)
        before = GROUP * torch.arange(self.count, device=rank.device)[:, None].to(rank.dtype)
        early = before < before[-1]
        member = (rank > before) & (rank <= (before + GROUP).where(early, torch.inf))
        share = member * nearness.maximum(early.to(rank.dtype)) * confidence
        return order, member.to(rank.dtype), share


class Decoder(nn.Module):
    """An LSTM carries the scene's state from group to group; each agent reads its own group's."""

    spread_m: Tensor

    def __init__(self, width: int, future: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(width, width // 2, batch_first=True)
        self.mlp = nn.Sequential(nn.Linear(width + width // 2, 2 * width), nn.ReLU())
        self.last = nn.Linear(2 * width, 2 * future)
        self.register_buffer("spread_m", torch.ones(future, 2))

    def forward(
        self, node: Tensor, member: Tensor, share: Tensor, memory: tuple[Tensor, Tensor] | None
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        """Offsets from constant velocity, a row per agent. `Groups` gives `member` and `share`."""
        blank = node.new_zeros(1, node.shape[0], self.lstm.hidden_size)
        memory = memory or (blank, blank)
        states, kept = self.lstm(share / (share.sum(-1, keepdim=True) + 1e-3) @ node, memory)
        x = torch.cat([node.flatten(0, 1), (member.transpose(1, 2) @ states).flatten(0, 1)], 1)
        return self.last(self.mlp(x)) * self.spread_m.view(-1), kept


class ScaleNet(nn.Module):
    """Returns trajectories [C, A, 1, F, 2], logits [C, A, 1], each agent's strongest interaction
    weights and their agents (both [C, A, 12], -1 for none), and its uncertainty [C, A].

    `encoder="pooled"` is the light tier, with no message passing. `first_group_only` stops when
    the ego and two others are decoded, and leaves the rest at constant velocity.
    """

    def __init__(
        self,
        observed: int = 8,
        future: int = 12,
        width: int = 64,
        neighborhood: Literal["learned", "radius"] = "learned",
        adjacency: Literal["dense", "coo"] = "dense",
        encoder: Literal["messages", "pooled"] = "messages",
        temperature: Literal["learned", "lookup"] = "learned",
        decoder_steps: int = 5,
        first_group_only: bool = False,
    ) -> None:
        super().__init__()
        if width < 4 or decoder_steps < 1:
            raise ValueError("width starts at 4, and decoder_steps at 1")
        if encoder == "pooled" and temperature == "lookup":
            raise ValueError("the pooled encoder selects no channels, so it has no temperature")
        if first_group_only and decoder_steps == 1:
            raise ValueError("first_group_only needs decoder_steps of 2 or more")
        self.first_group_only = first_group_only
        names = "scene_history", "scene_history_mask", "scene_pose", "scene_confidence"
        self.input_names = (*names, "scene_edges") if adjacency == "coo" else names
        self.embed = Embedding(observed, width)
        self.neighborhood = Neighbourhood(neighborhood == "learned")
        self.encoder = Messages(width, temperature == "lookup") if encoder == "messages" else None
        self.pooled = nn.Linear(EDGE_FEATURES, width) if encoder == "pooled" else None
        self.groups = Groups(decoder_steps)
        self.decoder = Decoder(width, future)
        self.steady = Fixed(2, lambda step: torch.kron(torch.arange(1.0, future + 1), step))

    def forward(
        self,
        scene_history: Tensor,
        scene_history_mask: Tensor,
        scene_pose: Tensor,
        scene_confidence: Tensor,
        scene_edges: Tensor | None = None,
    ) -> tuple[Tensor, ...]:
        agents = self.embed(scene_history, scene_history_mask, scene_pose, scene_confidence)
        return self.predict(agents, scene_edges, self.first_group_only and not self.training)[0]

    def predict(
        self, agents: Agents, edges: Tensor | None = None, first_group_only: bool = False
    ) -> tuple[tuple[Tensor, ...], SceneState]:
        """The outputs for the agents that `embed` gave, and the state for `extend`."""
        if edges is None:
            number = torch.arange(agents.confidence.shape[1], device=agents.node.device)
            allowed = number[:, None] != number
        else:
            allowed = edges > -1
            edges = edges * allowed
        node, weight, index = self.encode(agents, agents, edges, allowed.to(agents.node.dtype))
        order, member, share = self.groups(agents, weight, index)
        if first_group_only:
            first = functional.pad(order[:, 0], (0, GROUP), value=-1.0).topk(GROUP)[1]
            number = torch.arange(agents.confidence.shape[1], device=node.device)
            chosen = (first[..., None] == number) * member[:, :1]
            share = agents.confidence[:, None] @ chosen.transpose(1, 2)
            offsets, memory = self.decoder(chosen @ node, torch.ones_like(share), share, None)
            offsets = (chosen.transpose(1, 2) @ by_scene(offsets, node)).flatten(0, 1)
        else:
            offsets, memory = self.decoder(node, member, share, None)
        return self.outputs(agents, offsets, weight, index), SceneState(agents, memory)

    def extend(self, state: SceneState, new: Agents) -> tuple[tuple[Tensor, ...], SceneState]:
        """Decodes newly seen vehicles as one more group, without decoding the others again."""
        known = state.agents
        node, weight, index = self.encode(new, known, None, torch.ones_like(new.step_m[..., :1]))
        share = new.confidence[:, None]
        offsets, memory = self.decoder(node, torch.ones_like(share), share, state.memory)
        scene = Agents(*(torch.cat(pair, 1) for pair in zip(known, new, strict=True)))
        return self.outputs(new, offsets, weight, index), SceneState(scene, memory)

    def encode(
        self, agents: Agents, scene: Agents, index: Tensor | None, allowed: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each agent's encoding, and its strongest weights with their rows in the scene."""
        allowed = allowed * rows(scene.confidence, index)
        edge, weight = self.neighborhood(agents.motion, rows(scene.motion, index), allowed)
        learned = self.neighborhood.score is not None
        top, slot = strongest(weight, learned)
        whose = slot if index is None else index.gather(2, slot)
        if learned:
            edge = edge.gather(3, slot.expand(EDGE_FEATURES, -1, -1, -1))
            weight, index = top, whose
        node = agents.node.flatten(0, 1)
        if self.encoder is not None:
            node = self.encoder(node, scene, index, edge, weight)
        elif self.pooled is not None:
            node = node + self.pooled(as_rows((edge * shares(weight)).sum(3)))
        return by_scene(node, top), top, whose

    def outputs(
        self, agents: Agents, offsets: Tensor, weight: Tensor, index: Tensor
    ) -> tuple[Tensor, ...]:
        future = self.steady(agents.step_m.flatten(0, 1)) + offsets
        future = future.view(weight.shape[0], -1, 1, *self.decoder.spread_m.shape)
        kept = weight > 0
        # Scaling up weights that are all but zero would only magnify a runtime's rounding.
        weight = weight / weight.sum(-1, keepdim=True).clamp(min=0.01)
        count = kept.to(weight.dtype).sum(-1, keepdim=True).clamp(min=1)
        deviation = (weight - weight.sum(-1, keepdim=True) / count) * kept
        uncertainty = (deviation / count.sqrt()).norm(dim=-1)
        return future, 0 * count, weight, index.where(kept, -1).int(), uncertainty

    def float_modules(self) -> list[str]:
        gate = [] if self.encoder is None else ["encoder.gate"]
        ends = ["embed", "!embed.rest.1", "decoder.last", "steady"]
        return [*ends, "neighborhood", *gate, "groups", "decoder.lstm"]

    @torch.no_grad()
    def prepare(self, batches: Iterable[tuple[Batch, Batch]]) -> None:
        """Takes the scales of inputs and outputs from the targets in training data."""
        steps, changes, misses = [], [], []
        for inputs, targets in batches:
            step, change, _ = self.embed.steps(
                inputs["scene_history"], inputs["scene_history_mask"]
            )
            future, mask = targets["future"].flatten(0, 1), targets["future_mask"].flatten(0, 1)
            missed = future - self.steady(step).view_as(future)
            scored = mask.amax(-1) > 0
            steps.append(step[scored].norm(dim=-1))
            changes.append(change[scored].view(-1, 2))
            misses.append((missed * mask[..., None])[scored])
        for buffer, values in (
            (self.embed.step_spread_m, steps),
            (self.embed.change_spread_m, changes),
            (self.decoder.spread_m, misses),
        ):
            buffer.copy_(torch.cat(values).square().mean(0).sqrt().clamp(min=SMALLEST_SPREAD_M))

    def loss(self, inputs: Batch, targets: Batch) -> Tensor:
        """ADE, in which a doubtful detection counts for less."""
        error = (self(**inputs)[0][:, :, 0] - targets["future"]).norm(dim=-1)
        weight = targets["future_mask"] * inputs["scene_confidence"][..., None]
        loss: Tensor = (error * weight).sum() / weight.sum().clamp(min=1)
        return loss / self.decoder.spread_m.mean()


def by_scene(values: Tensor, like: Tensor) -> Tensor:
    return values.view(like.shape[0], -1, values.shape[1])


def as_rows(edge: Tensor) -> Tensor:
    return edge.reshape(EDGE_FEATURES, -1).t()


def rows(values: Tensor, index: Tensor | None) -> Tensor:
    """values[c, index[c]] as one flat gather. With no index, every row, ready to broadcast."""
    if index is None:
        return values[:, None]
    if len(values) > 1:  # A deployed call has one scene.
        start = torch.arange(len(values), device=index.device) * values.shape[1]
        index = index + start[:, None, None]
    if values.dim() == 2:
        return values.reshape(-1)[index]
    return functional.embedding(index, values.flatten(0, 1))


def strongest(weight: Tensor, fade: bool) -> tuple[Tensor, Tensor]:
    """Each agent's largest weights and their slots, which are 0 where the weight is."""
    top, slot = functional.pad(weight, (0, MOST + 1)).topk(MOST + 1)
    if fade:
        # Weights are lowered by the 13th, or by the 4th up to `CUT` if that is more.
        caps = top.new_tensor([0] * FEWEST + [CUT] * (MOST - FEWEST) + [1])
        top = (top - top.minimum(caps).amax(-1, keepdim=True)).relu()
    # The view states sizes that ONNX cannot infer past a top-k, and would compute at each call.
    top, slot = (x[..., :MOST].view(weight.shape[0], -1, MOST) for x in (top, slot))
    return top, slot * (top > 0)


def shares(weight: Tensor) -> Tensor:
    """Their sum shrinks to zero as the weights do, so one vehicle alone is stable."""
    return weight / (weight.sum(-1, keepdim=True) + CUT)
