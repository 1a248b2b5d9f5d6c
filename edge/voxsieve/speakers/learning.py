"""A speaker as a gallery holds them, and how more speech is added to one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from voxsieve.arrays import Floats, Words
from voxsieve.audio.samples import FRAMES_PER_S
from voxsieve.model.gmm import Alignment
from voxsieve.model.model import Model
from voxsieve.model.statistics import Statistics
from voxsieve.speakers import bits, template
from voxsieve.speakers.template import Templates
from voxsieve.speakers.voiceprint import Voiceprint

MEMORY_S = 300.0  # All of a speaker's earlier speech weighs at most this much beside an addition.
_FINE_LEVELS = 127
_MOST_FRAMES = 2000


@dataclass(frozen=True, eq=False)
class Speaker:
    name: str
    template: Templates  # An array of one.
    bits: Words
    # The statistics' sums, unrounded, once speech has been added. Rounding errors would pile up without them.
    sums: Floats | None = None
    speech: Sequence[bytes] | None = None  # Pieces of kept speech, compressed; None where they were not read.
    large: Floats | None = None  # The mean of the large model's embeddings, then the seconds behind it.

    def voiceprint(self, model: Model) -> Voiceprint:
        stored = template.unpack(model, self.template[0])
        if self.sums is None:
            return stored
        return replace(stored, statistics=Statistics(stored.statistics.counts, self.sums))


@dataclass(frozen=True, eq=False)
class Lesson:
    """What a result keeps of its speech, so that `confirm` can learn from it."""

    templates_id: str
    voiceprint: Voiceprint
    alignment: Alignment | None  # Only where the query used a lower order, whose statistics fit no template.
    large: tuple[str, Floats] | None = None  # Where a large model was asked: its digest, and what it heard.

    @classmethod
    def of(cls, model: Model, voiceprint: Voiceprint, alignment: Alignment) -> "Lesson":
        """`model` is the gallery's, at its full order."""
        reduced = len(voiceprint.statistics.counts) != model.gmm.order
        if reduced and len(alignment.frames) > _MOST_FRAMES:
            alignment = alignment.thinned(_MOST_FRAMES)
        return cls(model.templates_id, voiceprint, alignment if reduced else None)

    def learnt(self, model: Model) -> Voiceprint:
        """Each frame that the query scored counts once, so a template is as smooth as its counts say."""
        if (a := self.alignment) is None:
            return self.voiceprint
        alignment = model.gmm.align(a.frames, model.match.best_gaussians, a.weights)
        return replace(self.voiceprint, statistics=Statistics.of(model.gmm, alignment))


def extended(
    model: Model,
    speaker: Speaker,
    added: Voiceprint,
    observations: Sequence[Floats] = (),
    large: Floats | None = None,
) -> Speaker:
    """The speaker with more speech. `observations` are supervectors of its parts, as `bits` takes them."""
    earlier, relevance = speaker.voiceprint(model), model.match.relevance
    whole = replace(_faded(earlier) + _faded(added), speech_s=earlier.speech_s + added.speech_s)
    statistics = whole.statistics
    observations = [*(observations or [added.statistics.supervector(relevance)])]
    observations.append(earlier.statistics.supervector(relevance))
    words = bits.of_speaker(
        model, statistics.supervector(relevance), statistics.counts, whole.embedding, observations
    )
    packed = template.pack(model, whole, _FINE_LEVELS)
    large = speaker.large if large is None or speaker.large is None else _centre_of(speaker.large, large)
    return replace(speaker, template=packed, bits=words, sums=statistics.sums, large=large)


def _centre_of(earlier: Floats, added: Floats) -> Floats:
    seconds = np.minimum([earlier[-1], added[-1]], np.float32(MEMORY_S))
    return np.append(np.average([earlier[:-1], added[:-1]], axis=0, weights=seconds), seconds.sum())


def _faded(voiceprint: Voiceprint) -> Voiceprint:
    share = min(1.0, MEMORY_S * FRAMES_PER_S / float(voiceprint.statistics.counts.sum() + 1e-9))
    seconds = min(voiceprint.speech_s, MEMORY_S)
    return replace(voiceprint, statistics=voiceprint.statistics * share, speech_s=seconds)
