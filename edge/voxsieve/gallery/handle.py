"""An open gallery file: its transactions, and the engine of the model that it holds now."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from voxsieve.audio.samples import Audio
from voxsieve.errors import ModelChangedError
from voxsieve.options import QueryOptions
from voxsieve.results import Result
from voxsieve.storage import directory
from voxsieve.storage.connection import Transaction, exists
from voxsieve.storage.database import Store
from voxsieve.storage.directory import GallerySettings

if TYPE_CHECKING:
    from voxsieve.gallery.engine import Engine

ModelSource = str | os.PathLike[str] | bytes


class Handle:
    """Nothing here loads numba before an engine is needed. The arguments are those of `Gallery`."""

    def __init__(
        self,
        path: Path,
        create: bool,
        model: ModelSource,
        keep_audio: bool,
        large_model: str | os.PathLike[str] | None,
    ) -> None:
        self.path = path
        self._engine: Engine | None = None
        # The models that the caller named, as a file's content and as a path.
        self.named = None if model == "default" else checked_model(model)
        self.large_named = (
            Path(large_model).absolute() if isinstance(large_model, str | os.PathLike) else None
        )

        @cache
        def fresh() -> tuple[bytes, GallerySettings]:
            content = self.named or checked_model(model)
            large = None if large_model is None else _large_fields(large_model)
            return content, GallerySettings(directory.model_id(content), bool(self.named), keep_audio, large)

        if create and not exists(path):
            fresh()  # A bad model must leave no file.
        self._store = Store(path, fresh if create else None)
        self.lock = self._store.lock  # Held around the store and the index, but not around an analysis.

    def close(self) -> None:
        with self.lock:
            self._store.close()

    def engine(self) -> "Engine":
        """The engine for the model that the file has now."""
        from voxsieve.gallery.engine import Engine

        with self.reading() as store:
            if self._engine is None or self._engine.stored_id != store.settings.model_id:
                self._engine = Engine(store, self.named, self.large_named)
            return self._engine

    def last_engine(self) -> "Engine":
        """The same without a look at the file, for calls that must be cheap."""
        return self._engine or self.engine()

    def forget_model(self) -> None:
        """From now on the file's own model decides."""
        with self.lock:
            self.named = self._engine = None

    def reading(self, engine: "Engine | None" = None) -> AbstractContextManager[Store]:
        return self._transaction(self._store.reading, engine)

    def writing(self, engine: "Engine | None" = None) -> AbstractContextManager[Store]:
        return self._transaction(self._store.writing, engine)

    @contextmanager
    def _transaction(self, begin: Callable[[], Transaction], engine: "Engine | None") -> Iterator[Store]:
        """With `engine`, on a file that still has that one's model."""
        with self.lock, begin():
            if engine:
                engine.require_current()
            yield self._store

    def configure(self, **settings: Any) -> None:
        """Change fields of `GallerySettings`. Where they hold already, nothing is written."""
        with self.reading() as store:
            if replace(store.settings, **settings) == store.settings:
                return
        with self.writing() as store:
            store.settings = replace(store.settings, **settings)

    def answer(self, audio: Audio, options: QueryOptions, claimed: str | None = None) -> Result:
        with self.lock:
            try:
                return self.last_engine().answer(audio, options, claimed)
            except ModelChangedError:
                return self.engine().answer(audio, options, claimed)


def checked_model(model: ModelSource) -> bytes:
    """The content of a model's file, once it has been found sound."""
    from voxsieve import model_file

    content = model if isinstance(model, bytes) else model_file.content_of(model)
    model_file.from_bytes(content, "the model" if isinstance(model, bytes) else str(model))
    return content


def _large_fields(path: str | os.PathLike[str]) -> dict[str, Any]:
    from voxsieve.gallery.large_model import LargeModel

    return LargeModel.of_file(path).fields()
