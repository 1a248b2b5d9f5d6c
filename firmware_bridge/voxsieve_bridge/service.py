"""The board's end of the protocol: bytes in, bytes out. It knows nothing of the transport."""

import math
from collections.abc import Callable

from voxsieve.errors import VoxsieveError
from voxsieve_bridge import payloads
from voxsieve_bridge.errors import VersionError, status_of
from voxsieve_bridge.framing import Deframer, frame
from voxsieve_bridge.handlers import Handlers
from voxsieve_bridge.payloads import Answer
from voxsieve_bridge.protocol import JOB_LIFE_S, MAX_HOLD_MS, VERSION, Command, Reply, Request, Status


class Service:
    """Answers requests. One that is repeated gets the same reply, and is not carried out again."""

    def __init__(self, handlers: Handlers, log: Callable[[str], None]) -> None:
        self._handlers, self._log = handlers, log
        self._deframer = Deframer()
        self._last: Request | None = None
        self._reply = b""  # To that request. It is empty while the request is held.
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
                self._last = request
                self._held_until = now_s + _hold_s(request)
                self._reply = self._answer(request, now_s)
            output += self._reply
        if self._last and not self._reply:
            self._reply = self._answer(self._last, now_s)
            output += self._reply
        return output

    def _answer(self, request: Request, now_s: float) -> bytes:
        try:
            if request.version != VERSION:
                raise VersionError(f"the board speaks protocol version {VERSION}")
            answer = self._handlers.execute(request.command, request.payload)
        except (VoxsieveError, OSError) as error:
            status, message = status_of(error), str(error)
            if status == Status.BOARD_FAULT:  # These name the board's files, which is not for the line.
                self._log(message)
                message = "the board could not use its gallery or its query options; its log says why"
            answer = Answer(status, payloads.pack_message(message))
        if answer.status == Status.PENDING and now_s < self._held_until:
            return b""
        return frame(Reply(request.command, request.sequence, answer.status, answer.payload).pack())


def _hold_s(request: Request) -> float:
    hold_ms = int.from_bytes(request.payload[: payloads.HOLD.size], "little")
    return min(hold_ms, MAX_HOLD_MS) / 1000 if request.command == Command.RESULT else 0.0
