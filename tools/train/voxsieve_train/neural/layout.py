"""The embedder's shape, which the trainer and the `.tflite` writer both follow."""

from dataclasses import dataclass

from voxsieve.settings import EmbedderSettings

BANDS = 80
BAND_GROUP = 4  # Neighbouring bands that enter as the channels of one position.
CENTRES, CENTRE_VALUES = 32, 48
EMBEDDING = 192
SETTINGS = EmbedderSettings(stride=4)


@dataclass(frozen=True)
class Layer:
    """A convolution over (time, frequency), padded as LiteRT's SAME."""

    inputs: int
    outputs: int
    kernel: tuple[int, int] = (1, 1)
    stride: tuple[int, int] = (1, 1)
    dilation: int = 1  # Along time.
    residual: bool = False
    relu: bool = True


# The first layers share their weights across frequency. Where a layer takes more channels than the one
# before gives, frequency has been folded into the channels.
LAYERS = (
    Layer(BAND_GROUP, 32, (4, 3), (2, 1)),
    Layer(32, 64, (3, 3), (2, 2)),
    Layer(64, 64, (3, 3), residual=True),
    Layer(640, 256),
    *(Layer(256, 256, (3, 1), dilation=dilation, residual=True) for dilation in (1, 2, 3)),
    # A weight for each centre, the values, and the log odds that the frame is the talker's speech.
    Layer(256, CENTRES + CENTRE_VALUES + 1, relu=False),
)
