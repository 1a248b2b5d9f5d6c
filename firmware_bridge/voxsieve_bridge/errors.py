"""The link's errors, and how an error crosses the line as a status and a message."""

from voxsieve.errors import (
    AnotherPersonError,
    AudioError,
    BadNameError,
    EmptyGalleryError,
    ImpossibleChangeError,
    TooLittleSpeechError,
    UnknownSpeakerError,
    VoxsieveError,
)
from voxsieve.live.utterance import MicrophoneError
from voxsieve_bridge.protocol import Reply, Status


class LinkError(VoxsieveError):
    """The serial port cannot be opened, or has gone away."""


class PortLostError(LinkError):
    """The port was open, and has gone away. It may come back."""


class BoardTimeoutError(LinkError):
    """The board did not answer."""


class BoardError(VoxsieveError):
    """The board could not do what was asked."""


class ProtocolError(BoardError):
    """An intact frame holds something that the protocol does not allow."""


class VersionError(ProtocolError):
    """The two ends speak different versions of the protocol."""


class ChangesRefusedError(BoardError):
    """The service was started without `--allow-changes`."""


class BoardBusyError(BoardError):
    """Another process on the board holds the gallery. Nothing was done."""


class NoJobError(BoardError):
    """The board has no job in hand: it has restarted, or the host was silent for too long."""


_ERRORS: dict[int, type[VoxsieveError]] = {  # Subclasses come before their parents.
    Status.BAD_VERSION: VersionError,
    Status.BAD_REQUEST: ProtocolError,
    Status.NOT_ALLOWED: ChangesRefusedError,
    Status.NO_JOB: NoJobError,
    Status.BUSY: BoardBusyError,
    Status.BAD_NAME: BadNameError,
    Status.NO_SUCH_SPEAKER: UnknownSpeakerError,
    Status.EMPTY_GALLERY: EmptyGalleryError,
    Status.TOO_LITTLE_SPEECH: TooLittleSpeechError,
    Status.NO_MICROPHONE: MicrophoneError,
    Status.IMPOSSIBLE: ImpossibleChangeError,
    Status.ANOTHER_PERSON: AnotherPersonError,
    Status.BAD_AUDIO: AudioError,
}


def status_of(error: Exception) -> int:
    """The status under which the board reports `error`."""
    return next((status for status, kind in _ERRORS.items() if isinstance(error, kind)), Status.BOARD_FAULT)


def public_message(error: Exception) -> str:
    """What a host may be told. The board's own faults name its files, and are only for its log."""
    if status_of(error) == Status.BOARD_FAULT:
        return "see the board's log; it could not use its gallery or its query options"
    return str(error)


def error_of(reply: Reply) -> VoxsieveError:
    """The error that a failed reply stands for: the one that a local `Gallery` would have raised."""
    return _ERRORS.get(reply.status, BoardError)(reply.payload.decode(errors="replace"))
