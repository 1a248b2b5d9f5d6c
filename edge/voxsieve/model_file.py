"""Models as versioned `.npz` files."""

import io
import os
from dataclasses import asdict, fields
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from voxsieve.arrays import ALIGN, padded
from voxsieve.errors import FormatError
from voxsieve.model.embedder import Embedder
from voxsieve.model.gmm import Gmm
from voxsieve.model.model import Model
from voxsieve.model.nap import Channels
from voxsieve.search.decision import RATE_DECADES, Calibration
from voxsieve.search.rescoring import EVIDENCE
from voxsieve.settings import MAX_ORDER, FrontEndSettings, MatchSettings
from voxsieve.storage import npz
from voxsieve.storage.atomic import replacing
from voxsieve_models import shipped

VERSION = 1
MAX_BYTES = npz.MAX_ARRAY_BYTES
_PARTS = ("gmm", "channels", "embedder", "calibration")


def content_of(name_or_path: str | os.PathLike[str]) -> bytes:
    """The bytes of a shipped model, or of a file."""
    path = shipped().get(name_or_path) if isinstance(name_or_path, str) else None
    try:
        with (path or Path(name_or_path)).open("rb") as file:
            if os.fstat(file.fileno()).st_size > MAX_BYTES:
                raise FormatError(f"{name_or_path} is past the limit of {MAX_BYTES >> 20} MiB for a model")
            return file.read(MAX_BYTES)
    except (OSError, TypeError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise FormatError(
            f"cannot read the model {name_or_path}: {cause} (shipped: {', '.join(shipped())})"
        ) from error


def load(name_or_path: str | os.PathLike[str]) -> Model:
    return from_bytes(content_of(name_or_path), str(name_or_path))


def save(model: Model, path: Path) -> None:
    with replacing(path) as file:
        file.write(to_bytes(model))


def to_bytes(model: Model) -> bytes:
    arrays = {"population": model.population}
    for name in _PARTS:
        if part := getattr(model, name):
            arrays |= {
                f"{name}_{field.name}": getattr(part, field.name) for field in fields(part) if field.init
            }
    file = io.BytesIO()
    npz.write(file, "model", VERSION, {"front": asdict(model.front), "match": asdict(model.match)}, arrays)
    return file.getvalue()


def from_bytes(content: bytes, label: str) -> Model:
    """Galleries with the same model share one copy of it in memory."""
    try:
        return _parsed(content)
    except FormatError as error:
        raise FormatError(str(error).replace(_LABEL, label, 1)) from error


_LABEL = "the model"


@lru_cache(2)
def _parsed(content: bytes) -> Model:
    reader = npz.reader(io.BytesIO(content), _LABEL, "model", VERSION)
    with npz.checking(_LABEL):
        front, match = FrontEndSettings(**reader.header["front"]), MatchSettings(**reader.header["match"])
        gmm = _gmm(reader, front.dimensions)
        width = padded(front.dimensions)
        directions = reader.array("channels_directions", np.int8, (None, gmm.order * width))
        _require(len(directions) % 4 == 0, "the channel rank is no multiple of 4")
        return Model(
            front,
            match,
            gmm,
            _floats(reader, "population", gmm.order, width),
            Channels(directions, _floats(reader, "channels_steps", len(directions))),
            _embedder(reader, front.embedder_bands) if front.embedder_bands else None,
            _calibration(reader),
        )


def _require(condition: Any, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)


def _floats(reader: npz.Reader, name: str, *shape: int | None) -> Any:
    values = reader.array(name, np.float32, shape)
    _require((np.abs(values) < 1e9).all(), f"{name} is out of range")
    return values


def _gmm(reader: npz.Reader, dimensions: int) -> Gmm:
    weights = _floats(reader, "gmm_weights", None)
    _require(0 < len(weights) <= MAX_ORDER, f"its order is not from 1 to {MAX_ORDER}")
    means, variances = (
        _floats(reader, name, len(weights), dimensions) for name in ("gmm_means", "gmm_variances")
    )
    _require(weights.min() > 0 and variances.min() > 1e-12, "a weight or a variance is not positive")
    return Gmm(weights, means, variances)


def _calibration(reader: npz.Reader) -> Calibration:
    sizes, width = _floats(reader, "calibration_sizes", None), len(EVIDENCE)
    _require(sizes[0] == 1 and (np.diff(sizes) > 0).all(), "its gallery sizes do not rise from 1")
    gains = _floats(reader, "calibration_gains", len(sizes), None)
    return Calibration(
        _floats(reader, "calibration_weights", width + 1),
        _floats(reader, "calibration_limits", 2, width),
        sizes,
        _floats(reader, "calibration_bars", len(sizes), 1 + gains.shape[1], 2 * width + 1),
        gains,
        _floats(reader, "calibration_thresholds", len(sizes), len(RATE_DECADES)),
        _floats(reader, "calibration_odds", 2),
        _floats(reader, "calibration_members", 101),
    )


def _embedder(reader: npz.Reader, bands: int) -> Embedder:
    centres, bias = _floats(reader, "embedder_centres", None, None), _floats(reader, "embedder_bias", None)
    size = len(bias)
    planes, cohort = (
        reader.array(f"embedder_{name}", np.int8, (None, size)) for name in ("planes", "cohort")
    )
    lengths = (*centres.shape, size, len(cohort), len(planes))
    _require(
        all(0 < n <= 4096 and n % ALIGN == 0 for n in lengths) and len(planes) % 64 == 0, "bad embedder sizes"
    )
    embedder = Embedder(
        reader.array("embedder_network", np.int8, (None,)),
        centres,
        reader.array("embedder_projection", np.int8, (size, centres.size)),
        _floats(reader, "embedder_projection_steps", size),
        bias,
        planes,
        cohort,
        _floats(reader, "embedder_not_speech", size),
    )
    _require(embedder.fits(bands), "its network does not fit its pooling")
    return embedder
