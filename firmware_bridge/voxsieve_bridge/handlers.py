"""What the board does for each command."""

import bisect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, Protocol

from voxsieve import __version__
from voxsieve.errors import EmptyGalleryError, VoxsieveError
from voxsieve.gallery.gallery import Gallery
from voxsieve.live.listener import Listener
from voxsieve.live.recorder import Recorder
from voxsieve.live.utterance import Utterance
from voxsieve.results import Enrolment, Result
from voxsieve.turns import DEFAULT_PAUSE_S
from voxsieve_bridge import jobs, locks, payloads
from voxsieve_bridge.errors import BoardBusyError, ChangesRefusedError, NoJobError, ProtocolError
from voxsieve_bridge.names import enrollable, enrolled
from voxsieve_bridge.payloads import FORCE, MEMBERS_ONLY, REPLACE, Answer, BoardInfo, Start
from voxsieve_bridge.protocol import CONFIRMABLE, LONG_FORM, Command, Request, Source, Status

_CHANGES = {Command.REMOVE, Command.CONFIRM, Command.UNDO, Command.RENAME}  # Those that need no job.
_READS = {Command.INFO, Command.LIST, Command.IDENTIFY, Command.VERIFY, Command.ENROLL}
_LOCK_WAIT_S = 0.5
_QUERY_PAUSE_S = 1.0  # A query has only one utterance, which should not end after its first word.


class Inputs(Protocol):
    """The board's microphone. It is open only while a job listens."""

    def present(self) -> bool: ...
    def open(self) -> jobs.Input: ...


