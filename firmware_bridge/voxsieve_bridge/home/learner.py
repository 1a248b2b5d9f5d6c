"""Enrols and corrects speakers from the utterances that the service hears, on MQTT's commands."""

import queue
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

from voxsieve import Audio, Gallery, Result
from voxsieve.errors import BadNameError, VoxsieveError
from voxsieve.gallery.enrolment_checks import ENOUGH_SPEECH_S
from voxsieve_bridge.errors import NoJobError, public_message
from voxsieve_bridge.home.household import Heard
from voxsieve_bridge.names import enrollable, enrolled

PATIENCE_S = 120.0  # For an enrolment's next utterance, and for a result's confirmation.
_LEAST_SPEECH_S = 0.5  # In an utterance that is kept. This also bounds their number.
_WAITING = 16
_MAX_MESSAGE = 255  # Home Assistant's limit for a state.


@dataclass
class _Enrolment:
    name: str
    ends_at: float
    recordings: list[Audio] = field(default_factory=list)
    speech_s: float = 0.0


class Learner:
    """Works on a thread of its own, so that no transcript waits for the disk.

    An enrolment stays in memory until it is complete, so that it is one change for `undo` to take back.
    """

    def __init__(
        self, gallery: Gallery, publish: Callable[[dict[str, Any]], None], log: Callable[[str], None]
    ) -> None:
        self._gallery, self._publish, self._log = gallery, publish, log
        self._work: queue.Queue[Callable[[], None] | None] = queue.Queue()
        self._thread = threading.Thread(target=self._run)
        self._enrolment: _Enrolment | None = None
        self._last: tuple[Result, float] | None = None  # With its time.

    def __enter__(self) -> Self:
        self._show("idle", "idle")
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._work.put(None)
        self._thread.join()

    def hear(self, heard: Heard | None) -> None:
        self._last = heard and (heard.result, time.monotonic())
        if heard:
            self._later(partial(self._gather, heard))

    def command(self, command: str, payload: bytes) -> None:
        last = None
        if command == "confirm":  # The last utterance as of now, and only once.
            last, self._last = self._last, None
        self._later(partial(self._obey, command, payload, last))

    def _later(self, work: Callable[[], None]) -> None:
        if self._work.qsize() < _WAITING:
            self._work.put(work)
        else:
            self._log("too many changes are waiting for the gallery, so one was dropped")

    def _run(self) -> None:
        while True:
            wait_s = max(self._enrolment.ends_at - time.monotonic(), 0) if self._enrolment else None
            try:
                work = self._work.get(timeout=wait_s)
            except queue.Empty:
                work = partial(self._drop, f"no speech for {PATIENCE_S:g} s")
            if work is None:
                return
            try:
                work()
            except (VoxsieveError, OSError, MemoryError) as error:
                self._log(str(error))
                self._show("failed", public_message(error))

    def _obey(self, command: str, payload: bytes, last: tuple[Result, float] | None) -> None:
        if command == "enroll":
            self._enrolment = _Enrolment(
                enrollable(self._gallery, _text(payload)), time.monotonic() + PATIENCE_S
            )
            self._show_progress(self._enrolment)
        elif command == "finish":
            self._store()
        elif command == "cancel":
            self._drop("cancelled")
        elif command == "confirm":
            name = enrolled(self._gallery, _text(payload))
            if last is None or time.monotonic() - last[1] > PATIENCE_S:
                raise NoJobError("there is no recent utterance to confirm")
            self._gallery.confirm(last[0], name)
            self._show("confirmed", f"learnt that {name} spoke last", name)
        elif command == "undo":
            self._gallery.undo(name := enrolled(self._gallery, _text(payload)))
            self._show("undone", f"took back the last change to {name}", name)

    def _gather(self, heard: Heard) -> None:
        if (enrolment := self._enrolment) is None:
            return
        # Asked again without the service's options: `members_only` would give any newcomer a member's name.
        other = heard.result and self._gallery.identify(heard.audio).name
        speech_s = self._gallery.speech_seconds(heard.audio)
        if other and other != enrolment.name:
            self._show_progress(enrolment, "; left out another member's voice")
        elif speech_s < _LEAST_SPEECH_S:
            self._show_progress(enrolment, "; that was too short")
        else:
            enrolment.recordings.append(heard.audio)
            enrolment.speech_s += speech_s
            enrolment.ends_at = time.monotonic() + PATIENCE_S
            if self._last and self._last[0] is heard.result:  # A confirmation would count it twice.
                self._last = None
            if enrolment.speech_s >= ENOUGH_SPEECH_S:
                self._store()
            else:
                self._show_progress(enrolment)

    def _store(self) -> None:
        enrolment, self._enrolment = self._enrolment, None
        if enrolment is None:
            raise NoJobError("no enrolment is under way")
        stored = self._gallery.enroll(enrolment.name, enrolment.recordings)
        message = f"enrolled {stored.name}: {stored.speech_s:.0f} s of speech in all"
        self._show("enrolled", "; ".join([message, *stored.warnings]), stored.name, 100)

    def _drop(self, why: str) -> None:
        self._enrolment = None
        self._show("cancelled", f"{why}; nothing was stored")

    def _show_progress(self, enrolment: _Enrolment, remark: str = "") -> None:
        message = f"{enrolment.name}: {enrolment.speech_s:.0f} of {ENOUGH_SPEECH_S:.0f} s of speech{remark}"
        self._show("listening", message, enrolment.name, int(100 * enrolment.speech_s / ENOUGH_SPEECH_S))

    def _show(self, status: str, message: str, name: str | None = None, percent: int | None = None) -> None:
        self._publish({"status": status, "message": message[:_MAX_MESSAGE], "name": name, "percent": percent})


def _text(payload: bytes) -> str:
    try:
        return payload.decode()
    except UnicodeDecodeError:
        raise BadNameError("a name must be UTF-8") from None
