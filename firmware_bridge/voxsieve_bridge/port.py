"""The serial port. Nothing else in the package knows of pyserial."""

import errno
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import serial

from voxsieve.errors import OptionError
from voxsieve_bridge.errors import LinkError, PortLostError

if sys.platform == "win32":
    _FAULTS: tuple[type[Exception], ...] = (OSError,)
else:
    import termios

    _FAULTS = (OSError, termios.error)  # pyserial lets the latter through, and it is no OSError.

_ADVICE = {
    errno.ENOENT: "check the cable; `python -m serial.tools.list_ports` lists the ports",
    errno.EACCES: "add your user to the group dialout and log in again",
    errno.EAGAIN: "another program is using it",
    errno.EBUSY: "another program is using it",
}
_WRITE_TIMEOUT_S = 1.0
_REOPEN_S = 0.1


class Port:
    """A port at 8N1 that no other voxsieve process has open. A read waits for at most `tick_s`.

    While the port is unplugged, each read or write tries to open it again, and raises `PortLostError`.
    """

    def __init__(self, name: str, baud: int, *, tick_s: float) -> None:
        if not 0 < baud < 2**31:
            raise OptionError(f"{baud} is not a baud rate")
        self.name = name
        self._serial = serial.Serial(
            None, baud, timeout=tick_s, write_timeout=_WRITE_TIMEOUT_S, exclusive=True
        )
        self._serial.port = name
        self._lost = False
        try:
            self._serial.open()
        except (*_FAULTS, ValueError) as error:
            code = getattr(error, "errno", None)
            cause = f"{os.strerror(code)}; {_ADVICE[code]}" if code in _ADVICE else error
            raise LinkError(f"cannot open {self.name} as a serial port: {cause}") from None

    def read(self) -> bytes:
        """The bytes that have arrived, which may be none."""
        with self._connected():
            first = self._serial.read(1)
            return first and first + self._serial.read(self._serial.in_waiting)

    def write(self, data: bytes) -> None:
        """Send `data`. What a jammed line will not take is lost, like any other frame."""
        with self._connected(), suppress(serial.SerialTimeoutException):
            self._serial.write(data)

    def close(self) -> None:
        self._lost = False
        with suppress(*_FAULTS):
            self._serial.close()

    @contextmanager
    def _connected(self) -> Iterator[None]:
        if not (self._serial.is_open or self._lost):
            raise LinkError(f"{self.name} is closed")
        try:
            if self._lost:
                time.sleep(_REOPEN_S)
                self._serial.open()
                self._lost = False
            yield
        except (*_FAULTS, ValueError) as error:
            self.close()  # Or an adapter that is plugged in again would get another name.
            self._lost = True
            raise PortLostError(f"{self.name} has gone away; check the cable ({error})") from None
