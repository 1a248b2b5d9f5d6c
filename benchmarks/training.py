"""An EM iteration beside scikit-learn's, and the peak memory of `voxsieve-train ubm` on two corpus sizes.

python benchmarks/training.py SPEECH
"""

import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

import sets
from voxsieve.settings import PRESETS
from voxsieve_train import background, em
from voxsieve_train.corpus import read_corpus
from voxsieve_train.store import decode

FRAMES, ORDER = 500_000, 256
TRAINING = """from voxsieve.budget.bench import peak_memory_mb; from voxsieve_train.cli import main
assert main() == 0; print(peak_memory_mb())"""


def iterations(frames: np.ndarray, jobs: int) -> None:
    *_, (start, _) = em.fit(frames, frames.shape[1], ORDER, 1, 0, jobs)
    weights = start.weights.astype(float) / start.weights.astype(float).sum()
    initial = {"weights_init": weights, "means_init": start.means, "precisions_init": 1 / start.variances}

    def theirs(count: int) -> tuple[float, GaussianMixture]:
        mixture = GaussianMixture(
            ORDER, covariance_type="diag", tol=0, max_iter=count, init_params="random_from_data", **initial
        )
        began = time.perf_counter()
        with threadpool_limits(jobs), warnings.catch_warnings(action="ignore"):
            mixture.fit(frames)
        return time.perf_counter() - began, mixture

    theirs(1)  # The first touch of its memory is slow.
    (one_s, _), (four_s, mixture) = theirs(1), theirs(4)  # The difference leaves out its set-up.
    began, gmm = time.perf_counter(), start
    for _ in range(4):
        gmm = em.step(gmm, frames, jobs)[0]
    ours_s, theirs_s = (time.perf_counter() - began) / 4, (four_s - one_s) / 3
    likelihoods = f"{em.step(gmm, frames, jobs)[1]:.4f} and {mixture.score(frames):.4f}"
    print(
        f"EM on {len(frames)} frames, {jobs} thread(s): {ours_s:.2f} s, scikit-learn {theirs_s:.2f} s, ",
        end="",
    )
    print(f"{theirs_s / ours_s:.1f} times; mean log-likelihoods {likelihoods}", flush=True)


def main() -> None:
    parser = sets.parser(__doc__)
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, corpus = Path(name), args.speech / "train"
        (folder / "tenth").mkdir()
        for speaker in sorted(corpus.iterdir())[::10]:
            (folder / "tenth" / speaker.name).symlink_to(speaker.resolve())
        for label, path in (("a tenth", folder / "tenth"), ("all", corpus)):
            options = ["--out", folder / f"{label}.npz", "--work", folder, "--jobs", str(args.jobs)]
            began = time.perf_counter()
            lines = subprocess.check_output(
                [sys.executable, "-c", TRAINING, "ubm", path, *options], stderr=subprocess.DEVNULL
            )
            print(
                f"ubm on {label}: {float(lines.split()[-1]):.0f} MB, {time.perf_counter() - began:.0f} s",
                flush=True,
            )
        recipe = background.Recipe(PRESETS["default"], frames=FRAMES * 2)
        iterations(background.sample_frames(decode(read_corpus(corpus), folder), recipe)[:FRAMES], args.jobs)


if __name__ == "__main__":
    main()
