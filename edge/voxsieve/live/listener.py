"""Who is speaking, utterance by utterance, in audio that keeps coming."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from voxsieve.audio.samples import RATE, Audio
from voxsieve.errors import EmptyGalleryError
from voxsieve.live.evidence import Evidence
from voxsieve.live.talk import Talk
from voxsieve.live.utterance import Utterance
from voxsieve.options import QueryOptions
from voxsieve.results import Result
from voxsieve.turns import DEFAULT_PAUSE_S, changes
from voxsieve.turns.frames import Frames
from voxsieve.turns.multichannel import MultichannelSegmenter
from voxsieve.turns.segmenter import Segment

if TYPE_CHECKING:
    from voxsieve.gallery.gallery import Gallery

__all__ = ["Listener", "Utterance"]


class Listener:
    """Takes one stream in chunks of any size, and gives one `Utterance` for each turn.

    An utterance ends after `pause_s` of quiet, or where another voice takes over. Sound without speech gives
    nothing. With `verify`, each utterance is checked against that one name. Other options go to the query.
    Without `channel`, the first channel on which somebody speaks is used.
    """

    def __init__(
        self,
        gallery: "Gallery",
        rate: float = RATE,
        channels: int = 1,
        *,
        pause_s: float = DEFAULT_PAUSE_S,
        verify: str | None = None,
        channel: int | None = None,
        **options: Any,
    ) -> None:
        self.segmenter = MultichannelSegmenter(
            rate, channels, pause_s=pause_s, channel=channel, change=self._change
        )
        self._members_only = QueryOptions.of(options).members_only
        self._evidence = Evidence()
        self._talk = Talk()
        changes.warm()
        self._gallery, self._claimed, self._options = gallery, verify, options

    def feed(self, chunk: NDArray[Any]) -> list[Utterance]:
        """The utterances that end in `chunk`: (time,) or (time, channels), with integers at full scale."""
        return self._named(self.segmenter.feed(chunk))

    def flush(self) -> list[Utterance]:
        """The utterance that is under way, if any. Call this when the stream ends."""
        return self._named(self.segmenter.flush())

    def listen(self, chunks: Iterable[NDArray[Any]]) -> Iterator[Utterance]:
        """Feed every chunk, then flush."""
        for chunk in chunks:
            yield from self.feed(chunk)
        yield from self.flush()

    def _named(self, segments: Iterable[Segment]) -> list[Utterance]:
        utterances = []
        for segment in map(self._probed, segments):
            ask = partial(self._ask, self._talk.needed_margin(segment))
            result = ask(segment.audio)
            if result.status != "no_speech" and not self._talk.is_chatter(segment):
                result = self._evidence.add(segment, result, ask, self._talk.is_conversation(segment))
            self._talk.add(segment, result)
            if result.status in ("match", "unknown"):
                self.segmenter.settle(segment.channel)
            if result.status != "no_speech":
                utterances.append(Utterance(segment.start_s, segment.end_s, result))
        return utterances

    def _change(self, segment: Segment, over: bool) -> tuple[float | None, Frames | None]:
        model, members = self._gallery.voices()
        if model.embedder is None:
            return None, None
        frames = Frames.of(model, segment.audio, segment.start_s, segment.frames)
        return changes.first_change(frames, members, over, self._talk.is_conversation(segment)), frames

    def _probed(self, segment: Segment) -> Segment:
        """With all its frames, and with their probe in its audio."""
        model = self._gallery.current_model()
        if model.embedder is None:
            return segment
        frames = Frames.of(model, segment.audio, segment.start_s, segment.frames)
        return replace(segment, audio=frames.probed(segment.audio), frames=frames)

    def _ask(self, needed_margin: float, audio: Audio) -> Result:
        result = self._query(audio)
        if result.name and not self._members_only and result.margins()[result.name] < needed_margin:
            return replace(result, status="unknown", name=None, reason="no_match")
        return result

    def _query(self, audio: Audio) -> Result:
        if self._claimed is not None:
            return self._gallery.verify(self._claimed, audio, **self._options)
        try:
            return self._gallery.identify(audio, **self._options)
        except EmptyGalleryError:  # Another process may yet enrol somebody, so the stream goes on.
            speech_s = self._gallery.speech_seconds(audio)
            return (
                Result("unknown", speech_s=speech_s, reason="nobody_enrolled")
                if speech_s
                else Result("no_speech")
            )
