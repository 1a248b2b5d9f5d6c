"""A speaker's template: a fixed-size record of a voiceprint, and of what scoring needs from it."""

from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from voxsieve.arrays import quantise
from voxsieve.model.model import Model
from voxsieve.model.statistics import Statistics
from voxsieve.speakers.quality import TRAITS, traits
from voxsieve.speakers.voiceprint import QUALITIES, Voiceprint

Templates: TypeAlias = NDArray[np.void]
_LEVELS = 23  # Each way from 0. Finer steps gain nothing, and these let an export compress.


def dtype(model: Model) -> np.dtype[np.void]:
    return _dtype(
        model.population.shape, model.embedding_size, model.front.filters, len(model.channels.steps)
    )


@cache
def _dtype(shape: tuple[int, int], embedding: int, filters: int, rank: int) -> np.dtype[np.void]:
    return np.dtype(
        [
            ("offsets", "i1", shape),  # Times `steps`: the supervector, in standard deviations.
            ("steps", "<f4", shape[:1]),
            ("counts", "<f4", shape[:1]),
            ("embedding", "<f4", (embedding,)),
            ("colour", "<f4", (filters,)),
            ("quality", "<f4", (len(QUALITIES),)),
            ("speech_s", "<f4"),
            # The rest follows from the above and the model.
            ("channel", "<f4", (rank,)),
            ("length", "<f4"),
            ("traits", "<f4", (len(TRAITS),)),
        ]
    )


def pack(model: Model, voiceprint: Voiceprint) -> Templates:
    """An array of one template."""
    v = voiceprint
    offsets, steps = quantise(v.statistics.supervector(model.match.relevance), _LEVELS)
    _, channel, length = model.channels.split(offsets * steps[:, None], model.population, model.gmm.weights)
    measured = (offsets, steps, v.statistics.counts, v.embedding, v.colour, v.quality, v.speech_s)
    return np.array([(*measured, channel, length, traits(model, v, length))], dtype(model))


def unpack(model: Model, template: Any) -> Voiceprint:
    """The voiceprint in one record, so that more speech can be added to it."""
    t = template
    sums = t["offsets"] * (t["steps"] * (t["counts"] + np.float32(model.match.relevance)))[:, None]
    statistics = Statistics(t["counts"].copy(), sums)
    return Voiceprint(
        statistics, t["embedding"].copy(), t["colour"].copy(), t["quality"].copy(), float(t["speech_s"])
    )


def sound(templates: Templates) -> bool:
    """Whether records from outside hold values that can be scored."""
    names = [name for name in templates.dtype.names or () if name != "offsets"]
    bounded = all((np.abs(templates[name]) < 1e9).all() for name in names)
    positive = (templates["speech_s"] > 0).all() and (templates["length"] > 0).all()
    return bool(bounded and positive and (templates["counts"] >= 0).all())
