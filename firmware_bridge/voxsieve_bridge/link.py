"""The host's end of the line: it numbers requests, and sends them again until they are answered."""

import random
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Protocol

from voxsieve.errors import VoxsieveError
from voxsieve_bridge.errors import (
    BoardBusyError,
    BoardTimeoutError,
    LinkError,
    PortLostError,
    VersionError,
    error_of,
)
from voxsieve_bridge.framing import MAX_FRAME_BYTES, Deframer, frame
from voxsieve_bridge.payloads import NUMBER, split
from voxsieve_bridge.protocol import CUT_MARK, VERSION, Command, Reply, Request, Status

_WINDOW = 4  # Pieces of audio in flight: enough to hide the latency of a USB adapter.
_TURNAROUND_S = 0.1
_SEQUENCES = 0xFFFF  # They run from 1; 0 is the greeting's.


class Transport(Protocol):
    """Any two-way stream of bytes. `read` returns what has come, or nothing after a short wait."""

    name: str

    def read(self) -> bytes: ...
    def write(self, data: bytes) -> None: ...
    def close(self) -> None: ...


class Link:
    """Requests and replies over a transport that may damage, drop or double frames, or be unplugged."""

    def __init__(self, transport: Transport, *, baud: int, timeout_s: float) -> None:
        self.transport = transport
        self.retry_s = _TURNAROUND_S + 2 * MAX_FRAME_BYTES * 10 / baud
        self.sequence = random.randrange(_SEQUENCES)  # The last one used.
        self._baud = baud
        self._timeout_s = timeout_s
        self._deframer = Deframer()
        self._replies: deque[Reply] = deque()
        self._greeted = False
        self._symptom = ""
        self._lost: PortLostError | None = None

    def ask(self, command: Command, payload: bytes = b"", *, hold_s: float = 0.0) -> Reply:
        """The reply to one request, which the board may hold for `hold_s`. A failure is raised."""
        if not self._greeted:  # Ends an earlier host's job, and the board's memory of its last request.
            self._exchange(Request(Command.CANCEL, 0), 0.0)
            self._greeted = True
        patience = time.monotonic() + self._timeout_s
        while True:
            try:
                return self._exchange(self._numbered(command, payload), hold_s)
            except BoardBusyError:
                if time.monotonic() >= patience:
                    raise

    def tell(self, command: Command) -> None:
        """Send a request once, and do not wait."""
        self._write(self._numbered(command, b""))

    def send_audio(self, pieces: Iterator[bytes]) -> None:
        """Deliver `pieces` in order, or stop when the board has enough."""
        window: deque[bytes] = deque()  # From the first piece that the board is not known to have.
        taken = sent = 0
        numbers: dict[int, int] = {}  # The piece that each sequence number carried.
        since_rewind: set[int] = set()
        progressed, deadline = True, 0.0
        while True:
            if progressed:
                window += islice(pieces, _WINDOW - len(window))
                deadline = self._deadline(0.0)
            if not window:
                return
            for number in range(max(sent, taken), taken + len(window)):
                request = self._numbered(Command.AUDIO, NUMBER.pack(number) + window[number - taken])
                numbers[request.sequence] = number
                since_rewind.add(request.sequence)
                self._write(request)
            sent = taken + len(window)
            reply = self._await(Command.AUDIO, numbers.__contains__, self.retry_s, deadline)
            if reply and reply.status == Status.ENOUGH:
                return
            wanted = taken
            if reply and reply.status == Status.OK:
                wanted = numbers[reply.sequence] + 1
            elif reply is None or reply.sequence in since_rewind:  # The other gaps are of the same loss.
                wanted = split(NUMBER, reply.payload)[0] if reply else taken
                sent = 0
                since_rewind.clear()
            progressed = wanted > taken
            while taken < wanted and window:
                window.popleft()
                taken += 1

    def _numbered(self, command: Command, payload: bytes) -> Request:
        self.sequence = self.sequence % _SEQUENCES + 1
        return Request(command, self.sequence, payload)

    def _deadline(self, hold_s: float) -> float:
        self._symptom = ""
        return time.monotonic() + hold_s + max(self._timeout_s, self.retry_s)

    def _exchange(self, request: Request, hold_s: float) -> Reply:
        deadline = self._deadline(hold_s)
        while True:
            self._write(request)
            if reply := self._await(
                request.command, request.sequence.__eq__, hold_s + self.retry_s, deadline
            ):
                return reply

    def _await(
        self, command: int, wanted: Callable[[int], bool], wait_s: float, deadline: float
    ) -> Reply | None:
        """The next reply with a wanted sequence number, or None when it is time to send again."""
        if time.monotonic() >= deadline:
            raise self._timed_out()
        until = min(time.monotonic() + wait_s, deadline)
        while self._replies or time.monotonic() < until:
            if not self._replies:
                self._read()
            elif (reply := self._replies.popleft()).command == command and wanted(reply.sequence):
                if reply.version != VERSION:
                    raise VersionError(
                        f"the board speaks protocol version {reply.version} and this host {VERSION}; "
                        "install the same voxsieve on both"
                    )
                if reply.failed:
                    raise error_of(reply if command == Command.MESSAGE else self._in_full(reply))
                return reply
        return None

    def _in_full(self, failure: Reply) -> Reply:
        """The board cuts messages to suit small hosts, and keeps the last one whole."""
        if failure.payload.endswith(CUT_MARK):
            with suppress(VoxsieveError):
                whole = self._exchange(self._numbered(Command.MESSAGE, b""), 0.0).payload
                return replace(failure, payload=whole or failure.payload)
        return failure

    def _write(self, request: Request) -> None:
        with suppress(PortLostError):  # The next read finds it too, and the request is sent again.
            self.transport.write(frame(request.pack()))

    def _read(self) -> None:
        try:
            data, self._lost = self.transport.read(), None
        except PortLostError as error:
            data, self._lost = b"", error
        if data and not self._symptom:
            self._symptom = f"bytes arrive but no reply: check that both ends use {self._baud} baud"
        for packet in self._deframer.feed(data):
            if reply := Reply.unpack(packet):
                self._replies.append(reply)
            else:
                self._symptom = "the line echoes what is sent: check that TX is not wired to its own RX"

    def _timed_out(self) -> LinkError:
        if self._lost:
            return self._lost
        advice = (
            f"{self._symptom}, and that no login console holds the board's port"
            if self._symptom
            else f"check that `voxsieve-bridge serve` runs there at {self._baud} baud, "
            "that TX goes to RX both ways, and that the grounds are joined"
        )
        return BoardTimeoutError(
            f"timed out after {self._timeout_s:g} s waiting for the board on {self.transport.name}; {advice}"
        )
