"""What live audio returns and raises. Importing these loads neither NumPy nor numba."""

from dataclasses import dataclass

from voxsieve.errors import AudioError
from voxsieve.results import Result

PATIENCE_S = 10.0  # How long a request to the microphone waits for somebody to speak.


class MicrophoneError(AudioError):
    """There is no such input device, or it has stopped."""


@dataclass(frozen=True)
class Utterance:
    """A stretch of speech in a stream, and who spoke it. It is true only on a match."""

    start_s: float  # From the start of the stream.
    end_s: float
    result: Result

    def __bool__(self) -> bool:
        return bool(self.result)
