"""Enrols a gallery's speakers again for another model, from their kept speech or from a corpus folder.

The slow work holds no lock. One transaction then stores it all, unless the speakers have changed meanwhile.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from voxsieve import model_file
from voxsieve.audio.sources import each_audio
from voxsieve.errors import (
    AudioError,
    BadNameError,
    GalleryError,
    LargeModelError,
    TooLittleSpeechError,
    listed,
)
from voxsieve.gallery import enrolment_checks, entries
from voxsieve.gallery.additions import Addition, Enroller
from voxsieve.gallery.handle import Handle, ModelSource, checked_model
from voxsieve.gallery.large_model import LargeModel
from voxsieve.model.model import Model
from voxsieve.names import checked
from voxsieve.speakers import enrolment, kept_speech
from voxsieve.speakers.learning import Speaker
from voxsieve.storage.database import Store
from voxsieve.storage.directory import sha256_of

_MOST_NAMED = 20


def take_model(handle: Handle, model: ModelSource, corpus: str | os.PathLike[str] | None) -> int:
    """Give the gallery that model, and return how many speakers were enrolled again."""
    content, engine = checked_model(model), handle.engine()
    new, folders = model_file.from_bytes(content, "the model"), _folders_of(corpus)
    afresh = new.templates_id != engine.model.templates_id or corpus is not None
    with handle.reading(engine) as store:
        enroller, digest = Enroller(new, store.settings.keep_audio), store.digest()
        slots = {name: slot for name, slot, _ in store.speakers()} if afresh else {}
        missing = [name for name, slot in slots.items() if not (store.has(slot, "speech") or name in folders)]
    _require_speech(missing, "give a corpus with a folder for each of them, or remove them")
    again = {
        name: _enrolled_again(enroller, name, kept, folders.get(name)) for name, kept in _kept(handle, slots)
    }
    with handle.writing(engine) as store:
        if afresh:
            _require_unchanged(store, digest)
            entries.make_room(store, new)
        for name, speaker in again.items():
            entry = replace(entries.entry_of(speaker), large=store.part(store.slot_of(name), "large"))
            store.put(name, entry if store.settings.keep_audio else replace(entry, speech=None))
        store.set_model(content, named=model != "default")
    handle.forget_model()
    return len(again)


def take_large_model(handle: Handle, path: str | os.PathLike[str]) -> None:
    """Note the new place of the gallery's large model, or give it another."""
    with handle.reading() as store:
        recorded, digest = store.settings.large, store.digest()
        slots = {name: slot for name, slot, _ in store.speakers()}
        missing = [name for name, slot in slots.items() if not store.has(slot, "speech")]
    large = LargeModel.of_file(path, recorded)
    if large.sha256 == sha256_of(recorded):
        if recorded != large.fields():  # On a read-only disk, the new place holds for this opening alone.
            with suppress(GalleryError), handle.writing() as store:
                if store.settings.large == recorded:
                    store.settings = store.settings.with_large(large.fields())
        return
    kind = "is not the large model that they were enrolled with" if recorded else "is new to the gallery"
    _require_speech(missing, f"{large.path} {kind}, and must hear everybody", LargeModelError)
    centres = {name: large.centre_of_kept(kept).tobytes() for name, kept in _kept(handle, slots)}
    with handle.writing() as store:
        _require_unchanged(store, digest)
        for name, centre in centres.items():
            store.put(name, replace(store.entry(store.slot_of(name)), large=centre))
        store.settings = store.settings.with_large(large.fields())


def _kept(handle: Handle, names: Iterable[str]) -> Iterator[tuple[str, list[bytes]]]:
    for name in names:
        with handle.reading() as store:
            speech = store.part(store.slot_of(name), "speech")
        yield name, kept_speech.unpacked(speech)


def _require_unchanged(store: Store, digest: str) -> None:
    if store.digest() != digest:
        raise GalleryError(
            f"nothing was changed: the speakers of {store.path} have changed meanwhile; try again"
        )


def _folders_of(corpus: str | os.PathLike[str] | None) -> dict[str, Path]:
    """Each speaker's folder. Names are read from the disk, and never made into paths."""
    found: dict[str, Path] = {}
    try:
        for folder in sorted(Path(corpus).iterdir()) if corpus is not None else ():
            with suppress(BadNameError):
                if folder.is_dir():
                    found[checked(folder.name)] = folder
    except OSError as error:
        raise AudioError(f"cannot read the corpus {corpus}: {error.strerror}") from error
    return found


def _require_speech(missing: Sequence[str], cure: str, error: type[GalleryError] = GalleryError) -> None:
    if missing:
        names = listed([repr(name) for name in missing], _MOST_NAMED)
        raise error(f"nothing was changed: no speech is kept of {names}; {cure}")


def _enrolled_again(enroller: Enroller, name: str, kept: Sequence[bytes], folder: Path | None) -> Speaker:
    """From the kept speech, unless there is little of it and the speaker has a folder."""
    if folder and sum(map(kept_speech.seconds, kept)) < enrolment_checks.ENOUGH_SPEECH_S:
        addition = enroller(each_audio(folder))
        enrolment_checks.refuse_others(enroller.model, name, addition.recordings, None, "take it out")
    else:
        addition = Addition(enroller, list(_analysed(enroller.model, name, kept)))
    try:
        enrolment_checks.require_enough(addition.recordings)
    except TooLittleSpeechError as error:
        raise GalleryError(f"nothing was changed: for {name!r}, {error}") from error
    return replace(addition.added_to(name, None), speech=addition.speech)


def _analysed(model: Model, name: str, kept: Sequence[bytes]) -> Iterator[enrolment.Analysed]:
    for piece in kept:
        with suppress(TooLittleSpeechError):  # What one model took for speech, another may not.
            yield enrolment.analyse(model, kept_speech.decompressed(piece, f"the kept speech of {name!r}"))
