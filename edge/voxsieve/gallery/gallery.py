"""The gallery: one file of speakers, and everything that can be asked of it."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from voxsieve.audio.decode import read_demo
from voxsieve.audio.samples import Audio, to_mono
from voxsieve.audio.sources import Source, as_audio, each_audio, for_query, is_pipe, opened
from voxsieve.errors import GalleryError, ImpossibleChangeError, ModelChangedError
from voxsieve.names import checked, checked_new
from voxsieve.options import STRANGER_RATE, QueryOptions
from voxsieve.results import BenchReport, Enrolment, Result, SiteReport
from voxsieve.storage import directory
from voxsieve.storage.connection import exists
from voxsieve.storage.database import Store
from voxsieve.storage.directory import GallerySettings, Site, sha256_of
from voxsieve.turns import MAX_DIARIZED_S, Progress, Turn

if TYPE_CHECKING:
    from voxsieve.arrays import Floats
    from voxsieve.gallery.additions import Addition
    from voxsieve.gallery.engine import Engine
    from voxsieve.model.model import Model
    from voxsieve.search.decision import Verdict
    from voxsieve.search.rescoring import Probe
    from voxsieve.speakers.learning import Speaker

ModelSource = str | os.PathLike[str] | bytes
_FORCE = "leave it out, or use force"


class Gallery:
    """A file that holds a model and its speakers. Threads may share one, and processes may share its file.

    With `create=True` a missing gallery is made with `model`: a shipped model's name, a model's file, or
    that file's bytes. An existing gallery keeps its own model, and naming one that makes other templates is
    an error. `keep_audio=True` has the gallery keep enrolment speech from now on, for `upgrade`.
    `large_model` is an ONNX file that judges close calls from now on.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        create: bool = False,
        model: ModelSource = "default",
        keep_audio: bool = False,
        large_model: str | os.PathLike[str] | None = None,
    ) -> None:
        self.path = Path(path)
        self._loaded: Engine | None = None
        self._named = None if model == "default" else _checked_model(model)
        self._large_named = (
            Path(large_model).absolute() if isinstance(large_model, str | os.PathLike) else None
        )

        @cache
        def fresh() -> tuple[bytes, GallerySettings]:
            content = self._named or _checked_model(model)
            large = None if large_model is None else _large_fields(large_model)
            return content, GallerySettings(
                directory.model_id(content), bool(self._named), bool(keep_audio), large
            )

        if create and not exists(self.path):
            fresh()  # A bad model must leave no file.
        self._store = Store(self.path, fresh if create else None)
        self._lock = self._store.lock  # Held around the store and the index, but not around an enrolment.
        try:
            if self._named:
                self._engine()
            if large_model is not None:
                self._take_large_model(large_model)
            if keep_audio and not self._store.settings.keep_audio:
                self._set(keep_audio=True)
        except BaseException:
            self._store.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._store.close()

    def _engine(self) -> "Engine":
        """The engine for the model that the file has now."""
        from voxsieve.gallery.engine import Engine

        with self._lock, self._store.reading():
            if self._loaded is None or self._loaded.stored_id != self._store.settings.model_id:
                self._loaded = Engine(self._store, self._named, self._large_named)
            return self._loaded

    @contextmanager
    def _using(self, engine: "Engine", *, write: bool = False) -> Iterator[Store]:
        """A transaction, on a file that still has the engine's model."""
        with self._lock, self._store.writing() if write else self._store.reading():
            engine.require_current()
            yield self._store

    def _set(self, **settings: Any) -> None:
        with self._lock, self._store.writing():
            self._store.settings = dataclasses.replace(self._store.settings, **settings)

    def __len__(self) -> int:
        with self._lock, self._store.reading():
            return self._store.count()

    def __contains__(self, name: str) -> bool:
        with self._lock, self._store.reading():
            return self._store.find(checked(name)) is not None

    def speakers(self) -> dict[str, float]:
        """Each speaker's seconds of enrolled speech, sorted by name."""
        with self._lock, self._store.reading():
            return {name: speech_s for name, _, speech_s in self._store.speakers()}

    def names(self) -> list[str]:
        return list(self.speakers())

    def info(self) -> dict[str, Any]:
        """The gallery's size, digest and settings, and those of its model, as plain values."""
        with self._using(engine := self._engine()):
            return engine.describe()

    def analyse(self, recordings: Source | Iterable[Source], *, channel: int | None = None) -> "Addition":
        """The slow half of `enroll`, which takes the result in place of recordings."""
        from voxsieve.gallery.additions import Enroller

        with self._using(engine := self._engine()) as store:
            enroller = Enroller(engine.model, store.settings.keep_audio, engine.large())
        return enroller(each_audio(recordings, channel))

    def enroll(
        self,
        name: str,
        recordings: "Source | Iterable[Source] | Addition",
        *,
        replace: bool = False,
        force: bool = False,
        channel: int | None = None,
    ) -> Enrolment:
        """Add speech to a speaker, who may be new. `replace=True` starts that speaker over.

        Speech that is clearly another person's is refused, unless `force=True`.
        """
        from voxsieve.gallery import enrolment_checks as checks
        from voxsieve.gallery.additions import Addition
        from voxsieve.gallery.entries import speaker_in

        name, engine = checked(name) if name in self else checked_new(name), self._engine()
        addition = (
            recordings if isinstance(recordings, Addition) else self.analyse(recordings, channel=channel)
        )
        model, analysed = engine.model, addition.recordings
        large = addition.enroller.large
        made_with = addition.enroller.model.templates_id, large and large.sha256

        def earlier(store: Store, speech: bool = False) -> "Speaker | None":
            if made_with != (model.templates_id, sha256_of(store.settings.large)):
                raise ModelChangedError(f"the model of {self.path} has changed meanwhile; try again")
            slot = None if replace else store.find(name)
            speaker = None if slot is None else speaker_in(store, model, slot, speech)
            checks.require_enough(analysed, float(speaker.template["speech_s"][0]) if speaker else 0.0)
            return speaker

        with self._using(engine) as store:
            known = (speaker := earlier(store)) and speaker.voiceprint(model)
            second_name = checks.second_name(engine.index(may_be_empty=True), name, analysed)
            if speaker and not force:
                checks.refuse_other_members(engine.index(), name, analysed, _FORCE)
        if force:
            doubts = checks.doubts(checks.other_voice(model, analysed, known or None)[0])
        else:
            doubts = checks.refuse_others(model, name, analysed, known or None, _FORCE)
        with self._using(engine, write=True) as store:
            if not store.settings.keep_audio:
                addition = dataclasses.replace(addition, speech=None)
            speaker = addition.added_to(name, earlier(store, speech=addition.speech is not None))
            warnings = *checks.clipping(analysed), *doubts, *second_name
            return self._learnt(speaker, addition.speech_s, warnings)

    def confirm(self, result: Result, name: str) -> Enrolment:
        """The speech behind a result of this gallery was that member's: learn from it."""
        from voxsieve.gallery import additions, entries

        with self._using(engine := self._engine(), write=True) as store:
            speaker = entries.speaker_in(store, engine.model, store.slot_of(checked(name)))
            speaker = additions.confirmed(engine.model, speaker, result, sha256_of(store.settings.large))
            return self._learnt(speaker, result.speech_s)

    def _learnt(
        self, speaker: "Speaker", added_s: float, warnings: tuple[str, ...] = (), undoable: bool = True
    ) -> Enrolment:
        from voxsieve.gallery.enrolment_checks import ENOUGH_SPEECH_S
        from voxsieve.gallery.entries import entry_of

        self._store.put(speaker.name, entry := entry_of(speaker), undoable=undoable)
        more_would_help = entry.speech_s < ENOUGH_SPEECH_S
        return Enrolment(speaker.name, round(added_s, 2), entry.speech_s, more_would_help, warnings)

    def undo(self, name: str) -> None:
        """Take back a speaker's last `enroll` or `confirm`. If it was their first, they are removed."""
        with self._lock, self._store.writing():
            if not self._store.undo(self._store.slot_of(checked(name))):
                raise ImpossibleChangeError(
                    f"there is nothing to undo for {name!r}: only the last enroll or confirm can be undone"
                )

    def rename(self, old: str, new: str) -> None:
        with self._lock, self._store.writing():
            slot = self._store.slot_of(checked(old))
            if self._store.find(new := checked_new(new)) not in (None, slot):
                raise ImpossibleChangeError(
                    f"{new!r} is enrolled already; if the two are one person, merge them"
                )
            self._store.rename(slot, new)

    def merge(self, source: str, target: str) -> Enrolment:
        """Add all of `source`'s speech to `target`, and remove `source`. It cannot be undone."""
        from voxsieve.gallery import additions, entries

        with self._using(engine := self._engine(), write=True) as store:
            slots = [store.slot_of(checked(name)) for name in (source, target)]
            if slots[0] == slots[1]:
                raise GalleryError(f"cannot merge {source!r} into themselves")
            added, earlier = (entries.speaker_in(store, engine.model, slot, speech=True) for slot in slots)
            store.remove(slots[0])
            speaker = additions.merged(engine.model, added, earlier)
            return self._learnt(speaker, float(added.template["speech_s"][0]), undoable=False)

    def remove(self, name: str) -> None:
        """Erase a speaker's name, voiceprint and kept speech from the file."""
        with self._lock, self._store.writing():
            self._store.remove(self._store.slot_of(checked(name)))

    def discard_audio(self) -> None:
        """Erase all kept speech, and keep none from now on."""
        with self._lock, self._store.writing():
            store = self._store
            for name, slot, _ in store.speakers() if store.settings.keep_audio else ():
                store.put(name, dataclasses.replace(store.entry(slot), speech=b""))
            store.settings = dataclasses.replace(store.settings, keep_audio=False)

    def _take_large_model(self, path: str | os.PathLike[str]) -> None:
        from voxsieve.gallery import upgrade

        upgrade.take_large_model(partial(self._using, self._engine()), path)

    def drop_large_model(self) -> None:
        """Erase what the large model knows of the speakers, and answer without it from now on."""
        with self._lock, self._store.writing():
            store = self._store
            for name, slot, _ in store.speakers() if store.settings.large else ():
                store.put(name, dataclasses.replace(store.entry(slot), large=b""))
            store.settings = store.settings.with_large(None)

    def upgrade(self, model: ModelSource = "default", *, corpus: str | os.PathLike[str] | None = None) -> int:
        """Move to another model, all at once, and return how many speakers were enrolled again.

        They are enrolled from their kept speech, or from their folder in `corpus`. A model that makes the
        same templates, and only decides differently, needs neither.
        """
        from voxsieve.gallery import upgrade

        content, engine = _checked_model(model), self._engine()
        count = upgrade.take_model(
            partial(self._using, engine), engine.model, content, model != "default", corpus
        )
        with self._lock:
            self._named = self._loaded = None
        return count

    def identify(
        self,
        audio: Source,
        *,
        top: int = 5,
        shortlist: int | None = None,
        decimate: str | None = None,
        order: int | None = None,
        budget_ms: float | None = None,
        budget_gaussian_frames: int | None = None,
        stranger_rate: float = STRANGER_RATE,
        members_only: bool = False,
        large_model: bool = True,
        channel: int | None = None,
    ) -> Result:
        """Who speaks in `audio`, if it is anybody in the gallery.

        `stranger_rate` is the share of strangers that may get a name. `members_only` says that no stranger is
        expected. The other options trade accuracy for time; docs/python.md describes them.
        """
        options = QueryOptions(
            top,
            shortlist,
            decimate,
            order,
            budget_ms,
            budget_gaussian_frames,
            stranger_rate,
            members_only,
            large_model,
        )
        return self._answer(for_query(audio, channel), options, None)

    def verify(self, name: str, audio: Source, *, channel: int | None = None, **options: Any) -> Result:
        """Whether `name` speaks in `audio`. It takes the options of `identify`."""
        return self._answer(for_query(audio, channel), QueryOptions.of(options), checked(name))

    def _answer(self, audio: Audio, options: QueryOptions, claimed: str | None) -> Result:
        with self._lock:
            try:
                return (self._loaded or self._engine()).answer(audio, options, claimed)
            except ModelChangedError:
                return self._engine().answer(audio, options, claimed)

    def embed(self, audio: Source, *, channel: int | None = None) -> "Floats":
        """The embedding of the speech in `audio`, as a unit vector."""
        from voxsieve.gallery import voices

        return voices.embedding(self._engine().model, for_query(audio, channel))

    def diarize(
        self, audio: Source, *, channel: int | None = None, progress: Progress | None = None, **options: Any
    ) -> list[Turn]:
        """Who spoke when, in order. It takes the options of `identify`, and the gallery may be empty."""
        from voxsieve.gallery import voices
        from voxsieve.turns.diarization import Diarizer

        asked = QueryOptions.of(options)
        ask = partial(self._answer, claimed=None) if len(self) else None
        model, members = self.voices()
        voices.require_embedder(model, "diarize")
        with opened(audio, channel, MAX_DIARIZED_S) as voice:
            return Diarizer(model, members, ask, asked).turns(voice, progress)

    def speech_of(self, speaker: str, audio: Source, *, channel: int | None = None) -> Audio:
        """The speech of one of those whom `diarize` finds in `audio`, ready to enrol."""
        from voxsieve.gallery import voices

        if is_pipe(audio):
            audio, channel = as_audio(audio, channel), None
        turns = self.diarize(audio, channel=channel)
        with opened(audio, channel, MAX_DIARIZED_S) as voice:
            return voices.speech_of(speaker, turns, voice)

    def voices(self) -> tuple["Model", "Floats"]:
        """For those who follow turns: the model, and the embeddings of the members to look out for."""
        from voxsieve.gallery import voices

        with self._using(engine := self._engine()):
            return engine.model, voices.members(engine.index(may_be_empty=True))

    def speech_seconds(self, audio: Source) -> float:
        """How much speech an enrolment would find in `audio`."""
        front_end = (self._loaded or self._engine()).model.features.front
        return front_end.log_powers(to_mono(as_audio(audio)))[1].seconds

    def warm(self, **options: Any) -> None:
        """Load all that a query with these options needs, so that the first one is as quick as the rest."""
        from voxsieve.frontend import decimation
        from voxsieve.gallery import warm_up

        checked_options = QueryOptions.of(options)
        decimation.parse(checked_options.decimate)
        with self._lock:
            warm_up.warm(self._engine().model)
            if checked_options.large_model:
                self._engine().warm_large_model(checked_options)
            if len(self):
                self._answer(read_demo(warm_up.CLIP), checked_options, None)

    def bench(self, clips: Sequence[Audio] = ()) -> BenchReport:
        """Time queries here, on `clips` or on synthetic speech, and measure the cost profile afresh."""
        with self._lock:
            return self._engine().bench(clips)

    def calibrate(self, strangers: Source | Iterable[Source]) -> SiteReport:
        """Fit the threshold to this site, from recordings of people who are not enrolled."""
        from voxsieve.gallery import site_calibration
        from voxsieve.search import query

        def compare(probe: "Probe") -> "Verdict":
            with self._using(engine):
                return query.compare(engine.index(), probe)

        with self._using(engine := self._engine()):
            engine.index()
            referee = engine.referee()
        report, large_offset = site_calibration.fit(engine.model, compare, each_audio(strangers), referee)
        with self._using(engine, write=True) as store:
            site = Site(report.offset, engine.model.decision_id, large_offset=large_offset)
            store.settings = dataclasses.replace(store.settings, site=site)
        return report

    def reset_calibration(self) -> None:
        """Go back to the model's own thresholds."""
        self._set(site=Site())

    def export(self, stem: str | os.PathLike[str], *, replace: bool = False, audio: bool = False) -> int:
        """Write `STEM.npz` and `STEM.bits`, and return the number of speakers in them.

        They hold the kept speech only with `audio=True`.
        """
        from voxsieve.gallery.entries import speaker_in
        from voxsieve.storage import export

        if any(path.resolve() == self.path.resolve() for path in export.paths(stem)):
            raise GalleryError(f"an export cannot take the place of the gallery {self.path}")
        with self._using(engine := self._engine()) as store:
            if audio and not store.settings.keep_audio:
                raise GalleryError(f"{self.path} keeps no audio to export")
            speakers = (speaker_in(store, engine.model, slot, audio) for _, slot, _ in store.speakers())
            site, large = store.settings.site, store.settings.large
            return export.write(
                stem, engine.model_content, speakers, site=site, audio=audio, large=large, replace=replace
            )

    def import_from(
        self, path: str | os.PathLike[str], *, replace: bool = False, sync: bool = False
    ) -> list[str]:
        """Add all the speakers of an export, or none. `replace=True` overwrites those of the same names.

        `sync=True` makes the gallery equal to the export: it removes everybody else, and takes its model.
        """
        from voxsieve.gallery import transfer
        from voxsieve.storage.export import Export

        with Export(path) as export, self._using(engine := self._engine(), write=True):
            transfer.take(
                engine,
                export,
                overwrite=replace,
                sync=sync,
                model_named=bool(self._named),
                large_named=bool(self._large_named),
            )
        return export.names


def _checked_model(model: ModelSource) -> bytes:
    from voxsieve import model_file

    content = model if isinstance(model, bytes) else model_file.content_of(model)
    model_file.from_bytes(content, "the model" if isinstance(model, bytes) else str(model))
    return content


def _large_fields(path: str | os.PathLike[str]) -> dict[str, Any]:
    from voxsieve.gallery.large_model import LargeModel

    return LargeModel.of_file(path).fields()
