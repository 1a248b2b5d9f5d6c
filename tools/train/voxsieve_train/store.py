"""A corpus decoded once onto disk, so that training can pass over it often without holding it in memory."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from voxsieve.arrays import Floats
from voxsieve.audio.samples import HOP, RATE, full_scale, to_mono
from voxsieve.errors import AudioError
from voxsieve.frontend.features import front_end
from voxsieve.settings import FrontEndSettings
from voxsieve_train.batch import skipping_bad
from voxsieve_train.corpus import CorpusError, Recording

_MARGIN = RATE // 10  # Samples kept on either side of the speech.


@dataclass(frozen=True)
class Voice:
    """One speaker's recordings, end to end, as 16-bit samples in a file."""

    path: Path
    start: int
    length: int
    speaker: str = ""
    weight: float = 1.0  # How often training draws it, beside others of its length.

    @property
    def collection(self) -> str:
        """Speakers whose names differ only in a final number are taken to come from one source."""
        return self.speaker.rstrip("0123456789")

    def samples(self, start: int = 0, length: int | None = None) -> Floats:
        """`length` samples from `start` on, going round to the beginning where they run out."""
        length = self.length if length is None else length
        parts = []
        while length > 0:
            count = min(length, self.length - start)
            parts.append(np.fromfile(self.path, np.int16, count, offset=2 * (self.start + start)))
            start, length = 0, length - count
        return full_scale(np.concatenate(parts))


def _speech(recording: Recording) -> NDArray[np.int16]:
    audio = recording.read()
    samples = to_mono(audio)
    speech = front_end(FrontEndSettings()).log_powers(samples)[1].frames
    if not len(speech):
        raise AudioError(f"{audio.label} holds no speech")
    samples = samples[max(0, speech[0] * HOP - _MARGIN) : speech[-1] * HOP + _MARGIN]
    gain = min(0.08 / samples.std(), 0.99 / np.abs(samples).max())
    return np.rint(samples * (gain * 32768)).astype(np.int16)


def decode(recordings: Sequence[Recording], folder: Path, jobs: int = -1) -> list[Voice]:
    """The voices of a corpus sorted by speaker. A corpus that `folder` already holds is not decoded again."""
    digest = sha256()
    for recording in recordings:
        changed = recording.path.stat().st_mtime_ns if recording.path.exists() else None
        digest.update(repr((recording, changed)).encode())
    path = folder / f"{digest.hexdigest()[:16]}.pcm"
    index = path.with_suffix(".json")
    if not index.exists():
        lengths: dict[str, int] = {}
        with path.open("wb") as file:
            for recording, samples in skipping_bad(_speech, recordings, "recordings", jobs):
                file.write(samples.tobytes())
                lengths[recording.speaker] = lengths.get(recording.speaker, 0) + len(samples)
        if not lengths:
            raise CorpusError("no recording of the corpus could be used")
        partial = index.with_suffix(".part")
        partial.write_text(json.dumps(lengths))
        partial.replace(index)
    sizes = json.loads(index.read_text())
    ends = np.cumsum(list(sizes.values())).tolist()
    return [
        Voice(path, end - size, size, name) for end, (name, size) in zip(ends, sizes.items(), strict=True)
    ]
