"""The gallery: one file of speakers, and everything that can be asked of it."""

import os
import threading
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from voxsieve.audio.decode import read_demo
from voxsieve.audio.samples import Audio, to_mono
from voxsieve.audio.sources import Source, as_audio, each_audio
from voxsieve.errors import GalleryError
from voxsieve.names import checked
from voxsieve.options import STRANGER_RATE, QueryOptions
from voxsieve.results import BenchReport, Enrolment, Result, SiteReport
from voxsieve.storage.database import VERSION, Store, exists

if TYPE_CHECKING:
    from voxsieve.gallery.engine import Engine


class Gallery:
    """A file that holds a model and its speakers. Threads may share one, and processes may share its file.

    With `create=True` a missing gallery is made with `model`: a shipped model's name, a model's file, or
    that file's bytes. An existing gallery keeps its own model, and naming another one is an error.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        create: bool = False,
        model: str | os.PathLike[str] | bytes = "default",
    ) -> None:
        self.path = Path(path)
        self._lock = threading.RLock()
        content = _checked_model(model) if model != "default" or (create and not exists(self.path)) else None
        self._store = store = Store(self.path, create)
        try:
            with store.reading():
                blank = store.is_blank()
            if blank and create:
                with store.writing():
                    if store.is_blank():  # Another process may have been quicker.
                        store.initialise(content or _checked_model(model))
            elif blank and not exists(self.path):
                raise GalleryError(f"there is no gallery at {self.path}; enrol a speaker to make one")
            with store.reading():
                store.check()
                if model != "default" and store.model() != content:
                    raise GalleryError(f"{self.path} was made with another model; use a new gallery")
        except BaseException:
            store.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._store.close()

    @cached_property
    def _engine(self) -> "Engine":
        from voxsieve.gallery.engine import Engine

        return Engine(self._store)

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
        """The gallery's size and its model's settings, as plain values."""
        with self._lock:
            model = self._engine.describe()
            with self._store.reading():
                own = {"speakers": self._store.count(), "site_offset": self._store.site_offset()}
        return {"path": str(self.path), "format": VERSION, **own, **model}

    def enroll(
        self,
        name: str,
        recordings: Source | Iterable[Source],
        *,
        replace: bool = False,
        channel: int | None = None,
    ) -> Enrolment:
        """Add speech to a speaker, who may be new. `replace=True` starts that speaker over."""
        name = checked(name)
        with self._lock:
            return self._engine.enroll(name, each_audio(recordings, channel), replace)

    def remove(self, name: str) -> None:
        """Erase a speaker's name and voiceprint from the file."""
        with self._lock, self._store.writing():
            self._store.remove(self._store.slot_of(checked(name)))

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
        channel: int | None = None,
    ) -> Result:
        """Who speaks in `audio`, if it is anybody in the gallery.

        `stranger_rate` is the share of strangers that may get a name. `members_only` says that no stranger is
        expected. The other options trade accuracy for
        time; docs/python.md describes them.
        """
        options = QueryOptions(
            top, shortlist, decimate, order, budget_ms, budget_gaussian_frames, stranger_rate, members_only
        )
        return self._answer(as_audio(audio, channel), options, None)

    def verify(self, name: str, audio: Source, *, channel: int | None = None, **options: Any) -> Result:
        """Whether `name` speaks in `audio`. It takes the options of `identify`."""
        return self._answer(as_audio(audio, channel), QueryOptions.of(options), checked(name))

    def _answer(self, audio: Audio, options: QueryOptions, claimed: str | None) -> Result:
        with self._lock:
            return self._engine.answer(audio, options, claimed)

    def speech_seconds(self, audio: Source) -> float:
        """How much speech an enrolment would find in `audio`."""
        with self._lock:
            front_end = self._engine.model.features.front
        return front_end.log_powers(to_mono(as_audio(audio)))[1].seconds

    def warm(self, **options: Any) -> None:
        """Load all that a query with these options needs, so that the first one is as quick as the rest."""
        from voxsieve.frontend import decimation
        from voxsieve.gallery import warm_up

        checked_options = QueryOptions.of(options)
        decimation.parse(checked_options.decimate)
        with self._lock:
            warm_up.warm(self._engine.model)
            if len(self):
                self._answer(read_demo(warm_up.CLIP), checked_options, None)

    def bench(self, clips: Sequence[Audio] = ()) -> BenchReport:
        """Time queries here, on `clips` or on synthetic speech, and measure the cost profile afresh."""
        with self._lock:
            return self._engine.bench(clips)

    def calibrate(self, strangers: Source | Iterable[Source]) -> SiteReport:
        """Fit the threshold to this site, from recordings of people who are not enrolled."""
        from voxsieve.gallery import site_calibration

        with self._lock:
            engine = self._engine
            with self._store.writing():
                report = site_calibration.fit(engine.index(), each_audio(strangers))
                self._store.set_site_offset(report.offset)
        return report

    def reset_calibration(self) -> None:
        """Go back to the model's own thresholds."""
        with self._lock, self._store.writing():
            self._store.set_site_offset(0.0)

    def export(self, stem: str | os.PathLike[str], *, replace: bool = False) -> int:
        """Write `STEM.npz` and `STEM.bits`, and return the number of speakers in them."""
        from voxsieve.storage import export

        if any(path.resolve() == self.path.resolve() for path in export.paths(stem)):
            raise GalleryError(f"an export cannot take the place of the gallery {self.path}")
        with self._lock:
            engine = self._engine
            with self._store.reading():
                offset = self._store.site_offset()
                return export.write(
                    stem, engine.model_content, engine.speakers(), site_offset=offset, replace=replace
                )

    def import_from(self, path: str | os.PathLike[str], *, replace: bool = False) -> list[str]:
        """Add all the speakers of an export, or none. `replace=True` overwrites those of the same names."""
        from voxsieve.storage import export

        with self._lock, export.Export(path) as opened:
            engine, store = self._engine, self._store
            if opened.model_content != engine.model_content:
                raise GalleryError(f"{path} was made with another model than {self.path}; use a new gallery")
            with store.writing():
                if not store.count() and not store.site_offset():
                    store.set_site_offset(opened.site_offset)
                for speaker in opened.speakers():
                    if not replace and store.find(speaker.name) is not None:
                        raise GalleryError(
                            f"{speaker.name!r} is enrolled already; remove them, or import with replace"
                        )
                    engine.put(speaker)
            return opened.names


def _checked_model(model: str | os.PathLike[str] | bytes) -> bytes:
    from voxsieve import model_file

    content = model if isinstance(model, bytes) else model_file.content_of(model)
    model_file.from_bytes(content, "the model" if isinstance(model, bytes) else str(model))
    return content
