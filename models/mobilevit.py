"""Lane detection: inverted residuals, one MobileViT block and a mask per lane at stride 8."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

ACTIVATIONS = {"gelu": nn.GELU, "hardswish": nn.Hardswish, "relu": nn.ReLU}
EXPANSION = 4
TOKEN_WIDTH = 64
HEADS = 4
MLP_RATIO = 2
LARGEST_STRIDE = 32
# Few cells hold a lane. Starting there spares the first steps from learning only that.
BACKGROUND_LOGIT = -3.0
# At 640×320, tensors at stride 2 expand to 13 MB. A strip of this many pixels stays in cache.
STRIP_WIDTH = 160
# `to_stride_4` has a cell every 4 pixels, which sees 5 to each side. A strip starts on a cell.
STRIP_STRIDE = 4
STRIP_MARGINS = (8, 2)


class MobileViT(nn.Module):
    """`image` [B, 3, height, width] in 0..1 to mask logits [B, lanes, height / 8, width / 8].

    `transformer_stride` places the MobileViT block, and `transformer_layers=0` leaves it out.
    `early_activation` serves the stem and stages 1 to 3, which hold most of the activated values.
    `decoder_skips` adds the encoder's features to the decoder's of the same size.
    `tiled` changes no result: it runs the first blocks strip by strip and attention head by head,
    which trades more and smaller kernels for less memory traffic.
    """

    def __init__(
        self,
        lanes: int = 4,
        input_size: Sequence[int] = (640, 320),
        patch_size: Literal[2, 4] = 2,
        transformer_layers: int = 2,
        transformer_stride: Literal[8, 16] = 8,
        activation: Literal["gelu", "hardswish", "relu"] = "gelu",
        early_activation: Literal["gelu", "hardswish", "relu"] = "relu",
        decoder_skips: bool = True,
        tiled: bool = True,
    ) -> None:
        super().__init__()
        is_pair = isinstance(input_size, Sequence) and len(input_size) == 2
        if not is_pair or any(side <= 0 or side % LARGEST_STRIDE for side in input_size):
            raise ValueError(
                f"input_size is {input_size}; give [width, height] in multiples of {LARGEST_STRIDE}"
            )
        if transformer_layers < 0:
            raise ValueError(f"transformer_layers is {transformer_layers}; give 0 or more")
        width, height = self.input_size = tuple(input_size)
        self.transformer_stride = transformer_stride
        self.tiled = tiled
        act, early = ACTIVATIONS[activation], ACTIVATIONS[early_activation]

        self.stem = nn.Sequential(*conv_bn(3, 16, kernel=3, stride=2), early())
        self.stage1 = stage(16, 16, blocks=1, stride=1, act=early)
        self.stage2 = stage(16, 24, blocks=2, stride=2, act=early)
        self.stage3 = stage(24, 48, blocks=1, stride=2, act=early)
        self.stage4 = stage(48, 64, blocks=2, stride=2, act=act)
        self.stage5 = stage(64, 80, blocks=1, stride=2, act=act)
        self.transformer: nn.Module = nn.Identity()
        if transformer_layers:
            channels = {8: 48, 16: 64}[transformer_stride]
            grid = (height // transformer_stride, width // transformer_stride)
            self.transformer = MobileViTBlock(
                channels, grid, patch_size, transformer_layers, act, 1 if tiled else HEADS
            )
        self.decoder = Decoder(lanes, decoder_skips, act)

    def forward(self, image: Tensor) -> Tensor:
        if self.training:
            # Depthwise convolutions train much faster in this layout; exports never see it.
            image = image.contiguous(memory_format=torch.channels_last)
        # In training, batch norm needs the whole image.
        in_strips = self.tiled and not self.training
        at_4 = self.in_strips(image) if in_strips else self.to_stride_4(image)
        at_8 = self.stage3(self.stage2[1](at_4))
        if self.transformer_stride == 8:
            at_8 = self.transformer(at_8)
        at_16 = self.stage4(at_8)
        if self.transformer_stride == 16:
            at_16 = self.transformer(at_16)
        logits: Tensor = self.decoder(at_8, at_16, self.stage5(at_16))
        return logits

    def to_stride_4(self, image: Tensor) -> Tensor:
        at_4: Tensor = self.stage2[0](self.stage1(self.stem(image)))
        return at_4

    def in_strips(self, image: Tensor) -> Tensor:
        """`to_stride_4` on overlapping strips, less the cells that saw a cut edge."""
        strips = []
        for left in range(0, image.shape[3], STRIP_WIDTH):
            right = left + STRIP_WIDTH
            start = max(left - STRIP_MARGINS[0], 0)
            cells = self.to_stride_4(image[..., start : right + STRIP_MARGINS[1]])
            first, last = ((side - start) // STRIP_STRIDE for side in (left, right))
            strips.append(cells[..., first:last])
        return torch.cat(strips, dim=3)

    def float_modules(self) -> list[str]:
        """What INT8 leaves in float, unless a suite's `int8.float_modules` says otherwise."""
        return [
            name
            for name, module in self.named_modules()
            if isinstance(module, nn.Softmax | nn.LayerNorm)
        ]


