"""The query, as the papers' flowchart draws it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

from voxsieve.audio.excerpt import excerpt
from voxsieve.audio.samples import FRAMES_PER_S, Audio, to_mono
from voxsieve.frontend.decimation import Decimation
from voxsieve.kernels.linalg import peak
from voxsieve.laps import UNHURRIED, Lap, Pace, untimed
from voxsieve.model.extractor import Features
from voxsieve.model.model import Model
from voxsieve.options import SHORTLIST, QueryOptions
from voxsieve.results import Plan, Result, Status
from voxsieve.search import majority
from voxsieve.search.decision import Verdict
from voxsieve.search.index import FEWEST_FRAMES, Index
from voxsieve.search.rescoring import Probe
from voxsieve.speakers.learning import Lesson
from voxsieve.speakers.lower_order import at_order
from voxsieve.speakers.voiceprint import is_speech, measure

_AUTOMATIC = Decimation(automatic=True)
_DEFAULTS = QueryOptions()
_LEAST_TALKER_SHARE = 0.3  # Of the least speech that is scored.


@dataclass(frozen=True)
class Effort:
    """The most work that a query may do. A result's `Plan` says how much of it was needed."""

    decimation: Decimation = _AUTOMATIC
    shortlist: int = SHORTLIST
    order: int | None = None  # None is the model's own.
    audio_s: float | None = None  # Analyse only an excerpt of this length.
    speech_frames: int | None = None  # Of the speech in it, go on with no more than these.


FULL_EFFORT = Effort()


@dataclass(frozen=True, eq=False)
class Probed(Audio):
    """Audio that brings its probe at full effort, so that a query does not analyse it again."""

    probe: Probe


class NoProbe(Exception):
    """A recording holds nothing to score. `result` says why."""

    def __init__(self, result: Result) -> None:
        self.result = result


def answer(
    model: Model,
    audio: Audio,
    opened: Callable[[], AbstractContextManager[Index]],
    effort: Effort = FULL_EFFORT,
    options: QueryOptions = _DEFAULTS,
    claimed: str | None = None,
    lap: Lap = untimed,
    pace: Pace = UNHURRIED,
    compared: list[tuple[Verdict, Probe]] | None = None,
) -> Result:
    """Identify the speaker, or verify the one `claimed`.

    The index is `opened` only for the search, so a long recording holds up nobody's change of the gallery.
    `compared` receives what a large model needs to review the result.
    """
    try:
        probe = analyse(model, audio, effort, lap, pace)  # Audio, features, decimation, statistics.
    except NoProbe as nothing:
        return nothing.result
    with opened() as index:
        verdict = compare(index, probe, effort.shortlist, claimed, lap=lap)  # Bits, pre-screen, rescoring.
        result = decide(verdict, probe, options, claimed, Lesson.of(model, probe.voiceprint, probe.alignment))
        if not options.members_only:
            result = majority.checked(result, index, probe, audio, effort.audio_s)
    if compared is not None:
        compared.append((verdict, probe))
    lap("decision")
    return result


def analyse(
    model: Model, audio: Audio, effort: Effort = FULL_EFFORT, lap: Lap = untimed, pace: Pace = UNHURRIED
) -> Probe:
    """The probe of a recording. Raises `NoProbe` where it has too little speech."""
    model = at_order(model, effort.order).model
    part = audio if effort.audio_s is None else excerpt(audio, effort.audio_s)
    if isinstance(part, Probed) and part.probe.model is model and effort.decimation == _AUTOMATIC:
        return part.probe
    samples = to_mono(part, peak)
    lap("audio")
    features = model.features(samples, lap, pace, effort.speech_frames)
    _require_speech(model, features, audio, part)
    decimation = effort.decimation
    if pace.is_late():  # So few frames also spare the probe's bits.
        decimation = replace(decimation, most=min(decimation.most, FEWEST_FRAMES - 1))
    probe = Probe.of(model, *measure(model, features, decimation, lap), features)
    lap("compensation")
    return probe


def probed(model: Model, audio: Audio, features: Features) -> Probed:
    """Audio whose features are known. Raises `NoProbe` where it has too little speech."""
    _require_speech(model, features, audio, audio)
    probe = Probe.of(model, *measure(model, features, _AUTOMATIC), features)
    return Probed(audio.samples, audio.rate, probe, label=audio.label)


def compare(
    index: Index, probe: Probe, shortlist: int = SHORTLIST, claimed: str | None = None, *, lap: Lap = untimed
) -> Verdict:
    """Pre-screen an index that is not empty, and rescore the shortlist and the speaker `claimed`."""
    slots = index.shortlist(probe, shortlist, lap)
    if claimed is not None and (slot := index.slot_of(claimed)) not in slots:
        slots.append(slot)
    names, features = index.rescore(probe, slots, lap)
    return Verdict(index.model.calibration, names, features, index.size, index.site_offset)


def decide(
    verdict: Verdict,
    probe: Probe,
    options: QueryOptions = _DEFAULTS,
    claimed: str | None = None,
    lesson: Lesson | None = None,
) -> Result:
    name, candidates, reason = (
        verdict.identify(options.stranger_rate, options.top, options.members_only)
        if claimed is None
        else verdict.verify(claimed, options.stranger_rate, options.members_only)
    )
    plan = Plan(len(probe.alignment.frames), probe.model.gmm.order, len(verdict.names), probe.embedder_rows)
    margin = verdict.margin(options.stranger_rate, claimed)
    status: Status = "unknown" if name is None else "match"
    return Result(status, name, candidates, probe.voiceprint.speech_s, plan, reason, lesson, margin)


def _require_speech(model: Model, features: Features, audio: Audio, part: Audio) -> None:
    least_s = model.calibration.settings.least_speech_s
    if not features.speech_s:
        raise NoProbe(Result("too_short" if audio.seconds < least_s and audio.samples.any() else "no_speech"))
    if part is not audio:  # A small budget may buy less than that.
        least_s = min(least_s, part.seconds / 3)
    if features.speech_s < least_s:
        raise NoProbe(Result("too_short", speech_s=features.speech_s))
    if not is_speech(model, features):
        raise NoProbe(Result("no_speech"))
    if (talker_s := len(features.cepstra) / FRAMES_PER_S) < _LEAST_TALKER_SHARE * least_s:
        raise NoProbe(Result("too_short", speech_s=talker_s))
