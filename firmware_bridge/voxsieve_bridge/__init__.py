"""The serial link: the board's service and the host's client. docs/protocol.md is its specification."""

from voxsieve_bridge.client import Client
from voxsieve_bridge.errors import BoardError, BoardTimeoutError, ChangesRefusedError, LinkError
from voxsieve_bridge.payloads import BoardInfo

__all__ = ["BoardError", "BoardInfo", "BoardTimeoutError", "ChangesRefusedError", "Client", "LinkError"]
