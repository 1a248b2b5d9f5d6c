"""Following who speaks, on scenes put together from real speech.

python benchmarks/turns.py SPEECH television   commands over other people's talk, through `listen`
python benchmarks/turns.py SPEECH meetings     five members and a guest, through `diarize` and `listen`
python benchmarks/turns.py SPEECH short        short turns in a row, of a member or of a stranger after one
python benchmarks/turns.py SPEECH long         `verify` on long clips of two voices
python benchmarks/turns.py SPEECH der --onnx campplus.onnx   needs pyannote.metrics and what peers.py names

Constants were chosen on every second speaker of each set (--tuning). The default is the other half.
"""

import argparse
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, linkage

import peers
import scenes
import sets
from scenes import Scene
from voxsieve import Audio, Gallery, Listener, Utterance
from voxsieve.arrays import Floats
from voxsieve.audio.decode import read
from voxsieve.audio.samples import RATE, to_mono
from voxsieve.gallery.additions import Addition

MEETING_SETS = ("digits", "studio", "home")
MEMBERS = 5
CHUNK = RATE // 10
WINDOW_S, HOP_S = 1.5, 0.75  # Of CAM++.
Turns = list[tuple[float, float, str]]


class Corpus:
    """Half of a set's speakers."""

    def __init__(self, args: argparse.Namespace, name: str) -> None:
        self.root, self._args = args.speech / "eval" / name, args
        self.names = sorted(path.name for path in (self.root / "probe").iterdir())[not args.tuning :: 2]
        self._analysed: dict[str, Addition] = {}

    @cache  # noqa: B019
    def clips(self, speaker: str, part: str = "probe") -> list[Floats]:
        return [to_mono(read(path)) for path in sorted((self.root / part / speaker).iterdir())]

    def households(self) -> Iterator[tuple[list[str], list[str], Gallery]]:
        """The members, everybody else in random order, and the members' gallery. All get to be members."""
        rng, whole = np.random.default_rng(self._args.seed), len(self.names) // MEMBERS
        for number in range(self._args.households):
            if not number % whole:
                names = rng.permutation(self.names).tolist()
            members = names[number % whole * MEMBERS :][:MEMBERS]
            with (
                tempfile.TemporaryDirectory() as folder,
                Gallery(Path(folder, "g"), create=True, model=self._args.model) as gallery,
            ):
                for name in members:
                    if name not in self._analysed:
                        clips = [Audio(clip, RATE) for clip in self.clips(name, "enroll")]
                        self._analysed[name] = gallery.analyse(clips)
                    gallery.enroll(name, self._analysed[name], force=True)
                yield members, rng.permutation([one for one in names if one not in members]).tolist(), gallery

    def meeting(
        self, members: Sequence[str], guests: Sequence[str], rng: np.random.Generator, guest_turns: int = 4
    ) -> Scene:
        """The guests' enrolment clips are unused, so they make up for having few probes."""
        clips = {name: self.clips(name)[:6] for name in members}
        for name in guests:
            own = (self.clips(name) + self.clips(name, "enroll"))[:4]
            clips[name] = (
                own
                if guest_turns >= len(own)
                else [own[at] for at in rng.permutation(len(own))[:guest_turns]]
            )
        return scenes.meeting(clips, rng)


def listened(gallery: Gallery, samples: Floats) -> list[tuple[Utterance, float]]:
    """Each utterance, and the time in the stream at which it was given."""
    listener = Listener(gallery)
    heard = [
        (utterance, (at + CHUNK) / RATE)
        for at in range(0, len(samples), CHUNK)
        for utterance in listener.feed(samples[at : at + CHUNK])
    ]
    return heard + [(utterance, len(samples) / RATE) for utterance in listener.flush()]


def clip_of(samples: Floats, start_s: float, end_s: float) -> Audio:
    return Audio(samples[round(start_s * RATE) : round(end_s * RATE)], RATE)


def overlap_s(utterance: Utterance, start_s: float, end_s: float) -> float:
    return min(utterance.end_s, end_s) - max(utterance.start_s, start_s)


