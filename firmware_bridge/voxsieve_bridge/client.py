"""The host's client: a board's gallery, reached over a serial line."""

import math
import os
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import contextmanager, suppress
from typing import Self

from voxsieve.names import checked

from voxsieve.audio import RATE, Audio, as_audio, to_mono
from voxsieve.audio import Source as Clip
from voxsieve.errors import AudioError, OptionError, TooLittleSpeechError
from voxsieve.live import Utterance
from voxsieve.results import Enrolment, Result
from voxsieve_bridge import payloads
from voxsieve_bridge.codec import encode
from voxsieve_bridge.errors import LinkError, NoJobError, ProtocolError
from voxsieve_bridge.link import Link, Transport
from voxsieve_bridge.payloads import Answer, BoardInfo, Start
from voxsieve_bridge.port import Port
from voxsieve_bridge.protocol import (
    CODECS,
    DEFAULT_BAUD,
    DEFAULT_CODEC,
    DEFAULT_TIMEOUT_S,
    MAX_AUDIO_BYTES,
    MAX_AUDIO_S,
    MAX_RECORDINGS,
    Command,
    Source,
    Status,
)

_HOLD_MS = 500
_TICK_S = 0.02


class Client:
    """Asks a board that runs `voxsieve-bridge serve`. The methods mirror those of `Gallery`.

    Where no audio is given, the board records from its own microphone. `port` is a serial port's name,
    or any `Transport`. `timeout_s` is how long the board may stay silent. `progress` is called with a
    line of text while audio is sent or recorded. Use a client from one thread at a time.
    """

    def __init__(
        self,
        port: str | os.PathLike[str] | Transport,
        *,
        baud: int = DEFAULT_BAUD,
        codec: str = DEFAULT_CODEC,
        timeout_s: float = DEFAULT_TIMEOUT_S,
        progress: Callable[[str], None] = lambda line: None,
    ) -> None:
        if codec not in CODECS:
            raise OptionError(f"the codec must be one of {', '.join(CODECS)}, not {codec!r}")
        if not 0 < timeout_s < math.inf:
            raise OptionError(f"the time-out must be a positive number of seconds, not {timeout_s}")
        if isinstance(port, str | os.PathLike):
            port = Port(os.fspath(port), baud, tick_s=_TICK_S)
        self.link = Link(port, baud=baud, timeout_s=timeout_s)
        self._source = CODECS[codec]
        self._progress = progress

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.link.transport.close()

    def info(self) -> BoardInfo:
        return BoardInfo.unpack(self.link.ask(Command.INFO).payload)

    def names(self) -> list[str]:
        """The enrolled names, in the order of their code points."""
        names: list[str] = []
        after = b""
        while page := payloads.unpack_items(self.link.ask(Command.LIST, after).payload):
            if page[-1] <= after:
                raise ProtocolError("the board's list of names does not advance")
            names += map(payloads.text, page)
            after = page[-1]
        return names

    def identify(self, audio: Clip | None = None) -> Result:
        return self._query(Command.IDENTIFY, "", audio)

    def verify(self, name: str, audio: Clip | None = None) -> Result:
        return self._query(Command.VERIFY, checked(name), audio)

    def enroll(
        self, name: str, recordings: Clip | Iterable[Clip] | None = None, *, replace: bool = False
    ) -> Enrolment:
        """Add to the speaker `name`, or start them over. It is done once or not at all."""
        name = checked(name)
        if recordings is None:
            start, pieces = Start(Source.MICROPHONE, 0, name, replace), []
        else:
            clips = [recordings] if isinstance(recordings, Audio | str | os.PathLike) else list(recordings)
            start, pieces = Start(self._source, RATE, name, replace), self._enrolment_pieces(clips)
        with self._job():
            self._deliver(Command.ENROLL, start, pieces)
            try:
                return payloads.unpack_enrolment(self._outcome())
            except (NoJobError, LinkError) as error:
                doubt = f"{name} may or may not have been enrolled, so list the speakers first"
                raise type(error)(f"{error}; {doubt}") from None

    def remove(self, name: str) -> None:
        self.link.ask(Command.REMOVE, checked(name).encode())

    def listen(self) -> Generator[Utterance, None, None]:
        """Each utterance that the board's microphone hears. It subscribes again if the board forgets."""
        with self._job():
            while True:
                self.link.ask(Command.SUBSCRIBE)
                with suppress(NoJobError):
                    while True:
                        yield Utterance(*payloads.unpack_result(self._outcome(quietly=True)))

    def _query(self, command: Command, name: str, audio: Clip | None) -> Result:
        if audio is None:
            start, pieces = Start(Source.MICROPHONE, 0, name), []
        else:
            samples = to_mono(as_audio(audio))[: MAX_AUDIO_S * RATE]
            start, pieces = Start(self._source, RATE, name), _pieces(encode(samples, self._source))

        def attempt() -> Result:
            self._deliver(command, start, pieces)
            return payloads.unpack_result(self._outcome())[2]

        with self._job():
            try:
                return attempt()
            except NoJobError:  # The board has restarted, and a query can safely be put twice.
                return attempt()

    def _enrolment_pieces(self, clips: Sequence[Clip]) -> list[bytes]:
        if not clips:
            raise TooLittleSpeechError("there is no recording to enrol")
        pieces: list[bytes] = []
        length = 0
        for clip in clips:
            samples = to_mono(as_audio(clip))
            length += len(samples)
            if length > MAX_AUDIO_S * RATE or len(clips) > MAX_RECORDINGS:
                raise AudioError(
                    f"the link takes {MAX_AUDIO_S} s in {MAX_RECORDINGS} recordings at a time; "
                    "send fewer, and enrol the name again to add the rest"
                )
            pieces += [*_pieces(encode(samples, self._source)), b""]
        return pieces[:-1]

    @contextmanager
    def _job(self) -> Generator[None, None, None]:
        """Have the board stop recording if the caller walks away."""
        try:
            yield
        except (KeyboardInterrupt, GeneratorExit):
            with suppress(LinkError):
                self.link.tell(Command.CANCEL)
            raise

    def _deliver(self, command: Command, start: Start, pieces: Sequence[bytes]) -> None:
        self.link.ask(command, start.pack())
        self.link.send_audio(pieces, lambda share: self._progress(f"sending: {share:.0%}"))

    def _outcome(self, *, quietly: bool = False) -> Answer:
        reply = self.link.ask(Command.RESULT, payloads.HOLD.pack(0))
        while reply.status == Status.PENDING:
            speech_ms, _ = payloads.split(payloads.NUMBER, reply.payload)
            if not quietly:
                self._progress(
                    f"the board has heard {speech_ms / 1000:.1f} s of speech"
                    if speech_ms
                    else "waiting for the board"
                )
            reply = self.link.ask(Command.RESULT, payloads.HOLD.pack(_HOLD_MS), hold_s=_HOLD_MS / 1000)
        count, _ = payloads.split(payloads.FIRST_DETAIL, reply.payload)
        details: list[bytes] = []
        while len(details) < count:
            page = self.link.ask(Command.DETAILS, payloads.FIRST_DETAIL.pack(len(details))).payload
            if not page:
                raise ProtocolError("the board withholds details that it announced")
            details += payloads.unpack_items(page)
        return Answer(reply.status, reply.payload, tuple(details))


def _pieces(data: bytes) -> list[bytes]:
    return [data[at : at + MAX_AUDIO_BYTES] for at in range(0, len(data), MAX_AUDIO_BYTES)]
