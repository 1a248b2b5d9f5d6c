"""Writes samples as phones, browsers and messengers do."""

import io
from pathlib import Path

import av
import numpy as np
import soxr

from voxsieve.arrays import Floats
from voxsieve.audio.samples import RATE


class _Pipe(io.BytesIO):
    """An encoder cannot go back in it to state the length."""

    def seekable(self) -> bool:
        return False


def encoded(
    samples: Floats,
    kind: str,
    codec: str,
    *,
    rate: int = RATE,
    kbit_s: int = 64,
    piped: bool = False,
    start_s: int = 0,
    **options: str,
) -> bytes:
    """Samples at RATE, (time,) or (time, channels), as a file in FFmpeg's format `kind`."""
    planes = np.ascontiguousarray(np.atleast_2d(soxr.resample(samples, RATE, rate).T), np.float32)
    layout = {1: "mono", 2: "stereo", 6: "5.1", 8: "7.1"}[len(planes)]
    frame = av.AudioFrame.from_ndarray(planes.T.reshape(1, -1).copy(), format="flt", layout=layout)
    frame.rate, frame.pts = rate, start_s * rate
    file = _Pipe() if piped else io.BytesIO()
    with av.open(file, "w", format=kind, container_options=options) as container:
        stream = container.add_stream(codec, rate, layout=layout, bit_rate=1000 * kbit_s)
        container.mux(stream.encode(frame) + stream.encode(None))  # type: ignore[union-attr]
    return file.getvalue()


def written(path: Path, content: bytes) -> Path:
    path.write_bytes(content)
    return path
