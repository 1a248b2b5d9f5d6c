"""The part of a gallery that answers. Importing it loads numba, so `Gallery` does that at first need."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import numpy as np

from voxsieve import model_file
from voxsieve.audio.samples import RATE, Audio
from voxsieve.budget import planner
from voxsieve.errors import EmptyGalleryError, FormatError, GalleryError, ModelChangedError
from voxsieve.laps import Lap, untimed
from voxsieve.options import QueryOptions
from voxsieve.results import BenchReport, Result
from voxsieve.search import query
from voxsieve.search.index import Index
from voxsieve.storage import directory
from voxsieve.storage.database import Store
from voxsieve.storage.gallery_version_1 import SHIPPED_MODEL_ID


class Engine:
    """Keeps an index in step with a store, for as long as that has one model. For one thread at a time."""

    def __init__(self, store: Store, named: bytes | None) -> None:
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
        self._index = Index(self.model, store.read, lambda slot: store.part(slot, "screens"), store.slot_of)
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

    @contextmanager
    def opened(self) -> Iterator[Index]:
        with self.store.reading():
            yield self.index()

    def answer(self, audio: Audio, options: QueryOptions, claimed: str | None, lap: Lap = untimed) -> Result:
        effort, pace = self._planner.begin(options, audio)
        result = query.answer(self.model, audio, self.opened, effort, options, claimed, lap, pace)
        self._planner.end()
        if result.plan is None:  # An unknown name or an empty gallery is an error, whatever the audio holds.
            with self.opened() as index:
                if claimed is not None:
                    index.slot_of(claimed)
        return result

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
