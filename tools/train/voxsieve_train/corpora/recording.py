"""One speaker's recording, in a file or in memory."""

import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from voxsieve.audio.decode import read
from voxsieve.audio.samples import Audio
from voxsieve.audio.sources import at_most
from voxsieve.errors import VoxsieveError

NOBODY = ""  # The speaker of a recording without a label, which only a trial list can use.


class CorpusError(VoxsieveError):
    """A corpus cannot be read, or holds too little for the job."""


def spelled(name: str) -> str:
    """One spelling for a name, whether a file system or an editor composed it or not."""
    return unicodedata.normalize("NFC", name).strip()


@dataclass(frozen=True)
class Recording:
    speaker: str
    path: Path
    start_s: float = 0.0
    end_s: float | None = None
    channel: int | None = None  # None is the first with clear speech.
    key: str = field(default="", repr=False, compare=False)  # What its corpus, and so a trial list, calls it.

    @property
    def label(self) -> str:
        name = str(self.path) if self.channel is None else f"channel {self.channel} of {self.path}"
        if not self.start_s and self.end_s is None:
            return name
        end = "the end" if self.end_s is None else f"{self.end_s:.2f} s"
        return f"{name} from {self.start_s:.2f} s to {end}"

    def read(self, most_s: float | None = None) -> Audio:
        """With `most_s`, a longer file gives only so much of its speech, as it does to a gallery."""
        if most_s is None or self.start_s or self.end_s is not None:
            audio = read(self.path, self.start_s, self.end_s, self.channel)
        else:
            audio = at_most(most_s, self.path, self.channel)
        return Audio(audio.samples, audio.rate, label=self.label)


@dataclass(frozen=True, eq=False)
class Held:
    """Audio in memory, which enrolment and evaluation take in place of a `Recording`."""

    speaker: str
    audio: Audio

    @property
    def label(self) -> str:
        return self.audio.label

    def read(self, most_s: float | None = None) -> Audio:
        return self.audio


Clip: TypeAlias = Recording | Held
