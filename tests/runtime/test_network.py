"""Our own int16 layers against LiteRT and against plain NumPy. Both run on any processor."""

from dataclasses import replace

import numpy as np
import pytest

from voxsieve import model_file
from voxsieve.audio.decode import read_demo
from voxsieve.errors import FormatError
from voxsieve.model import network, tflite
from voxsieve.model.convolution import Layers
from voxsieve.model.tflite import Convolution, Grid


@pytest.fixture(scope="module")
def model():
    return model_file.load("default")


@pytest.mark.parametrize("rows", [8, 24, 104, 264])
def test_the_shipped_network_gives_what_litert_gives(model, demo_clips, rows):
    front, content = model.features.front, model.embedder.network.tobytes()
    logs, speech = front.log_powers(read_demo(demo_clips / "enroll" / "john" / "1.opus").samples)
    bands, layers = np.resize(front.bands(logs, speech.frames), (rows, 80)), tflite.convolutions(content)
    steps = np.abs(Layers(layers)(bands) - network.LiteRt(content)(bands)) / layers[-1].output.step
    assert steps.max() < 3.5 and steps.mean() < 0.5  # LiteRT's ARM kernels round differently from its others.


def plain(layer, x):
    """From (time, frequency, channels) to the same, in steps of the grids."""
    _, taps, span, _ = layer.weights.shape
    reach = (taps - 1) * layer.dilation + 1, span
    spare = [
        max(0, (-(-n // s) - 1) * s + r - n) for n, s, r in zip(x.shape, layer.strides, reach, strict=False)
    ]
    wide = np.pad(x, [*((n // 2, n - n // 2) for n in spare), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(wide, reach, (0, 1))
    windows = windows[:: layer.strides[0], :: layer.strides[1], :, :: layer.dilation]
    sums = np.einsum("tfcij,oijc->tfo", windows, layer.weights) + layer.bias
    y = np.clip(np.rint(sums * layer.scales * layer.input.step / layer.output.step), *layer.output[1:])
    if summed := layer.residual:
        y = np.clip(np.rint((y * layer.output.step + x * layer.input.step) / summed.step), *summed[1:])
    return y


def random_layer(rng, shape, positions, strides=(1, 1), dilation=1, residual=None):
    weights, bias = rng.integers(-127, 128, shape, np.int8), rng.integers(-999, 999, shape[0], np.int32)
    scales = rng.uniform(0.003, 0.01, shape[0]).astype(np.float32) / np.float32(np.prod(shape[1:]) ** 0.5)
    grids = Grid(0.1, -100.0, 155.0), Grid(0.07, -55.0, 200.0)
    return Convolution(weights, scales, bias, positions, strides, dilation, *grids, residual)


@pytest.mark.parametrize("frames", [1, 7, 50])
@pytest.mark.parametrize(
    "form",
    [
        ((32, 4, 3, 4), 20, (2, 1)),
        ((16, 3, 3, 16), 5, (2, 2)),
        ((32, 3, 3, 32), 3, (1, 1), 1, Grid(0.123, -128.0, 127.0)),
        ((32, 3, 3, 32), 4, (1, 1), 2, Grid(0.123, -128.0, 127.0)),  # Positions in pairs.
        ((16, 3, 3, 48), 2),
        ((48, 3, 1, 48), 1, (1, 1), 3, Grid(0.123, 0.0, 255.0)),
        ((16, 5, 1, 16), 1, (1, 1), 2),
        ((16, 3, 1, 1024), 1),  # Too deep for Winograd's sums.
    ],
)
def test_a_layer_equals_the_plain_convolution(form, frames):
    rng = np.random.default_rng(0)
    layer = random_layer(rng, *form)
    x = rng.integers(-100, 156, (frames, layer.positions, layer.weights.shape[3])).astype(float)
    expected = plain(layer, x)
    # A last layer has one position, so one that only passes its values on follows.
    size, grid = expected[0].size, layer.residual or layer.output
    same = (
        np.eye(size, dtype=np.int8).reshape(size, 1, 1, size),
        np.ones(size, np.float32),
        np.zeros(size, int),
    )
    layers = Layers([layer, Convolution(*same, 1, (1, 1), 1, grid, grid)])
    found = layers((0.1 * x).astype(np.float32).reshape(frames, -1)) / grid.step
    errors = np.abs(found - expected.reshape(len(expected), -1))
    assert errors.max() < 1.01 and (errors > 0.01).mean() < 0.01  # A sum may lie on the edge of two steps.


@pytest.mark.parametrize(
    "change", [{"positions": 7}, {"strides": (0, 1)}, {"dilation": 10**9}, {"residual": Grid(1, 0, 1)}]
)
def test_layers_that_would_read_out_of_bounds_are_refused(model, change):
    first, second, *rest = tflite.convolutions(model.embedder.network.tobytes())
    with pytest.raises(ValueError, match="layer"):
        Layers([first, replace(second, **change), *rest])


def test_litert_explains_a_file_that_our_reader_cannot_use(monkeypatch):
    monkeypatch.setattr(network, "_INT16_IS_QUICKEST", True)
    with pytest.raises(FormatError, match="damaged"):
        network.network_of(b"no network" * 9)(np.zeros((24, 80), np.float32))
