"""The Muon optimiser (Jordan and others, 2024): momentum, orthogonalised by Newton-Schulz iterations.

PyTorch's own always iterates in bfloat16, which triples the time of training on a CPU without that type.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.95
_POLYNOMIAL, _ITERATIONS = (3.4445, -4.775, 2.0315), 5  # Drives every singular value towards 1.
_UPDATE_RMS = 0.2  # About AdamW's, so that both optimisers take the same learning rate.


def _orthogonal(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    linear, cubic, quintic = _POLYNOMIAL
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[Tensor], decay: float, precision: torch.dtype) -> None:
        super().__init__(matrices, {"lr": 0.0})
        self._decay, self._precision = decay, precision

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for matrix in group["params"]:
            momentum = self.state[matrix].setdefault("momentum", torch.zeros_like(matrix))
            ahead = matrix.grad.lerp(momentum.lerp_(matrix.grad, 1 - _MOMENTUM), _MOMENTUM)  # Nesterov's.
            length = group["lr"] * _UPDATE_RMS * max(matrix.shape) ** 0.5
            matrix.mul_(1 - group["lr"] * self._decay)
            matrix.sub_(_orthogonal(ahead.to(self._precision)), alpha=length)
