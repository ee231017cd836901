"""ETH and UCY pedestrians as Social-GAN prepared them, in five leave-one-out folds.

Pellegrini et al., ICCV 2009; Lerner et al., 2007; Gupta et al., CVPR 2018.
"""

from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, PositiveInt, field_validator

from bench.config.base import Several
from bench.data.dataset import SplitName
from bench.data.download import Remote, fetch, read_bytes
from bench.data.scene import Lacking, Scene, TrajectoryDataset

ADDRESS = (
    "https://raw.githubusercontent.com/StanfordASL/Trajectron-plus-plus/"
    "1031c7bd1a444273af378c1ec1dcca907ba59830/experiments/pedestrians/raw/raw/all_data"
)
SHA256 = {
    "biwi_eth": "cf8d3fd342a15f409ebc2a1fc76b91a0f06390bd21f1e11410f3859331ab082b",
    "biwi_hotel": "9caa771bb9153d6b809dd0916b6f86761b641e6bbb15e766c1de3133fbbb7fcf",
    "crowds_zara01": "1147a1962a09abfb86f28c6cddcac862e095a0cf129b3016385b69eacdd09d85",
    "crowds_zara02": "8a649d0f8c9ae75c87c4d23a85f892786b0aa30266e996c7be03e69dafff22ff",
    "crowds_zara03": "16b3e899932c4baacd07f45013d5b921f90bc5a29eb2b0fe42f4d7c904ac3108",
    "students001": "a6d87f278d94136fe39b8be91555487a29ac77259ae403b9dba2d5c18caf7b5b",
    "students003": "e25798b660634330aa89f8bb259425de720e84d0873902726c1d1f4ccff21d6c",
    "uni_examples": "61f432c0ab3070ed0ef150fbeabcd7baf839cab5495a46e6105bd747f0a092a7",
}
TEST_RECORDINGS = {
    "eth": ("biwi_eth",),
    "hotel": ("biwi_hotel",),
    "univ": ("students001", "students003"),
    "zara1": ("crowds_zara01",),
    "zara2": ("crowds_zara02",),
}
HZ = 2.5
FRAMES_PER_STEP = 10
TRAIN_SHARE = 0.8


class EthUcy(TrajectoryDataset):
    """Real pedestrians, in five leave-one-out folds. Downloaded on first use."""

    all_folds: ClassVar[tuple[str, ...]] = tuple(TEST_RECORDINGS)

    hz: float = HZ
    observed: int = Field(8, ge=2)
    future: PositiveInt = 12
    min_targets: PositiveInt = 2
    """2 is Social-GAN's rule, which most papers follow; 1 scores every full window."""
    neighbours: PositiveInt = 16
    replay_speeds: Several[Annotated[float, Field(gt=1)]] = ()
    """The training split also holds each of its recordings played this many times as fast."""

    @field_validator("hz")
    @classmethod
    def _as_recorded(cls, hz: float) -> float:
        if hz != HZ:
            raise ValueError(f"these recordings are at {HZ} Hz; leave `hz` out")
        return hz

    def lacks(self) -> Lacking:
        return ("road", "signals")

    def files(self) -> list[Path]:
        remotes = (Remote(f"{n}.txt", f"{ADDRESS}/{n}.txt", sha) for n, sha in SHA256.items())
        return fetch("eth-ucy", remotes)

    def read(self, fold: str, split: SplitName) -> Iterator[Scene]:
        for name, path in zip(SHA256, self.files(), strict=True):
            if (name in TEST_RECORDINGS[fold]) != (split == "test"):
                continue
            # Social-GAN rounds so, and the published figures show it in their fourth decimal.
            rows = np.loadtxt(BytesIO(read_bytes(path))).round(4)
            if split != "test":
                frames = np.unique(rows[:, 0])
                is_train = rows[:, 0] < frames[int(TRAIN_SHARE * len(frames))]
                rows = rows[is_train == (split == "train")]
            frame, agent = rows[:, :2].astype(np.int64).T
            scene = Scene(name, agent, (frame - frame.min()) // FRAMES_PER_STEP, rows[:, 2:])
            yield scene
            if split == "train":
                yield from (replayed(scene, speed) for speed in self.replay_speeds)


def replayed(scene: Scene, speed: float) -> Scene:
    """Positions at every `speed` steps, each between two consecutive ones of its agent."""
    order = np.lexsort((scene.step, scene.agent))
    agent, step, position_m = scene.agent[order], scene.step[order], scene.position_m[order]
    new_step = np.ceil(step / speed).astype(np.int64)
    share = new_step * speed - step
    rows = np.flatnonzero((np.diff(agent) == 0) & (np.diff(step) == 1) & (share[:-1] < 1))
    between_m = position_m[rows] + share[rows, None] * np.diff(position_m, axis=0)[rows]
    return Scene(f"{scene.name} at {speed}", agent[rows], new_step[rows], between_m)
