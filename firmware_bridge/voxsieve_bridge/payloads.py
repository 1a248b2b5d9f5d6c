"""The layout of each payload, with its writer and its reader side by side."""

import struct
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self, cast

from voxsieve.errors import BadNameError
from voxsieve.live.utterance import Utterance
from voxsieve.results import Candidate, Enrolment, Reason, Result
from voxsieve.results import Status as ResultStatus
from voxsieve_bridge.errors import ProtocolError
from voxsieve_bridge.protocol import (
    CUT_MARK,
    MAX_RENAME_BYTES,
    MAX_REPLY_BYTES,
    SHORT_REPLY_BYTES,
    Source,
    Status,
)

NUMBER = struct.Struct("<I")  # A piece's number in AUDIO and GAP; milliseconds of speech in PENDING.
HOLD = struct.Struct("<H")
FIRST_DETAIL = struct.Struct("<B")
SEQUENCE = struct.Struct("<H")  # Of the RESULT request whose answer is confirmed.
REPLACE, FORCE, MEMBERS_ONLY = 1, 2, 4  # The flags of a job.
_LENGTH = struct.Struct("<B")
_IDS = struct.Struct("<II")
_HAS_IDS = 4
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


def pack_message(message: str, limit: int = MAX_REPLY_BYTES - 1) -> bytes:
    """`message` in UTF-8, cut between two characters if it would not fit in a reply or an item."""
    return message.encode(errors="replace")[:limit].decode(errors="ignore").encode()


def pack_short_message(message: str) -> bytes:
    """`message` if it fits a short reply; otherwise its first words, and a mark."""
    if len(whole := pack_message(message)) <= SHORT_REPLY_BYTES:
        return whole
    start = pack_message(message, SHORT_REPLY_BYTES - len(CUT_MARK))
    return (start.partition(b"; ")[0] if b"; " in start else start.rsplit(b" ", 1)[0]) + CUT_MARK


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000) % 2**32


def pack_items(items: Iterable[bytes], long: bool) -> bytes:
    """As many of `items` as fit in a long or a short reply, but at least one. Each follows its length."""
    page = b""
    for item in items:
        if page and len(page) + 1 + len(item) > (MAX_REPLY_BYTES if long else SHORT_REPLY_BYTES):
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


def pack_rename(old: str, new: str) -> bytes:
    names = old.encode() + new.encode()
    if len(names) > MAX_RENAME_BYTES:
        raise BadNameError(
            f"the link takes two names of {MAX_RENAME_BYTES} bytes together; go by a short one"
        )
    return _LENGTH.pack(len(old.encode())) + names


def unpack_rename(payload: bytes) -> tuple[str, str]:
    length, names = split(_LENGTH, payload)
    return text(names[:length]), text(names[length:])


def checked_flags(flags: int, known: int) -> int:
    if flags & ~known:
        raise ProtocolError(f"flags {flags} are not known")
    return flags


@dataclass(frozen=True)
class Start:
    """The request that starts an IDENTIFY, VERIFY or ENROLL job."""

    source: Source
    rate: int = 0  # Hz, for audio from the host.
    name: str = ""
    flags: int = 0

    def pack(self) -> bytes:
        return _START.pack(self.source, self.flags, self.rate) + self.name.encode()

    @classmethod
    def unpack(cls, payload: bytes, known_flags: int) -> Self:
        source, flags, rate, name = split(_START, payload)
        if source > max(Source):
            raise ProtocolError(f"source {source} is not known")
        return cls(Source(source), rate, text(name), checked_flags(flags, known_flags))


@dataclass(frozen=True)
class BoardInfo:
    """What a board says about itself."""

    speakers: int
    allow_changes: bool
    microphone: bool  # Whether the board has the input device that it would record from.
    version: str  # Of voxsieve on the board.
    model_id: str | None = None  # These two are as in `Gallery.info`. Release 0.1.0 sends neither.
    digest: str | None = None

    def pack(self) -> bytes:
        flags, ids = self.allow_changes | self.microphone << 1, b""
        if self.model_id and self.digest:
            flags, ids = flags | _HAS_IDS, _IDS.pack(int(self.model_id, 16), int(self.digest, 16))
        return _INFO.pack(flags, self.speakers) + ids + self.version.encode()

    @classmethod
    def unpack(cls, payload: bytes) -> Self:
        flags, speakers, rest = split(_INFO, payload)
        *ids, version = split(_IDS, rest) if flags & _HAS_IDS else [rest]
        return cls(
            speakers, bool(flags & 1), bool(flags & 2), text(version), *(f"{each:08x}" for each in ids)
        )


@dataclass(frozen=True)
class Answer:
    """A reply's status and payload, and the items that DETAILS gives after it.

    The payload of a job's outcome opens with the number of those items.
    """

    status: int = Status.OK
    payload: bytes = b""
    details: tuple[bytes, ...] = ()


def pack_result(utterance: Utterance, long: bool) -> Answer:
    """Only a match carries a name and a confidence, so that a careless host greets no stranger.

    In the long form, a reason stands in the name's place.
    """
    result, start_s, end_s = utterance.result, utterance.start_s, utterance.end_s
    details = tuple(_CANDIDATE.pack(c.score, c.confidence) + c.name.encode() for c in result.candidates)
    percent = round(100 * result.candidates[0].confidence) if result else 0
    fields = _RESULT.pack(len(details), percent, *map(milliseconds, (result.speech_s, start_s, end_s)))
    status = next(code for code, word in _RESULT_STATUSES.items() if word == result.status)
    return Answer(status, fields + (result.name or (result.reason if long else None) or "").encode(), details)


def unpack_result(answer: Answer) -> Utterance:
    if answer.status not in _RESULT_STATUSES:
        raise ProtocolError(f"status {answer.status} is not that of a result")
    _, _, speech_ms, start_ms, end_ms, word = split(_RESULT, answer.payload)
    fields = (split(_CANDIDATE, item) for item in answer.details)
    candidates = tuple(Candidate(text(who), score, confidence) for score, confidence, who in fields)
    result = Result(_RESULT_STATUSES[answer.status], None, candidates, speech_ms / 1000)
    if word:
        result = (
            replace(result, name=text(word)) if result else replace(result, reason=cast(Reason, text(word)))
        )
    return Utterance(start_ms / 1000, end_ms / 1000, result)


def pack_enrolment(enrolment: Enrolment) -> Answer:
    details = tuple(map(pack_message, enrolment.warnings))
    durations = map(milliseconds, (enrolment.speech_s, enrolment.added_s))
    fields = _ENROLMENT.pack(len(details), enrolment.more_would_help, *durations)
    return Answer(Status.OK, fields + enrolment.name.encode(), details)


def unpack_enrolment(answer: Answer) -> Enrolment:
    _, more_would_help, speech_ms, added_ms, name = split(_ENROLMENT, answer.payload)
    warnings = tuple(map(text, answer.details))
    return Enrolment(text(name), added_ms / 1000, speech_ms / 1000, bool(more_would_help), warnings)
