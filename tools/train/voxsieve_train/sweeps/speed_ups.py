"""The second paper's Figures 1 to 6: the EER of the raw LLR against the order and the frames scored."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter, itemgetter

import numpy as np

from voxsieve.arrays import Floats
from voxsieve.audio.samples import RATE
from voxsieve.frontend.decimation import parse
from voxsieve.model.model import Model
from voxsieve.search.llr import llr
from voxsieve.speakers import enrolment
from voxsieve.speakers.template import Templates
from voxsieve_train.batch import in_parallel
from voxsieve_train.corpus import CorpusError
from voxsieve_train.evaluation.metrics import Det, same_speaker
from voxsieve_train.evaluation.scores import columns_of
from voxsieve_train.report.sections import Line, Plot, Section, Table
from voxsieve_train.sweeps.setting import Setting, require_trials

_FIGURES = ("order", "fixed", "variable", "adaptive", "share", "budget", "consecutive")
_KINDS = {"joined": 8, "single": 1}  # Joined probes are few, so each is decimated from eight starting points.
PLOTS = tuple(f"{kind}-{figure}" for kind in _KINDS for figure in _FIGURES)
_GOLDEN = (5**0.5 - 1) / 2  # Evenly spaced starting points would pick the same evenly spaced frames.
_JOINED_S = 32  # The paper's mean.
_FRAMES = (2000, 1000, 500, 250, 140, 60, 30)
_VALUES: dict[str, Sequence[float]] = {
    "fixed": (1, 2, 4, 8, 10, 16, 20, 32, 64, 128),
    "variable": (0.6, 0.8, 1.0, 1.2, 1.3, 1.4, 1.5, 1.6, 1.8),
    "adaptive": _FRAMES,
    "consecutive": _FRAMES,
}

Probes = list[tuple[str, Floats]]  # (speaker, cepstra)


@dataclass(frozen=True)
class Point:
    value: float  # The order, or the decimation's own number.
    frames: float  # The mean number scored.
    kept: float  # In percent of all the frames.
    work: float  # Gaussians × frames, in thousands.
    cpu_ms: float  # To score one probe against everybody.
    eer: float  # In percent.


def run(setting: Setting) -> list[Section]:
    models = setting.models(with_population=False)
    names, records = [], []
    for name, heard in setting.heard(models):
        names.append(name)
        records.append([enrolment.combine(model, own)[0] for model, own in zip(models, heard, strict=True)])
    galleries = [np.concatenate(column) for column in zip(*records, strict=True)]

    sections: list[Section] = []
    for kind, probes in _probes(models[0], setting).items():
        require_trials(set(names), {speaker for speaker, _ in probes})
        trials = _Trials(probes, names, setting.recipe.jobs)
        curves = {
            "order": [
                trials.point(model, templates, "fixed", 1, 1, model.gmm.order)
                for model, templates in zip(models, galleries, strict=True)
            ]
        }
        for how, values in _VALUES.items():
            curves[how] = [trials.point(models[-1], galleries[-1], how, v, _KINDS[kind], v) for v in values]
        sections += [_table(kind, curves, trials), *_plots(kind, curves)]
    return sections


def _probes(model: Model, setting: Setting) -> dict[str, Probes]:
    """The probes that hold speech: each speaker's joined into long ones, and each by itself."""
    found: dict[str, Probes] = {kind: [] for kind in _KINDS}
    for speaker, group in groupby(setting.probe_samples(), itemgetter(0)):
        single = [samples for _, samples in group]
        whole = np.concatenate(single)
        joined = np.array_split(whole, max(1, round(len(whole) / (_JOINED_S * RATE))))
        for kind, clips in (("joined", joined), ("single", single)):
            features = map(model.features, clips)
            found[kind] += [
                (speaker, one.cepstra)
                for one in features
                if one.speech_s >= model.calibration.settings.least_speech_s
            ]
    return found


