"""The part of a gallery that answers. Importing it loads numba, so `Gallery` does that at first need."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from voxsieve import model_file
from voxsieve.arrays import Floats
from voxsieve.audio.samples import RATE, Audio
from voxsieve.budget import planner
from voxsieve.errors import EmptyGalleryError, FormatError, GalleryError, ModelChangedError
from voxsieve.laps import Lap, untimed
from voxsieve.options import QueryOptions
from voxsieve.results import BenchReport, Result
from voxsieve.search import majority, query
from voxsieve.search.decision import Verdict
from voxsieve.search.index import Index
from voxsieve.search.rescoring import Probe
from voxsieve.storage import directory
from voxsieve.storage.connection import Transaction
from voxsieve.storage.database import Store
from voxsieve.storage.gallery_version_1 import SHIPPED_MODEL_ID

if TYPE_CHECKING:
    from voxsieve.gallery.large_model import LargeModel, Referee


class _Search:
    """A transaction that begins only when it is needed.

    One costs a tenth of a short query, and most find the file untouched and their templates in memory.
    """

    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self._transaction: Transaction | None = None

    def __enter__(self) -> Index:
        engine = self._engine
        if engine._revision == engine.store.revision and engine._index.size and engine.store.is_current():
            engine._search = self
            return engine._index
        try:
            self._open()
            return engine.index()
        except BaseException as error:
            self.__exit__(None, error, None)
            raise

    def _open(self) -> None:
        (transaction := self._engine.store.reading()).__enter__()
        self._transaction = transaction

    def begin(self) -> None:
        engine, self._engine._search = self._engine, None
        self._open()
        if engine._revision != engine.store.revision:
            raise ModelChangedError(f"{engine.store.path} has changed meanwhile; try again")

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._engine._search = None
        if self._transaction:
            self._transaction.__exit__(kind, error, traceback)


class Engine:
    """Keeps an index in step with a store, for as long as that has one model. For one thread at a time."""

    def __init__(self, store: Store, named: bytes | None, large_named: Path | None = None) -> None:
        """Inside a transaction. The model `named` decides, if it makes the same templates as the store's."""
        self.store, self.stored_id, self.model_content = store, store.settings.model_id, store.model()
        try:
            self.model = model_file.from_bytes(self.model_content, f"the model in {store.path}")
        except FormatError as error:
            raise GalleryError(str(error)) from error
        if named and named != self.model_content:
            stored, self.model = self.model, model_file.from_bytes(named, "the model")
            if self.model.templates_id != stored.templates_id:
                raise GalleryError(
                    f"{store.path} was made with another model; upgrade it, or use a new gallery"
                )
            self.model_content = named
        inside, read_bits = self._in_transaction, partial(store.part, table="screens")
        self._index = Index(self.model, inside(store.read), inside(read_bits), inside(store.slot_of))
        self._search: _Search | None = None  # One that has not begun its transaction yet.
        self._large_named = large_named
        self._referee: tuple[int, Referee] | None = None  # With the revision that it is for.
        self._revision = -1
        self._tags = np.zeros(0, np.uint64)  # Of the speakers in the index's slots.
        self._planner = planner.Planner(self.model.gmm.order, self._costs)

    def require_current(self) -> None:
        """Inside a transaction."""
        if self.store.settings.model_id != self.stored_id:
            raise ModelChangedError(f"the model of {self.store.path} has changed meanwhile; try again")

    def index(self, *, may_be_empty: bool = False) -> Index:
        """The index as the current transaction sees it. Only slots that changed are read."""
        store, index = self.store, self._index
        if store.revision != self._revision:
            self.require_current()
            size = max(len(self._tags), len(store.directory))
            tags = np.pad(store.directory["tag"], (0, size - len(store.directory)))
            changed = (tags != np.pad(self._tags, (0, size - len(self._tags)))).nonzero()[0]
            index.screen.reserve(size)
            index.update([(slot, None) for slot in changed[index.screen.live[changed]].tolist()])
            self._tags = np.full(size, 2**64 - 1, np.uint64)  # If a read fails, all are read again.
            for batch in store.bits(changed[tags[changed] != 0].tolist()):
                index.update(batch)
            index.site_offset = store.settings.site.offset_for(self.model.decision_id)
            self._tags, self._revision = tags, store.revision
            self._planner.forget()
        if not index.size and not may_be_empty:
            raise EmptyGalleryError(f"the gallery {store.path} is empty; enrol a speaker first")
        return index

    def _costs(self, audio: Audio, fresh: bool = False) -> planner.CostsOf:
        from voxsieve.budget.profile import Profile

        with self.opened() as index:
            return Profile(index, audio.form, fresh, self.opened)

    def opened(self) -> AbstractContextManager[Index]:
        """The index, for one search. It may raise `ModelChangedError`, after which a second try succeeds."""
        return _Search(self)

    def _in_transaction(self, read: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def reader(key: Any) -> Any:
            if self._search:
                self._search.begin()
            return read(key)

        return reader

    def answer(self, audio: Audio, options: QueryOptions, claimed: str | None, lap: Lap = untimed) -> Result:
        effort, pace = self._planner.begin(options, audio)
        start_s = 0.0 if options.budget_ms is None else time.thread_time()
        compared: list[tuple[Verdict, Probe]] = []
        result = query.answer(self.model, audio, self.opened, effort, options, claimed, lap, pace, compared)
        self._planner.end()
        if result.plan is None:  # An unknown name or an empty gallery is an error, whatever the audio holds.
            with self.opened() as index:
                if claimed is not None:
                    index.slot_of(claimed)
        elif options.large_model and (referee := self.referee()) and result.reason != "several_voices":
            verdict, probe = compared[0]
            referee.large.file()  # A missing file is an error at once, not at the first close call.
            if second := referee.second_opinion(verdict, audio, options, claimed, start_s):
                result = referee.decided(*second, probe, options, claimed, result)
                if result and not options.members_only:
                    with self.opened() as index:
                        result = majority.checked(result, index, probe, audio, effort.audio_s)
                lap("large model")
        return result

    def referee(self) -> "Referee | None":
        """Of the large model that the last transaction saw, if any."""
        store = self.store
        if (fields := store.settings.large) is None:
            return None
        if self._referee is None or self._referee[0] != store.revision:
            from voxsieve.gallery.large_model import LargeModel, Referee
            from voxsieve.search.close_calls import Judge

            large = LargeModel.of(fields, store.folder, self._large_named)
            judge = Judge(large.scale, store.settings.site.large_offset_for(self.model.decision_id))
            self._referee = (
                store.revision,
                Referee(self.model, large, judge, partial(self._centres, large.sha256)),
            )
        return self._referee[1]

    def large(self) -> "LargeModel | None":
        return referee.large if (referee := self.referee()) else None

    def _centres(self, sha256: str, names: Sequence[str]) -> Floats:
        with self.store.lock, self.store.reading():
            slots = [slot for name in names if (slot := self.store.find(name)) is not None]
            if len(slots) < len(names) or directory.sha256_of(self.store.settings.large) != sha256:
                raise ModelChangedError(f"{self.store.path} has changed meanwhile; try again")
            return np.array([np.frombuffer(self.store.read(slot, "large")[1], np.float32) for slot in slots])

    def read_templates(self, options: QueryOptions) -> None:
        """Where all of them fit in memory, no query then waits for the disk."""
        with self.store.reading(), suppress(GalleryError):  # The query that needs a damaged one reports it.
            self.index().hold_all(options.order)

    def warm_large_model(self, options: QueryOptions) -> None:
        if referee := self.referee():
            if options.budget_ms is not None and not referee.cost.seconds_for(options.budget_ms):
                referee.large.file()
            else:
                referee.large.embed(np.zeros(RATE, np.float32))

    def bench(self, clips: Sequence[Audio]) -> BenchReport:
        from voxsieve.budget import bench, profile

        speech, options, timed = profile.sample_speech().samples, QueryOptions(), bench.Stopwatch()
        clips = clips or [Audio(speech[start:][: 4 * RATE], RATE) for start in range(0, 25 * RATE, RATE // 4)]
        for clip in clips:
            timed("query", self.answer, clip, options, None)
        stages = bench.stages_ms(lambda clip, lap: self.answer(clip, options, None, lap), clips)
        floor_ms = planner.floor_ms(options, self.model.gmm.order, self._costs(clips[0], fresh=True))
        self._planner.forget()
        return BenchReport(
            self._index.size, stages, timed.medians_ms()["query"], floor_ms, bench.peak_memory_mb()
        )

    def describe(self) -> dict[str, Any]:
        """Inside a transaction."""
        store, model, settings = self.store, self.model, self.store.settings
        outdated = self.stored_id == SHIPPED_MODEL_ID != directory.model_id(model_file.content_of("default"))
        kept = (
            sum(store.has(slot, "speech") for slot in range(len(store.directory)))
            if settings.keep_audio
            else 0
        )
        return {
            "path": str(store.path),
            "format": store.version,
            "speakers": store.count(),
            "digest": store.digest(),
            "site_offset": settings.site.offset_for(model.decision_id),
            "keep_audio": settings.keep_audio,
            "speakers_with_audio": kept,
            "large_model": large.describe() if (large := self.large()) else None,
            "model_id": directory.model_id(self.model_content),
            "model_outdated": outdated,
            "templates_id": model.templates_id,
            "decision_id": model.decision_id,
            "order": model.gmm.order,
            "dimensions": model.front.dimensions,
            "embedder": model.embedder is not None,
            "front_end": asdict(model.front),
            "matching": asdict(model.match),
        }
