"""Speech on its way into a speaker: from recordings, from a confirmed result, or from another speaker."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from voxsieve.arrays import Floats
from voxsieve.audio.samples import RATE, Audio, to_mono
from voxsieve.errors import ImpossibleChangeError, OptionError, TooLittleSpeechError
from voxsieve.model.model import Model
from voxsieve.results import Result
from voxsieve.speakers import enrolment, kept_speech, learning
from voxsieve.speakers.enrolment import Analysed
from voxsieve.speakers.learning import Speaker

_MOST_HELD_S = 4 * kept_speech.KEPT_S  # Of samples from which the kept speech is chosen.


@dataclass(frozen=True, eq=False)
class Addition:
    """Recordings, analysed. All the slow work of an enrolment is done, and needed no lock."""

    model: Model
    recordings: Sequence[Analysed]
    speech: Sequence[bytes] | None = None  # None where the gallery keeps none.

    @property
    def speech_s(self) -> float:
        return sum(one.voiceprint.speech_s for one in self.recordings)

    def added_to(self, name: str, earlier: Speaker | None) -> Speaker:
        if earlier is None:
            return Speaker(name, *enrolment.combine(self.model, self.recordings), speech=self.speech or ())
        speaker = learning.extended(self.model, earlier, *enrolment.pooled(self.recordings))
        if self.speech is None:
            return speaker
        return replace(speaker, speech=kept_speech.joined(earlier.speech or (), self.speech))


@dataclass(frozen=True, eq=False)
class Enroller:
    """Analyses recordings for galleries of one kind. Many threads may use it at once."""

    model: Model
    keep_audio: bool = False

    def __call__(self, recordings: Iterable[Audio]) -> Addition:
        analysed: list[Analysed] = []
        pieces: list[Floats] = []
        for audio in recordings:
            one, own = self.analyse(audio, sum(map(len, pieces)) < _MOST_HELD_S * RATE)
            analysed.append(one)
            pieces += own
        return self.addition(analysed, pieces)

    def analyse(self, audio: Audio, with_pieces: bool = True) -> tuple[Analysed, list[Floats]]:
        """One recording, and the pieces of its speech where they are needed."""
        analysed = enrolment.analyse(self.model, audio)
        if not (with_pieces and self.keep_audio):
            return analysed, []
        samples = to_mono(audio)
        return analysed, kept_speech.pieces(samples, self.model.features.front.log_powers(samples)[1].frames)

    def addition(self, recordings: Sequence[Analysed], pieces: Sequence[Floats]) -> Addition:
        pieces = kept_speech.within(kept_speech.KEPT_S, pieces, [len(piece) / RATE for piece in pieces])
        speech = [kept_speech.compressed(piece) for piece in pieces] if self.keep_audio else None
        return Addition(self.model, recordings, speech)


def confirmed(model: Model, speaker: Speaker, result: Result) -> Speaker:
    """The speaker, having learnt from the speech behind a result."""
    if not isinstance(result, Result):
        raise OptionError(f"confirm takes the result of a query, not {type(result).__name__}")
    if result.status in ("no_speech", "too_short"):
        raise TooLittleSpeechError("that query held too little speech to learn from")
    if result.reason == "several_voices":
        raise TooLittleSpeechError("that query held several voices, and none alone to learn from")
    lesson = getattr(result, "lesson", None)
    if lesson is None or lesson.templates_id != model.templates_id:
        raise ImpossibleChangeError(
            "that result is not from a query to this gallery, with the model that it has now"
        )
    return learning.extended(model, speaker, lesson.learnt(model))


def merged(model: Model, source: Speaker, target: Speaker) -> Speaker:
    speaker = learning.extended(model, target, source.voiceprint(model))
    speech = kept_speech.joined(target.speech or (), source.speech) if source.speech else target.speech
    return replace(speaker, speech=speech)
