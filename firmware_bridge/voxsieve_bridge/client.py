"""The host's client: a board's gallery, reached over a serial line."""

from __future__ import annotations

import math
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Self, cast

from voxsieve.errors import OptionError
from voxsieve.live.utterance import Utterance
from voxsieve.names import checked
from voxsieve.results import Enrolment, Result
from voxsieve_bridge import payloads
from voxsieve_bridge.errors import LinkError, NoJobError, ProtocolError
from voxsieve_bridge.link import Link, Transport
from voxsieve_bridge.payloads import FORCE, MEMBERS_ONLY, REPLACE, Answer, BoardInfo, Start
from voxsieve_bridge.port import Port
from voxsieve_bridge.protocol import (
    CODECS,
    CONFIRMABLE,
    DEFAULT_BAUD,
    DEFAULT_CODEC,
    DEFAULT_TIMEOUT_S,
    LONG_FORM,
    Command,
    Source,
    Status,
)

if TYPE_CHECKING:
    from voxsieve.audio.sources import Source as Clip
    from voxsieve_bridge.upload import Upload

_HOLD_MS = 500
_TICK_S = 0.02


class Client:
    """Asks a board that runs `voxsieve-bridge serve`. The methods mirror those of `Gallery`.

    Where no audio is given, the board records from its own microphone. `port` is a serial port's name,
    or any `Transport`. `timeout_s` is how long the board may stay silent, unplugged or busy.
    `progress` is called with a line of text while audio is sent or recorded. Use a client from one thread
    at a time.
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
        self._given: deque[tuple[Result, int]] = deque(maxlen=CONFIRMABLE)  # With the requests' numbers.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.link.transport.close()

    def info(self) -> BoardInfo:
        return BoardInfo.unpack(self.link.ask(Command.INFO, LONG_FORM).payload)

    def names(self) -> list[str]:
        """The enrolled names, in the order of their code points."""
        names: list[str] = []
        after = b""
        # Release 0.1.0 refreshes its list only for an empty request, so the first page is a short one.
        while page := payloads.unpack_items(self.link.ask(Command.LIST, after and after + LONG_FORM).payload):
            if page[-1] <= after:
                raise ProtocolError("the board's list of names does not advance")
            names += map(payloads.text, page)
            after = page[-1]
        return names

    def identify(
        self, audio: Clip | None = None, *, members_only: bool = False, channel: int | None = None
    ) -> Result:
        return self._query(Command.IDENTIFY, "", audio, members_only, channel)

    def verify(
        self, name: str, audio: Clip | None = None, *, members_only: bool = False, channel: int | None = None
    ) -> Result:
        return self._query(Command.VERIFY, checked(name), audio, members_only, channel)

    def enroll(
        self,
        name: str,
        recordings: Clip | Iterable[Clip] | None = None,
        *,
        replace: bool = False,
        force: bool = False,
        channel: int | None = None,
    ) -> Enrolment:
        """Add to the speaker `name`, or start them over. It is done once or not at all."""
        name, upload = checked(name), _upload(recordings, channel, whole=True)
        with self._job():
            self._deliver(Command.ENROLL, name, upload, REPLACE * bool(replace) | FORCE * bool(force))
            try:
                return payloads.unpack_enrolment(self._outcome()[0])
            except (NoJobError, LinkError) as error:
                doubt = f"{name} may or may not have been enrolled, so list the speakers first"
                raise type(error)(f"{error}; {doubt}") from None

    def remove(self, name: str) -> None:
        self.link.ask(Command.REMOVE, checked(name).encode())

    def confirm(self, result: Result | None, name: str) -> None:
        """Learn that `name` spoke in one of this client's latest results. None is the board's last query."""
        sequence = 0 if result is None else next((n for given, n in self._given if given is result), None)
        if sequence is None:
            raise OptionError(f"only the last {CONFIRMABLE} results of this client can be confirmed")
        self.link.ask(Command.CONFIRM, payloads.SEQUENCE.pack(sequence) + checked(name).encode())

    def undo(self, name: str) -> None:
        """Take back the speaker's last enrolment or confirmation."""
        self.link.ask(Command.UNDO, checked(name).encode())

    def rename(self, old: str, new: str) -> None:
        self.link.ask(Command.RENAME, payloads.pack_rename(checked(old), checked(new)))

    def listen(self, *, members_only: bool = False) -> Generator[Utterance, None, None]:
        """Each utterance that the board's microphone hears. It subscribes again if the board forgets."""
        with self._job():
            while True:
                self.link.ask(Command.SUBSCRIBE, bytes([MEMBERS_ONLY] if members_only else []))
                with suppress(NoJobError):
                    while True:
                        yield self._utterance(quietly=True)

    def _query(
        self, command: Command, name: str, audio: Clip | None, members_only: bool, channel: int | None
    ) -> Result:
        upload = _upload(audio, channel, whole=False)

        def attempt() -> Result:
            self._deliver(command, name, upload, MEMBERS_ONLY * bool(members_only))
            return self._utterance().result

        with self._job():
            try:
                return attempt()
            except NoJobError:  # The board has restarted, and a query can safely be put twice.
                return attempt()

    def _utterance(self, *, quietly: bool = False) -> Utterance:
        answer, sequence = self._outcome(quietly=quietly)
        utterance = payloads.unpack_result(answer)
        self._given.append((utterance.result, sequence))
        return utterance

    @contextmanager
    def _job(self) -> Generator[None, None, None]:
        """Have the board stop recording if the caller walks away."""
        try:
            yield
        except (KeyboardInterrupt, GeneratorExit):
            with suppress(LinkError):
                self.link.tell(Command.CANCEL)
            raise

    def _deliver(self, command: Command, name: str, upload: Upload | None, flags: int) -> None:
        """Start a job, with the board's microphone unless there is audio to send."""
        source, rate = (self._source, upload.rate) if upload else (Source.MICROPHONE, 0)
        self.link.ask(command, Start(source, rate, name, flags).pack())
        if upload:
            self.link.send_audio(upload.pieces(source, self._progress))

    def _outcome(self, *, quietly: bool = False) -> tuple[Answer, int]:
        """The job's outcome, and the sequence number under which it came."""
        reply = self.link.ask(Command.RESULT, payloads.HOLD.pack(0) + LONG_FORM)
        while reply.status == Status.PENDING:
            speech_ms, _ = payloads.split(payloads.NUMBER, reply.payload)
            if not quietly:
                self._progress(
                    f"the board has heard {speech_ms / 1000:.1f} s of speech"
                    if speech_ms
                    else "waiting for the board"
                )
            reply = self.link.ask(
                Command.RESULT, payloads.HOLD.pack(_HOLD_MS) + LONG_FORM, hold_s=_HOLD_MS / 1000
            )
        count, _ = payloads.split(payloads.FIRST_DETAIL, reply.payload)
        details: list[bytes] = []
        while len(details) < count:
            page = self.link.ask(
                Command.DETAILS, payloads.FIRST_DETAIL.pack(len(details)) + LONG_FORM
            ).payload
            if not page:
                raise ProtocolError("the board withholds details that it announced")
            details += payloads.unpack_items(page)
        return Answer(reply.status, reply.payload, tuple(details)), reply.sequence


def _upload(clips: Clip | Iterable[Clip] | None, channel: int | None, *, whole: bool) -> Upload | None:
    if clips is None:
        if channel is not None:
            raise OptionError("the channel of the board's microphone is chosen by `voxsieve-bridge serve`")
        return None
    from voxsieve.audio.sources import as_audio, each_audio
    from voxsieve_bridge.upload import Upload

    return Upload(
        each_audio(clips, channel) if whole else [as_audio(cast("Clip", clips), channel)], whole=whole
    )
