"""Reads a gallery of format version 1 as a present one. The file stays as it is until its first change.

Its model, names, bits and templates lie where they do today. Only its settings and its directory differ.
"""

import numpy as np

from voxsieve.storage import directory
from voxsieve.storage.connection import Connection
from voxsieve.storage.directory import Directory, GallerySettings, Site

SHIPPED_MODEL_ID = "9607b763"  # Of release 0.1.0.
OBSOLETE = ("DROP VIEW speakers", "DROP TABLE slots", "DROP TABLE site")
_ROWS = """SELECT slot, key, speech_s, names.content, screens.content
    FROM slots NOT INDEXED LEFT JOIN names USING (slot) LEFT JOIN screens USING (slot) ORDER BY slot"""


def read(db: Connection, model: bytes) -> tuple[GallerySettings, Directory]:
    """The table of slots has no checksums, so it is held against the names, which do."""
    records: list[tuple[int, ...]] = []
    for slot, key, speech_s, name_blob, bits in db.execute(_ROWS):
        name = (directory.unsealed(len(records), name_blob) or b"").rstrip(b"\0").decode()
        empty = key is None and isinstance(name_blob, bytes) and not any(name_blob)
        filled = name and key == directory.key(name) and isinstance(bits, bytes)
        timed = isinstance(speech_s, float) and 0 < speech_s < 1e9
        if slot != len(records) or not (empty or (filled and timed)):
            raise db.damaged("its list of speakers does not agree with their names")
        records.append((0, 0, 0, 0) if empty else directory.record(name, bits[:-4], speech_s))
    offset = directory.unsealed(0, db.one("SELECT content FROM site"))
    if offset is None or db.one("SELECT count(*) FROM names") != len(records):
        raise db.damaged("its calibration or its list of speakers is incomplete")
    model_id = directory.model_id(model)
    settings = GallerySettings(model_id, model_id != SHIPPED_MODEL_ID, site=Site(float(offset)))
    return settings, np.array(records, directory.RECORD)
