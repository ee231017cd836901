"""EdgeVTP: a light temporal convolution network that corrects a constant-velocity forecast.

Activations are laid out as one image, [1, channels, time, targets]. Runtimes keep their fast
kernels for 2-D convolutions, and one image makes a pointwise convolution over every target a
single matrix product. benchmarks/edgevtp_forms.py holds the same function in textbook form.
"""

import math
from collections.abc import Iterable
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

Batch = dict[str, Tensor]

ACTIVATIONS = {"relu": nn.ReLU, "hardswish": nn.Hardswish}
BEZIER_DEGREE = 4
# A spread below this is rounding, and must not be scaled up into a signal.
SMALLEST_SPREAD_M = 0.01


class Kinematics(nn.Module):
    """Each step's position, displacement, and displacement less the last one, at unit scale.

    All three are linear in the history, so one product gives them, already laid out as an image.
    The third shows braking, which at 30 m/s is a hundredth of a displacement.
    """

    CHANNELS = 6
    matrix: Tensor

    def __init__(self, observed: int) -> None:
        super().__init__()
        self.observed = observed
        position = torch.eye(observed)
        step = position.diff(dim=0)
        step = torch.cat([step[:1], step])
        over_time = torch.stack([position, step, step - step[-1]])
        matrix = torch.einsum("kts,ab->katsb", over_time, torch.eye(2))
        self.register_buffer("matrix", matrix.reshape(self.CHANNELS * observed, 2 * observed))

    def prepare(self, history: Tensor) -> None:
        spread = self(history).square().mean((0, 2, 3)).sqrt().clamp(min=SMALLEST_SPREAD_M)
        self.matrix /= spread.repeat_interleave(self.observed)[:, None]

    def forward(self, history: Tensor) -> Tensor:
        image = self.matrix @ history.flatten(1).transpose(0, 1)
        return image.reshape(1, self.CHANNELS, self.observed, -1)


