"""The microphone of a service that outlives it."""

from contextlib import suppress

from voxsieve import microphone
from voxsieve.live.utterance import MicrophoneError


class BoardMicrophone:
    """The device that `--device` names. It may be plugged in at any time."""

    def __init__(self, device: str | None, channel: int | None = None) -> None:
        self._device, self._channel = device, channel

    def present(self) -> bool:
        with suppress(MicrophoneError):
            return bool(microphone.find(self._device))
        return False

    def open(self) -> microphone.Microphone:
        try:
            return microphone.Microphone(self._device, channel=self._channel)
        except MicrophoneError:
            microphone.rescan()
            return microphone.Microphone(self._device, channel=self._channel)
