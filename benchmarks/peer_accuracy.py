"""Rank-1 and household accuracy of the peers that make embeddings.

    python benchmarks/peer_accuracy.py SPEECH --campplus ONNX --peer-python PYTHON

SPEECH (or SPEECH/eval) holds SET/enroll/SPEAKER/CLIP and SET/probe/SPEAKER/CLIP at 16 kHz, mono. A set
without an enrolment uses that of `books`. A score is the cosine between a probe and the mean of a
speaker's enrolment embeddings.

Households are the speakers in order of name, cut into fives; every probe of the set is put to each.
A peer has one threshold: the lowest that admits at most 1.5% of strangers on every set. It is chosen
on the probes that it is judged on, which favours the peer.
"""

import argparse
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

from peers import EMBEDDERS, RATE_HZ, Peer, Vector, add_peer_options, open_peers

CROWD = ("books", "digits", "phones", "words")
HOUSEHOLD_SIZE = 5
STRANGER_RATE = 0.015

Embeddings = dict[str, Vector]  # For each speaker, (clips, dimensions).


@dataclass(frozen=True)
class Trials:
    scores: Vector  # (probes, speakers), with the speakers in order of name.
    truth: NDArray[np.intp]  # (probes,): the column of each probe's speaker.

    def rank_1(self) -> float:
        return float(np.mean(self.scores.argmax(axis=1) == self.truth))

    def households(self) -> tuple[Vector, Vector]:
        """The best score of each member's probe (-inf if the name is wrong), and of each stranger's."""
        members, strangers = [], []
        for first in range(0, self.scores.shape[1] - HOUSEHOLD_SIZE + 1, HOUSEHOLD_SIZE):
            scores = self.scores[:, first : first + HOUSEHOLD_SIZE]
            best, place = scores.max(axis=1), self.truth - first
            member = (place >= 0) & (place < HOUSEHOLD_SIZE)
            members.append(np.where(scores.argmax(axis=1) == place, best, -np.inf)[member])
            strangers.append(best[~member])
        return np.concatenate(members), np.concatenate(strangers)


def read(path: Path) -> Vector:
    samples, rate_hz = soundfile.read(path, dtype="float32")
    if rate_hz != RATE_HZ or samples.ndim != 1:
        raise SystemExit(f"{path} is not 16 kHz mono")
    return samples


@cache
def embed_folder(peer: Peer, folder: Path) -> Embeddings:
    return {
        speaker.name: np.array([peer.embed(read(clip)) for clip in sorted(speaker.iterdir())])
        for speaker in sorted(folder.iterdir())
    }


def score(peer: Peer, sets: list[Path]) -> Trials:
    """Enrol all of `sets` in one gallery and score all their probes."""
    enrolled: Embeddings = {}
    probes: Embeddings = {}
    for folder in sets:
        own = folder / "enroll"
        enrolled |= embed_folder(peer, own if own.is_dir() else folder.parent / "books/enroll")
        probes |= embed_folder(peer, folder / "probe")
    names = sorted(enrolled)
    means = np.array([enrolled[name].mean(axis=0) for name in names])
    means /= np.linalg.norm(means, axis=1, keepdims=True)
    truth = np.array([names.index(name) for name, clips in probes.items() for _ in clips])
    return Trials(np.concatenate(list(probes.values())) @ means.T, truth)


def report(peer: Peer, sets: dict[str, Path]) -> None:
    trials = {name: score(peer, [folder]) for name, folder in sets.items()}
    households = {name: each.households() for name, each in trials.items()}
    threshold = max(
        np.quantile(strangers, 1 - STRANGER_RATE, method="inverted_cdf")
        for _, strangers in households.values()
    )
    if sets.keys() >= set(CROWD):
        trials["crowd"] = score(peer, [sets[name] for name in CROWD])
    print(f"\n{peer.name}: households of {HOUSEHOLD_SIZE} at a cosine above {threshold:.3f}\n")
    print("| Set | Speakers | Probes | Rank-1 | Named | Strangers |\n|---|---|---|---|---|---|")
    for name, each in trials.items():
        probes, speakers = each.scores.shape
        shares = [f"{np.mean(best > threshold):.1%}" for best in households.get(name, ())] or ["", ""]
        print(f"| {name} | {speakers} | {probes} | {each.rank_1():.1%} | {' | '.join(shares)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("speech", type=Path, metavar="SPEECH")
    add_peer_options(parser)
    args = parser.parse_args()
    root = args.speech / "eval" if (args.speech / "eval").is_dir() else args.speech
    sets = {probe.parent.name: probe.parent for probe in sorted(root.glob("*/probe"))}
    if not sets:
        parser.error(f"{root} holds no SET/probe folder")
    with open_peers(args, EMBEDDERS) as peers:
        for peer in peers.values():
            report(peer, sets)


if __name__ == "__main__":
    main()
