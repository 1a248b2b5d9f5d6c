"""The board's jobs. Each takes audio from the host or from the microphone, and comes to an outcome."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future, wait
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from voxsieve.audio.samples import MIN_RATE, Audio
from voxsieve.errors import AudioError, TooLittleSpeechError
from voxsieve.gallery.gallery import Gallery
from voxsieve.live.listener import Listener
from voxsieve.live.recorder import Recorder
from voxsieve.live.utterance import PATIENCE_S, Utterance
from voxsieve.results import Enrolment, Result
from voxsieve_bridge import locks
from voxsieve_bridge.codec import Decoder
from voxsieve_bridge.errors import ProtocolError
from voxsieve_bridge.payloads import FORCE, NUMBER, REPLACE, Answer, Start
from voxsieve_bridge.protocol import MAX_AUDIO_S, MAX_RECORDINGS, Status

QUERY_SPEECH_S = 10.0  # With this much speech, the board tells the host to stop sending a query.
_WAITING_RESULTS = 8  # For a subscriber. Past that, the oldest is dropped.
_QUICK_COMMIT_S = 0.05

Outcome = Utterance | Enrolment


class Input(Protocol):
    """What the jobs need of `voxsieve.microphone.Microphone`."""

    rate: float
    channels: int

    def read(self) -> NDArray[Any]: ...
    def close(self) -> None: ...


class Job:
    """What the service asks of every job."""

    def receive(self, number: int, piece: bytes) -> Answer:
        """Take a piece of the host's audio."""
        raise ProtocolError("this job takes its audio from the board's microphone")

    def tick(self) -> None:
        """Do what has fallen due between requests."""

    def outcome(self) -> Outcome | float:
        """The outcome or, until there is one, the seconds of speech so far."""
        raise NotImplementedError

    def close(self) -> None:
        """Let go of the microphone."""


class Commit:
    """Stores one enrolment, once, on another thread, so that a slow card does not silence the board."""

    def __init__(self, gallery: Gallery, start: Start, worker: Executor) -> None:
        self._gallery, self._start, self._worker = gallery, start, worker
        self._stored: Future[Enrolment] | None = None

    def outcome(self, recordings: Callable[[], list[Audio]], speech_s: float) -> Outcome | float:
        if self._stored is None:
            if locks.is_held(self._gallery.path, to_write=True, wait_s=_QUICK_COMMIT_S):
                return speech_s
            name, flags = self._start.name, self._start.flags
            self._stored = self._worker.submit(
                self._gallery.enroll,
                name,
                recordings(),
                replace=bool(flags & REPLACE),
                force=bool(flags & FORCE),
            )
            wait([self._stored], _QUICK_COMMIT_S)
        return self._stored.result() if self._stored.done() else speech_s


