"""What the board does for each command."""

import bisect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import Any, Protocol

from voxsieve import __version__
from voxsieve.errors import EmptyGalleryError, UnknownSpeakerError, VoxsieveError
from voxsieve.gallery.gallery import Gallery
from voxsieve.live.listener import Listener
from voxsieve.live.recorder import Recorder
from voxsieve.names import checked
from voxsieve_bridge import jobs, payloads
from voxsieve_bridge.errors import ChangesRefusedError, NoJobError, ProtocolError
from voxsieve_bridge.payloads import Answer, BoardInfo, Start
from voxsieve_bridge.protocol import Command, Source, Status


class Inputs(Protocol):
    """The board's microphone. It is open only while a job listens."""

    def present(self) -> bool: ...
    def open(self) -> jobs.Input: ...


class Handlers:
    """One job at a time, on one gallery. `options` go to every query."""

    def __init__(
        self, gallery: Gallery, inputs: Inputs, *, allow_changes: bool = False, **options: Any
    ) -> None:
        self._gallery, self._inputs, self._allow_changes, self._options = (
            gallery,
            inputs,
            allow_changes,
            options,
        )
        self._worker = ThreadPoolExecutor(1)
        self._names: list[bytes] = []  # As they were when the listing began.
        self._job: jobs.Job | None = None
        self._fault: VoxsieveError | None = None  # What ended the job, until the host starts another.
        self._details: tuple[bytes, ...] = ()
        self._handlers: dict[int, Callable[[bytes], Answer | None]] = {
            Command.INFO: self._info,
            Command.LIST: self._list,
            Command.IDENTIFY: partial(self._query, False),
            Command.VERIFY: partial(self._query, True),
            Command.ENROLL: self._enroll,
            Command.REMOVE: self._remove,
            Command.CANCEL: lambda payload: self.cancel(),
            Command.SUBSCRIBE: self._subscribe,
            Command.AUDIO: self._audio,
            Command.RESULT: self._result,
            Command.DETAILS: self._give_details,
        }

    def execute(self, command: int, payload: bytes) -> Answer:
        if command not in self._handlers:
            raise ProtocolError(f"there is no command {command}")
        return self._handlers[command](payload) or Answer()

    def tick(self) -> None:
        try:
            if self._job:
                self._job.tick()
        except VoxsieveError as fault:
            self._fail(fault)

    def cancel(self) -> None:
        if self._job:
            self._job.close()
        self._job, self._fault, self._details = None, None, ()

    def close(self) -> None:
        """Drop the job. An enrolment that is being written is finished first."""
        self.cancel()
        self._worker.shutdown()

    def _info(self, payload: bytes) -> Answer:
        info = BoardInfo(len(self._gallery), self._allow_changes, self._inputs.present(), __version__)
        return Answer(payload=info.pack())

    def _list(self, after: bytes) -> Answer:
        if not after or not self._names:
            self._names = sorted(name.encode() for name in self._gallery.names())
        places = range(bisect.bisect_right(self._names, after), len(self._names))
        return Answer(payload=payloads.pack_items(self._names[place] for place in places))

    def _query(self, verify: bool, payload: bytes) -> None:
        self.cancel()
        start = Start.unpack(payload)
        name = self._enrolled(start.name) if verify else None
        if not len(self._gallery):
            raise EmptyGalleryError("nobody is enrolled on the board")
        if start.source == Source.MICROPHONE:
            self._job = jobs.MicrophoneQuery(*self._listen(name))
        else:
            ask = self._gallery.identify if name is None else partial(self._gallery.verify, name)
            self._job = jobs.HostQuery(start, self._gallery, partial(ask, **self._options))

    def _subscribe(self, payload: bytes) -> None:
        self.cancel()
        self._job = jobs.Subscription(*self._listen(None))

    def _listen(self, name: str | None) -> tuple[jobs.Input, Listener]:
        microphone = self._inputs.open()
        return microphone, Listener(
            self._gallery, microphone.rate, microphone.channels, verify=name, **self._options
        )

    def _enroll(self, payload: bytes) -> None:
        self.cancel()
        self._check_allowed()
        start = Start.unpack(payload)
        checked(start.name)
        commit = jobs.Commit(self._gallery, start, self._worker)
        if start.source == Source.MICROPHONE:
            microphone = self._inputs.open()
            recorder = Recorder(self._gallery, microphone.rate, microphone.channels)
            self._job = jobs.MicrophoneEnrolment(microphone, recorder, commit)
        else:
            self._job = jobs.HostEnrolment(start, commit)

    def _remove(self, payload: bytes) -> None:
        self._check_allowed()
        self._names = []
        self._gallery.remove(self._enrolled(payloads.text(payload)))

    def _audio(self, payload: bytes) -> Answer:
        job = self._current()
        try:
            return job.receive(*payloads.split(payloads.NUMBER, payload))
        except VoxsieveError as fault:  # Or the host could go on, and enrol what is left of the audio.
            self._fail(fault)
            raise

    def _result(self, payload: bytes) -> Answer:
        outcome = self._current().outcome()
        if not isinstance(outcome, Answer):
            return Answer(Status.PENDING, payloads.NUMBER.pack(payloads.milliseconds(outcome)))
        self._details = outcome.details
        return outcome

    def _give_details(self, payload: bytes) -> Answer:
        self._current()
        first, _ = payloads.split(payloads.FIRST_DETAIL, payload)
        return Answer(payload=payloads.pack_items(islice(self._details, first, None)))

    def _current(self) -> jobs.Job:
        if self._job is None:
            raise self._fault or NoJobError(
                "the board has lost the job: it restarted, or the host paused for too long"
            )
        return self._job

    def _fail(self, fault: VoxsieveError) -> None:
        self.cancel()
        self._fault = fault

    def _enrolled(self, name: str) -> str:
        name = checked(name)
        if name not in self._gallery:
            raise UnknownSpeakerError(f"nobody is enrolled as {name}")
        return name

    def _check_allowed(self) -> None:
        if not self._allow_changes:
            raise ChangesRefusedError(
                "the board refuses changes; start `voxsieve-bridge serve` there with --allow-changes"
            )
