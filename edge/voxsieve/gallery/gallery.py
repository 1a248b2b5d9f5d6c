"""The gallery: one file of speakers, and everything that can be asked of it.

This is the public face. Each job is done in a module of its own, which is imported when it is first needed.
"""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from voxsieve.audio.decode import read_demo
from voxsieve.audio.samples import Audio, to_mono
from voxsieve.audio.sources import Source, as_audio, each_audio, each_source, for_query, is_pipe, opened
from voxsieve.errors import ImpossibleChangeError
from voxsieve.gallery.handle import Handle, ModelSource
from voxsieve.names import checked, checked_new
from voxsieve.options import STRANGER_RATE, QueryOptions
from voxsieve.results import BenchReport, Enrolment, Result, SiteReport
from voxsieve.storage.directory import Site
from voxsieve.turns import MAX_DIARIZED_S, Progress, Turn

if TYPE_CHECKING:
    from voxsieve.arrays import Floats
    from voxsieve.gallery.additions import Addition
    from voxsieve.model.model import Model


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
        self._handle = handle = Handle(self.path, create, model, bool(keep_audio), large_model)
        try:
            if handle.named:
                handle.engine()
            if large_model is not None:
                from voxsieve.gallery import upgrade

                upgrade.take_large_model(handle, large_model)
            if keep_audio:
                handle.configure(keep_audio=True)
        except BaseException:
            handle.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._handle.close()

    def __len__(self) -> int:
        with self._handle.reading() as store:
            return store.count()

    def __contains__(self, name: str) -> bool:
        with self._handle.reading() as store:
            return store.find(checked(name)) is not None

    def speakers(self) -> dict[str, float]:
        """Each speaker's seconds of enrolled speech, sorted by name."""
        with self._handle.reading() as store:
            return {name: speech_s for name, _, speech_s in store.speakers()}

    def names(self) -> list[str]:
        return list(self.speakers())

    def info(self) -> dict[str, Any]:
        """The gallery's size, digest and settings, and those of its model, as plain values."""
        with self._handle.reading(engine := self._handle.engine()):
            return engine.describe()

    def analyse(self, recordings: Source | Iterable[Source], *, channel: int | None = None) -> "Addition":
        """The slow half of `enroll`, which takes the result in place of recordings."""
        from voxsieve.gallery import enrolling

        return enrolling.analyse(self._handle, each_audio(recordings, channel))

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
        from voxsieve.gallery import additions, enrolling

        name = checked(name) if name in self else checked_new(name)
        if not isinstance(recordings, additions.Addition):
            recordings = self.analyse(recordings, channel=channel)
        return enrolling.enroll(self._handle, name, recordings, replace, force)

    def confirm(self, result: Result, name: str) -> Enrolment:
        """The speech behind a result of this gallery was that member's: learn from it."""
        from voxsieve.gallery import enrolling

        return enrolling.confirm(self._handle, result, checked(name))

    def undo(self, name: str) -> None:
        """Take back a speaker's last `enroll` or `confirm`. If it was their first, they are removed."""
        with self._handle.writing() as store:
            if not store.undo(store.slot_of(checked(name))):
                raise ImpossibleChangeError(
                    f"there is nothing to undo for {name!r}: only the last enroll or confirm can be undone"
                )

    def rename(self, old: str, new: str) -> None:
        with self._handle.writing() as store:
            slot = store.slot_of(checked(old))
            if store.find(new := checked_new(new)) not in (None, slot):
                raise ImpossibleChangeError(
                    f"{new!r} is enrolled already; if the two are one person, merge them"
                )
            store.rename(slot, new)

    def merge(self, source: str, target: str) -> Enrolment:
        """Add all of `source`'s speech to `target`, and remove `source`. It cannot be undone."""
        from voxsieve.gallery import enrolling

        return enrolling.merge(self._handle, checked(source), checked(target))

    def remove(self, name: str) -> None:
        """Erase a speaker's name, voiceprint and kept speech from the file."""
        with self._handle.writing() as store:
            store.remove(store.slot_of(checked(name)))

    def discard_audio(self) -> None:
        """Erase all kept speech, and keep none from now on."""
        with self._handle.writing() as store:
            if store.settings.keep_audio:
                store.erase("speech")
            store.settings = dataclasses.replace(store.settings, keep_audio=False)

    def drop_large_model(self) -> None:
        """Erase what the large model knows of the speakers, and answer without it from now on."""
        with self._handle.writing() as store:
            if store.settings.large:
                store.erase("large")
            store.settings = store.settings.with_large(None)

    def upgrade(self, model: ModelSource = "default", *, corpus: str | os.PathLike[str] | None = None) -> int:
        """Move to another model, all at once, and return how many speakers were enrolled again.

        They are enrolled from their kept speech, or from their folder in `corpus`. A model that makes the
        same templates, and only decides differently, needs neither.
        """
        from voxsieve.gallery import upgrade

        return upgrade.take_model(self._handle, model, corpus)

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
        return self._handle.answer(for_query(audio, channel), options)

    def verify(self, name: str, audio: Source, *, channel: int | None = None, **options: Any) -> Result:
        """Whether `name` speaks in `audio`. It takes the options of `identify`."""
        return self._handle.answer(for_query(audio, channel), QueryOptions.of(options), checked(name))

    def embed(self, audio: Source, *, channel: int | None = None) -> "Floats":
        """The embedding of the speech in `audio`, as a unit vector."""
        from voxsieve.gallery import voices

        return voices.embedding(self._handle.engine().model, for_query(audio, channel))

    def diarize(
        self, audio: Source, *, channel: int | None = None, progress: Progress | None = None, **options: Any
    ) -> list[Turn]:
        """Who spoke when, in order. It takes the options of `identify`, and the gallery may be empty."""
        from voxsieve.gallery import voices
        from voxsieve.turns.diarization import Diarizer

        asked = QueryOptions.of(options)
        voices.require_embedder(model := self.current_model(), "diarize")
        with opened(audio, channel, MAX_DIARIZED_S) as voice:
            return Diarizer(model, len(self), self._handle.answer, asked).turns(voice, progress)

    def speech_of(self, speaker: str, audio: Source, *, channel: int | None = None) -> Audio:
        """The speech of one of those whom `diarize` finds in `audio`, ready to enrol."""
        from voxsieve.gallery import voices

        if is_pipe(audio):
            audio, channel = as_audio(audio, channel), None
        turns = self.diarize(audio, channel=channel)
        with opened(audio, channel, MAX_DIARIZED_S) as voice:
            return voices.speech_of(speaker, turns, voice)

    def current_model(self) -> "Model":
        """For those who follow turns: the model that the file has now."""
        return self._handle.engine().model

    def voices(self) -> tuple["Model", "Floats"]:
        """For those who follow turns: the model, and the embeddings of the members to look out for."""
        from voxsieve.gallery import voices

        with self._handle.reading(engine := self._handle.engine()):
            return engine.model, voices.members(engine.index(may_be_empty=True))

    def speech_seconds(self, audio: Source) -> float:
        """How much speech an enrolment would find in `audio`."""
        front_end = self._handle.last_engine().model.features.front
        return front_end.log_powers(to_mono(as_audio(audio)))[1].seconds

    def warm(self, **options: Any) -> None:
        """Load all that a query with these options needs, so that the first one is as quick as the rest."""
        from voxsieve.frontend import decimation
        from voxsieve.gallery import warm_up

        checked_options = QueryOptions.of(options)
        decimation.parse(checked_options.decimate)
        with self._handle.lock:
            warm_up.warm(self._handle.engine().model)
            if checked_options.large_model:
                self._handle.engine().warm_large_model(checked_options)
            if len(self):
                self._handle.engine().read_templates(checked_options)
                self._handle.answer(read_demo(warm_up.CLIP), checked_options)

    def bench(self, clips: Sequence[Audio] = ()) -> BenchReport:
        """Time queries here, on `clips` or on synthetic speech, and measure the cost profile afresh."""
        with self._handle.lock:
            return self._handle.engine().bench(clips)

    def calibrate(self, strangers: Source | Iterable[Source], *, channel: int | None = None) -> SiteReport:
        """Fit the threshold to this site, from recordings of people who are not enrolled."""
        from voxsieve.gallery import site_calibration

        return site_calibration.calibrate(self._handle, each_source(strangers), channel)

    def reset_calibration(self) -> None:
        """Go back to the model's own thresholds."""
        self._handle.configure(site=Site())

    def export(self, stem: str | os.PathLike[str], *, replace: bool = False, audio: bool = False) -> int:
        """Write `STEM.npz` and `STEM.bits`, and return the number of speakers in them.

        They hold the kept speech only with `audio=True`.
        """
        from voxsieve.gallery import transfer

        return transfer.export_to(self._handle, stem, replace, audio)

    def import_from(
        self, path: str | os.PathLike[str], *, replace: bool = False, sync: bool = False
    ) -> list[str]:
        """Add all the speakers of an export, or none. `replace=True` overwrites those of the same names.

        `sync=True` makes the gallery equal to the export: it removes everybody else, and takes its model.
        """
        from voxsieve.gallery import transfer

        return transfer.import_from(self._handle, path, replace, sync)