class _Upload(Job):
    """Decodes the host's pieces as they arrive, each once and in order."""

    def __init__(self, start: Start) -> None:
        if start.rate < MIN_RATE:
            raise AudioError(f"the sample rate must be at least {MIN_RATE} Hz, not {start.rate}")
        self._start = start
        self._decoder = Decoder(start.source, start.rate)
        self._pcm = [bytearray()]  # One for each recording.
        self._seconds = 0.0
        self._next = 0
        self._closed = False

    def receive(self, number: int, piece: bytes) -> Answer:
        if number > self._next and not self._closed:
            return Answer(Status.GAP, NUMBER.pack(self._next))
        if number == self._next and not self._closed:
            self._take(piece)
            self._next += 1
        return Answer(Status.ENOUGH if self._closed else Status.OK)

    def _take(self, piece: bytes) -> None:
        pcm = self._decoder.decode(piece)
        self._pcm[-1] += pcm
        self._seconds += len(pcm) / 2 / self._start.rate

    def _recordings(self) -> list[Audio]:
        arrays = (np.frombuffer(bytes(pcm), "<i2", len(pcm) // 2) for pcm in self._pcm)
        numbered = enumerate(arrays, 1)
        return [Audio(pcm, self._start.rate, label=f"recording {n}") for n, pcm in numbered if len(pcm)]


class HostQuery(_Upload):
    def __init__(self, start: Start, gallery: Gallery, ask: Callable[[Audio], Result]) -> None:
        super().__init__(start)
        self._gallery, self._ask = gallery, ask
        self._count_at_s = QUERY_SPEECH_S

    def _take(self, piece: bytes) -> None:
        super()._take(piece)
        if self._seconds >= self._count_at_s:
            missing_s = QUERY_SPEECH_S - self._gallery.speech_seconds(self._recordings()[0])
            self._closed = missing_s <= 0 or self._seconds >= MAX_AUDIO_S
            self._count_at_s = min(self._seconds + max(missing_s, self._seconds / 10), MAX_AUDIO_S)

    def outcome(self) -> Utterance:
        self._closed = True
        recordings = self._recordings()
        return Utterance(0.0, self._seconds, self._ask(recordings[0]) if recordings else Result("no_speech"))


class HostEnrolment(_Upload):
    def __init__(self, start: Start, commit: Commit) -> None:
        super().__init__(start)
        self._commit = commit

    def _take(self, piece: bytes) -> None:
        if not piece:
            self._pcm.append(bytearray())
            self._decoder = Decoder(self._start.source, self._start.rate)
        super()._take(piece)
        if self._seconds > MAX_AUDIO_S + 1 or len(self._pcm) > MAX_RECORDINGS:  # A second for rounding.
            raise AudioError(f"one enrolment takes at most {MAX_AUDIO_S} s in {MAX_RECORDINGS} recordings")

    def outcome(self) -> Outcome | float:
        self._closed = True
        if not self._seconds:
            raise TooLittleSpeechError("no audio was sent")
        return self._commit.outcome(self._recordings, 0.0)


class _Hearing(Job):
    def __init__(self, microphone: Input) -> None:
        self._microphone: Input | None = microphone

    def tick(self) -> None:
        if self._microphone and not self._hear(self._microphone.read()):
            self.close()

    def close(self) -> None:
        microphone, self._microphone = self._microphone, None
        if microphone:
            microphone.close()

    def _hear(self, chunk: NDArray[Any]) -> bool:
        """Take a chunk, and say whether more is wanted."""
        raise NotImplementedError


class Subscription(_Hearing):
    """Each outcome is the next utterance."""

    def __init__(self, microphone: Input, listener: Listener) -> None:
        super().__init__(microphone)
        self._listener = listener
        self._heard: deque[Utterance] = deque(maxlen=_WAITING_RESULTS)

    def _hear(self, chunk: NDArray[Any]) -> bool:
        self._heard += self._listener.feed(chunk)
        return True

    def outcome(self) -> Outcome | float:
        return self._heard.popleft() if self._heard else self._listener.segmenter.open_s


class MicrophoneQuery(_Hearing):
    """The outcome is the first utterance that is long enough to score."""

    def __init__(self, microphone: Input, listener: Listener) -> None:
        super().__init__(microphone)
        self._listener = listener
        self._best = Utterance(0.0, 0.0, Result("no_speech"))

    def _hear(self, chunk: NDArray[Any]) -> bool:
        for utterance in self._listener.feed(chunk):
            self._best = utterance
            if utterance.result.status != "too_short":
                return False
        stream = self._listener.segmenter
        return stream.seconds < (2 * PATIENCE_S if stream.open_s else PATIENCE_S)

    def outcome(self) -> Outcome | float:
        return self._listener.segmenter.open_s if self._microphone else self._best


class MicrophoneEnrolment(_Hearing):
    """Nothing is stored until the host asks for the outcome, so a host that has gone enrols nobody."""

    def __init__(self, microphone: Input, recorder: Recorder, commit: Commit) -> None:
        super().__init__(microphone)
        self._recorder, self._commit = recorder, commit

    def _hear(self, chunk: NDArray[Any]) -> bool:
        self._recorder.feed(chunk)
        return not self._recorder.done

    def outcome(self) -> Outcome | float:
        if self._microphone:
            return self._recorder.speech_s
        return self._commit.outcome(lambda: [self._recorder.audio()], self._recorder.speech_s)
