"""Models as versioned `.npz` files."""

import io
import os
from collections.abc import Sequence
from dataclasses import asdict, fields
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from voxsieve.arrays import ALIGN, Floats, padded
from voxsieve.errors import FormatError
from voxsieve.model.calibration import CONTEXT, FEATURES, Calibration
from voxsieve.model.embedder import Embedder
from voxsieve.model.gmm import Gmm
from voxsieve.model.model import Model
from voxsieve.model.nap import NapBasis
from voxsieve.settings import (
    MAX_ORDER,
    DecisionSettings,
    EmbedderSettings,
    FrontEndSettings,
    MatchSettings,
    SimulatedRoom,
    VadSettings,
)
from voxsieve.storage import npz
from voxsieve.storage.atomic import replacing
from voxsieve_models import shipped

Settings = TypeVar("Settings")
VERSION = 2
MAX_BYTES = npz.MAX_ARRAY_BYTES
_MOST_ROOMS = 16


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
    header, arrays = decision_members(model.calibration)
    header |= {"front": asdict(model.front), "match": asdict(model.match)}
    arrays |= {"population": model.population} | _arrays("gmm", model.gmm) | _arrays("nap", model.nap)
    if model.embedder:
        header["embedder"] = asdict(model.embedder.settings)
        arrays |= _arrays("embedder", model.embedder)
    file = io.BytesIO()
    npz.write(file, "model", VERSION, header, arrays)
    return file.getvalue()


def decision_members(calibration: Calibration) -> tuple[dict[str, Any], dict[str, Any]]:
    """The header's fields and the arrays that hold a decision."""
    header = {"decision": asdict(calibration.settings), "features": FEATURES, "context": CONTEXT}
    return header, _arrays("calibration", calibration)


def _arrays(prefix: str, part: Any) -> dict[str, Any]:
    values = {field.name: getattr(part, field.name) for field in fields(part)}
    return {f"{prefix}_{name}": value for name, value in values.items() if isinstance(value, np.ndarray)}


def from_bytes(content: bytes, label: str) -> Model:
    """Galleries with the same model share one copy of it in memory."""
    try:
        return _parsed(content)
    except FormatError as error:
        raise FormatError(str(error).replace(_LABEL, label, 1)) from error


_LABEL = "the model"


@lru_cache(2)
def _parsed(content: bytes) -> Model:
    reader: npz.Source = npz.reader(io.BytesIO(content), _LABEL, "model", VERSION)
    with npz.checking(_LABEL):
        if reader.header["version"] == 1:
            from voxsieve.storage.version_1 import Migrated

            reader = Migrated(reader, content)
        header = reader.header
        front = _settings(
            FrontEndSettings, header["front"], vad=_settings(VadSettings, header["front"]["vad"])
        )
        rooms = tuple(_settings(SimulatedRoom, room) for room in header["match"]["rooms"])
        _require(len(rooms) <= _MOST_ROOMS, f"it has more than {_MOST_ROOMS} simulated rooms")
        gmm = _gmm(reader, front.dimensions)
        width = padded(front.dimensions)
        directions = reader.array("nap_directions", np.int8, (None, gmm.order * width))
        _require(len(directions) % 4 == 0, "the NAP rank is no multiple of 4")
        return Model(
            front,
            _settings(MatchSettings, header["match"], rooms=rooms),
            gmm,
            _floats(reader, "population", gmm.order, width),
            NapBasis(directions, _floats(reader, "nap_scales", len(directions))),
            _embedder(reader, front.embedder_bands) if front.embedder_bands else None,
            _calibration(reader),
        )


def _settings(kind: type[Settings], values: dict[str, Any], **nested: Any) -> Settings:
    """A file states every setting, so that no default of the code gives it its meaning."""
    missing = {field.name for field in fields(kind)} - set(values)  # type: ignore[arg-type]
    _require(not missing, f"it lacks the settings {sorted(missing)}")
    return kind(**values | nested)


def _require(condition: Any, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)


def _floats(reader: npz.Source, name: str, *shape: int | None) -> Any:
    values = reader.array(name, np.float32, shape)
    _require((np.abs(values) < 1e9).all(), f"{name} is out of range")
    return values


def _gmm(reader: npz.Source, dimensions: int) -> Gmm:
    weights = _floats(reader, "gmm_weights", None)
    _require(0 < len(weights) <= MAX_ORDER, f"its order is not from 1 to {MAX_ORDER}")
    means, variances = (
        _floats(reader, name, len(weights), dimensions) for name in ("gmm_means", "gmm_variances")
    )
    _require(weights.min() > 0 and variances.min() > 1e-12, "a weight or a variance is not positive")
    return Gmm(weights, means, variances)


def _calibration(reader: npz.Source) -> Calibration:
    features, context = reader.header["features"], reader.header["context"]
    tests, rates = (
        _floats(reader, "calibration_tests", None, len(context)),
        _floats(reader, "calibration_rates", None),
    )
    thresholds = _floats(reader, "calibration_thresholds", len(rates))
    _require(len(tests), "its decision has no test")
    _require(
        len(rates) > 1 and rates[-1] > 0 and (np.diff(rates) < 0).all(), "its stranger rates do not fall"
    )
    return Calibration(
        _settings(DecisionSettings, reader.header["decision"]),
        _by_name(
            _floats(reader, "calibration_weights", len(features) + 1), [*features, "one"], [*FEATURES, "one"]
        ),
        _by_name(_floats(reader, "calibration_limits", 2, len(features)), features, FEATURES),
        _by_name(tests, context, CONTEXT),
        rates,
        thresholds,
        _floats(reader, "calibration_odds", 2),
        _floats(reader, "calibration_members", 101),
    )


def _by_name(values: Floats, names: Sequence[str], known: Sequence[str]) -> Floats:
    """The columns in the order that this version computes them in. One that the file lacks is zero."""
    if unknown := [name for name in names if name not in known]:
        raise FormatError(f"{_LABEL} decides by {unknown[0]!r:.40}, which needs a newer voxsieve")
    ordered = np.zeros((*values.shape[:-1], len(known)), np.float32)
    ordered[..., [known.index(name) for name in names]] = values
    return ordered


def _embedder(reader: npz.Source, bands: int) -> Embedder:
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
        _settings(EmbedderSettings, reader.header["embedder"]),
        reader.array("embedder_network", np.int8, (None,)),
        centres,
        reader.array("embedder_projection", np.int8, (size, centres.size)),
        _floats(reader, "embedder_projection_scales", size),
        bias,
        planes,
        cohort,
        _floats(reader, "embedder_not_speech", size),
    )
    _require(embedder.fits(bands), "its network does not fit its pooling")
    return embedder
