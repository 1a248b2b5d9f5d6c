"""The part of a gallery that computes. Importing it loads numba, so `Gallery` does that at first need."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import numpy as np

from voxsieve import model_file
from voxsieve.audio.samples import RATE, Audio
from voxsieve.budget import planner
from voxsieve.errors import EmptyGalleryError, FormatError, GalleryError
from voxsieve.gallery import enrolment_checks
from voxsieve.laps import Lap, untimed
from voxsieve.options import QueryOptions
from voxsieve.results import BenchReport, Enrolment, Result
from voxsieve.search import query
from voxsieve.search.index import Index, Speaker
from voxsieve.search.query import Effort
from voxsieve.speakers import enrolment, template
from voxsieve.storage.database import Store


class Engine:
    """Keeps an index in step with a store, and works on both. It serves one thread at a time."""

    def __init__(self, store: Store) -> None:
        self._store = store
        with store.reading():
            self.model_content = store.model()
        try:
            self.model = model_file.from_bytes(self.model_content, f"the model in {store.path}")
        except FormatError as error:
            raise GalleryError(str(error)) from error
        self._index = Index(
            self.model, store.read, lambda slot: store.read(slot, "screens")[1], store.slot_of
        )
        self._stamp: object = None
        self._revision = 0
        self._planner = planner.Planner(self.model.gmm.order, self._costs)

    def index(self, *, may_be_empty: bool = False) -> Index:
        """The index as the current transaction sees it. Only slots that changed are read."""
        store, index = self._store, self._index
        if (stamp := store.stamp()) != self._stamp:
            index.screen.reserve(store.slots())
            for changes in store.changes(self._revision):
                index.update(changes)
            index.site_offset = store.site_offset()
            self._stamp, self._revision = stamp, store.revision()
            self._planner.forget()
        if not index.size and not may_be_empty:
            raise EmptyGalleryError(f"the gallery {store.path} is empty; enrol a speaker first")
        return index

    def _costs(self, audio: Audio, fresh: bool = False) -> planner.Costs:
        from voxsieve.budget.profile import Profile

        with self._store.reading():
            profile = Profile(self.index(), audio.form, fresh)

        def costs(effort: Effort) -> list[float]:
            with self._store.reading():
                self.index()
                return profile(effort)

        return costs

    @contextmanager
    def _opened(self) -> Iterator[Index]:
        with self._store.reading():
            yield self.index()

    def answer(self, audio: Audio, options: QueryOptions, claimed: str | None, lap: Lap = untimed) -> Result:
        effort = self._planner.effort(options, audio)
        result = query.answer(self.model, audio, self._opened, effort, options, claimed, lap)
        if result.plan is None:  # An unknown name or an empty gallery is an error, whatever the audio holds.
            with self._opened() as index:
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

    def enroll(self, name: str, recordings: Iterable[Audio], replace: bool) -> Enrolment:
        analysed = [enrolment.analyse(self.model, audio) for audio in recordings]
        with self._store.writing():
            index, slot = self.index(may_be_empty=True), self._store.find(name)
            earlier = None if replace or slot is None else index.templates([slot])[1]
            enrolment_checks.require_enough(
                analysed, 0.0 if earlier is None else float(earlier["speech_s"][0])
            )
            warnings = enrolment_checks.warnings(index, name, analysed, earlier)
            speech_s = self.put(Speaker(name, *enrolment.combine(self.model, analysed, earlier)))
        added_s = sum(one.voiceprint.speech_s for one in analysed)
        return Enrolment(
            name, round(added_s, 2), speech_s, speech_s < enrolment_checks.ENOUGH_SPEECH_S, warnings
        )

    def put(self, speaker: Speaker) -> float:
        """Store a speaker inside a transaction, and return their seconds of speech."""
        speech_s = round(float(speaker.template["speech_s"][0]), 2)
        self._store.put(speaker.name, speaker.bits.tobytes(), speaker.template.tobytes(), speech_s)
        return speech_s

    def speakers(self) -> Iterator[Speaker]:
        """Every speaker, inside a transaction."""
        for name, slot, _ in self._store.speakers():
            record, words = self._store.read(slot)[1], self._store.read(slot, "screens")[1]
            yield Speaker(
                name, np.frombuffer(record, template.dtype(self.model)), np.frombuffer(words, np.uint64)
            )

    def describe(self) -> dict[str, Any]:
        model = self.model
        return {
            "model_id": f"{zlib.crc32(self.model_content):08x}",
            "templates_id": model.templates_id,
            "decision_id": model.decision_id,
            "order": model.gmm.order,
            "dimensions": model.front.dimensions,
            "embedder": model.embedder is not None,
            "front_end": asdict(model.front),
            "matching": asdict(model.match),
        }
