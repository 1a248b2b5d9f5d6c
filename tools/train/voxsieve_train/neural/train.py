"""Trains the embedder with an additive-margin softmax, on a GPU if there is one."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from voxsieve.features import HALF_HOPS
from voxsieve_train.batch import progress
from voxsieve_train.neural.examples import Examples
from voxsieve_train.neural.layout import EMBEDDING
from voxsieve_train.neural.network import Network

BATCH = 192
_MICRO_BATCH = 48  # On a CPU, activations of this many examples stay in cache.
_MARGIN, _SHARPNESS = 0.2, 30.0
_MATRIX_RATE, _OTHER_RATE, _DECAY = 3e-3, 3e-3, 0.1
_FINE_TUNING = 0.03  # Of those learning rates.
_DENSE_SHARE = 0.77  # These first steps get a row for every frame: such examples are quicker to make.
_CHECKPOINT_STEPS = 250


def _device() -> tuple[torch.device, torch.dtype]:
    if torch.cuda.is_available():
        return torch.device("cuda"), torch.bfloat16 if torch.cuda.is_bf16_supported() else torch.float32
    return torch.device("cpu"), torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


@torch.no_grad()
def _class_means(network: Network, examples: Examples, classes: Tensor) -> None:
    """Start each class where the network already puts it, or fine-tuning would first unlearn."""
    for _ in range(-(-3 * len(classes) // BATCH)):
        bands, labels = (torch.from_numpy(part).to(classes.device) for part in examples.batch(BATCH, False))
        classes.index_add_(0, labels, functional.normalize(network(bands)))


def train(
    network: Network, examples: Examples, steps: int, checkpoint: Path, fine_tune: bool = False
) -> None:
    """Train `network` in place, going on from `checkpoint` where that exists.

    Fine-tuning takes small steps and leaves the normalisations' statistics alone.
    """
    device, precision = _device()
    torch.set_flush_denormal(True)
    network.to(device).train(not fine_tune)
    classes = nn.Parameter(0.02 * torch.randn(examples.classes, EMBEDDING, device=device))
    matrices = [value for name, value in network.named_parameters() if name.endswith("matrix")]
    others = [value for name, value in network.named_parameters() if not name.endswith("matrix")]
    optimisers = (
        torch.optim.Muon(matrices, _MATRIX_RATE, _DECAY, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(
            [{"params": others, "weight_decay": 0}, {"params": [classes]}], weight_decay=_DECAY, fused=True
        ),
    )
    parts, done = (network, *optimisers), 0
    if checkpoint.exists():
        done, classes.data, states = torch.load(checkpoint, device)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
    elif fine_tune:
        _class_means(network, examples, classes)

    for step in progress(range(done, steps), "embedder"):
        pace = min((step + 1) / 50, 1, (1 - step / steps) / 0.8) * (_FINE_TUNING if fine_tune else 1)
        margin = _MARGIN * (1 if fine_tune else min(1, 4 * step / steps))
        examples.half_hops = HALF_HOPS if fine_tune or step >= _DENSE_SHARE * steps else 2
        bands, labels = (torch.from_numpy(part).to(device) for part in examples.batch(BATCH))
        pieces = bands.to(precision).split(_MICRO_BATCH if device.type == "cpu" else BATCH)
        directions = functional.normalize(classes).to(precision)
        shared = directions.detach().requires_grad_()
        for piece, truth in zip(pieces, labels.chunk(len(pieces)), strict=True):
            cosines = (functional.normalize(network(piece)).to(precision) @ shared.T).float()
            cosines[torch.arange(len(truth)), truth] -= margin
            functional.cross_entropy(_SHARPNESS * cosines, truth).backward()
        directions.backward(shared.grad)
        for optimiser, rate in zip(optimisers, (_MATRIX_RATE, _OTHER_RATE), strict=True):
            for group in optimiser.param_groups:
                group["lr"] = rate * pace
            optimiser.step()
            optimiser.zero_grad()
        if (step + 1) % _CHECKPOINT_STEPS == 0 or step + 1 == steps:
            partial = checkpoint.with_suffix(".part")
            torch.save((step + 1, classes.data, [part.state_dict() for part in parts]), partial)
            partial.replace(checkpoint)
    network.cpu().eval()
