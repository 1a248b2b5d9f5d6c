"""Links to a host: the serial service and its client (docs/protocol.md), and Home Assistant in `home`."""

from voxsieve_bridge.client import Client
from voxsieve_bridge.errors import (
    BoardBusyError,
    BoardError,
    BoardTimeoutError,
    ChangesRefusedError,
    LinkError,
)
from voxsieve_bridge.payloads import BoardInfo

__all__ = [
    "BoardBusyError",
    "BoardError",
    "BoardInfo",
    "BoardTimeoutError",
    "ChangesRefusedError",
    "Client",
    "LinkError",
]
