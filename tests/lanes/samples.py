"""Small lane datasets and models for the tests."""

import json

import numpy as np
import torch
from bench.models.mobilevit import MobileViT
from PIL import Image

from bench.config.recipe import Recipe
from bench.tasks.lanes.loss import strokes
from bench.tasks.lanes.targets import lane_lines
from bench.tasks.lanes.task import LaneTask
from bench.tasks.task import Needs

NEEDS = Needs(("image",), (160, 96))


def prepared(dataset, split, folder):
    task = LaneTask(dataset)
    (folder / split).mkdir(parents=True)
    task.prepare("all", split, folder / split)
    return task.open(folder / split)


def ideal_logits(labels, height, width):
    """What a model that had learnt its targets perfectly would return."""
    lines = lane_lines(labels.rows / labels.size[1], labels.xs / labels.size[0], 4)
    masks = strokes(*(torch.tensor(part)[None] for part in lines), height, width)
    return torch.logit(masks, 1e-4).numpy()


def ideal_outputs(split, height=40, width=80):
    return [[ideal_logits(split.frames.labels(i), height, width)] for i in range(len(split.frames))]


def train(model, split, needs, steps):
    """Returns the loss at each step."""
    task = LaneTask(split.dataset)
    optimiser = torch.optim.AdamW(model.parameters(), 5e-3)
    batches = split.batches(needs, 2, np.random.default_rng(0), Recipe())
    losses = []
    for _, (inputs, targets) in zip(range(steps), batches, strict=False):
        outputs = [model(torch.from_numpy(inputs["image"]))]
        loss = task.loss(outputs, {name: torch.from_numpy(x) for name, x in targets.items()})
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return losses


def small_model(**axes):
    torch.manual_seed(0)
    return MobileViT(**{"input_size": NEEDS.image_size, **axes})


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


def write_image(path, size, grey=120):
    path.parent.mkdir(parents=True, exist_ok=True)
    # The comment makes each file its own, as no image may be in two splits.
    Image.new("L", size, grey).save(path, comment=str(path))


def tusimple_line(name, **changes):
    record = {"lanes": [[-2, 500, 400], [700, 800, 900]], "h_samples": [300, 500, 700]}
    return json.dumps({**record, "raw_file": name, **changes}) + "\n"
