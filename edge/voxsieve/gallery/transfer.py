"""An export into a gallery: added to its speakers, or in their place."""

from dataclasses import replace

from voxsieve.errors import GalleryError
from voxsieve.gallery import entries
from voxsieve.gallery.engine import Engine
from voxsieve.storage.database import Entry
from voxsieve.storage.export import Export


def take(engine: Engine, export: Export, *, overwrite: bool, sync: bool, model_named: bool) -> None:
    """Inside a transaction. `model_named` says that the caller opened the gallery with a model."""
    store, empty = engine.store, not engine.store.count()
    fits = export.model.templates_id == engine.model.templates_id
    follows = not model_named and (sync or (empty and not store.settings.model_named))
    if not fits and not follows:
        raise GalleryError(
            f"{export.path} was made with another model than {store.path}; "
            + (
                "use a new gallery"
                if model_named
                else "use a new gallery, or sync to replace all of this one"
            )
        )
    wanted = set(export.names) if fits else set()
    slots = {name: slot for name, slot, _ in store.speakers()}
    for name in slots.keys() - wanted if sync else ():
        store.remove(slots.pop(name))
    if follows and export.model_content != engine.model_content:
        store.set_model(export.model_content, named=False)
        if not fits:
            entries.make_room(store, export.model)
    if sync or empty:
        site = store.settings.site
        # A calibration that was made here knows this site, so it stays where it is the stricter one.
        own = (
            bool(site.offset) and not site.imported and (not sync or site.offset > max(export.site.offset, 0))
        )
        store.settings = replace(
            store.settings,
            site=site if own else replace(export.site, imported=True),
            keep_audio=store.settings.keep_audio or export.holds_audio,
        )
    for speaker in export.speakers():
        slot = slots.get(speaker.name)
        if slot is not None and not (overwrite or sync):
            raise GalleryError(f"{speaker.name!r} is enrolled already; remove them, or import with replace")
        entry = entries.entry_of(speaker if store.settings.keep_audio else replace(speaker, speech=()))
        if slot is None or not _holds(engine, slot, entry):
            store.put(speaker.name, entry, absent=slot is None)


def _holds(engine: Engine, slot: int, entry: Entry) -> bool:
    """Whether the speaker is stored as the export has them. Their kept speech then stays."""
    try:
        stored = engine.store.entry(slot, speech=bool(entry.speech))
    except GalleryError:  # A damaged speaker is restored.
        return False
    return replace(stored, sums=b"") == replace(entry, speech=entry.speech or None)
