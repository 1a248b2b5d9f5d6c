"""Wyoming events from a peer that is not trusted: bounded in size, and checked at the door."""

import asyncio
from typing import cast

from wyoming.event import Event, async_read_event

from voxsieve.errors import VoxsieveError

MAX_PART_BYTES = 2**20  # Of an event's data, and of its payload. asyncio holds its first line to 64 KiB.


class EventError(VoxsieveError):
    """A peer sent something that is no Wyoming event, or is past a limit."""


class _BoundedReader:
    """The `wyoming` package would read whatever length an event announces."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader = reader
        self.ended = False

    async def readline(self) -> bytes:
        line = await self._reader.readline()
        self.ended = not line
        return line

    async def readexactly(self, length: int) -> bytes:
        if length > MAX_PART_BYTES:
            raise EventError(f"an event may carry at most {MAX_PART_BYTES} bytes")
        return await self._reader.readexactly(length)


async def read_event(reader: asyncio.StreamReader) -> Event | None:
    """The next event, or None once the peer has hung up."""
    bounded = _BoundedReader(reader)
    try:
        event = await async_read_event(cast(asyncio.StreamReader, bounded))
    except (OSError, asyncio.IncompleteReadError):
        return None
    except (AttributeError, KeyError, RecursionError, TypeError):  # JSON of another shape.
        event = None
    if bounded.ended:
        return None
    if event is not None and event.data is None:
        event.data = {}
    if event is None or not (isinstance(event.type, str) and isinstance(event.data, dict)):
        raise EventError("that is not a Wyoming event")
    return event
