"""A gallery's large model: where its file is, and how a close call is put to it."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from voxsieve.arrays import Floats
from voxsieve.audio.excerpt import excerpt
from voxsieve.audio.samples import RATE, Audio, to_mono
from voxsieve.budget import large_cost
from voxsieve.errors import LargeModelError
from voxsieve.frontend.pitch import median_pitch_hz
from voxsieve.model import large
from voxsieve.model.large_scale import Scale
from voxsieve.model.model import Model
from voxsieve.options import QueryOptions
from voxsieve.results import Result
from voxsieve.search import query
from voxsieve.search.close_calls import Judge
from voxsieve.search.decision import Verdict
from voxsieve.search.rescoring import Probe
from voxsieve.speakers import kept_speech
from voxsieve.speakers.learning import Lesson

MOST_HEARD_S = 8.0
_LEAST_HEARD_S = 0.9  # With less than this for the budget, the small models do better alone.
_MOST_SEARCHED_S = 30.0


@dataclass(frozen=True, eq=False)
class LargeModel:
    """The record that galleries and exports hold. The file is touched only when it is needed."""

    path: Path
    sha256: str
    scale: Scale
    elsewhere: Sequence[Path] = ()  # Other places where the file may be.

    @classmethod
    def of_file(cls, path: str | os.PathLike[str], recorded: dict[str, Any] | None = None) -> "LargeModel":
        """A file that the user names. It is tried and measured, unless it is the one `recorded`."""
        if not isinstance(path, str | os.PathLike):
            raise LargeModelError(f"large_model must be the path of an ONNX file, not {path!r}")
        sha256 = large.digest(path := Path(os.path.abspath(path)))  # noqa: PTH100
        if recorded and recorded["sha256"] == sha256:
            return replace(cls.of(recorded), path=path)
        return cls(path, sha256, _measured(path, sha256))

    @classmethod
    def of(
        cls, fields: dict[str, Any], folder: Path | None = None, named: Path | None = None
    ) -> "LargeModel":
        """A file of the same name in the gallery's `folder` does as well, and so does the one `named`."""
        path = Path(fields["path"])
        elsewhere = [place for place in (named, folder and folder / path.name) if place]
        return cls(path, fields["sha256"], Scale.of(fields["scale"]), elsewhere)

    def fields(self) -> dict[str, Any]:
        return {"path": str(self.path), "sha256": self.sha256, "scale": self.scale.fields()}

    def describe(self) -> dict[str, Any]:
        try:
            path, fault = self.file(), None
        except LargeModelError as error:
            path, fault = self.path, str(error)
        return {"path": str(path), "sha256": self.sha256, "measured": self.scale.known, "fault": fault}

    def file(self) -> Path:
        """Where the right file is. A missing or different one is an error."""
        large.require_runtime()
        causes = []
        for path in (self.path, *self.elsewhere):
            try:
                if large.digest(path) == self.sha256:
                    return path
                causes.append(f"{path} is not the large model that the speakers were enrolled with")
            except LargeModelError as error:
                causes.append(str(error))
        raise LargeModelError(
            f"{causes[0]}; name its new place with `voxsieve configure --large-model FILE`, "
            "or ask with --no-large-model"
        )

    @cached_property
    def embed(self) -> large.Extractor:
        return large.extractor(self.file(), self.sha256)

    def centre(self, pieces: Sequence[Floats]) -> Floats:
        """What a speaker holds of it."""
        seconds = np.array([len(piece) / RATE for piece in pieces], np.float32)
        each = [np.append(self.embed(piece), np.float32(median_pitch_hz(piece))) for piece in pieces]
        mean = np.average(each, axis=0, weights=seconds)
        return np.append(mean, seconds.sum())

    def centre_of_kept(self, speech: Sequence[bytes]) -> Floats:
        return self.centre([kept_speech.decompressed(piece, "kept speech").samples for piece in speech])

    def probe(self, model: Model, audio: Audio, seconds: float = MOST_HEARD_S) -> Floats:
        """The centre of the loudest `seconds` of a query's speech."""
        samples = to_mono(excerpt(audio, _MOST_SEARCHED_S))
        if len(frames := model.features.front.log_powers(samples)[1].frames):
            samples = kept_speech.without_long_pauses(samples, frames)
        return self.centre([kept_speech.loudest(samples, seconds)])


@lru_cache(4)
def _measured(path: Path, sha256: str) -> Scale:
    large.try_out(path)
    return Scale.of(Scale.measure(large.extractor(path, sha256)).fields())  # Rounded, as it is stored.


@dataclass(frozen=True, eq=False)
class Referee:
    """Puts one gallery's close calls to its large model."""

    model: Model
    large: LargeModel
    judge: Judge
    centres: Callable[[Sequence[str]], Floats]  # Of those speakers.

    def second_opinion(
        self, verdict: Verdict, audio: Audio, options: QueryOptions, claimed: str | None, start_s: float
    ) -> tuple[Verdict, Floats] | None:
        """For a close call, the verdict with the large model's say, and what it heard."""
        if (
            not self.is_close(verdict, options, claimed)
            or (heard := self.heard(audio, options, start_s)) is None
        ):
            return None
        return self.judged(verdict, heard), heard

    def is_close(self, verdict: Verdict, options: QueryOptions, claimed: str | None) -> bool:
        rank = 0 if claimed is None else verdict.names.index(claimed)
        pitch = self.centres([verdict.names[rank]])[:, large.PITCH]
        return bool(
            self.judge.is_close(verdict.rule, options.stranger_rate, options.members_only, pitch, rank)[0]
        )

    def heard(self, audio: Audio, options: QueryOptions, start_s: float) -> Floats | None:
        """The centre of as much speech as is left of the budget of a query that began at that CPU time."""
        if options.budget_gaussian_frames:
            return None
        seconds = MOST_HEARD_S
        if options.budget_ms is not None:
            left_ms = options.budget_ms - 1000 * (time.thread_time() - start_s)
            seconds = min(seconds, self.cost.seconds_for(left_ms))
            if seconds < min(_LEAST_HEARD_S, audio.seconds):
                return None
            audio = excerpt(audio, max(4 * seconds, MOST_HEARD_S))
        return self.large.probe(self.model, audio, seconds)

    def judged(self, verdict: Verdict, heard: Floats) -> Verdict:
        cosines, costs = self.judge.compare(heard, self.centres(verdict.names))
        return verdict.under(
            self.judge(verdict.rule, cosines[None], costs[None], float(heard[large.SECONDS]))
        )

    def decided(
        self,
        verdict: Verdict,
        heard: Floats,
        probe: Probe,
        options: QueryOptions,
        claimed: str | None,
        small: Result,
    ) -> Result:
        """The result that takes the place of the small models'."""
        assert small.plan
        lesson = replace(
            Lesson.of(self.model, probe.voiceprint, probe.alignment), large=(self.large.sha256, heard)
        )
        result = query.decide(verdict, probe, options, claimed)
        return replace(result, plan=replace(small.plan, large_model=True), lesson=lesson)

    @cached_property
    def cost(self) -> large_cost.Cost:
        return large_cost.of(self.large.sha256, lambda samples: self.large.embed(samples))