def conv_bn(
    inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1
) -> list[nn.Module]:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return [conv, nn.BatchNorm2d(outputs)]


def stage(
    inputs: int, outputs: int, blocks: int, stride: int, act: type[nn.Module]
) -> nn.Sequential:
    rest = (InvertedResidual(outputs, outputs, 1, act) for _ in range(blocks - 1))
    return nn.Sequential(InvertedResidual(inputs, outputs, stride, act), *rest)


class InvertedResidual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, act: type[nn.Module]) -> None:
        super().__init__()
        hidden = inputs * EXPANSION
        self.keeps_shape = inputs == outputs and stride == 1
        self.expand = nn.Sequential(*conv_bn(inputs, hidden), act())
        self.depthwise = nn.Sequential(*conv_bn(hidden, hidden, 3, stride, groups=hidden), act())
        self.project = nn.Sequential(*conv_bn(hidden, outputs))

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.project(self.depthwise(self.expand(x)))
        return x + y if self.keeps_shape else y


class MobileViTBlock(nn.Module):
    """A depthwise local branch and a transformer over patches, fused by a 1×1 convolution."""

    def __init__(
        self,
        channels: int,
        grid: tuple[int, int],
        patch: int,
        layers: int,
        act: type[nn.Module],
        heads_at_once: int,
    ) -> None:
        super().__init__()
        # Sizes are plain numbers, so that the exported graph holds no shape arithmetic.
        self.rows, self.columns = (-(-side // patch) for side in grid)
        # A grid that is no multiple of the patch is padded, or its edge would go unseen.
        padding = ((-grid[0] % patch + 1) // 2, (-grid[1] % patch + 1) // 2)
        tokens = self.rows * self.columns

        self.local = nn.Sequential(*conv_bn(channels, channels, 3, groups=channels), act())
        self.embed = nn.Conv2d(channels, TOKEN_WIDTH, patch, patch, padding)
        self.layers = nn.Sequential(
            *(TransformerLayer(tokens, act, heads_at_once) for _ in range(layers))
        )
        self.norm = nn.LayerNorm(TOKEN_WIDTH)
        self.fuse = nn.Sequential(
            Fusion(channels, grid, patch, padding), nn.BatchNorm2d(channels), act()
        )

    def forward(self, x: Tensor) -> Tensor:
        # With no batch axis, each linear layer exports as one product with its bias.
        tokens = self.embed(x).permute(0, 2, 3, 1).reshape(-1, TOKEN_WIDTH)
        tokens = self.norm(self.layers(tokens))
        patches = tokens.reshape(-1, self.rows, self.columns, TOKEN_WIDTH).permute(0, 3, 1, 2)
        fused: Tensor = self.fuse((self.local(x), patches))
        return x + fused


class Fusion(nn.Module):
    """A 1×1 convolution over the local branch and the patches, resized to its grid.

    Resizing is linear, so the patches' share is convolved first, while they are few.
    """

    def __init__(
        self, channels: int, grid: tuple[int, int], patch: int, padding: tuple[int, int]
    ) -> None:
        super().__init__()
        self.channels, self.grid, self.patch, self.padding = channels, grid, patch, padding
        self.weight = nn.Conv2d(channels + TOKEN_WIDTH, channels, 1, bias=False).weight

    def forward(self, branches: tuple[Tensor, Tensor]) -> Tensor:
        local, patches = branches
        context = functional.conv2d(patches, self.weight[:, self.channels :])
        context = functional.interpolate(context, scale_factor=self.patch, mode="bilinear")
        if any(self.padding):
            (top, left), (height, width) = self.padding, self.grid
            context = context[:, :, top : top + height, left : left + width]
        return functional.conv2d(local, self.weight[:, : self.channels]) + context


class TransformerLayer(nn.Module):
    def __init__(self, tokens: int, act: type[nn.Module], heads_at_once: int) -> None:
        super().__init__()
        hidden = TOKEN_WIDTH * MLP_RATIO
        self.attention_norm = nn.LayerNorm(TOKEN_WIDTH)
        self.attention = Attention(tokens, heads_at_once)
        self.mlp_norm = nn.LayerNorm(TOKEN_WIDTH)
        self.mlp = nn.Sequential(
            nn.Linear(TOKEN_WIDTH, hidden), act(), nn.Linear(hidden, TOKEN_WIDTH)
        )

    def forward(self, x: Tensor) -> Tensor:
        attended = x + self.attention(self.attention_norm(x))
        mixed: Tensor = attended + self.mlp(self.mlp_norm(attended))
        return mixed


class Attention(nn.Module):
    """Written out, so that it exports at opset 13 and its softmax is a module with a name."""

    def __init__(self, tokens: int, heads_at_once: int) -> None:
        super().__init__()
        self.tokens, self.heads_at_once = tokens, heads_at_once
        self.qkv = nn.Linear(TOKEN_WIDTH, 3 * TOKEN_WIDTH)
        self.softmax = nn.Softmax(dim=-1)
        self.project = nn.Linear(TOKEN_WIDTH, TOKEN_WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        head_width, groups = TOKEN_WIDTH // HEADS, HEADS // self.heads_at_once
        heads = self.qkv(x).reshape(-1, self.tokens, 3 * HEADS, head_width)
        parts = [part.transpose(1, 2) for part in heads.split(self.heads_at_once, dim=2)]
        mixed = []
        for query, key, value in (parts[group::groups] for group in range(groups)):
            # Scaling before the product keeps it within the range of FP16.
            weights = self.softmax((query * head_width**-0.5) @ key.transpose(2, 3))
            mixed.append((weights @ value).transpose(1, 2))
        projected: Tensor = self.project(torch.cat(mixed, dim=2).reshape(-1, TOKEN_WIDTH))
        return projected


class Decoder(nn.Module):
    def __init__(self, lanes: int, skips: bool, act: type[nn.Module]) -> None:
        super().__init__()
        self.skips = skips
        self.up_to_16, self.up_to_8 = (
            nn.Sequential(
                nn.ConvTranspose2d(inputs, outputs, 4, stride=2, padding=1, bias=False),
                nn.BatchNorm2d(outputs),
            )
            for inputs, outputs in ((80, 64), (64, 48))
        )
        self.activation = act()
        self.masks = nn.Conv2d(48, lanes, 3, padding=1)
        assert self.masks.bias is not None
        nn.init.constant_(self.masks.bias, BACKGROUND_LOGIT)

    def forward(self, at_8: Tensor, at_16: Tensor, at_32: Tensor) -> Tensor:
        x = at_32
        for up, skip in ((self.up_to_16, at_16), (self.up_to_8, at_8)):
            x = self.activation(up(x) + skip if self.skips else up(x))
        logits: Tensor = self.masks(x)
        return logits
