"""The changes that add speech to a gallery's speaker: `enroll`, `confirm` and `merge`."""

from collections.abc import Iterable
from dataclasses import replace

from voxsieve.audio.samples import Audio
from voxsieve.errors import (
    GalleryError,
    ImpossibleChangeError,
    ModelChangedError,
    OptionError,
    TooLittleSpeechError,
)
from voxsieve.gallery import enrolment_checks as checks
from voxsieve.gallery.additions import Addition, Enroller
from voxsieve.gallery.entries import entry_of, speaker_in
from voxsieve.gallery.handle import Handle
from voxsieve.model.model import Model
from voxsieve.results import Enrolment, Result
from voxsieve.speakers import kept_speech, learning
from voxsieve.speakers.learning import Lesson, Speaker
from voxsieve.storage.database import Store
from voxsieve.storage.directory import sha256_of

_FORCE = "leave it out, or use force"


def analyse(handle: Handle, recordings: Iterable[Audio]) -> Addition:
    with handle.reading(engine := handle.engine()) as store:
        enroller = Enroller(engine.model, store.settings.keep_audio, engine.large())
    return enroller(recordings)


def enroll(handle: Handle, name: str, addition: Addition, start_over: bool, force: bool) -> Enrolment:
    """The checks hold no write lock, so the speaker is read again for the change itself."""
    engine, recordings, large = handle.engine(), addition.recordings, addition.enroller.large
    model, made_with = engine.model, (addition.enroller.model.templates_id, large and large.sha256)

    def earlier(store: Store, speech: bool = False) -> Speaker | None:
        if made_with != (model.templates_id, sha256_of(store.settings.large)):
            raise ModelChangedError(f"the model of {handle.path} has changed meanwhile; try again")
        slot = None if start_over else store.find(name)
        speaker = None if slot is None else speaker_in(store, model, slot, speech)
        checks.require_enough(recordings, speaker.speech_s if speaker else 0.0)
        return speaker

    with handle.reading(engine) as store:
        known = speaker.voiceprint(model) if (speaker := earlier(store)) else None
        second_name = checks.second_name(engine.index(may_be_empty=True), name, recordings)
        misplaced = checks.other_members(engine.index(), name, recordings) if known and not force else ()
    if force:
        doubts = checks.doubts(checks.other_voice(model, recordings, known)[0])
    else:
        doubts = checks.refuse_others(model, name, recordings, known, _FORCE, misplaced)
    with handle.writing(engine) as store:
        if not store.settings.keep_audio:
            addition = replace(addition, speech=None)
        speaker = addition.added_to(name, earlier(store, speech=addition.speech is not None))
        return _stored(
            store, speaker, addition.speech_s, (*checks.clipping(recordings), *doubts, *second_name)
        )


def confirm(handle: Handle, result: Result, name: str) -> Enrolment:
    with handle.writing(engine := handle.engine()) as store:
        model = engine.model
        speaker, lesson = speaker_in(store, model, store.slot_of(name)), _lesson_of(result, model)
        large = (
            lesson.large[1] if lesson.large and lesson.large[0] == sha256_of(store.settings.large) else None
        )
        return _stored(store, learning.extended(model, speaker, lesson.learnt(model), large), result.speech_s)


def merge(handle: Handle, source: str, target: str) -> Enrolment:
    with handle.writing(engine := handle.engine()) as store:
        model, slots = engine.model, [store.slot_of(name) for name in (source, target)]
        if source == target:
            raise GalleryError(f"cannot merge {source!r} into themselves")
        added, earlier = (speaker_in(store, model, slot, speech=True) for slot in slots)
        store.remove(slots[0])
        speaker = learning.joined(model, earlier, added.remembered(model), (), added.large)
        if added.speech:
            speaker = replace(speaker, speech=kept_speech.joined(earlier.speech or (), added.speech))
        return _stored(store, speaker, added.speech_s, undoable=False)


def _lesson_of(result: Result, model: Model) -> Lesson:
    if not isinstance(result, Result):
        raise OptionError(f"confirm takes the result of a query, not {type(result).__name__}")
    if result.status in ("no_speech", "too_short"):
        raise TooLittleSpeechError("that query held too little speech to learn from")
    if result.reason == "several_voices":
        raise TooLittleSpeechError("that query held several voices, and none alone to learn from")
    lesson = getattr(result, "lesson", None)
    if lesson is None or lesson.templates_id != model.templates_id:
        raise ImpossibleChangeError(
            "that result is not from a query to this gallery, with the model that it has now"
        )
    return lesson


def _stored(
    store: Store, speaker: Speaker, added_s: float, warnings: tuple[str, ...] = (), undoable: bool = True
) -> Enrolment:
    store.put(speaker.name, entry := entry_of(speaker), undoable=undoable)
    more_would_help = entry.speech_s < checks.ENOUGH_SPEECH_S
    return Enrolment(speaker.name, round(added_s, 2), entry.speech_s, more_would_help, warnings)