def television(args: argparse.Namespace) -> None:
    """A command is named if an utterance on it has its name. The delay is that of the last such utterance."""
    sets.header(
        "Set, command, TV",
        ["Clips named", "`listen` named", "Misnamed", "Results each", "Delay, s", "In 0.6 s"],
    )
    false_names, hours = 0, 0.0
    for name, seconds in (("digits", 4.0), ("books", 4.0), ("books", 1.5)):
        corpus, rows = Corpus(args, name), defaultdict(list)
        for seed, (members, others, gallery) in enumerate(corpus.households()):
            rng = np.random.default_rng([args.seed, seed])
            spoken = {
                one: [scenes.loudest(clip, seconds) for clip in corpus.clips(one)[:5]] for one in members
            }
            scene, actors = scenes.commands(spoken, rng), {one: corpus.clips(one) for one in others}
            for under_db in (np.inf, 20, 12):
                samples = scene.samples + scenes.television(actors, len(scene.samples), under_db, rng)
                heard = listened(gallery, samples)
                for start_s, end_s, speaker in scene.turns:
                    own = [(one, at) for one, at in heard if overlap_s(one, start_s, end_s) > 0.3]
                    names = {one.result.name for one, _ in own}
                    last = max((at for one, at in own if one.result.name == speaker), default=np.nan)
                    as_clip = gallery.identify(clip_of(samples, start_s, end_s)).name == speaker
                    rows[under_db].append(
                        (as_clip, speaker in names, bool(names - {speaker, None}), len(own), last - end_s)
                    )
            if seconds > 2:
                alone = scenes.television(actors, args.minutes * 60 * RATE, 12, rng)
                false_names += sum(bool(one) for one, _ in listened(gallery, alone))
                hours += args.minutes / 60
        for under_db, found in rows.items():
            means, delays = np.mean(found, axis=0), np.array(found)[:, 4]
            delays = delays[~np.isnan(delays)]
            figures = [*(100 * means[:3]), means[3], np.median(delays), 100 * np.mean(delays < 0.605)]
            sets.row(f"{name}, {seconds:g} s, {f'-{under_db} dB' if under_db < np.inf else 'off'}", figures)
    print(f"\nThe television alone: {false_names} names in {hours:.1f} hours")


