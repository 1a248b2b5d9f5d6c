"""Recordings on their way into a speaker: all of an enrolment that needs no gallery."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from voxsieve.arrays import Floats
from voxsieve.audio.samples import RATE, Audio, to_mono
from voxsieve.gallery.large_model import LargeModel
from voxsieve.model.model import Model
from voxsieve.speakers import enrolment, kept_speech, learning
from voxsieve.speakers.enrolment import Analysed
from voxsieve.speakers.learning import Speaker

_MOST_HELD_S = 4 * kept_speech.KEPT_S  # Of samples from which the kept speech is chosen.
WithPieces = tuple[Analysed, list[Floats]]


@dataclass(frozen=True, eq=False)
class Addition:
    """Recordings, analysed. All the slow work of an enrolment is done, and needed no lock."""

    enroller: "Enroller"
    recordings: Sequence[Analysed]
    speech: Sequence[bytes] | None = None  # None where the gallery keeps none.
    large: Floats | None = None  # A centre, where the gallery has a large model.

    @property
    def speech_s(self) -> float:
        return sum(one.voiceprint.speech_s for one in self.recordings)

    def added_to(self, name: str, earlier: Speaker | None) -> Speaker:
        model = self.enroller.model
        if earlier is None:
            return Speaker(
                name, *enrolment.combine(model, self.recordings), None, self.speech or (), self.large
            )
        whole, observations = enrolment.pooled(self.recordings)
        speaker = learning.joined(model, earlier, learning.Memory(whole), observations, self.large)
        if self.speech is None:
            return speaker
        return replace(speaker, speech=kept_speech.joined(earlier.speech or (), self.speech))


@dataclass(frozen=True, eq=False)
class Enroller:
    """Analyses recordings for galleries of one kind. Many threads may use it at once."""

    model: Model
    keep_audio: bool = False
    large: LargeModel | None = None

    def __call__(self, recordings: Iterable[Audio]) -> Addition:
        analysed, held_s = [], 0.0
        for audio in recordings:
            analysed.append(self.analyse(audio, held_s < _MOST_HELD_S))
            held_s += sum(map(len, analysed[-1][1])) / RATE
        return self.addition(analysed)

    def analyse(self, audio: Audio, with_pieces: bool = True) -> WithPieces:
        """One recording, and the pieces of its speech where they are needed."""
        analysed = enrolment.analyse(self.model, audio)
        if not (with_pieces and (self.keep_audio or self.large)):
            return analysed, []
        samples = to_mono(audio)
        return analysed, kept_speech.pieces(samples, self.model.features.front.log_powers(samples)[1].frames)

    def addition(self, analysed: Sequence[WithPieces]) -> Addition:
        recordings, pieces = [one for one, _ in analysed], [piece for _, own in analysed for piece in own]
        pieces = kept_speech.within(kept_speech.KEPT_S, pieces, [len(piece) / RATE for piece in pieces])
        speech = [kept_speech.compressed(piece) for piece in pieces] if self.keep_audio else None
        return Addition(
            self, recordings, speech, self.large.centre(pieces) if self.large and pieces else None
        )
