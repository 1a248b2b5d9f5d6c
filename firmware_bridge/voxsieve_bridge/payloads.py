"""The layout of each payload, with its writer and its reader side by side."""

import struct
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

from voxsieve.results import Candidate, Enrolment, Result
from voxsieve.results import Status as ResultStatus
from voxsieve_bridge.errors import ProtocolError
from voxsieve_bridge.protocol import MAX_REPLY_BYTES, Source, Status

NUMBER = struct.Struct("<I")  # A piece's number in AUDIO and GAP; milliseconds of speech in PENDING.
HOLD = struct.Struct("<H")
FIRST_DETAIL = struct.Struct("<B")
_START = struct.Struct("<BBH")
_INFO = struct.Struct("<BI")
_RESULT = struct.Struct("<BBIII")
_ENROLMENT = struct.Struct("<BBII")
_CANDIDATE = struct.Struct("<ff")
_RESULT_STATUSES: dict[int, ResultStatus] = {
    Status.OK: "match",
    Status.UNKNOWN: "unknown",
    Status.NO_SPEECH: "no_speech",
    Status.TOO_SHORT: "too_short",
}


def split(layout: struct.Struct, payload: bytes) -> tuple[Any, ...]:
    """The fields of `layout`, followed by the rest of the payload."""
    if len(payload) < layout.size:
        raise ProtocolError(f"a payload has {len(payload)} bytes where at least {layout.size} are needed")
    return (*layout.unpack_from(payload), payload[layout.size :])


def text(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise ProtocolError("text must be UTF-8") from None


def pack_message(message: str) -> bytes:
    """`message` in UTF-8, cut between two characters if it would not fit in a reply or an item."""
    return message.encode(errors="replace")[: MAX_REPLY_BYTES - 1].decode(errors="ignore").encode()


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000) % 2**32


def pack_items(items: Iterable[bytes]) -> bytes:
    """As many of `items` as fit in a reply, each after a byte that gives its length."""
    page = b""
    for item in items:
        if len(page) + 1 + len(item) > MAX_REPLY_BYTES:
            break
        page += bytes([len(item)]) + item
    return page


def unpack_items(page: bytes) -> list[bytes]:
    items = []
    while page:
        end = 1 + page[0]
        if end > len(page):
            raise ProtocolError("an item runs past the end of its reply")
        items.append(page[1:end])
        page = page[end:]
    return items


@dataclass(frozen=True)
class Start:
    """The request that starts an IDENTIFY, VERIFY or ENROLL job."""

    source: Source
    rate: int = 0  # Hz, for audio from the host.
    name: str = ""
    replace: bool = False

    def pack(self) -> bytes:
        return _START.pack(self.source, self.replace, self.rate) + self.name.encode()

    @classmethod
    def unpack(cls, payload: bytes) -> Self:
        source, flags, rate, name = split(_START, payload)
        if source > max(Source) or flags > 1:
            raise ProtocolError(f"source {source} with flags {flags} is not known")
        return cls(Source(source), rate, text(name), bool(flags))


@dataclass(frozen=True)
class BoardInfo:
    """What a board says about itself."""

    speakers: int
    allow_changes: bool
    microphone: bool  # Whether the board has the input device that it would record from.
    version: str  # Of voxsieve on the board.

    def pack(self) -> bytes:
        return _INFO.pack(self.allow_changes | self.microphone << 1, self.speakers) + self.version.encode()

    @classmethod
    def unpack(cls, payload: bytes) -> Self:
        flags, speakers, version = split(_INFO, payload)
        return cls(speakers, bool(flags & 1), bool(flags & 2), text(version))


@dataclass(frozen=True)
class Answer:
    """A reply's status and payload, and the items that DETAILS gives after it.

    The payload of a job's outcome opens with the number of those items.
    """

    status: int = Status.OK
    payload: bytes = b""
    details: tuple[bytes, ...] = ()


def pack_result(result: Result, start_s: float, end_s: float) -> Answer:
    """Only a match carries a name and a confidence, so that a careless host greets no stranger."""
    details = tuple(_CANDIDATE.pack(c.score, c.confidence) + c.name.encode() for c in result.candidates)
    percent = round(100 * result.candidates[0].confidence) if result else 0
    fields = _RESULT.pack(len(details), percent, *map(milliseconds, (result.speech_s, start_s, end_s)))
    status = next(code for code, word in _RESULT_STATUSES.items() if word == result.status)
    return Answer(status, fields + (result.name or "").encode(), details)


def unpack_result(answer: Answer) -> tuple[float, float, Result]:
    """The start and the end of the speech in seconds, and the result."""
    if answer.status not in _RESULT_STATUSES:
        raise ProtocolError(f"status {answer.status} is not that of a result")
    _, _, speech_ms, start_ms, end_ms, name = split(_RESULT, answer.payload)
    fields = (split(_CANDIDATE, item) for item in answer.details)
    candidates = tuple(Candidate(text(who), score, confidence) for score, confidence, who in fields)
    result = Result(_RESULT_STATUSES[answer.status], None, candidates, speech_ms / 1000)
    return start_ms / 1000, end_ms / 1000, replace(result, name=text(name)) if result else result


def pack_enrolment(enrolment: Enrolment) -> Answer:
    details = tuple(map(pack_message, enrolment.warnings))
    durations = map(milliseconds, (enrolment.speech_s, enrolment.added_s))
    fields = _ENROLMENT.pack(len(details), enrolment.more_would_help, *durations)
    return Answer(Status.OK, fields + enrolment.name.encode(), details)


def unpack_enrolment(answer: Answer) -> Enrolment:
    _, more_would_help, speech_ms, added_ms, name = split(_ENROLMENT, answer.payload)
    warnings = tuple(map(text, answer.details))
    return Enrolment(text(name), added_ms / 1000, speech_ms / 1000, bool(more_would_help), warnings)
