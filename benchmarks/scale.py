"""Time, memory and shortlist recall in large galleries: the real speakers among synthetic ones.

python benchmarks/scale.py SPEECH [--python PYTHON] [--most SPEAKERS]

A synthetic speaker is a random combination of eight training speakers' voiceprints, with their spread.
The gallery of 100,000 needs about 3 GB of temporary disk.
"""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np

import sets
from voxsieve import model_file
from voxsieve.budget.bench import Stopwatch
from voxsieve.model.model import Model
from voxsieve.model.statistics import Statistics
from voxsieve.options import SHORTLIST
from voxsieve.search import prescreen, query
from voxsieve.search.index import Index
from voxsieve.search.rescoring import Probe
from voxsieve.speakers import bits, template
from voxsieve.speakers.bits import Layout
from voxsieve.speakers.learning import Speaker
from voxsieve_train.bulk import enrol
from voxsieve_train.corpus import read_corpus

SIZES = (338, 1000, 10_000, 100_000)
# It runs as its own process, which then holds only what a board's would.
ASKING = """import json, sys, time, pathlib, numpy
from voxsieve import Gallery
from voxsieve.audio import decode as audio
from voxsieve.budget import bench
start, timed, gallery = time.process_time(), bench.Stopwatch(), Gallery(sys.argv[1])
paths = sorted(pathlib.Path(sys.argv[2]).glob("*/*"), key=lambda path: path.name)
gallery.identify(paths[0])
first_s = time.process_time() - start
for path in paths[:200]:
    timed("query", gallery.identify, audio.read(path))
memory_mb = bench.peak_memory_mb()
for turn in range(3):
    timed("enroll", gallery.enroll, "one more", [audio.read(paths[0]), audio.read(paths[0])])
    timed("confirm", gallery.confirm, gallery.identify(paths[0]), "one more")
    timed("remove", gallery.remove, "one more")
print(json.dumps([*timed.medians_ms().values(), first_s, memory_mb]))
"""


def synthetic(model: Model, speech: Path) -> Iterator[Speaker]:
    recordings = read_corpus(speech / "train")
    sizes = Counter()
    for recording in recordings:
        sizes[recording.speaker] += recording.path.stat().st_size
    longest = dict(sizes.most_common(300))
    real = [
        template.unpack(model, s.template[0])
        for s in enrol(model, [r for r in recordings if r.speaker in longest], 1)
    ]
    supervectors = np.array([v.statistics.supervector(model.match.relevance) for v in real])
    embeddings, rng = np.array([v.embedding for v in real]), np.random.default_rng(0)
    for index in range(max(SIZES)):
        chosen, weights = rng.integers(len(real), size=8), rng.standard_normal(8, np.float32)
        weights /= np.linalg.norm(weights)
        like = real[chosen[0]]
        counts = like.statistics.counts
        sums = (
            np.tensordot(weights, supervectors[chosen], 1)
            * (counts + np.float32(model.match.relevance))[:, None]
        )
        voiceprint = replace(
            like, statistics=Statistics(counts, sums), embedding=weights @ embeddings[chosen]
        )
        supervector = voiceprint.statistics.supervector(model.match.relevance)
        words = bits.of_speaker(model, supervector, counts, voiceprint.embedding, [])
        yield Speaker(f"synthetic {index}", template.pack(model, voiceprint), words)


def screens(model: Model, speakers: list[Speaker], probes: list[tuple[int, Probe]]) -> None:
    """The pre-screen beside a flat scan of every bit and mask, and beside faiss."""
    ours, timed = Index.of(model, speakers), Stopwatch()
    limit, prescreen.MASKS_UP_TO = prescreen.MASKS_UP_TO, len(speakers)
    flat, everybody = Index.of(model, speakers).screen, np.arange(len(speakers))
    prescreen.MASKS_UP_TO = limit
    searches = {
        "our pre-screen": lambda probe: ours.screen.shortlist(probe, SHORTLIST),
        "our flat scan": lambda probe: flat.similarities(probe, everybody).argpartition(-SHORTLIST)[
            -SHORTLIST:
        ],
    }
    with suppress(ImportError):
        import faiss

        faiss.omp_set_num_threads(1)
        words = Layout.of(model).code_words + Layout.of(model).bit_words
        index = faiss.IndexBinaryFlat(64 * words)
        index.add(np.array([speaker.bits[:words] for speaker in speakers]).view(np.uint8))
        searches["faiss, flat and unmasked"] = lambda probe: index.search(
            probe[None, :words].view(np.uint8), SHORTLIST
        )[1]
    if len(searches) < 3:
        print("skipped: faiss", file=sys.stderr)
    sets.header(f"{len(speakers):,} speakers", ["CPU ms", "Right speaker in the 15, %"])
    for label, search in searches.items():
        kept = [slot in timed(label, search, probe.bits(model)) for slot, probe in probes]
        sets.row(label, [timed.medians_ms()[label], 100 * float(np.mean(kept))], 2)


def main() -> None:
    parser = sets.parser(__doc__)
    parser.add_argument("--python", default=sys.executable, help="an environment with the runtime alone")
    parser.add_argument("--most", type=int, default=max(SIZES), help="leave out larger galleries")
    args = parser.parse_args()
    model = model_file.load(args.model)
    real = list(enrol(model, sets.clips(args.speech, "crowd", "enroll"), 1))
    speakers = list(islice(chain(real, synthetic(model, args.speech)), args.most))
    sets.header(
        "Speakers",
        [
            "Query, CPU ms",
            "Enrol 8 s, CPU ms",
            "Confirm, CPU ms",
            "Remove, CPU ms",
            "First answer, CPU s",
            "Peak MB",
        ],
    )
    for size in (size for size in SIZES if size <= args.most):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "gallery.vox")
            sets.gallery_of(path, model_file.content_of(args.model), speakers[:size]).close()
            command = [args.python, "-c", ASKING, path, args.speech / "eval" / "books" / "probe"]
            sets.row(f"{size:,}", json.loads(subprocess.check_output(command)), 2)
    slots = {speaker.name: slot for slot, speaker in enumerate(real)}
    probes = []
    for clip in sets.clips(args.speech, "crowd", "probe"):
        with suppress(query.NoProbe):
            probes.append((slots[clip.speaker], query.analyse(model, clip.read())))
    screens(model, speakers, probes)


if __name__ == "__main__":
    main()
