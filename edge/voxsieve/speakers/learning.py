"""A speaker as a gallery holds them, and how more speech is added to one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from voxsieve.arrays import Floats, Words
from voxsieve.audio.samples import FRAMES_PER_S
from voxsieve.model.gmm import Alignment
from voxsieve.model.large import SECONDS
from voxsieve.model.model import Model
from voxsieve.model.statistics import Statistics
from voxsieve.speakers import bits, template
from voxsieve.speakers.template import Templates
from voxsieve.speakers.voiceprint import QUALITIES, Voiceprint

MEMORY_S = 300.0  # Earlier speech of one kind, enrolled or confirmed, weighs at most this beside an addition.
# In a template, all confirmed speech weighs at most this many seconds, and one more for each 150 confirmed.
_CONFIRMED_S, _CONFIRMED_GROWTH = 20.0, 1 / 150
# Its frames weigh less. They lack the simulated copies, and the same few words would soon fill the GMM.
_CONFIRMED_FRAME_SHARE, _LEAST_CONFIRMED_FRAMES = 0.15, 250.0
_FINE_LEVELS = 127
_MOST_FRAMES = 2000


@dataclass(frozen=True, eq=False)
class Memory:
    """The unrounded voiceprints behind a template. Rounding errors would pile up without them."""

    enrolled: Voiceprint
    confirmed: Voiceprint | None = None

    def blended(self) -> Voiceprint:
        enrolled, confirmed = self.enrolled, self.confirmed
        if confirmed is None:
            return enrolled
        frames = max(
            _CONFIRMED_FRAME_SHARE * float(enrolled.statistics.counts.sum()), _LEAST_CONFIRMED_FRAMES
        )
        seconds = _CONFIRMED_S * max(1, enrolled.speech_s / 25) + _CONFIRMED_GROWTH * confirmed.speech_s
        return enrolled + _at_most(confirmed, seconds, frames)

    def tobytes(self) -> bytes:
        parts = (
            (v.statistics.counts, v.statistics.sums, v.embedding, v.ltas, v.quality, v.speech_s)
            for v in (self.enrolled, self.confirmed)
            if v
        )
        return b"".join(np.asarray(field, "<f4").tobytes() for part in parts for field in part)

    @classmethod
    def frombytes(cls, model: Model, content: bytes) -> "Memory":
        shapes = (
            (model.gmm.order,),
            model.population.shape,
            (model.embedding_size,),
            (model.front.filters,),
            (len(QUALITIES),),
            (),
        )
        records = np.frombuffer(content, [("", "<f4", shape) for shape in shapes])
        fields = ([np.array(field) for field in record] for record in records)
        return cls(*(Voiceprint(Statistics(*f[:2]), f[2], f[3], f[4], float(f[5])) for f in fields))


@dataclass(frozen=True, eq=False)
class Speaker:
    name: str
    template: Templates  # An array of one.
    bits: Words
    memory: Memory | None = None  # Only once speech has been added.
    speech: Sequence[bytes] | None = None  # Pieces of kept speech, compressed; None where they were not read.
    large: Floats | None = None  # The centre of a large model.

    @property
    def speech_s(self) -> float:
        return float(self.template["speech_s"][0])

    def voiceprint(self, model: Model) -> Voiceprint:
        return template.unpack(model, self.template[0])

    def remembered(self, model: Model) -> Memory:
        return self.memory or Memory(self.voiceprint(model))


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
        if (a := self.alignment) is None:
            return self.voiceprint
        alignment = model.gmm.align(a.frames, model.match.best_gaussians, a.weights)
        return replace(self.voiceprint, statistics=Statistics.of(model.gmm, alignment))


def extended(model: Model, speaker: Speaker, confirmed: Voiceprint, large: Floats | None = None) -> Speaker:
    """The speaker, having learnt from confirmed speech."""
    earlier = speaker.remembered(model)
    return _with(model, speaker, Memory(earlier.enrolled, _sum(earlier.confirmed, confirmed)), (), large)


def joined(
    model: Model, speaker: Speaker, added: Memory, observations: Sequence[Floats], large: Floats | None
) -> Speaker:
    """The speaker with more of both kinds. `observations` are supervectors of parts, as `bits` takes them."""
    earlier = speaker.remembered(model)
    confirmed = _sum(earlier.confirmed, added.confirmed) if added.confirmed else earlier.confirmed
    return _with(
        model, speaker, Memory(_sum(earlier.enrolled, added.enrolled), confirmed), observations, large
    )


def _with(
    model: Model, speaker: Speaker, memory: Memory, observations: Sequence[Floats], large: Floats | None
) -> Speaker:
    whole, relevance = memory.blended(), model.match.relevance
    supervector = whole.statistics.supervector(relevance)
    observations = [
        *(observations or [supervector]),
        speaker.voiceprint(model).statistics.supervector(relevance),
    ]
    words = bits.of_speaker(model, supervector, whole.statistics.counts, whole.embedding, observations)
    packed = template.pack(model, whole, _FINE_LEVELS)
    packed["speech_s"] = sum(one.speech_s for one in (memory.enrolled, memory.confirmed) if one)
    large = speaker.large if large is None or speaker.large is None else _centre_of(speaker.large, large)
    return replace(speaker, template=packed, bits=words, memory=memory, large=large)


def _sum(earlier: Voiceprint | None, added: Voiceprint) -> Voiceprint:
    if earlier is None:
        return added
    old, new = (_at_most(one, MEMORY_S, MEMORY_S * FRAMES_PER_S) for one in (earlier, added))
    return replace(old + new, speech_s=earlier.speech_s + added.speech_s)


def _at_most(voiceprint: Voiceprint, seconds: float, frames: float) -> Voiceprint:
    """The voiceprint with no more weight than that."""
    share = min(1.0, frames / float(voiceprint.statistics.counts.sum() + 1e-9))
    return replace(
        voiceprint, statistics=voiceprint.statistics * share, speech_s=min(voiceprint.speech_s, seconds)
    )


def _centre_of(earlier: Floats, added: Floats) -> Floats:
    seconds = np.minimum([earlier[SECONDS], added[SECONDS]], np.float32(MEMORY_S))
    return np.append(np.average([earlier[:SECONDS], added[:SECONDS]], axis=0, weights=seconds), seconds.sum())
