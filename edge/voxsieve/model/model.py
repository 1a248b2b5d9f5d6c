"""A model: everything that training gives the runtime."""

from dataclasses import dataclass
from functools import cached_property

from voxsieve.arrays import Floats
from voxsieve.frontend.features import FrontEnd, front_end
from voxsieve.model.embedder import Embedder
from voxsieve.model.gmm import Gmm
from voxsieve.model.nap import Channels
from voxsieve.search.decision import Calibration
from voxsieve.settings import FrontEndSettings, MatchSettings


@dataclass(frozen=True, eq=False)
class Model:
    front: FrontEndSettings
    match: MatchSettings
    gmm: Gmm  # The background model.
    population: Floats  # μ: (order, padded dimensions), less the GMM's means, in standard deviations.
    channels: Channels
    embedder: Embedder | None
    calibration: Calibration

    @cached_property
    def features(self) -> FrontEnd:
        return front_end(self.front)

    @property
    def embedding_size(self) -> int:
        return len(self.embedder.bias) if self.embedder else 0
