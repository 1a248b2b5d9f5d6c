"""Whether a coarse model that picks the Gaussians to evaluate beats evaluating them all.

python benchmarks/coarse.py SPEECH
"""

import numba
import numpy as np

import sets
from voxsieve import model_file
from voxsieve.budget.bench import Stopwatch
from voxsieve.kernels.simd import LANES, load, splat, total
from voxsieve.search.query import FULL_EFFORT
from voxsieve.speakers.lower_order import Reduction


@numba.njit(fastmath=True)
def best_of_groups(frames, picked, starts, members, slopes, constants):
    """Each frame's best Gaussian among the members of its picked groups. Keeping three would cost more."""
    best, width = np.empty(len(frames), np.intp), frames.shape[1]
    for t in range(len(frames)):
        highest = -np.inf
        for rank in range(len(picked)):
            for g in members[starts[picked[rank, t]] : starts[picked[rank, t] + 1]]:
                summed = splat(0.0)
                for d in range(0, width, LANES):
                    x = load(frames, (t, d))
                    summed = summed + x * (load(slopes, (g, d)) + x * load(slopes, (g, width + d)))
                score = total(summed) + constants[g]
                if score > highest:
                    highest, best[t] = score, g
    return best


def main() -> None:
    args = sets.parser(__doc__).parse_args()
    model = model_file.load(args.model)
    gmm, reduction = model.gmm, Reduction.of(model, 32)
    members = reduction.groups.argsort(kind="stable")
    starts = reduction.groups[members].searchsorted(np.arange(33))
    cepstra = (
        model.features(clip.read().samples).cepstra for clip in sets.clips(args.speech, "books", "probe")
    )
    clips = [FULL_EFFORT.decimation(one, gmm.precisions, model.enough_frames(len(one)))[0] for one in cepstra]
    timed = Stopwatch()
    truth = [timed("all", gmm.align, frames, 3).gaussians[0, : len(frames)] for frames in clips]
    sets.header("Gaussians evaluated", ["CPU ms", "Best one found, %"])
    sets.row(f"all {gmm.order}", [timed.medians_ms()["all"], "100"], 3)

    def coarse(frames: np.ndarray, groups: int) -> np.ndarray:
        return best_of_groups(
            frames, reduction.model.gmm.align(frames, groups).gaussians, starts, members, *gmm.terms
        )

    for groups in (2, 4, 8):
        found = np.concatenate([timed(str(groups), coarse, frames, groups) for frames in clips])
        share = 100 * np.mean(found == np.concatenate(truth))
        sets.row(f"the best {groups} of 32 groups", [timed.medians_ms()[str(groups)], f"{share:.0f}"], 3)


if __name__ == "__main__":
    main()
