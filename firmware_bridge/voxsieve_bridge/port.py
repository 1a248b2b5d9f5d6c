"""The serial port. Nothing else in the package knows of pyserial."""

import errno
import os
from contextlib import suppress

import serial

from voxsieve.errors import OptionError
from voxsieve_bridge.errors import LinkError

_ADVICE = {
    errno.ENOENT: "check the cable; `python -m serial.tools.list_ports` lists the ports",
    errno.EACCES: "add your user to the group dialout and log in again",
    errno.EAGAIN: "another program is using it",
    errno.EBUSY: "another program is using it",
}
_WRITE_TIMEOUT_S = 1.0


class Port:
    """A port at 8N1 that no other voxsieve process has open. A read waits for at most `tick_s`."""

    def __init__(self, name: str, baud: int, *, tick_s: float) -> None:
        if not 0 < baud < 2**31:
            raise OptionError(f"{baud} is not a baud rate")
        self.name = name
        self._serial = serial.Serial(
            None, baud, timeout=tick_s, write_timeout=_WRITE_TIMEOUT_S, exclusive=True
        )
        self._serial.port = name
        self.open()

    def open(self) -> None:
        try:
            self._serial.open()
        except (OSError, ValueError) as error:
            code = getattr(error, "errno", None)
            cause = f"{os.strerror(code)}; {_ADVICE[code]}" if code in _ADVICE else error
            raise LinkError(f"cannot open {self.name} as a serial port: {cause}") from None

    def read(self) -> bytes:
        """The bytes that have arrived, which may be none."""
        try:
            first = self._serial.read(1)
            return first and first + self._serial.read(self._serial.in_waiting)
        except OSError as error:
            raise self._lost(error) from None

    def write(self, data: bytes) -> None:
        """Send `data`. What a jammed line will not take is lost, like any other frame."""
        try:
            with suppress(serial.SerialTimeoutException):
                self._serial.write(data)
        except OSError as error:
            raise self._lost(error) from None

    def close(self) -> None:
        self._serial.close()

    def _lost(self, error: OSError) -> LinkError:
        return LinkError(f"{self.name} has gone away; check the cable ({error})")
