"""The board's end of the protocol: bytes in, bytes out. It knows nothing of the transport."""

import math
from collections.abc import Callable

from voxsieve.errors import VoxsieveError
from voxsieve_bridge import payloads
from voxsieve_bridge.errors import VersionError, public_message, status_of
from voxsieve_bridge.framing import Deframer, frame
from voxsieve_bridge.handlers import Handlers
from voxsieve_bridge.payloads import Answer
from voxsieve_bridge.protocol import (
    JOB_LIFE_S,
    MAX_HOLD_MS,
    SHORT_FRAME_BYTES,
    VERSION,
    Command,
    Reply,
    Request,
    Status,
)

_WHOLE_TRIES = 2


class Service:
    """Answers requests. One that is repeated gets the same reply, and is not carried out again."""

    def __init__(self, handlers: Handlers, log: Callable[[str], None]) -> None:
        self._handlers, self._log = handlers, log
        self._deframer = Deframer()
        self._last: Request | None = None
        self._reply = b""  # To that request. It is empty while the request is held.
        self._sent = 0  # How often the reply, or a slice of it, has been sent.
        self._message = ""  # Of the last error.
        self._asked_at = self._held_until = -math.inf

    def step(self, data: bytes, now_s: float) -> bytes:
        """Take what has come from the line, which may be nothing, and return what to send.

        Call it several times a second. `now_s` is a monotonic clock.
        """
        if now_s - self._asked_at > JOB_LIFE_S:
            self._handlers.cancel()
        self._handlers.tick()
        output = b""
        for request in filter(None, map(Request.unpack, self._deframer.feed(data))):
            self._asked_at = now_s
            if request != self._last:
                self._last, self._sent = request, 0
                self._held_until = now_s + _hold_s(request)
                self._reply = self._answer(request, now_s)
            output += self._next_try()
        if self._last and not self._reply:
            self._reply = self._answer(self._last, now_s)
            output += self._next_try()
        return output

    def _next_try(self) -> bytes:
        """A host that keeps asking may have a buffer that the reply overflows: it gets a slice each time."""
        if not self._reply:
            return b""
        self._sent += 1
        if self._sent <= _WHOLE_TRIES:
            return self._reply
        starts = range(0, len(self._reply), SHORT_FRAME_BYTES)
        return self._reply[starts[(self._sent - _WHOLE_TRIES - 1) % len(starts)] :][:SHORT_FRAME_BYTES]

    def _answer(self, request: Request, now_s: float) -> bytes:
        try:
            if request.version != VERSION:
                raise VersionError(f"the board speaks protocol version {VERSION}")
            if request.command == Command.MESSAGE:
                answer = Answer(payload=payloads.pack_message(self._message))
            else:
                answer = self._handlers.execute(request)
        except (VoxsieveError, OSError) as error:
            status, self._message = status_of(error), public_message(error)
            if status == Status.BOARD_FAULT:
                self._log(str(error))
            answer = Answer(status, payloads.pack_short_message(self._message))
        if answer.status == Status.PENDING and now_s < self._held_until:
            return b""
        return frame(Reply(request.command, request.sequence, answer.status, answer.payload).pack())


def _hold_s(request: Request) -> float:
    hold_ms = int.from_bytes(request.payload[: payloads.HOLD.size], "little")
    return min(hold_ms, MAX_HOLD_MS) / 1000 if request.command == Command.RESULT else 0.0
