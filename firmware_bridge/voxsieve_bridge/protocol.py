"""The protocol's numbers, and the headers of requests and replies."""

import struct
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

VERSION = 1
DEFAULT_BAUD = 115200
DEFAULT_TIMEOUT_S = 5.0
MAX_AUDIO_BYTES = 240  # In one AUDIO request.
MAX_REPLY_BYTES = 160  # Of payload: less than a frame could carry, to spare a microcontroller's RAM.
SHORT_REPLY_BYTES = 51  # Of payload. Its frame fits the 63 bytes that an AVR Arduino's UART buffers.
SHORT_FRAME_BYTES = 63
MAX_RENAME_BYTES = 224  # Of the two names together.
LONG_FORM = b"\x01"  # Ends a request that asks for full pages, or for fields that were added later.
CUT_MARK = b"..."  # Ends an error's message if MESSAGE has more of it.
MAX_AUDIO_S = 300  # From the host, in one job.
MAX_RECORDINGS = 255  # In one job.
CONFIRMABLE = 8  # The latest results that the board keeps for CONFIRM.
MAX_HOLD_MS = 1000
JOB_LIFE_S = 10.0  # A job is forgotten after this long without a request.

_REPLY_BIT = 0x80
_REQUEST_HEADER = struct.Struct("<BBH")
_REPLY_HEADER = struct.Struct("<BBHB")


class Command(IntEnum):
    INFO = 0x01
    LIST = 0x02
    IDENTIFY = 0x03
    VERIFY = 0x04
    ENROLL = 0x05
    REMOVE = 0x06
    CANCEL = 0x07
    SUBSCRIBE = 0x08
    AUDIO = 0x09
    RESULT = 0x0A
    DETAILS = 0x0B
    MESSAGE = 0x0C
    CONFIRM = 0x0D
    UNDO = 0x0E
    RENAME = 0x0F


class Status(IntEnum):
    OK = 0x00
    UNKNOWN = 0x01
    NO_SPEECH = 0x02
    TOO_SHORT = 0x03
    PENDING = 0x04
    ENOUGH = 0x05
    GAP = 0x06
    # From here on, errors. Their payload is a message.
    BAD_VERSION = 0x10
    BAD_REQUEST = 0x11
    NOT_ALLOWED = 0x12
    NO_JOB = 0x13
    BAD_NAME = 0x14
    NO_SUCH_SPEAKER = 0x15
    EMPTY_GALLERY = 0x16
    TOO_LITTLE_SPEECH = 0x17
    BAD_AUDIO = 0x18
    NO_MICROPHONE = 0x19
    BOARD_FAULT = 0x1A
    BUSY = 0x1B
    ANOTHER_PERSON = 0x1C
    IMPOSSIBLE = 0x1D


class Source(IntEnum):
    """Where a job's audio comes from: the board's microphone, or the host in one of five codecs."""

    MICROPHONE = 0
    PCM = 1
    ULAW = 2
    ADPCM = 3
    OPUS = 4
    SHAPED_ADPCM = 5


CODECS = {source.name.lower(): source for source in Source if source != Source.MICROPHONE}
DEFAULT_CODEC = "opus"


@dataclass(frozen=True)
class Request:
    command: int
    sequence: int
    payload: bytes = b""
    version: int = VERSION

    def pack(self) -> bytes:
        return _REQUEST_HEADER.pack(self.version, self.command, self.sequence) + self.payload

    @classmethod
    def unpack(cls, packet: bytes) -> Self | None:
        """None for what is no request, such as a reply that the line has echoed."""
        if len(packet) < _REQUEST_HEADER.size or packet[1] & _REPLY_BIT:
            return None
        version, command, sequence = _REQUEST_HEADER.unpack_from(packet)
        return cls(command, sequence, packet[_REQUEST_HEADER.size :], version)


@dataclass(frozen=True)
class Reply:
    command: int
    sequence: int
    status: int
    payload: bytes = b""
    version: int = VERSION

    @property
    def failed(self) -> bool:
        return self.status >= Status.BAD_VERSION

    def pack(self) -> bytes:
        header = _REPLY_HEADER.pack(self.version, self.command | _REPLY_BIT, self.sequence, self.status)
        return header + self.payload

    @classmethod
    def unpack(cls, packet: bytes) -> Self | None:
        """None for what is no reply."""
        if len(packet) < _REPLY_HEADER.size or not packet[1] & _REPLY_BIT:
            return None
        version, command, sequence, status = _REPLY_HEADER.unpack_from(packet)
        return cls(command ^ _REPLY_BIT, sequence, status, packet[_REPLY_HEADER.size :], version)
