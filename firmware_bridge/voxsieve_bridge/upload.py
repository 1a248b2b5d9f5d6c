"""The host's recordings, made ready for the line. Only requests that carry audio load this, and NumPy."""

from collections.abc import Callable, Iterable, Iterator

from voxsieve.arrays import Floats
from voxsieve.audio.samples import RATE, Audio, to_mono
from voxsieve.errors import AudioError, TooLittleSpeechError
from voxsieve_bridge.codec import encode
from voxsieve_bridge.protocol import MAX_AUDIO_BYTES, MAX_AUDIO_S, MAX_RECORDINGS, Source


class Upload:
    """Whatever is wrong with the recordings is raised here, before anything is sent."""

    rate = RATE

    def __init__(self, clips: Iterable[Audio], *, whole: bool) -> None:
        """`whole` says that the board must take all of it, as in an enrolment."""
        self._recordings: list[Floats] = []
        for clip in clips:
            self._recordings.append(to_mono(clip))
            seconds = sum(map(len, self._recordings)) / self.rate
            if whole and (seconds > MAX_AUDIO_S or len(self._recordings) > MAX_RECORDINGS):
                raise AudioError(
                    f"the link takes {MAX_AUDIO_S} s in {MAX_RECORDINGS} recordings at a time; "
                    "send fewer, and enrol the name again to add the rest"
                )
        if not self._recordings:
            raise TooLittleSpeechError("an enrolment needs at least one recording")

    def pieces(self, source: Source, progress: Callable[[str], None]) -> Iterator[bytes]:
        """They are encoded as they are needed, so a long query costs no more than what is sent of it."""
        sent = 0
        for number, samples in enumerate(self._recordings, 1):
            if number > 1:
                yield b""
            for part in encode(samples, source):
                for at in range(0, len(part), MAX_AUDIO_BYTES):
                    progress(
                        f"sending recording {number} of {len(self._recordings)}: {(sent + at) // 1000} kB"
                    )
                    yield part[at : at + MAX_AUDIO_BYTES]
                sent += len(part)
