"""Rank-1 and household accuracy of the peers that make embeddings.

python benchmarks/peer_accuracy.py SPEECH --campplus ONNX --peer-python PYTHON [--cache FILE]

A score is the cosine between a probe and the mean of a speaker's enrolment embeddings. In a household, half
of the other members' mean cosine is taken from it. A peer has one threshold: the lowest that admits at most
1.5% of strangers on every set. It is chosen on the probes that it is judged on, which favours the peer.
"""

import argparse
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import sets
from peers import EMBEDDERS, EmbeddingCache, Peer, Vector, add_peer_options, open_peers
from voxsieve.audio.samples import to_mono
from voxsieve.model.large import unit
from voxsieve.speakers.kept_speech import loudest

SETS = ("books", "rooms", "home", "studio", "digits", "phones", "words")
LENGTHS = {"whole clips": 1e3, "commands of 1.5 s": 1.5}
STRANGER_RATE = 0.015
CHILDREN = 25  # So many of the first speakers of `phones` are mostly children.


@dataclass(frozen=True)
class Trials:
    scores: Vector  # (probes, speakers), with the speakers in order of name.
    truth: NDArray[np.intp]  # (probes,): the column of each probe's speaker.

    def rank_1(self) -> float:
        return float(np.mean(self.scores.argmax(axis=1) == self.truth))

    def households(self) -> tuple[Vector, Vector]:
        """Of five: the score of each member's probe (-inf if the name is wrong), and of each stranger's."""
        homes = np.arange(self.scores.shape[1] // 5 * 5).reshape(-1, 5)
        scores, member = self.scores[:, homes], self.truth[:, None] // 5 == np.arange(len(homes))
        best = scores.max(axis=2) - (scores.sum(axis=2) - scores.max(axis=2)) / 8
        right = scores.argmax(axis=2) == self.truth[:, None] % 5
        return np.where(right, best, -np.inf)[member], best[~member]


def threshold_of(trials: Iterable[Trials]) -> float:
    return max(np.quantile(one.households()[1], 1 - STRANGER_RATE, method="inverted_cdf") for one in trials)


def scorer(
    peer: Peer, speech: Path, cache_path: Path | None, most: int | None = None
) -> Callable[..., Trials]:
    """Gives the trials of a set, with probes cut to some seconds. `most` keeps only its first speakers."""
    remembered = EmbeddingCache(cache_path if peer.name == "sherpa-onnx" else None)

    def embedded(audio: object, seconds: float = 1e3) -> Vector:
        samples = loudest(to_mono(audio), seconds)
        return unit(remembered(samples, partial(peer.embed, samples)))

    @cache
    def trials(name: str, seconds: float = 1e3) -> Trials:
        enrolled = sets.by_speaker(speech, name, "enroll")
        names = sorted(enrolled)[:most]
        means = unit(
            np.array([np.mean([embedded(audio) for audio in enrolled[one]], axis=0) for one in names])
        )
        probes = [clip for clip in sets.clips(speech, name, "probe") if clip.speaker in names]
        vectors = np.array([embedded(clip.read(), seconds) for clip in probes])
        return Trials(vectors @ means.T, np.array([names.index(clip.speaker) for clip in probes]))

    return trials


def add_options(parser: argparse.ArgumentParser) -> None:
    add_peer_options(parser)
    parser.add_argument("--cache", type=Path, help="keeps CAM++'s embeddings and their times between runs")


def report(name: str, trials: Callable[..., Trials], children: Callable[..., Trials]) -> None:
    threshold = threshold_of(trials(one, seconds) for one in SETS for seconds in LENGTHS.values())
    for length, seconds in LENGTHS.items():
        columns = [*(trials(one, seconds) for one in SETS), children("phones", seconds)]
        sets.header(f"{name} above {threshold:.3f}, {length}, %", (*SETS, "children", "crowd"))
        sets.row("Rank-1", [100 * one.rank_1() for one in (*columns, trials("crowd", seconds))])
        for side, label in enumerate(("Named", "Strangers")):
            sets.row(
                label, [*(100 * float(np.mean(one.households()[side] > threshold)) for one in columns), ""]
            )


def main() -> None:
    add_options(parser := sets.parser(__doc__))
    args = parser.parse_args()
    with open_peers(args, EMBEDDERS) as peers:
        for peer in peers.values():
            report(peer.name, *(scorer(peer, args.speech, args.cache, most) for most in (None, CHILDREN)))


if __name__ == "__main__":
    main()
