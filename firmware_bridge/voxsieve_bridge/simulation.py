"""A simulated serial cable between two pseudo-terminals, for trying the link without hardware (POSIX)."""

import os
import random
import re
import select
import threading
import time
import tty
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

_FRAME = re.compile(rb"\0*[^\0]+\0")
_IDLE_S = 0.02


@dataclass
class _Wire:
    source: int
    sink: int
    partial: bytes = b""
    free_at: float = 0.0
    travelling: deque[tuple[float, bytes]] = field(default_factory=deque)  # With the times of arrival.


class SimulatedLine:
    """Joins `host_port` to `board_port`.

    `baud` paces the bytes at 8N1, which a pseudo-terminal would not. `latency_s` delays each frame, as a
    USB adapter does. `fault_rate` is the share of frames that are damaged, dropped or doubled.
    """

    def __init__(
        self, *, baud: int | None = None, latency_s: float = 0.0, fault_rate: float = 0.0, seed: int = 0
    ) -> None:
        self.frames = self.faults = 0
        self._byte_s = 10 / baud if baud else 0.0
        self._latency_s, self.fault_rate, self._random = latency_s, fault_rate, random.Random(seed)
        (host, host_end), (board, board_end) = os.openpty(), os.openpty()
        self._descriptors = (host, host_end, board, board_end)
        for inner, end in ((host, host_end), (board, board_end)):
            os.set_blocking(inner, False)
            tty.setraw(end)
        self.host_port, self.board_port = os.ttyname(host_end), os.ttyname(board_end)
        self._wires = (_Wire(host, board), _Wire(board, host))
        self._running = True
        self._thread = threading.Thread(target=self._relay, daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Unplug the cable."""
        if self._running:
            self._running = False
            self._thread.join()
            for descriptor in self._descriptors:
                os.close(descriptor)

    def _relay(self) -> None:
        while self._running:
            waits = [wire.travelling[0][0] - time.monotonic() for wire in self._wires if wire.travelling]
            ready, _, _ = select.select(
                [wire.source for wire in self._wires], [], [], max(0, min([_IDLE_S, *waits]))
            )
            for wire in self._wires:
                if wire.source in ready:
                    self._load(wire)
                while wire.travelling and wire.travelling[0][0] <= time.monotonic():
                    with suppress(BlockingIOError):  # Nobody reads that end.
                        os.write(wire.sink, wire.travelling.popleft()[1])

    def _load(self, wire: _Wire) -> None:
        wire.partial += os.read(wire.source, 4096)
        while found := _FRAME.match(wire.partial):
            wire.partial = wire.partial[found.end() :]
            wire.free_at = max(wire.free_at, time.monotonic()) + found.end() * self._byte_s
            wire.travelling.append((wire.free_at + self._latency_s, self._mishap(found[0])))

    def _mishap(self, frame: bytes) -> bytes:
        self.frames += 1
        if self._random.random() >= self.fault_rate:
            return frame
        self.faults += 1
        at = self._random.randrange(len(frame))
        flipped = frame[:at] + bytes([frame[at] ^ 1 << self._random.randrange(8)]) + frame[at + 1 :]
        return self._random.choice(
            [b"", 2 * frame, self._random.choice([flipped, frame[:at] + frame[at + 1 :]])]
        )
