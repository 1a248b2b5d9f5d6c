"""Input devices, through PortAudio."""

import ctypes
import time
import warnings
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from voxsieve.live.utterance import MicrophoneError

_MOST_CHANNELS = 2  # An I²S microphone fills one of two, and either may be the one.
_PERIOD_S = 0.1  # The device hands over this much at a time, so no result waits longer for its samples.
_PERIODS, _ALSA_PERIODS = 4, 16  # In PortAudio's buffer. Only under ALSA can their number be chosen.
_STALLED_S = 5.0
_LEAST_NAP_S = 0.02  # Between looks at the buffer.
_NAP_SHARE = 0.65  # Of the buffer: the most that may fill during one nap.
_LIST_THEM = "`voxsieve listen --list-devices` shows the input devices"


@dataclass(frozen=True)
class Device:
    number: int
    name: str
    channels: int
    rate: float  # Hz.
    default: bool


def devices() -> list[Device]:
    """The devices that can record."""
    sounddevice = _sounddevice()
    return [_device(found) for found in sounddevice.query_devices() if found["max_input_channels"]]


def find(device: str | None) -> Device:
    """The input device with this number, or with these words in its name. None is the default device."""
    sounddevice = _sounddevice()
    try:
        return _device(
            sounddevice.query_devices(int(device) if device and device.isdecimal() else device, "input")
        )
    except (sounddevice.PortAudioError, ValueError, OverflowError) as error:
        if device is None:
            raise MicrophoneError(f"there is no default microphone; {_LIST_THEM}") from error
        fault = "more than one input device matches" if "Multiple" in str(error) else "no input device is"
        raise MicrophoneError(f"{fault} {device!r}; {_LIST_THEM}") from error


def rescan() -> None:
    """Notice devices that were plugged in after the process started. No microphone may be open."""
    sounddevice = _sounddevice()
    sounddevice._terminate()  # PortAudio lists devices only as it starts.
    sounddevice._initialize()


class Microphone:
    """A device that is recording, by default at its own rate. Chunks are int16 (time, channels).

    By default it records up to two channels, or as many as it takes to reach `channel`.
    """

    def __init__(
        self,
        device: str | None = None,
        rate: float | None = None,
        channels: int | None = None,
        *,
        channel: int | None = None,
    ) -> None:
        found = find(device)
        self.name = found.name
        self.rate = found.rate if rate is None else rate
        self.channels = (
            min(found.channels, max(_MOST_CHANNELS, (channel or 0) + 1)) if channels is None else channels
        )
        self._fault = _sounddevice().PortAudioError
        buffer_s = _PERIOD_S * _periods(found)
        try:
            self._stream = _sounddevice().InputStream(
                self.rate, device=found.number, channels=self.channels, dtype="int16", latency=buffer_s
            )
            self._stream.start()
        except self._fault as error:
            raise MicrophoneError(f"cannot record from {self.name}: {error}") from error
        self._most_nap_s = _NAP_SHARE * self._stream.latency
        self._heard_at = self._looked_at = time.monotonic()
        self._taken = self._waiting = 0  # Samples: those that were read, and those left at the last look.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def read(self, length: int | None = None) -> NDArray[np.int16]:
        """Wait for `length` samples; or, without it, take those that are there.

        PortAudio is asked only for what it has: its own wait never ends on a stalled device, even at Ctrl-C.
        """
        if not length:
            return self._take(length)
        parts: list[NDArray[np.int16]] = []
        while length:
            # In an empty room, waking up is most of the work, so it sleeps until the samples should be there.
            due_s = (length - self._waiting) / self.rate - (time.monotonic() - self._looked_at)
            if due_s > 0 or parts:
                time.sleep(min(max(due_s, _LEAST_NAP_S), self._most_nap_s))
            parts.append(self._take(length))
            length -= len(parts[-1])
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _take(self, most: int | None) -> NDArray[np.int16]:
        try:
            there = self._stream.read_available
            chunk, overflowed = self._stream.read(there if most is None else min(there, most))
        except self._fault as error:
            raise MicrophoneError(f"{self.name} has stopped: {error}") from error
        if overflowed:
            lost = f"some audio from {self.name} was lost at {self._taken / self.rate:.0f} s"
            warnings.warn(f"{lost}, because it was not read in time", stacklevel=1)
        self._taken += len(chunk)
        self._waiting, self._looked_at = there - len(chunk), time.monotonic()
        if there:
            self._heard_at = time.monotonic()
        elif time.monotonic() - self._heard_at > _STALLED_S:
            raise MicrophoneError(f"{self.name} has stopped: it gives no audio")
        return chunk

    def close(self) -> None:
        with suppress(self._fault):
            self._stream.close()


def _periods(device: Device) -> int:
    """Ask for a long buffer of short periods, where PortAudio allows it."""
    sounddevice = _sounddevice()
    if sounddevice.query_hostapis(sounddevice.query_devices(device.number)["hostapi"])["name"] != "ALSA":
        return _PERIODS
    ctypes.CDLL(sounddevice._libname).PaAlsa_SetNumPeriods(_ALSA_PERIODS)
    return _ALSA_PERIODS


def _device(found: dict[str, Any]) -> Device:
    default = found["index"] == _sounddevice().default.device[0]
    return Device(
        found["index"], found["name"], found["max_input_channels"], found["default_samplerate"], default
    )


def _sounddevice() -> Any:
    try:
        import sounddevice
    except ImportError as error:
        raise MicrophoneError(
            'a microphone needs the extra "mic": pip install ".[mic]" in the clone'
        ) from error
    except OSError as error:
        raise MicrophoneError("a microphone needs PortAudio: sudo apt install libportaudio2") from error
    return sounddevice
