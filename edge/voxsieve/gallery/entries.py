"""Between speakers as arrays and the bytes that a store holds. All of it runs inside a transaction."""

import numpy as np

from voxsieve.model.model import Model
from voxsieve.speakers import kept_speech, template
from voxsieve.speakers.bits import Layout
from voxsieve.speakers.learning import Memory, Speaker
from voxsieve.storage.database import Entry, Store


def entry_of(speaker: Speaker) -> Entry:
    return Entry(
        round(speaker.speech_s, 2),
        speaker.bits.tobytes(),
        speaker.template.tobytes(),
        speaker.memory.tobytes() if speaker.memory else b"",
        b"" if speaker.large is None else speaker.large.tobytes(),
        None if speaker.speech is None else kept_speech.packed(speaker.speech),
    )


def speaker_in(store: Store, model: Model, slot: int, speech: bool = False) -> Speaker:
    entry = store.entry(slot, speech)
    return Speaker(
        store.name(slot),
        np.frombuffer(entry.template, template.dtype(model)),
        np.frombuffer(entry.bits, np.uint64),
        Memory.frombytes(model, entry.memory) if entry.memory else None,
        None if entry.speech is None else kept_speech.unpacked(entry.speech),
        np.frombuffer(entry.large, np.float32) if entry.large else None,
    )


def make_room(store: Store, model: Model) -> None:
    """Erase every template. Each speaker must then be put again, as that model enrols them."""
    store.resize(8 * Layout.of(model).words, template.dtype(model).itemsize)
