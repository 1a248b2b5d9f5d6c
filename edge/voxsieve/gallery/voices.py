"""What the embedder alone can say: a recording's embedding, and the speech of one voice in a meeting."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from voxsieve.arrays import Floats
from voxsieve.audio import long_recordings
from voxsieve.audio.long_recordings import Voice
from voxsieve.audio.samples import Audio, to_mono
from voxsieve.audio.sources import ENROLLED_S
from voxsieve.errors import GalleryError, OptionError, TooLittleSpeechError, listed
from voxsieve.model.model import Model
from voxsieve.search.index import Index
from voxsieve.speakers.voiceprint import is_speech
from voxsieve.turns import Turn

_HOUSEHOLD = 32  # In a larger gallery, some member would fit any stretch of speech by chance.
_EDGE_S = 0.25  # Of a turn, where it meets another's.
_MOST_LISTED = 20


def require_embedder(model: Model, job: str) -> None:
    if model.embedder is None:
        raise GalleryError(f"{job} needs a model with an embedder, such as the default one")


def members(index: Index) -> Floats:
    """The enrolled embeddings of a household, or none for a larger gallery."""
    if not 0 < index.size <= _HOUSEHOLD:
        return np.zeros((0, index.model.embedding_size), np.float32)
    return index.templates(index.screen.live.nonzero()[0].tolist())[1]["embedding"].copy()


def embedding(model: Model, audio: Audio) -> Floats:
    require_embedder(model, "embed")
    features = model.features(to_mono(audio))
    if not (features.speech_s and is_speech(model, features)):
        raise TooLittleSpeechError(f"{audio.label} holds no speech")
    if features.speech_s < (least_s := model.calibration.settings.least_speech_s):
        raise TooLittleSpeechError(f"{audio.label} holds less than {least_s:g} s of speech")
    return features.embedding


def speech_of(speaker: str, turns: Sequence[Turn], voice: Voice) -> Audio:
    """That speaker's turns, without the edges that may hold a neighbour's voice."""
    speakers = list(dict.fromkeys(turn.speaker for turn in turns))
    if speaker not in speakers:
        others = listed(speakers, _MOST_LISTED) or "no speech"
        raise OptionError(f"{voice.label} has no speaker {speaker!r}; it has {others}")
    meetings = {turn.end_s for turn in turns} & {turn.start_s for turn in turns}
    spans = [
        (turn.start_s + _EDGE_S * (turn.start_s in meetings), turn.end_s - _EDGE_S * (turn.end_s in meetings))
        for turn in turns
        if turn.speaker == speaker
    ]
    blocks = long_recordings.within(voice, [(start, end) for start, end in spans if start < end])
    own = replace(voice, label=f"{speaker} in {voice.label}", blocks=blocks)
    return long_recordings.sampled(own, ENROLLED_S)
