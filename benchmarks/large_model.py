"""What a large model on the close calls names, admits and costs, beside that model on every clip.

python benchmarks/large_model.py SPEECH --campplus ONNX [--cache FILE]

Every probe is put to each household of five. In the odd-member protocol each speaker of a set is enrolled
alone, and beside four from another set; the set's other speakers are the strangers. `telephone` is part of
`books`, with nothing outside 300 to 3400 Hz on either side. The columns after it are the first 25 speakers of
`phones`, mostly children, with that sound of protocols.py on both sides.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import groupby, islice
from operator import attrgetter
from pathlib import Path
from unittest.mock import patch

import numpy as np

import protocols
import sets
from peer_accuracy import CHILDREN, LENGTHS, SETS
from peers import EmbeddingCache
from voxsieve import Audio, model_file
from voxsieve.audio.samples import RATE, to_mono
from voxsieve.gallery.large_model import LargeModel
from voxsieve.model import large as large_runtime
from voxsieve.model.model import Model
from voxsieve.options import STRANGER_RATE, QueryOptions
from voxsieve.search.close_calls import Judge
from voxsieve.search.decision import Verdicts
from voxsieve.speakers.kept_speech import loudest
from voxsieve_train.bulk import enrol
from voxsieve_train.corpus import Held
from voxsieve_train.evaluation.bench import Bench

COLUMNS = (*SETS, sets.LOOKALIKES, "telephone", "no sound", *protocols.SOUNDS)
LENT = 40


@dataclass
class Trials:
    """Every probe of a set against its speakers, and then against `LENT` of another set."""

    features: np.ndarray
    heard: np.ndarray  # The large model's, of each probe.
    centres: np.ndarray
    truth: np.ndarray
    scored: np.ndarray  # False for a probe without speech.
    small_ms: np.ndarray
    large_ms: np.ndarray  # The model's own time, and that of preparing its input.

    def queries(self, model: Model, size: int, odd: bool = False) -> tuple[Verdicts, np.ndarray, np.ndarray]:
        """The small models' verdicts, each one's probe, and whether that is a member's."""
        own, rng = len(self.centres) - LENT, np.random.default_rng(0)
        homes = np.arange(own // size * size).reshape(-1, size)
        if odd:
            homes = np.c_[np.arange(own), own + rng.random((own, LENT)).argsort()[:, : size - 1]]
        probe, home = np.divmod(np.arange(len(self.truth) * len(homes)), len(homes))
        rows, flat = probe[:, None] * len(self.centres) + homes[home], np.concatenate(self.features)
        return (
            Verdicts.of(model.calibration, flat, rows, size),
            probe,
            (self.truth[probe] == homes[home].T).any(0),
        )


@contextmanager
def remembering(cache_path: Path | None) -> Iterator[EmbeddingCache]:
    """Meanwhile the runtime's large model embeds no clip twice."""
    remembered, raw = EmbeddingCache(cache_path), large_runtime.Extractor.raw
    with patch.object(large_runtime.Extractor, "raw", lambda self, x: remembered(x, lambda: raw(self, x))):
        yield remembered


def _telephone(samples: np.ndarray) -> np.ndarray:
    hz = np.fft.rfftfreq(len(samples), 1 / RATE)
    narrow = np.fft.irfft(np.fft.rfft(samples) * ((hz >= 300) & (hz <= 3400)), len(samples))
    return np.round(narrow * 2**15) / 2**15


def clips(speech: Path, name: str, part: str) -> list[Held]:
    if name in (*SETS, sets.LOOKALIKES):
        return sets.clips(speech, name, part)
    source, speakers, each = ("books", 35, 3) if name == "telephone" else ("phones", CHILDREN, 2)
    change = {"telephone": _telephone, "no sound": np.array}.get(name) or protocols._change(
        speech, source, name
    )
    names, found = sorted(sets.by_speaker(speech, source, "enroll"))[:speakers], []
    for speaker, own in groupby(sets.clips(speech, source, part), attrgetter("speaker")):
        for clip in islice(own, each + (part == "probe")) if speaker in names else ():
            samples = change(to_mono(clip.read())).astype(np.float32)
            found.append(Held(speaker, Audio(samples / max(1, abs(samples).max() * 1.01), RATE)))
    return found


def collect(speech: Path, model: Model, large: LargeModel, remembered: EmbeddingCache) -> dict:
    @cache
    def enrolled(name: str) -> list:
        return (
            enrolled("books")
            if name == "rooms"
            else list(enrol(model, clips(speech, name, "enroll"), 1, large))
        )

    found = {}
    for name in COLUMNS:
        own = enrolled(name)
        speakers = (
            own + enrolled("words" if name in ("books", "rooms", "home", "telephone") else "books")[:LENT]
        )
        bench, slots = Bench(model, speakers, QueryOptions(), large), {s.name: i for i, s in enumerate(own)}
        probes = [clip for clip in clips(speech, name, "probe") if clip.speaker in slots]
        centres = np.array([speaker.large for speaker in speakers])
        for length, seconds in LENGTHS.items():
            shape = len(probes), len(speakers), len(model.calibration.weights) - 1
            one = found[name, length] = Trials(
                np.zeros(shape, np.float32),
                np.ones((len(probes), centres.shape[1]), np.float32),
                centres,
                np.array([slots[clip.speaker] for clip in probes]),
                np.zeros(len(probes), bool),
                *np.zeros((2, len(probes))),
            )
            for row, clip in enumerate(probes):
                saved_ms = remembered.saved_ms
                if analysed := bench.analyse(Audio(loudest(to_mono(clip.read()), seconds), RATE)):
                    one.features[row], one.heard[row], one.scored[row] = (
                        bench.features(analysed),
                        analysed.heard,
                        True,
                    )
                    one.small_ms[row] = 1000 * analysed.cpu_s
                    one.large_ms[row] = 1000 * analysed.heard_cpu_s + remembered.saved_ms - saved_ms
    return found


def outcomes(
    model: Model, judge: Judge, trials: Trials, size: int, odd: bool = False, rate: float = STRANGER_RATE
) -> dict[str, float]:
    """Shares from 0 to 1."""
    small, probe, member = trials.queries(model, size, odd)
    compared = [judge.compare(heard, trials.centres) for heard in trials.heard]
    cosines, costs = (np.concatenate(part)[small.rankings] for part in zip(*compared, strict=True))
    judged, scored = judge(small, cosines, costs), trials.scored[probe]
    pitches = trials.centres[small.rankings[:, 0] % len(trials.centres), large_runtime.PITCH]
    asked = judge.is_close(small, rate, False, pitches) & scored
    by_small, by_large = (
        np.where(rule.named(rate) & scored, rule.rankings[:, 0] % len(trials.centres), -1)
        for rule in (small, judged)
    )
    found = {}
    for label, named in (
        ("without", by_small),
        ("close", np.where(asked, by_large, by_small)),
        ("all", by_large),
    ):
        found[f"named {label}"] = np.mean((named == trials.truth[probe])[member])
        found[f"strangers {label}"] = np.mean(named[~member] >= 0)
    spent_ms = trials.small_ms[probe] + asked * trials.large_ms[probe]
    found["cpu"] = spent_ms[member].sum() / trials.large_ms[probe][member].sum()
    return found | {"members asked": asked[member].mean(), "strangers asked": asked[~member].mean()}


ROWS = (
    ("Named: without a large model", 5, "named without"),
    ("with CAM++ on close calls", 5, "named close"),
    ("with CAM++ on every clip", 5, "named all"),
    ("Strangers: without a large model", 5, "strangers without"),
    ("with CAM++ on close calls", 5, "strangers close"),
    ("the same, a member alone", 1, "strangers close"),
    ("the odd member beside four", "odd", "strangers close"),
    ("households of 20", 20, "strangers close"),
    ("Asked: members' clips", 5, "members asked"),
    ("strangers' clips", 5, "strangers asked"),
    ("CPU time for members' clips, of CAM++'s", 5, "cpu"),
)


def report(model: Model, judge: Judge, found: dict) -> None:
    for length in LENGTHS:
        columns = [
            {size: outcomes(model, judge, found[name, length], size) for size in (1, 5, 20)}
            | {"odd": outcomes(model, judge, found[name, length], 5, odd=True)}
            for name in COLUMNS
        ]
        sets.header(f"%, {length}", COLUMNS)
        for label, size, figure in ROWS:
            sets.row(label, [100 * float(column[size][figure]) for column in columns])


def main() -> None:
    parser = sets.parser(__doc__)
    parser.add_argument("--campplus", type=Path, required=True, metavar="ONNX")
    parser.add_argument(
        "--cache", type=Path, help="keeps that model's embeddings and their times between runs"
    )
    args = parser.parse_args()
    with remembering(args.cache) as remembered:
        model, large = model_file.load(args.model), LargeModel.of_file(args.campplus)
        report(model, Judge(large.scale), collect(args.speech, model, large, remembered))


if __name__ == "__main__":
    main()
