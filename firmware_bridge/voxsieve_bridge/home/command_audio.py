"""The audio of one voice command, gathered from Wyoming's chunks."""

from typing import Any

import numpy as np
from wyoming.event import Event

from voxsieve import Audio
from voxsieve.errors import AudioError
from voxsieve_bridge.home.events import EventError

KEPT_BYTES = 2**20  # The speaker is told from these: 33 s of Home Assistant's audio.
MAX_BYTES = 10 * KEPT_BYTES


class CommandAudio:
    def __init__(self) -> None:
        self._pcm = bytearray()
        self._received = 0
        self._form: list[Any] = []  # Rate, width and channels, as the first chunk gave them.
        self._uniform = True

    def add(self, chunk: Event) -> None:
        payload, form = chunk.payload or b"", [chunk.data.get(key) for key in ("rate", "width", "channels")]
        self._received += len(payload)
        if self._received > MAX_BYTES:
            raise EventError(f"one command may have at most {MAX_BYTES} bytes of audio")
        self._form = self._form or form
        self._uniform &= form == self._form
        self._pcm += payload[: KEPT_BYTES - len(self._pcm)]

    def audio(self) -> Audio:
        """A copy of what was kept."""
        if not (self._form and self._uniform and all(type(n) is int and 0 < n < 2**20 for n in self._form)):
            raise AudioError("the command's audio is missing, or has no single rate, width and channel count")
        rate, width, channels = self._form
        if width not in (2, 3, 4):
            raise AudioError(f"samples must have 2, 3 or 4 bytes, not {width}")
        length = len(self._pcm) // (width * channels)
        octets = np.frombuffer(bytes(self._pcm), np.uint8, length * channels * width).reshape(-1, width)
        samples = np.ascontiguousarray(octets[:, -2:]).view("<i2")  # The top 16 bits.
        return Audio(samples.reshape(length, channels), rate, label="the command")
