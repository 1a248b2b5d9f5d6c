"""A gallery into an export, and an export into a gallery."""

import os
from dataclasses import replace
from pathlib import Path

from voxsieve.arrays import Floats
from voxsieve.errors import GalleryError, LargeModelError
from voxsieve.gallery import entries
from voxsieve.gallery.engine import Engine
from voxsieve.gallery.handle import Handle
from voxsieve.gallery.large_model import LargeModel
from voxsieve.speakers.learning import Speaker
from voxsieve.storage.database import Entry
from voxsieve.storage.directory import GallerySettings, sha256_of
from voxsieve.storage.export import Export, paths, write


def export_to(handle: Handle, stem: str | os.PathLike[str], overwrite: bool, audio: bool) -> int:
    with handle.reading(engine := handle.engine()) as store:
        if (store.folder / store.path.name).resolve() in map(Path.resolve, paths(stem)):
            raise GalleryError(f"an export cannot take the place of the gallery {store.path}")
        if audio and not store.settings.keep_audio:
            raise GalleryError(f"{store.path} keeps no audio to export")
        speakers = (entries.speaker_in(store, engine.model, slot, audio) for _, slot, _ in store.speakers())
        site, large = store.settings.site, store.settings.large
        return write(
            stem, engine.model_content, speakers, site=site, audio=audio, large=large, replace=overwrite
        )


def import_from(handle: Handle, path: str | os.PathLike[str], overwrite: bool, sync: bool) -> list[str]:
    with Export(path) as export, handle.writing(engine := handle.engine()):
        _take(handle, engine, export, overwrite, sync)
    return export.names


def _take(handle: Handle, engine: Engine, export: Export, overwrite: bool, sync: bool) -> None:
    """Inside a transaction. A model that the caller named on opening never gives way to the export's."""
    store, empty = engine.store, not engine.store.count()
    fits = export.model.templates_id == engine.model.templates_id
    follows = not handle.named and (sync or (empty and not store.settings.model_named))
    if not fits and not follows:
        cure = "use a new gallery" + ("" if handle.named else ", or sync to replace all of this one")
        raise GalleryError(f"{export.path} was made with another model than {store.path}; {cure}")
    wanted = set(export.names) if fits else set()
    slots = {name: slot for name, slot, _ in store.speakers()}
    for name in slots.keys() - wanted if sync else ():
        store.remove(slots.pop(name))
    if follows and export.model_content != engine.model_content:
        store.set_model(export.model_content, named=False)
        if not fits:
            entries.make_room(store, export.model)
    if sync or empty:
        store.settings = _settings_from(export, store.settings, sync, bool(handle.large_named))
    fields = store.settings.large
    large = LargeModel.of(fields, store.folder, handle.large_named) if fields else None
    for speaker in export.speakers():
        slot = slots.get(speaker.name)
        if slot is not None and not (overwrite or sync):
            raise GalleryError(f"{speaker.name!r} is enrolled already; remove them, or import with replace")
        speech = speaker.speech if store.settings.keep_audio else ()
        entry = entries.entry_of(replace(speaker, speech=speech, large=_centre(speaker, export, large)))
        if slot is None or not _holds(engine, slot, entry):
            store.put(speaker.name, entry, absent=slot is None)


def _settings_from(
    export: Export, settings: GallerySettings, sync: bool, large_named: bool
) -> GallerySettings:
    """For a gallery that holds nobody but the export's speakers."""
    if export.large and not large_named and sha256_of(export.large) != sha256_of(settings.large):
        settings = settings.with_large(export.large)
    site, large = settings.site, settings.large
    # A calibration that was made here knows this site, so it stays where it is the stricter one.
    if site.imported or not site.offset or (sync and site.offset <= max(export.site.offset, 0)):
        same_large = sha256_of(export.large) == sha256_of(large)
        site = replace(
            export.site, imported=True, large_offset=export.site.large_offset if same_large else None
        )
    return replace(settings, site=site, keep_audio=settings.keep_audio or export.holds_audio)


def _centre(speaker: Speaker, export: Export, large: LargeModel | None) -> Floats | None:
    if large is None:
        return None
    if sha256_of(export.large) == large.sha256:
        return speaker.large
    if not speaker.speech:
        raise LargeModelError(
            f"{export.path} was made without the large model {large.path}, and holds no speech of "
            f"{speaker.name!r}; export with audio, or run `voxsieve configure --drop-large-model` here"
        )
    return large.centre_of_kept(speaker.speech)


def _holds(engine: Engine, slot: int, entry: Entry) -> bool:
    """Whether the speaker is stored as the export has them. Their kept speech then stays."""
    try:
        stored = engine.store.entry(slot, speech=bool(entry.speech))
    except GalleryError:  # A damaged speaker is restored.
        return False
    return replace(stored, memory=b"") == replace(entry, speech=entry.speech or None)
