"""Trains the embedder with an additive-margin softmax, on a GPU if there is one."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from voxsieve.model.embedder import Embedder
from voxsieve_train.batch import progress
from voxsieve_train.neural.examples import Examples
from voxsieve_train.neural.layout import EMBEDDING
from voxsieve_train.neural.muon import Muon
from voxsieve_train.neural.network import Network

BATCH = 128
_MICRO_BATCH = 64  # On a CPU, activations of this many examples stay in cache.
_MARGIN = 0.2
# Of the softmax. A trained network takes the sharper one, which spends its effort on the most alike voices.
_SHARPNESS, _TRAINED_SHARPNESS = 30.0, 45.0
_RATE, _DECAY = 3e-3, 0.1
_TALKER_WEIGHT = 2.0  # Of the loss on which frames are the talker's, beside that on who the talker is.
_CLASS_LENGTH, _LEAST_CLASS_RATE = 0.5, 0.5
_CHECKPOINT_STEPS = 250
LONG_RUN = 1000  # Steps. A shorter run leaves a trained network's batch statistics alone.


def _device() -> tuple[torch.device, torch.dtype]:
    if torch.cuda.is_available():
        return torch.device("cuda"), torch.bfloat16 if torch.cuda.is_bf16_supported() else torch.float32
    return torch.device("cpu"), torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def _class_starts(start: Embedder, examples: Examples) -> Tensor:
    """Start each class where the network already puts it, or training would first unlearn."""
    embeddings = [
        start(bands)[0] for bands in progress(examples.of_each_class(), "classes", examples.classes)
    ]
    return _CLASS_LENGTH * torch.from_numpy(np.array(embeddings))


def _backward(
    network: Network, classes: Tensor, batch: list[Tensor], margin: float, sharpness: float
) -> None:
    directions = functional.normalize(classes).to(batch[0].dtype)
    piece_size = _MICRO_BATCH if classes.device.type == "cpu" else BATCH
    shared = directions.detach().requires_grad_()
    for bands, truth, talker in zip(*(part.split(piece_size) for part in batch), strict=True):
        embeddings, log_odds = network(bands)
        logits = ((sharpness * functional.normalize(embeddings)).to(bands.dtype) @ shared.T).float()
        logits[torch.arange(len(truth)), truth] -= sharpness * margin
        frame_loss = functional.binary_cross_entropy_with_logits(log_odds, talker)
        (functional.cross_entropy(logits, truth) + _TALKER_WEIGHT * frame_loss).backward()
    directions.backward(shared.grad)


def train(
    network: Network, examples: Examples, steps: int, checkpoint: Path, rate: float, start: Embedder | None
) -> None:
    """Train `network` in place, going on from `checkpoint` where that exists.

    `rate` is a share of the learning rate that suits a new network. `start` is what a trained one was.
    """
    device, precision = _device()
    torch.set_flush_denormal(True)
    network.to(device)
    classes = nn.Parameter(0.02 * torch.randn(examples.classes, EMBEDDING, device=device))
    matrices = [value for name, value in network.named_parameters() if name.endswith("matrix")]
    others = [value for name, value in network.named_parameters() if not name.endswith("matrix")]
    optimisers = (
        Muon(matrices, _DECAY, precision),
        torch.optim.AdamW(
            [{"params": others, "weight_decay": 0}, {"params": [classes]}], weight_decay=_DECAY, fused=True
        ),
    )
    parts: tuple[nn.Module | torch.optim.Optimizer, ...] = (network, *optimisers)
    done = 0
    if checkpoint.exists():
        done, classes.data, states = torch.load(checkpoint, device)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
        examples.resume(done)
    elif start:
        network.renormalise(torch.from_numpy(examples.batch(max(BATCH, 256)).bands).to(device))
        classes.data = _class_starts(start, examples).to(device)

    network.train(steps >= LONG_RUN or not start)
    for step in progress(range(done, steps), "embedder"):
        pace = min((step + 1) / 100, 1, (1 - step / steps) / 0.8)
        batch = [torch.from_numpy(part).to(device) for part in examples.batch(BATCH, masked=not start)]
        batch[0] = batch[0].to(precision)
        margin = _MARGIN * (1 if start else min(1, 4 * step / steps))
        _backward(network, classes, batch, margin, _TRAINED_SHARPNESS if start else _SHARPNESS)
        for optimiser in optimisers:
            for group in optimiser.param_groups:
                group["lr"] = (
                    _RATE * pace * (max(rate, _LEAST_CLASS_RATE) if group["params"][0] is classes else rate)
                )
            optimiser.step()
            optimiser.zero_grad()
        if (step + 1) % _CHECKPOINT_STEPS == 0 or step + 1 == steps:
            partial = checkpoint.with_suffix(".part")
            torch.save((step + 1, classes.data, [part.state_dict() for part in parts]), partial)
            partial.replace(checkpoint)
    network.cpu().eval()