def chosen(model: Model, frames: Floats, how: str, value: float) -> tuple[Floats, Floats | None]:
    """The frames to score and their weights: as the runtime decimates, or the first `value` in a row."""
    if how == "consecutive":
        return frames[: int(value)], None
    return parse(f"{how}:{value}")(frames, model.gmm.precisions)


class _Trials:
    def __init__(self, probes: Probes, names: Sequence[str], jobs: int) -> None:
        self._probes, self._jobs = [frames for _, frames in probes], jobs
        self.same = same_speaker(columns_of([speaker for speaker, _ in probes], names), len(names))

    def point(
        self, model: Model, templates: Templates, how: str, value: float, starts: int, shown: float
    ) -> Point:
        """The trials of all the starting points are pooled. A probe goes round from its end to its start."""

        def compare(item: tuple[Floats, int]) -> tuple[Floats, int, float]:
            frames = np.roll(item[0], -int(len(item[0]) * (item[1] * _GOLDEN % 1)), axis=0)
            began = time.thread_time()
            kept, weights = chosen(model, frames, how, value)
            alignment = model.gmm.align(kept, model.match.best_gaussians, weights)
            ratios = llr(model.gmm, alignment, templates["offsets"], templates["scales"])
            return ratios, len(kept), time.thread_time() - began

        items = [(frames, start) for frames in self._probes for start in range(starts)]
        done = in_parallel(compare, items, f"order {model.gmm.order}, {how}:{value}", self._jobs)
        ratios, counts, seconds = map(np.array, zip(*done, strict=True))
        if (det := Det.of(ratios, self.same.repeat(starts, axis=0))) is None:
            raise CorpusError("the probes give no trials of both kinds")
        frames, whole = float(counts.mean()), sum(map(len, self._probes)) / len(self._probes)
        work, cpu_ms = model.gmm.order * frames / 1000, 1000 * float(np.median(seconds))
        return Point(shown, frames, 100 * frames / whole, work, cpu_ms, 100 * det.eer)


def _table(kind: str, curves: Mapping[str, Sequence[Point]], trials: _Trials) -> Table:
    targets = int(trials.same.sum())
    return Table(
        f"{kind.capitalize()} probes: {targets} target and {trials.same.size - targets} other trials",
        ("Setting", "Frames", "Kept, %", "Gaussians × frames, 1000s", "CPU ms", "EER, %"),
        [
            (f"{how}:{p.value:g}", p.frames, p.kept, round(p.work), p.cpu_ms, p.eer)
            for how, points in curves.items()
            for p in points
        ],
        f"Decimation is at {curves['order'][-1].value} Gaussians. CPU time is of one probe against all.",
    )


def _plots(kind: str, curves: Mapping[str, Sequence[Point]]) -> Iterator[Plot]:
    value, kept, work, frames = map(attrgetter, ("value", "kept", "work", "frames"))
    figures: list[tuple[str, str, Callable[[Point], float], dict[str, str]]] = [
        ("Figure 1: order", "Gaussians", value, {"order": "Every frame"}),
        ("Figure 2: fixed rate", "One frame in", value, {"fixed": "Fixed"}),
        ("Figure 3: variable rate", "Threshold", value, {"variable": "Variable"}),
        ("Figure 4: adaptive rate", "Most frames", value, {"adaptive": "Adaptive"}),
        (
            "Figure 5: the three rates",
            "Frames kept, %",
            kept,
            {how: how.capitalize() for how in _FIGURES[1:4]},
        ),
        (
            "Figure 6: budget",
            "Gaussians × frames, 1000s",
            work,
            {"order": "Lower order", "fixed": "Fewer frames"},
        ),
        ("Spread or consecutive", "Frames", frames, {"adaptive": "Spread", "consecutive": "Consecutive"}),
    ]
    for name, (title, axis, x, labels) in zip(_FIGURES, figures, strict=True):
        lines = [
            Line.of(label, [x(p) for p in curves[how]], [p.eer for p in curves[how]])
            for how, label in labels.items()
        ]
        yield Plot(
            f"{kind}-{name}",
            f"{title}, {kind} probes",
            axis,
            "EER, %",
            lines,
            "linear" if name == "variable" else "log",
        )
