"""A model: everything that training gives the runtime."""

from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property
from hashlib import sha256
from typing import Any

import numpy as np

from voxsieve.arrays import Floats
from voxsieve.frontend.features import front_end
from voxsieve.model.calibration import Calibration
from voxsieve.model.embedder import Embedder
from voxsieve.model.extractor import Extractor
from voxsieve.model.gmm import Gmm
from voxsieve.model.nap import NapBasis
from voxsieve.settings import FrontEndSettings, MatchSettings


@dataclass(frozen=True, eq=False)
class Model:
    front: FrontEndSettings
    match: MatchSettings
    gmm: Gmm  # The background model.
    population: Floats  # μ: (order, padded dimensions), less the GMM's means, in standard deviations.
    nap: NapBasis
    embedder: Embedder | None
    calibration: Calibration

    def enough_frames(self, found: int) -> int:
        """How many of them the GMM needs. Few do, where an embedder hears them all."""
        settings = self.calibration.settings
        return max(settings.enough_frames, int(settings.enough_share * found)) if self.embedder else found

    @cached_property
    def features(self) -> Extractor:
        return Extractor(front_end(self.front), self.embedder)

    @property
    def embedding_size(self) -> int:
        return len(self.embedder.bias) if self.embedder else 0

    @cached_property
    def templates_id(self) -> str:
        """Models with the same one make the same templates, so a gallery can pass from one to the other."""
        return _digest((self.front, self.match, self.gmm, self.population, self.nap, self.embedder))

    @cached_property
    def decision_id(self) -> str:
        """Models with the same one give the same comparisons the same scores and names."""
        return _digest(self.calibration)


def _digest(value: Any) -> str:
    """Of values alone: neither a field's name nor the way a file spells a number changes it."""
    if is_dataclass(value):
        value = tuple(getattr(value, field.name) for field in fields(value) if field.init)
    if isinstance(value, tuple):
        content = " ".join(map(_digest, value)).encode()
    elif isinstance(value, np.ndarray):
        content = repr(value.shape).encode() + value.tobytes()
    else:
        content = repr(float(value) if isinstance(value, int) else value).encode()
    return sha256(content).hexdigest()[:16]
