"""The embedder as PyTorch trains it: frame layers, pooling around learned centres, and a projection."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from voxsieve.arrays import Floats
from voxsieve_train.neural.layout import (
    BAND_GROUP,
    CENTRE_VALUES,
    CENTRES,
    EMBEDDING,
    LAYERS,
    SETTINGS,
    Layer,
)


def _same_padding(layer: Layer) -> tuple[int, ...]:
    """Zeros around (channels, frequency, time), for sizes that the stride divides."""
    time = (layer.kernel[0] - 1) * layer.dilation + 1 - layer.stride[0]
    frequency = layer.kernel[1] - layer.stride[1]
    return 0, 0, frequency // 2, frequency - frequency // 2, time // 2, time - time // 2


def _windows(x: Tensor, layer: Layer) -> Tensor:
    """A view of (batch, time, frequency, kernel time, kernel frequency, channels)."""
    x = x.unfold(1, (layer.kernel[0] - 1) * layer.dilation + 1, layer.stride[0])[..., :: layer.dilation]
    return x.unfold(2, layer.kernel[1], layer.stride[1]).movedim(3, 5)


class _Patches(torch.autograd.Function):
    """Lays each window out as a row. On a CPU, one matrix product then beats PyTorch's convolution."""

    @staticmethod
    def forward(context: Any, x: Tensor, layer: Layer) -> Tensor:
        x = functional.pad(x, _same_padding(layer))
        context.layer, context.shape = layer, x.shape
        return _windows(x, layer).contiguous().flatten(3)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        layer, summed = context.layer, gradient.new_zeros(context.shape)
        windows = _windows(summed, layer)
        gradient = gradient.reshape(windows.shape)
        for i in range(layer.kernel[0]):
            for j in range(layer.kernel[1]):
                windows[:, :, :, i, j].add_(gradient[:, :, :, i, j])
        return functional.pad(summed, [-zeros for zeros in _same_padding(layer)]), None


class Affine(nn.Module):
    """A matrix and a batch normalisation, which fold into one matrix and a bias."""

    def __init__(self, inputs: int, outputs: int, learn_scale: bool = True) -> None:
        super().__init__()
        self.matrix = nn.Parameter(torch.randn(outputs, inputs) / inputs**0.5)
        self.norm = nn.BatchNorm1d(outputs)
        self.norm.requires_grad_(learn_scale)

    def forward(self, rows: Tensor) -> Tensor:
        return self.norm(rows @ self.matrix.to(rows.dtype).T)

    @torch.no_grad()
    def folded(self) -> tuple[Floats, Floats]:
        scale = self.norm.weight / (self.norm.running_var + self.norm.eps).sqrt()
        bias = self.norm.bias - scale * self.norm.running_mean
        return (self.matrix * scale[:, None]).cpu().numpy(), bias.cpu().numpy()

    @torch.no_grad()
    def unfold(self, matrix: Floats, bias: Floats) -> None:
        """Take over folded weights, with rows of unit length as at the start of training."""
        lengths = torch.from_numpy(matrix).norm(dim=1).clamp(min=1e-8)
        self.matrix.copy_(torch.from_numpy(matrix) / lengths[:, None])
        self.norm.reset_parameters()
        self.norm.weight.copy_(lengths)
        self.norm.bias.copy_(torch.from_numpy(bias))


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Affine(x.inputs * x.kernel[0] * x.kernel[1], x.outputs) for x in LAYERS)
        self.centres = nn.Parameter(torch.zeros(CENTRES, CENTRE_VALUES))
        self.projection = Affine(CENTRES * CENTRE_VALUES, EMBEDDING, learn_scale=False)

    def activations(self, bands: Tensor) -> Sequence[Tensor]:
        """The input, then each convolution's output and each residual sum, for (batch, time, bands)."""
        x = bands.unflatten(2, (-1, BAND_GROUP))
        seen = [x]
        for layer, affine in zip(LAYERS, self.layers, strict=True):
            x = x.reshape(*x.shape[:2], -1, layer.inputs)
            patches = x if layer.kernel == (1, 1) else _Patches.apply(x, layer)
            y = affine(patches.flatten(0, 2))
            seen.append((y.relu_() if layer.relu else y).unflatten(0, patches.shape[:3]))
            if layer.residual:
                seen.append(x + seen[-1])
            x = seen[-1]
        return seen

    def forward(self, bands: Tensor) -> tuple[Tensor, Tensor]:
        """The embeddings, and each output frame's log odds of being the talker's speech."""
        frames = self.activations(bands)[-1].flatten(2)
        weights, values, talker = frames.float().split([CENTRES, CENTRE_VALUES, 1], dim=2)
        shares = (weights.softmax(dim=2) * talker.sigmoid()).transpose(1, 2)
        counts = shares.sum(dim=2, keepdim=True)
        prior = SETTINGS.pooling_prior * counts.mean(dim=1, keepdim=True) + 1e-9
        pooled = (shares @ values - counts * self.centres) / (counts + prior)
        return self.projection(pooled.flatten(1).to(bands.dtype)).float(), talker[..., 0]

    @torch.no_grad()
    def renormalise(self, bands: Tensor) -> None:
        """Give each normalisation the statistics of a batch, without changing what the network computes."""

        def adopt(norm: nn.BatchNorm1d, inputs: tuple[Tensor]) -> None:
            scale = norm.weight / (norm.running_var + norm.eps).sqrt()
            variance, mean = torch.var_mean(inputs[0], dim=0)
            norm.bias += scale * (mean - norm.running_mean)
            norm.weight.copy_(scale * (variance + norm.eps).sqrt())
            norm.running_mean, norm.running_var = mean, variance

        hooks = [one.norm.register_forward_pre_hook(adopt) for one in (*self.layers, self.projection)]
        self.eval()(bands)
        for hook in hooks:
            hook.remove()
