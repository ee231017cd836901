"""Clips that continue or overlap one another, joined into one scene."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial import KDTree

from bench.data.ordering import changes
from bench.data.recordings import connected, only
from bench.data.scene import Scene
from bench.data.tracks.clips import BOX, Clip
from bench.errors import UserError

LEAST_OVERLAP = 0.5
FARTHEST_M = 2.0


def joined(clips: Sequence[Clip]) -> Iterator[Scene]:
    """One scene for each set of clips that share agents, with each agent as one track."""
    scenes = [clip.scene for clip in clips]
    begun: dict[int, str] = {}
    for clip in clips:
        if clip.start in begun:
            raise UserError(
                f"'{begun[clip.start]}' and '{clip.scene.name}' start at the same instant. "
                "`join_clips` needs frame numbers or times that run on from clip to clip."
            )
        begun[clip.start] = clip.scene.name
    source = np.repeat(np.arange(len(clips)), [len(scene.step) for scene in scenes])
    whole = _stacked(scenes)
    whole = replace(whole, step=whole.step + np.array([clip.start for clip in clips])[source])
    track = np.cumsum(changes(source, whole.agent)) - 1
    same = _same_agent(whole, source, track)
    identity = connected(track[-1] + 1, track[same])[track]
    group = connected(len(clips), source[same])[source]
    egos = np.array([-1 if scene.ego is None else scene.ego for scene in scenes])
    is_ego = whole.agent == egos[source]
    labels = {name: values for name, values in whole.labels.items() if name not in BOX}
    whole = replace(whole, agent=identity, labels=labels)
    # Where clips overlap, a detection is taken from the first of them.
    kept = np.flatnonzero(~pd.DataFrame({"agent": identity, "step": whole.step}).duplicated())
    for _, members in pd.Series(kept).groupby(group[kept]):
        rows = members.to_numpy()
        scene, first = only(whole, rows), scenes[source[rows[0]]]
        ego = next(iter(identity[rows[is_ego[rows]]].tolist()), None)
        step = scene.step - scene.step.min()
        yield replace(scene, name=first.name, step=step, ego=ego, road=first.road)


def _stacked(scenes: Sequence[Scene]) -> Scene:
    def stack(parts: Sequence[Any], missing: Any) -> Any:
        sizes = (len(scene.step) for scene in scenes)
        filled = [
            np.full(n, missing) if p is None else p for p, n in zip(parts, sizes, strict=True)
        ]
        return None if all(part is None for part in parts) else np.concatenate(filled)

    fields = ("agent", "step", "position_m", "heading_rad", "confidence", "target")
    names = dict.fromkeys(name for scene in scenes for name in scene.labels)
    return Scene(
        name="",
        labels={name: stack([scene.labels.get(name) for scene in scenes], "") for name in names},
        **{field: stack([getattr(scene, field) for scene in scenes], np.nan) for field in fields},
    )


def _same_agent(whole: Scene, source: NDArray[np.int64], track: NDArray[np.int64]) -> Any:
    """[pairs, 2] of rows in different clips whose boxes coincide, a pair for each two tracks."""
    position = whole.position_m @ np.array([1, 1j])
    follows = ~changes(track) & (np.diff(whole.step, prepend=0) == 1)
    travel = np.where(follows, np.diff(position, prepend=0), 0)
    travel = np.where(follows | ~np.roll(follows, -1), travel, np.roll(travel, -1))
    heading = np.angle(travel)
    if whole.heading_rad is not None:
        heading = np.where(np.isnan(whole.heading_rad), heading, whole.heading_rad)
    # Clips may meet without overlapping, so a track that lasts to a clip's end goes on a step.
    last_step = pd.Series(whole.step).groupby(source).transform("max").to_numpy()
    ends = np.flatnonzero(whole.step == last_step)
    row = np.append(np.arange(len(track)), ends)
    at = np.append(position, position[ends] + travel[ends])
    step = np.append(whole.step, whole.step[ends] + 1) - whole.step.min()
    points = np.column_stack([at.real, at.imag, step * 2 * FARTHEST_M])
    near = KDTree(points).query_pairs(FARTHEST_M, output_type="ndarray")
    near = near[source[row[near[:, 0]]] != source[row[near[:, 1]]]]

    # Two views of one vehicle point the same way, so the boxes are taken as parallel.
    pairs = row[near]
    offset = (at[near[:, 1]] - at[near[:, 0]]) * np.exp(-1j * heading[pairs[:, 0]])
    sizes = np.column_stack([whole.labels[side] for side in BOX])[pairs]
    reach = sizes.mean(axis=1) - np.abs(np.column_stack([offset.real, offset.imag]))
    shared = np.clip(reach, 0, sizes.min(axis=1)).prod(axis=1)
    overlap = shared / np.maximum(sizes.prod(axis=2).sum(axis=1) - shared, 1e-9)
    pairs = pairs[np.argsort(-overlap)[: (overlap > LEAST_OVERLAP).sum()]]
    pairs = np.sort(pairs, axis=1)
    # A track has one match in each other clip: the best.
    for own, other in ((0, 1), (1, 0)):
        keys = pd.DataFrame({"track": track[pairs[:, own]], "clip": source[pairs[:, other]]})
        pairs = pairs[~keys.duplicated().to_numpy()]
    return pairs
