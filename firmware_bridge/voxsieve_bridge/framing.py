"""Packets to bytes on the line and back: a CRC-32, COBS, and a zero byte at each end."""

import zlib

from cobs import cobs

MAX_FRAME_BYTES = 256
_CRC_BYTES = 4
_MAX_STUFFED_BYTES = MAX_FRAME_BYTES - 2
MAX_PACKET_BYTES = _MAX_STUFFED_BYTES - 1 - _CRC_BYTES


def frame(packet: bytes) -> bytes:
    """The bytes to send for `packet`. The leading zero cuts off any noise that came before."""
    if len(packet) > MAX_PACKET_BYTES:
        raise ValueError(f"a packet of {len(packet)} bytes does not fit in a frame")
    return b"\0" + cobs.encode(packet + _crc(packet)) + b"\0"


class Deframer:
    """Finds the intact packets in a stream of bytes. It never holds more than one frame."""

    def __init__(self) -> None:
        self._partial = b""

    def feed(self, data: bytes) -> list[bytes]:
        """The packets that `data` completes. Damaged and overlong frames are dropped."""
        *complete, rest = (self._partial + data).split(b"\0")
        self._partial = rest[: _MAX_STUFFED_BYTES + 1]  # One byte too many marks it as overlong.
        return [packet for stuffed in complete if (packet := _unstuff(stuffed))]


def _unstuff(stuffed: bytes) -> bytes | None:
    if not _CRC_BYTES < len(stuffed) <= _MAX_STUFFED_BYTES:
        return None
    try:
        checked = cobs.decode(stuffed)
    except cobs.DecodeError:
        return None
    packet = checked[:-_CRC_BYTES]
    return packet if checked[-_CRC_BYTES:] == _crc(packet) else None


def _crc(packet: bytes) -> bytes:
    return zlib.crc32(packet).to_bytes(_CRC_BYTES, "little")
