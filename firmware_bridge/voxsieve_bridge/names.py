"""Names that come from outside, checked before a job starts, in words that name no file of the board."""

from voxsieve.errors import UnknownSpeakerError
from voxsieve.gallery.gallery import Gallery
from voxsieve.names import checked, checked_new


def enrolled(gallery: Gallery, name: str) -> str:
    name = checked(name)
    if name not in gallery:
        raise UnknownSpeakerError(f"nobody is enrolled as {name}")
    return name


def enrollable(gallery: Gallery, name: str) -> str:
    return checked(name) if name in gallery else checked_new(name)
