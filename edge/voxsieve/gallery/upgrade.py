"""Enrols a gallery's speakers again with another model, from their kept speech or from a corpus folder."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from voxsieve.audio.sources import each_audio
from voxsieve.errors import AudioError, BadNameError, GalleryError, TooLittleSpeechError
from voxsieve.gallery import enrolment_checks
from voxsieve.gallery.additions import Addition, Enroller
from voxsieve.names import checked
from voxsieve.speakers import kept_speech
from voxsieve.speakers.learning import Speaker

_MOST_NAMED = 20


def folders_of(corpus: str | os.PathLike[str] | None) -> dict[str, Path]:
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


def require_speech(missing: Sequence[str], cure: str) -> None:
    if missing:
        names = ", ".join(map(repr, missing[:_MOST_NAMED]))
        more = f" and {len(missing) - _MOST_NAMED} more" if len(missing) > _MOST_NAMED else ""
        raise GalleryError(f"nothing was changed: no speech is kept of {names}{more}; {cure}")


def enrolled_again(enroller: Enroller, name: str, kept: Sequence[bytes], folder: Path | None) -> Speaker:
    """From the kept speech, unless there is little of it and the speaker has a folder."""
    if folder and sum(map(kept_speech.seconds, kept)) < enrolment_checks.ENOUGH_SPEECH_S:
        addition = enroller(each_audio(folder))
        enrolment_checks.refuse_others(enroller.model, name, addition.recordings, None, "take it out")
    else:
        addition = replace(_from_kept(replace(enroller, keep_audio=False), name, kept), speech=kept)
    try:
        enrolment_checks.require_enough(addition.recordings)
    except TooLittleSpeechError as error:
        raise GalleryError(f"nothing was changed: for {name!r}, {error}") from error
    return addition.added_to(name, None)


def _from_kept(enroller: Enroller, name: str, kept: Sequence[bytes]) -> Addition:
    analysed = []
    for piece in kept:
        with suppress(TooLittleSpeechError):  # What one model took for speech, another may not.
            analysed.append(enroller.analyse(kept_speech.decompressed(piece, f"the kept speech of {name!r}")))
    return enroller.addition([one for one, _ in analysed], [p for _, pieces in analysed for p in pieces])
