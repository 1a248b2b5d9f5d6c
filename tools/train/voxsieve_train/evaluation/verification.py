"""The figures of a trial list."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxsieve import enrolment
from voxsieve.arrays import Floats
from voxsieve.console import note
from voxsieve.model import Model
from voxsieve.options import QueryOptions
from voxsieve.roster import Speaker
from voxsieve_train.batch import skipping_bad
from voxsieve_train.corpus import CorpusError, Recording
from voxsieve_train.evaluation.bench import Bench
from voxsieve_train.evaluation.metrics import Det, share
from voxsieve_train.evaluation.trial_list import Trial, TrialList


@dataclass(frozen=True, eq=False)
class Verification:
    trials: list[Trial]  # Those that were scored, in the list's order.
    skipped: int
    log_odds: Floats  # -inf for a probe without speech.
    same: NDArray[np.bool_]
    threshold: float  # The runtime's, for one comparison.
    det: Det | None

    def figures(self) -> dict[str, Any]:
        """Every figure, as `--json` prints it."""
        accepted = self.log_odds >= self.threshold
        return {
            "trials": len(self.trials),
            "target_trials": int(self.same.sum()),
            "skipped_trials": self.skipped,
            "eer": self.det and self.det.eer,
            "min_dcf": self.det and self.det.min_dcf,
            "targets_accepted": share(accepted[self.same]),
            "others_accepted": share(accepted[~self.same]),
        }


def verify(model: Model, listed: TrialList, options: QueryOptions, jobs: int = -1) -> Verification:
    """A trial whose template or probe cannot be had is left out.

    Lists enrol single short recordings, so a gallery's least amount of speech does not apply.
    """
    parts = [(claimed, recording) for claimed, own in listed.enrolments.items() for recording in own]
    heard = skipping_bad(
        lambda part: enrolment.hear(model, part[1].read()), parts, "recordings to enrol", jobs
    )
    speakers = [
        Speaker(claimed, *enrolment.combine(model, [one for _, one in group]))
        for claimed, group in groupby(heard, lambda pair: pair[0][0])
    ]
    bench, slot_of = Bench(model, speakers, options), {s.name: slot for slot, s in enumerate(speakers)}
    rows_of: dict[Recording, list[int]] = defaultdict(list)
    for row, trial in enumerate(listed.trials):
        if trial.claimed in slot_of:
            rows_of[trial.probe].append(row)

    def compare(probe: Recording) -> Floats | float:
        slots = [slot_of[listed.trials[row].claimed] for row in rows_of[probe]]
        analysed = bench.analyse(probe.read())
        return bench.log_odds(analysed, slots) if analysed else -np.inf

    log_odds = np.full(len(listed.trials), np.nan, np.float32)
    for probe, found in skipping_bad(compare, list(rows_of), "probes", jobs):
        log_odds[rows_of[probe]] = found
    scored = (~np.isnan(log_odds)).nonzero()[0]
    if not len(scored):
        raise CorpusError("no trial could be scored")
    trials, skipped = [listed.trials[row] for row in scored], len(listed.trials) - len(scored)
    note(f"trials: {len(trials)} done, {skipped} skipped")
    same, threshold = (
        np.array([t.same for t in trials]),
        model.calibration.threshold(options.stranger_rate, 1),
    )
    return Verification(trials, skipped, log_odds[scored], same, threshold, Det.of(log_odds[scored], same))
