"""Speaker identification for Raspberry Pi class boards."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from voxsieve.errors import VoxsieveError
from voxsieve.results import Candidate, Enrolment, Plan, Result, SiteReport
from voxsieve.turns import Turn

if TYPE_CHECKING:
    from voxsieve.audio.samples import Audio
    from voxsieve.gallery.gallery import Gallery
    from voxsieve.live.listener import Listener, Utterance

__version__ = "0.2.0.dev0"
__all__ = [
    "Audio",
    "Candidate",
    "Enrolment",
    "Gallery",
    "Listener",
    "Plan",
    "Result",
    "SiteReport",
    "Turn",
    "Utterance",
    "VoxsieveError",
]

# These load NumPy, which `--help` has no need of.
_LAZY = {
    "Audio": "audio.samples",
    "Gallery": "gallery.gallery",
    "Listener": "live.listener",
    "Utterance": "live.utterance",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'voxsieve' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"voxsieve.{_LAZY[name]}"), name)
    return globals()[name]
