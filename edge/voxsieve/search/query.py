"""The query: audio, features, decimation, statistics, bits, pre-screen, rescoring, decision."""

from dataclasses import dataclass

import numpy as np

from voxsieve.arrays import Floats
from voxsieve.audio.excerpt import excerpt
from voxsieve.audio.samples import Audio, to_mono
from voxsieve.frontend.decimation import Decimation
from voxsieve.model.model import Model
from voxsieve.options import SHORTLIST, STRANGER_RATE
from voxsieve.results import Plan, Result
from voxsieve.search.decision import Verdict
from voxsieve.search.index import Roster
from voxsieve.search.rescoring import Probe, evidence
from voxsieve.speakers.voiceprint import measure

MIN_SPEECH_S = 0.5
_AUTOMATIC = Decimation(automatic=True)
_BATCH = 64  # Templates scored at a time.


@dataclass(frozen=True)
class Effort:
    """How much work a query does."""

    decimation: Decimation = _AUTOMATIC
    shortlist: int = SHORTLIST
    order: int | None = None  # None is the model's own.
    audio_s: float | None = None  # Analyse only an excerpt of this length.


FULL_EFFORT = Effort()


def analyse(model: Model, audio: Audio, effort: Effort = FULL_EFFORT) -> Probe | Result:
    """The probe of a recording, or the result that says why it has none. `model` is at the effort's order."""
    part = audio if effort.audio_s is None else excerpt(audio, effort.audio_s)
    features = model.features(to_mono(part))
    if not features.speech_s:
        return Result("too_short" if audio.seconds < MIN_SPEECH_S and audio.samples.any() else "no_speech")
    if features.speech_s < (MIN_SPEECH_S if part is audio else min(MIN_SPEECH_S, part.seconds / 3)):
        return Result("too_short", speech_s=features.speech_s)
    voiceprint, alignment = measure(model, features, effort.decimation)
    if not voiceprint.is_speech(model):
        return Result("no_speech")
    return Probe.of(model, voiceprint, alignment, len(features.bands) if model.embedder else 0)


def compare(roster: Roster, probe: Probe, slots: list[int]) -> tuple[list[str], Floats]:
    """The names in `slots`, and the evidence for each."""
    model = roster.at_order(len(probe.supervector))
    names, rows = [], []
    for start in range(0, len(slots), _BATCH):
        batch_names, templates = roster.templates(slots[start : start + _BATCH], model.gmm.order)
        names += batch_names
        rows.append(evidence(model, probe, templates))
    return names, np.concatenate(rows)


def score(roster: Roster, probe: Probe, slots: list[int]) -> tuple[list[str], Floats]:
    """The names in `slots`, and the score of each."""
    names, rows = compare(roster, probe, slots)
    return names, roster.model.calibration.scores(rows)


def search(
    roster: Roster,
    probe: Probe,
    shortlist: int = SHORTLIST,
    top: int = 5,
    stranger_rate: float = STRANGER_RATE,
    claimed: int | None = None,
) -> Result:
    """Identify the probe in a roster that is not empty, or verify it against the slot `claimed`."""
    slots = roster.shortlist(probe, shortlist)
    if claimed is not None:
        slots = [claimed, *(slot for slot in slots if slot != claimed)]
    verdict = Verdict(
        roster.model.calibration, *compare(roster, probe, slots), roster.size, roster.site_offset
    )
    name, candidates = (
        verdict.identify(stranger_rate, top) if claimed is None else verdict.verify(stranger_rate)
    )
    plan = Plan(len(probe.alignment.frames), len(probe.supervector), len(slots), probe.embedder_frames)
    return Result("unknown" if name is None else "match", name, candidates, probe.voiceprint.speech_s, plan)