def on_grid(turns: Iterable[tuple[float, float, str | None]], scene: Scene) -> NDArray:
    """The speaker in each hundredth of a second."""
    grid = np.full(len(scene.samples) * 100 // RATE, "", object)
    for start_s, end_s, speaker in turns:
        grid[round(start_s * 100) : round(end_s * 100)] = speaker or ""
    return grid


def meetings(args: argparse.Namespace) -> None:
    """A turn's time includes the silence within its clip. A guest's turn is named if most of it is."""
    ways: dict[str, Callable[[Gallery, Scene], list]] = {
        "diarize": lambda gallery, scene: [
            (turn.start_s, turn.end_s, turn.name) for turn in gallery.diarize(Audio(scene.samples, RATE))
        ],
        "listen": lambda gallery, scene: [
            (one.start_s, one.end_s, one.result.name) for one, _ in listened(gallery, scene.samples)
        ],
        "identify": lambda gallery, scene: [  # On the true turns, as a yardstick.
            (start_s, end_s, gallery.identify(clip_of(scene.samples, start_s, end_s)).name)
            for start_s, end_s, _ in scene.turns
        ],
    }
    sets.header(
        "Set, members + guests, way",
        ["Members' time named", "All time misnamed", "Guests' time named", "Their turns", "CPU, ms a second"],
    )
    for name in MEETING_SETS:
        corpus, rng = Corpus(args, name), np.random.default_rng(args.seed)
        sums: dict[str, NDArray] = defaultdict(lambda: np.zeros((5, 2)))
        for members, others, gallery in corpus.households():
            for present, guests, each in (
                (5, others[:1], 4),
                (5, others[1:2], 4),
                (5, others[11:15], 1),
                (3, others[2:5], 4),
                (0, others[5:11], 4),
            ):
                scene = corpus.meeting(members[:present], guests, rng, each)
                label = f"{present} + {len(guests)}{' once' * (each == 1)}"
                for way, follow in ways.items():
                    began = time.process_time()
                    turns = follow(gallery, scene)
                    cpu = 1000 * (time.process_time() - began), len(scene.samples) / RATE
                    sums[f"{label}, `{way}`"] += [*shares(scene, turns, members), cpu]
        for label, summed in sums.items():
            sets.row(f"{name}, {label}", [part / whole if whole else "-" for part, whole in summed.tolist()])


def shares(scene: Scene, turns: Turns, members: Sequence[str]) -> list[tuple[float, int]]:
    """The first four columns of `meetings`, each as a hundred times the part, and the whole."""
    truth, found = on_grid(scene.turns, scene), on_grid(turns, scene)
    own, named = np.isin(truth, members), found != ""
    guests_turns = [
        named[round(start_s * 100) : round(end_s * 100)].mean() > 0.5
        for start_s, end_s, speaker in scene.turns
        if speaker not in members
    ]
    right, wrong, spoken = found == truth, named & (found != truth), truth != ""
    return [
        (100 * np.sum(each), len(each))
        for each in (right[own], wrong[spoken], named[spoken & ~own], guests_turns)
    ]


def short(args: argparse.Namespace) -> None:
    """Three turns of 1.2 s, 1.5 s apart. The last is the same member's, or a stranger's."""
    sets.header("Set", ["Member alone", "after their own", "Stranger alone", "after a member"])
    for name in ("digits", "home", "books"):
        corpus, rows, rng = Corpus(args, name), [], np.random.default_rng(args.seed)
        for members, others, gallery in corpus.households():
            for member in members * 4:
                turns = [
                    scenes.levelled(scenes.loudest(clips[at % len(clips)][at // len(clips) * RATE :], 1.2))
                    for clips, count in ((corpus.clips(member), 3), (corpus.clips(rng.choice(others)), 1))
                    for at in rng.permutation(max(3, len(clips)))[:count]
                ]
                rows.append([])
                for last in turns[2:]:
                    samples = np.concatenate(
                        [np.pad(turn, (3 * RATE // 2, 0)) for turn in (*turns[:2], last)]
                    )
                    samples += scenes.levelled(rng.standard_normal(len(samples), np.float32), -45)
                    for stream in (samples[-len(last) - 3 * RATE // 2 :], samples):
                        last_s = (len(stream) - len(last)) / RATE
                        heard = Listener(gallery).listen([stream])
                        rows[-1].append(
                            any(one.result.name == member and one.end_s > last_s for one in heard)
                        )
        sets.row(f"{name} ({len(rows)})", (100 * np.mean(rows, axis=0)).tolist())


def mixed(
    own: Sequence[Floats], own_s: int, other: Sequence[Floats], other_s: int, rng: np.random.Generator
) -> Floats:
    """So many seconds of two people's clips. The first is heard before, amid or after the other."""
    first, second = (
        np.concatenate([scenes.levelled(clips[at]) for at in rng.permutation(len(clips))])[: seconds * RATE]
        for clips, seconds in ((own, own_s), (other, other_s))
    )
    return np.insert(second, rng.integers(3) * len(second) // 2, first)


def long(args: argparse.Namespace) -> None:
    """The share of clips that `verify` passes, by the seconds of the member and of a stranger."""
    mixes = (14, 0), (10, 4), (4, 10), (3, 5), (0, 8)
    sets.header("Set", [f"{own} + {other} s" for own, other in mixes])
    for name in ("digits", "home", "books"):
        corpus, rows, rng = Corpus(args, name), [], np.random.default_rng(args.seed)

        for members, others, gallery in corpus.households():
            for member in members * 3:
                own, other = corpus.clips(member), corpus.clips(rng.choice(others), "enroll")
                clips = (mixed(own, own_s, other, other_s, rng) for own_s, other_s in mixes)
                rows.append([bool(gallery.verify(member, Audio(clip, RATE))) for clip in clips])
        sets.row(f"{name} ({len(rows)})", (100 * np.mean(rows, axis=0)).tolist())


def error_rate(pairs: Iterable[tuple[Scene, Turns]]) -> float:
    """In percent, with 0.25 s forgiven on each side of a boundary."""
    from pyannote.core import Annotation, Segment, Timeline
    from pyannote.metrics.diarization import DiarizationErrorRate

    def annotation(turns: Turns) -> Annotation:
        return Annotation.from_records((Segment(start, end), 0, who) for start, end, who in turns)

    metric = DiarizationErrorRate(collar=0.5)
    for scene, turns in pairs:
        whole = Timeline([Segment(0, scene.turns[-1][1])])
        metric(annotation(scene.turns), annotation(turns), uem=whole)
    return 100 * abs(metric)


def clustered(windows: Floats, enrolled: Floats, distance: float, cosine: float) -> Turns:
    """Average linkage. Clusters whose means are that near to one member's embedding become one speaker."""
    groups = fcluster(linkage(windows, "average", "cosine"), distance, "distance")
    labels = {}
    for group in set(groups):
        mean = windows[groups == group].mean(axis=0)
        cosines = enrolled @ mean / np.linalg.norm(mean)
        labels[group] = f"member {cosines.argmax()}" if cosines.max() > cosine else str(group)
    edges = [0.0, *((WINDOW_S - HOP_S) / 2 + HOP_S * np.arange(1, len(groups) + 1))]
    return [(edges[at], edges[at + 1], labels[group]) for at, group in enumerate(groups)]


def der(args: argparse.Namespace) -> None:
    """CAM++ gets the thresholds that suit these very meetings best, one pair for all sets."""
    stages = peers.campplus(args.onnx)

    def embedded(clips: Iterable[Floats]) -> Floats:
        vectors = np.array([peers.run_stages(stages, clip)[0] for clip in clips])
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def timed(way: str, work: Callable, *arguments: object) -> NDArray:
        began = time.process_time()
        result = work(*arguments)
        cpu_s[way] += time.process_time() - began
        return result

    cpu_s: dict[str, float] = defaultdict(float)
    ours: dict[str, dict[str, list]] = defaultdict(lambda: defaultdict(list))
    theirs = defaultdict(list)
    with (
        tempfile.TemporaryDirectory() as folder,
        Gallery(Path(folder, "g"), create=True, model=args.model) as empty,
    ):
        for name in MEETING_SETS:
            corpus, rng = Corpus(args, name), np.random.default_rng(args.seed)
            for members, others, gallery in corpus.households():
                scene = corpus.meeting(members, others[:1], rng)
                for way, one in (("voxsieve", empty), ("voxsieve, enrolled", gallery)):
                    one.diarize(clip_of(scene.samples, 0, 5))  # Loads the kernels.
                    turns = timed(way, one.diarize, Audio(scene.samples, RATE))
                    ours[way][name].append((scene, [(t.start_s, t.end_s, t.speaker) for t in turns]))
                starts = np.arange(0, scene.turns[-1][1] - HOP_S, HOP_S)
                windows = timed(
                    "CAM++", embedded, (clip_of(scene.samples, s, s + WINDOW_S).samples for s in starts)
                )
                means = np.array(
                    [embedded(corpus.clips(member, "enroll")).mean(axis=0) for member in members]
                )
                theirs[name].append((scene, windows, means / np.linalg.norm(means, axis=1, keepdims=True)))

    seconds = sum(scene.turns[-1][1] for found in theirs.values() for scene, *_ in found)
    sets.header(f"DER, %, on {seconds / 60:.0f} minutes", [*MEETING_SETS, "CPU, ms a second"])
    for way, found in ours.items():
        sets.row(way, [*map(error_rate, found.values()), 1000 * cpu_s[way] / seconds])
    for way, cosines in (("CAM++", [2.0]), ("CAM++, enrolled", [0.4, 0.5, 0.6])):
        rates = (
            [
                error_rate((s, clustered(w, e, distance, cosine)) for s, w, e in found)
                for found in theirs.values()
            ]
            for distance in (0.5, 0.6, 0.7, 0.8)
            for cosine in cosines
        )
        sets.row(way, [*min(rates, key=sum), 1000 * cpu_s["CAM++"] / seconds])


def main() -> None:
    measures = {measure.__name__: measure for measure in (television, meetings, short, long, der)}
    parser = sets.parser(__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument(
        "--tuning", action="store_true", help="use the speakers that constants were chosen on"
    )
    parser.add_argument("--households", type=int, default=4, help="of each set")
    parser.add_argument("--seed", type=int, default=2027, help="of the households and the scenes")
    parser.add_argument("--minutes", type=int, default=10, help="of the television alone, for each household")
    parser.add_argument("--onnx", type=Path, help="CAM++")
    args = parser.parse_args()
    measures[args.measure](args)


if __name__ == "__main__":
    main()