class Block(nn.Module):
    """Pointwise, depthwise over time, pointwise, around a skip connection.

    The channel shuffle before `project` takes no operation: it only reorders that weight's columns.
    """

    def __init__(
        self, width: int, kernel: int, dilation: int, activation: str, batch_norm: bool
    ) -> None:
        super().__init__()
        self.expand = nn.Conv2d(width, width, 1)
        self.temporal = nn.Conv2d(
            width,
            width,
            (kernel, 1),
            padding=(dilation * (kernel // 2), 0),
            dilation=(dilation, 1),
            groups=width,
        )
        self.project = nn.Conv2d(width, width, 1)
        norm = nn.BatchNorm2d if batch_norm else nn.Identity
        self.expand_norm = norm(width)
        self.temporal_norm = norm(width)
        self.activation = ACTIVATIONS[activation]()

    def forward(self, x: Tensor) -> Tensor:
        y = self.activation(self.expand_norm(self.expand(x)))
        y = self.activation(self.temporal_norm(self.temporal(y)))
        out: Tensor = x + self.project(y)
        return out


class Neighbourhood(nn.Module):
    """One message-passing step: the strongest message, per channel, from within the radius."""

    paces: Tensor

    def __init__(self, observed: int, width: int, radius_m: float) -> None:
        super().__init__()
        self.radius_m = radius_m
        hidden = max(width // 2, 1)
        self.message = nn.Sequential(
            nn.Linear(14, hidden), nn.ReLU(), nn.Linear(hidden, hidden), nn.ReLU()
        )
        self.update = nn.Linear(hidden, width)
        # From a track to its last displacement, and its mean one over the window's later half.
        position, half = torch.eye(observed), observed // 2
        paces = [position[-1] - position[-2], (position[-1] - position[-1 - half]) / half]
        self.register_buffer("paces", torch.kron(torch.stack(paces, 1), torch.eye(2)))

    def prepare(self, history: Tensor) -> None:
        self.paces /= (history.flatten(1) @ self.paces).std().clamp(min=SMALLEST_SPREAD_M)

    def forward(self, history: Tensor, neighbours: Tensor, seen: Tensor) -> Tensor:
        # In radii, and clamped, so that the square stays within half precision.
        place = (neighbours[:, :, -1] / self.radius_m).clamp(-1, 1)
        distance = (place * place).sum(-1, keepdim=True).sqrt()
        pace = neighbours.flatten(2) @ self.paces
        closing = pace - (history.flatten(1) @ self.paces)[:, None]
        # The tanh is a close-up of those who keep the target's pace, and so share its way.
        edge = [3 * place, place / (distance + 0.1), pace, (3 * closing).tanh(), 3 * distance]
        edge.append(seen.mean(-1, keepdim=True))
        within = seen[:, :, -1:] * (distance < 1)
        out: Tensor = self.update((self.message(torch.cat(edge, -1)) * within).amax(1))
        return out


class Head(nn.Module):
    """The last layer: every mode's trajectory as constant velocity + anchor + residual."""

    extrapolation: Tensor
    anchors: Tensor
    spread_m: Tensor
    curve: Tensor | None

    def __init__(self, hidden: int, observed: int, future: int, modes: int, bezier: bool) -> None:
        super().__init__()
        self.modes, self.future = modes, future
        self.residual = nn.Linear(hidden, modes * 2 * (BEZIER_DEGREE if bezier else future))
        self.confidence = nn.Linear(hidden, modes) if modes > 1 else None
        ahead = torch.arange(1.0, future + 1)
        over_time = torch.zeros(observed, future)
        over_time[-2], over_time[-1] = -ahead, 1 + ahead
        self.register_buffer("extrapolation", torch.kron(over_time, torch.eye(2)), persistent=False)
        self.register_buffer("curve", bezier_basis(future) if bezier else None, persistent=False)
        # Both are in terms of control points where there is a curve.
        self.register_buffer("anchors", torch.zeros(modes, self.residual.out_features // modes))
        self.register_buffer("spread_m", torch.ones_like(self.anchors))

    def prepare(self, history: Tensor, future: Tensor, seen: Tensor) -> None:
        straight = (history.flatten(1) @ self.extrapolation).view_as(future)
        missed = ((future - straight) * seen[..., None]).flatten(1)
        if self.curve is not None:
            missed = missed @ torch.linalg.pinv(self.curve)
        self.spread_m.copy_(missed.square().mean(0).sqrt().clamp(min=SMALLEST_SPREAD_M))
        if self.modes > 1:
            self.anchors.copy_(cluster(missed, self.modes))

    def forward(self, x: Tensor, history: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        # Scale and anchors are constants, so export folds them into the weight and the bias.
        weight = self.residual.weight * self.spread_m.view(-1, 1)
        bias = self.residual.bias * self.spread_m.view(-1) + self.anchors.view(-1)
        offsets = functional.linear(x, weight, bias)
        if self.curve is not None:
            offsets = offsets.view(-1, 2 * BEZIER_DEGREE) @ self.curve
        if self.confidence is None:
            future = torch.addmm(offsets, history.flatten(1), self.extrapolation)
            return future.view(-1, self.future, 2)
        straight = (history.flatten(1) @ self.extrapolation).view(-1, 1, self.future, 2)
        return straight + offsets.view(-1, self.modes, self.future, 2), self.confidence(x)


class EdgeVTP(nn.Module):
    """Predicts `future` positions from `observed` ones, in the target's frame.

    `radius_m` above 0 adds the neighbours within it. `diversity` weighs a loss term that keeps
    the ends of the modes apart. For the first `soft_steps` of training, modes that come close
    learn along with the closest.
    """

    steps_taken: Tensor

    def __init__(
        self,
        observed: int = 8,
        future: int = 12,
        width: int = 64,
        depth: int = 3,
        kernel: Literal[3, 5] = 3,
        activation: Literal["relu", "hardswish"] = "relu",
        batch_norm: bool = False,
        modes: int = 1,
        diversity: float = 0.0,
        radius_m: float = 0.0,
        head: Literal["direct", "bezier"] = "direct",
        mlp_depth: int = 1,
        soft_steps: int = 0,
    ) -> None:
        super().__init__()
        if min(width, depth, mlp_depth, modes) < 1 or min(radius_m, diversity, soft_steps) < 0:
            raise ValueError(
                "width, depth, mlp_depth and modes start at 1; "
                "radius_m, diversity and soft_steps at 0"
            )
        self.width, self.diversity, self.soft_steps = width, diversity, soft_steps
        # Saved where it matters, so that a resumed training carries on where it was.
        self.register_buffer("steps_taken", torch.tensor(0), persistent=soft_steps > 0)
        self.input_names = ("history", "neighbours", "neighbours_mask")[: 3 if radius_m else 1]
        self.kinematics = Kinematics(observed)
        self.embed = nn.Conv2d(Kinematics.CHANNELS, width, 1)
        # Past half the window, a wider dilation would mostly reach padding.
        dilations = [min(2**index, observed // 2) for index in range(depth)]
        self.blocks = nn.Sequential(
            *(Block(width, kernel, dilation, activation, batch_norm) for dilation in dilations)
        )
        self.pool = nn.AvgPool2d((observed, 1))
        self.neighbourhood = Neighbourhood(observed, width, radius_m) if radius_m else None
        self.mlp = nn.Sequential()
        for inward in [width, *[2 * width] * (mlp_depth - 1)]:
            self.mlp.extend([nn.Linear(inward, 2 * width), ACTIVATIONS[activation]()])
        self.head = Head(2 * width, observed, future, modes, head == "bezier")

    def forward(
        self,
        history: Tensor,
        neighbours: Tensor | None = None,
        neighbours_mask: Tensor | None = None,
    ) -> Tensor | tuple[Tensor, Tensor]:
        x = self.pool(self.encode(history)).permute(0, 2, 3, 1).reshape(-1, self.width)
        if self.neighbourhood is not None:
            x = x + self.neighbourhood(history, neighbours, neighbours_mask)
        outputs: Tensor | tuple[Tensor, Tensor] = self.head(self.mlp(x), history)
        return outputs

    def encode(self, history: Tensor) -> Tensor:
        x: Tensor = self.blocks(self.embed(self.kinematics(history)))
        return x

    def features(self, inputs: Batch) -> Tensor:
        return self.encode(inputs["history"])[0].permute(2, 1, 0)

    def float_modules(self) -> list[str]:
        return ["kinematics", "embed", "neighbourhood", "head"]

    @torch.no_grad()
    def prepare(self, batches: Iterable[tuple[Batch, Batch]]) -> None:
        """Takes the scales of inputs and outputs, and the anchors, from training data."""
        rows = [(x["history"], y["future"], y["future_mask"]) for x, y in batches]
        history, future, seen = (torch.cat(column) for column in zip(*rows, strict=True))
        self.kinematics.prepare(history)
        if self.neighbourhood is not None:
            self.neighbourhood.prepare(history)
        self.head.prepare(history, future, seen)

    def loss(self, inputs: Batch, targets: Batch) -> Tensor:
        """ADE; with several modes, the best ADE and FDE, the confidences and the top mode's ADE."""
        outputs = self(**inputs)
        modes = outputs[:, None] if isinstance(outputs, Tensor) else outputs[0]
        seen = targets["future_mask"][:, None]
        unit_m = self.head.spread_m.mean()
        error = (modes - targets["future"][:, None]).norm(dim=-1) * seen / unit_m
        ade: Tensor = error.sum(-1) / seen.sum(-1).clamp(min=1)
        if isinstance(outputs, Tensor):
            return ade.mean()
        self.steps_taken += 1
        softness = 1 - int(self.steps_taken) / self.soft_steps if self.soft_steps else 0
        loss = closest(ade, softness) + 0.5 * closest(error[..., -1], softness)
        # Near misses share the credit, which favours the mode that is usually close.
        credit = (-1.5 * ade.detach()).softmax(1)
        loss = loss + 0.1 * functional.cross_entropy(outputs[1], credit)
        loss = loss + 0.3 * ade.gather(1, outputs[1].argmax(1, keepdim=True)).mean()
        if self.diversity:
            ends = modes[:, :, -1] / unit_m
            overlap = (-(ends[:, None] - ends[:, :, None]).square().sum(-1)).exp().triu(1)
            loss = loss + self.diversity * overlap.sum(-1).mean()
        return loss


def closest(errors: Tensor, softness: float) -> Tensor:
    """The mean of each row's least error. With `softness` above 0, those near it count too.

    A mode that learns only when it wins stays near its anchor, wherever it would serve best.
    """
    if softness <= 0:
        return errors.amin(1).mean()
    # Nearness is relative, or all modes would fall together for one who stands still.
    relative = errors.detach() / (errors.detach().amin(1, keepdim=True) + 0.05)
    return ((-2 * relative / softness).softmax(1) * errors).sum(1).mean()


def bezier_basis(future: int) -> Tensor:
    """From the control points of a curve that starts at the origin to its points, as x, y pairs."""
    time = torch.arange(1.0, future + 1) / future
    weights = [
        math.comb(BEZIER_DEGREE, point) * time**point * (1 - time) ** (BEZIER_DEGREE - point)
        for point in range(1, BEZIER_DEGREE + 1)
    ]
    return torch.kron(torch.stack(weights), torch.eye(2))


def cluster(points: Tensor, count: int, rounds: int = 25) -> Tensor:
    """The centres that k-means finds, from a random start."""
    centres = points[torch.randperm(max(len(points), count))[:count] % len(points)]
    for _ in range(rounds):
        members = functional.one_hot(torch.cdist(points, centres).argmin(1), count).T.float()
        sizes = members.sum(1, keepdim=True)
        centres = torch.where(sizes > 0, members @ points / sizes.clamp(min=1), centres)
    return centres
