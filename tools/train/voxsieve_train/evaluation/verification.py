"""The figures of a trial list."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxsieve.arrays import Floats
from voxsieve.audio.sources import ENROLLED_S, QUERIED_S
from voxsieve.commands.console import note
from voxsieve.gallery.additions import Enroller
from voxsieve.gallery.large_model import LargeModel
from voxsieve.model.model import Model
from voxsieve.options import QueryOptions
from voxsieve.search.decision import Verdict
from voxsieve_train.batch import skipping_bad
from voxsieve_train.corpus import CorpusError, Recording
from voxsieve_train.evaluation.bench import Bench
from voxsieve_train.evaluation.metrics import Det, share
from voxsieve_train.evaluation.trial_list import Trial, TrialList


@dataclass(frozen=True, eq=False)
class Verification:
    trials: list[Trial]  # Those that were scored, in the list's order.
    skipped: int
    scores: Floats  # -inf for a probe without speech.
    same: NDArray[np.bool_]
    accepted: NDArray[np.bool_]  # As in a gallery of that speaker alone.
    det: Det | None

    def figures(self) -> dict[str, Any]:
        """Every figure, as `--json` prints it."""
        return {
            "trials": len(self.trials),
            "target_trials": int(self.same.sum()),
            "skipped_trials": self.skipped,
            "eer": self.det and self.det.eer,
            "min_dcf": self.det and self.det.min_dcf,
            "targets_accepted": share(self.accepted[self.same]),
            "others_accepted": share(self.accepted[~self.same]),
        }


def verify(
    model: Model, listed: TrialList, options: QueryOptions, jobs: int = -1, large: LargeModel | None = None
) -> Verification:
    """A trial whose template or probe cannot be had is left out.

    Lists enrol single short recordings, so a gallery's least amount of speech does not apply.
    """
    parts = [(claimed, recording) for claimed, own in listed.enrolments.items() for recording in own]
    enroller = Enroller(model, large=large)
    heard = skipping_bad(
        lambda part: enroller.analyse(part[1].read(ENROLLED_S)), parts, "recordings to enrol", jobs
    )
    speakers = [
        enroller.addition([one for _, one in group]).added_to(claimed, None)
        for claimed, group in groupby(heard, lambda pair: pair[0][0])
    ]
    bench, slot_of = Bench(model, speakers, options, large), {s.name: slot for slot, s in enumerate(speakers)}
    rows_of: dict[Recording, list[int]] = defaultdict(list)
    for row, trial in enumerate(listed.trials):
        if trial.claimed in slot_of:
            rows_of[trial.probe].append(row)

    scores, accepted = np.zeros(len(listed.trials), np.float32), np.zeros(len(listed.trials), bool)

    def fill(probe: Recording) -> None:
        rows = rows_of[probe]
        if (analysed := bench.analyse(probe.read(QUERIED_S))) is None:
            scores[rows] = -np.inf
            return
        claims = [listed.trials[row].claimed for row in rows]
        features = bench.features(analysed, [slot_of[claimed] for claimed in claims])
        for row, claimed, own in zip(rows, claims, features[:, None], strict=True):
            verdict = bench.reviewed(Verdict(model.calibration, [claimed], own, 1), analysed, claimed)
            name, (candidate,), _ = verdict.verify(claimed, options.stranger_rate)
            scores[row], accepted[row] = (
                candidate.score,
                name is not None and analysed.mostly[slot_of[claimed]],
            )

    done = sorted(
        row for probe, _ in skipping_bad(fill, list(rows_of), "probes", jobs) for row in rows_of[probe]
    )
    if not done:
        raise CorpusError("no trial could be scored")
    trials, skipped = [listed.trials[row] for row in done], len(listed.trials) - len(done)
    note(f"trials: {len(trials)} done, {skipped} skipped")
    same = np.array([bool(trial.same) for trial in trials])
    return Verification(trials, skipped, scores[done], same, accepted[done], Det.of(scores[done], same))
