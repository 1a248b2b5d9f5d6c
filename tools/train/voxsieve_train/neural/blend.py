"""Averages a network with the one that it was trained from.

Further training on harder speech forgets some of what the first run learnt. The two networks stay near
enough for their weights to be averaged, and the average keeps most of the gain of each.
"""

import numpy as np
import torch
from torch.nn import functional

from voxsieve_train.neural.examples import Examples
from voxsieve_train.neural.network import Network

EARLIER_SHARE = 0.4
_BATCHES, _BATCH = 24, 64


@torch.no_grad()
def blend(network: Network, earlier: Network, examples: Examples) -> None:
    """Move `network` part of the way back to `earlier`, in place."""
    pairs = zip([*network.layers, network.projection], [*earlier.layers, earlier.projection], strict=True)
    for layer, other in pairs:
        mine, theirs = layer.folded(), other.folded()
        # The projection's scale is arbitrary, since embeddings have unit length.
        gain = np.linalg.norm(mine[0]) / np.linalg.norm(theirs[0]) if layer is network.projection else 1
        layer.unfold(*(a + EARLIER_SHARE * (gain * b - a) for a, b in zip(mine, theirs, strict=True)))
    network.centres.lerp_(earlier.centres, EARLIER_SHARE)
    _refit_talker_share(network.eval(), examples)


def _refit_talker_share(network: Network, examples: Examples) -> None:
    """A logistic regression for that one output, which the earlier network may never have learnt."""
    batches = [examples.batch(_BATCH, masked=False) for _ in range(_BATCHES)]
    hidden = torch.cat(
        [network.activations(torch.from_numpy(one.bands))[-2].flatten(0, 2) for one in batches]
    )
    shares = torch.from_numpy(np.concatenate([one.talker.ravel() for one in batches])).float()
    matrix, bias = network.layers[-1].folded()
    row = torch.from_numpy(np.append(matrix[-1], bias[-1])).requires_grad_()
    optimiser = torch.optim.LBFGS([row], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        value = functional.binary_cross_entropy_with_logits(hidden @ row[:-1] + row[-1], shares)
        value.backward()
        return value

    optimiser.step(loss)
    matrix[-1], bias[-1] = row.detach()[:-1].numpy(), row.detach()[-1].item()
    network.layers[-1].unfold(matrix, bias)