class Handlers:
    """One job at a time, on one gallery. `channel` is the microphone's, and `options` go to every query."""

    def __init__(
        self,
        gallery: Gallery,
        inputs: Inputs,
        *,
        allow_changes: bool = False,
        channel: int | None = None,
        **options: Any,
    ) -> None:
        self._gallery, self._inputs, self._options = gallery, inputs, options
        self._allow_changes, self._channel = allow_changes, channel
        self._worker = ThreadPoolExecutor(1)
        self._names: list[bytes] = []  # As they were when the listing began.
        self._job: jobs.Job | None = None
        self._fault: VoxsieveError | None = None  # What ended the job, until the host starts another.
        self._details: tuple[bytes, ...] = ()
        self._sequence = 0  # Of the request in hand.
        self._given: dict[int, Result] = {}  # By the sequence number that fetched each, oldest first.
        self._latest: int | None = None  # That of the last query, unless another has started since.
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
            Command.CONFIRM: self._confirm,
            Command.UNDO: self._undo,
            Command.RENAME: self._rename,
        }

    def execute(self, request: Request) -> Answer:
        command, self._sequence = request.command, request.sequence
        if command not in self._handlers:
            raise ProtocolError(f"there is no command {command}")
        if command in _CHANGES:
            self._check_allowed()
        if command in _CHANGES | _READS and locks.is_held(
            self._gallery.path, to_write=command in _CHANGES, wait_s=_LOCK_WAIT_S
        ):
            raise BoardBusyError(
                "the gallery is busy, so nothing was done; another process on the board has it"
            )
        return self._handlers[command](request.payload) or Answer()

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
        if payload.startswith(LONG_FORM):
            described = self._gallery.info()
            info = replace(info, model_id=described["model_id"], digest=described["digest"])
        return Answer(payload=info.pack())

    def _list(self, payload: bytes) -> Answer:
        after = payload.removesuffix(LONG_FORM)
        if not after or not self._names:
            self._names = sorted(name.encode() for name in self._gallery.names())
        places = range(bisect.bisect_right(self._names, after), len(self._names))
        return Answer(payload=payloads.pack_items((self._names[place] for place in places), after != payload))

    def _query(self, verify: bool, payload: bytes) -> None:
        self.cancel()
        self._latest = None
        start = Start.unpack(payload, REPLACE | MEMBERS_ONLY)
        name = enrolled(self._gallery, start.name) if verify else None
        if not len(self._gallery):
            raise EmptyGalleryError("nobody is enrolled on the board")
        if start.source == Source.MICROPHONE:
            self._job = jobs.MicrophoneQuery(*self._listen(name, start.flags, _QUERY_PAUSE_S))
        else:
            ask = self._gallery.identify if name is None else partial(self._gallery.verify, name)
            self._job = jobs.HostQuery(start, self._gallery, partial(ask, **self._query_options(start.flags)))

    def _query_options(self, flags: int) -> dict[str, Any]:
        return self._options | ({"members_only": True} if flags & MEMBERS_ONLY else {})

    def _subscribe(self, payload: bytes) -> None:
        self.cancel()
        self._latest = None
        flags = payloads.checked_flags(int.from_bytes(payload[:1]), MEMBERS_ONLY)
        self._job = jobs.Subscription(*self._listen(None, flags, DEFAULT_PAUSE_S))

    def _listen(self, name: str | None, flags: int, pause_s: float) -> tuple[jobs.Input, Listener]:
        microphone, options = self._inputs.open(), self._query_options(flags)
        return microphone, Listener(
            self._gallery,
            microphone.rate,
            microphone.channels,
            pause_s=pause_s,
            verify=name,
            channel=self._channel,
            **options,
        )

    def _enroll(self, payload: bytes) -> None:
        self.cancel()
        self._check_allowed()
        start = Start.unpack(payload, REPLACE | FORCE)
        enrollable(self._gallery, start.name)
        commit = jobs.Commit(self._gallery, start, self._worker)
        if start.source == Source.MICROPHONE:
            microphone = self._inputs.open()
            recorder = Recorder(self._gallery, microphone.rate, microphone.channels, self._channel)
            self._job = jobs.MicrophoneEnrolment(microphone, recorder, commit)
        else:
            self._job = jobs.HostEnrolment(start, commit)

    def _remove(self, payload: bytes) -> None:
        self._names = []
        self._gallery.remove(enrolled(self._gallery, payloads.text(payload)))

    def _confirm(self, payload: bytes) -> None:
        sequence, name = payloads.split(payloads.SEQUENCE, payload)
        sequence = sequence or self._latest
        if sequence not in self._given:
            raise NoJobError("there is no such result to confirm; it is too old, or was confirmed already")
        self._gallery.confirm(self._given[sequence], enrolled(self._gallery, payloads.text(name)))
        del self._given[sequence]

    def _undo(self, payload: bytes) -> None:
        self._names = []
        self._gallery.undo(enrolled(self._gallery, payloads.text(payload)))

    def _rename(self, payload: bytes) -> None:
        old, new = payloads.unpack_rename(payload)
        self._names = []
        self._gallery.rename(enrolled(self._gallery, old), new)

    def _audio(self, payload: bytes) -> Answer:
        job = self._current()
        try:
            return job.receive(*payloads.split(payloads.NUMBER, payload))
        except VoxsieveError as fault:  # Or the host could go on, and enrol what is left of the audio.
            self._fail(fault)
            raise

    def _result(self, payload: bytes) -> Answer:
        outcome = self._current().outcome()
        if isinstance(outcome, Enrolment):
            answer = payloads.pack_enrolment(outcome)
        elif isinstance(outcome, Utterance):
            answer = payloads.pack_result(outcome, payload[payloads.HOLD.size :].startswith(LONG_FORM))
            if self._allow_changes:
                self._keep(outcome.result)
        else:
            return Answer(Status.PENDING, payloads.NUMBER.pack(payloads.milliseconds(outcome)))
        self._details = answer.details
        return answer

    def _keep(self, result: Result) -> None:
        others = [each for each in self._given.items() if each[0] != self._sequence]
        self._given = dict([*others, (self._sequence, result)][-CONFIRMABLE:])
        self._latest = self._sequence

    def _give_details(self, payload: bytes) -> Answer:
        self._current()
        first, rest = payloads.split(payloads.FIRST_DETAIL, payload)
        return Answer(
            payload=payloads.pack_items(islice(self._details, first, None), rest.startswith(LONG_FORM))
        )

    def _current(self) -> jobs.Job:
        if self._job is None:
            raise self._fault or NoJobError(
                "the board has lost the job: it restarted, or the host paused for too long"
            )
        return self._job

    def _fail(self, fault: VoxsieveError) -> None:
        self.cancel()
        self._fault = fault

    def _check_allowed(self) -> None:
        if not self._allow_changes:
            raise ChangesRefusedError("the board's service runs without --allow-changes")
