"""A speaker's template: a fixed-size record of a voiceprint, and of what scoring needs from it."""

from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from voxsieve.arrays import quantise
from voxsieve.model.calibration import QUALITY_MEASURES
from voxsieve.model.model import Model
from voxsieve.model.statistics import Statistics
from voxsieve.speakers.quality import quality_measures
from voxsieve.speakers.voiceprint import QUALITIES, Voiceprint

Templates: TypeAlias = NDArray[np.void]


def dtype(model: Model) -> np.dtype[np.void]:
    return _dtype(model.population.shape, model.embedding_size, model.front.filters, len(model.nap.scales))


@cache
def _dtype(shape: tuple[int, int], embedding: int, filters: int, rank: int) -> np.dtype[np.void]:
    return np.dtype(
        [
            ("offsets", "i1", shape),  # Times `scales`: the supervector, in standard deviations.
            ("scales", "<f4", shape[:1]),
            ("counts", "<f4", shape[:1]),
            ("embedding", "<f4", (embedding,)),
            ("ltas", "<f4", (filters,)),
            ("quality", "<f4", (len(QUALITIES),)),
            ("speech_s", "<f4"),
            # The rest follows from the above and the model.
            ("nap_position", "<f4", (rank,)),
            ("norm", "<f4"),
            ("measures", "<f4", (len(QUALITY_MEASURES),)),
        ]
    )


def pack(model: Model, voiceprint: Voiceprint, levels: int | None = None) -> Templates:
    """An array of one template. The model's own few `levels` make exports compress well."""
    v, match = voiceprint, model.match
    offsets, scales = quantise(v.statistics.supervector(match.relevance), levels or match.offset_levels)
    _, nap_position, norm = model.nap.split(offsets * scales[:, None], model.population, model.gmm.weights)
    measured = (offsets, scales, v.statistics.counts, v.embedding, v.ltas, v.quality, v.speech_s)
    return np.array([(*measured, nap_position, norm, quality_measures(model, v, norm))], dtype(model))


def unpack(model: Model, template: Any) -> Voiceprint:
    """The voiceprint in one record, so that more speech can be added to it."""
    t = template
    sums = t["offsets"] * (t["scales"] * (t["counts"] + np.float32(model.match.relevance)))[:, None]
    statistics = Statistics(t["counts"].copy(), sums)
    return Voiceprint(
        statistics, t["embedding"].copy(), t["ltas"].copy(), t["quality"].copy(), float(t["speech_s"])
    )


def is_valid(templates: Templates) -> bool:
    """Whether records from outside hold values that can be scored."""
    names = [name for name in templates.dtype.names or () if name != "offsets"]
    bounded = all((np.abs(templates[name]) < 1e9).all() for name in names)
    positive = (templates["speech_s"] > 0).all() and (templates["norm"] > 0).all()
    return bool(bounded and positive and (templates["counts"] >= 0).all())
