"""Fit a new decision for a released model of format version 1. Its scores stay as they are.

python scripts/refit_released.py MODEL.npz SPEECH --voices CORPUS --work DIR

The result goes among the shipped models, where galleries of that model find it.
"""

import argparse
import zlib
from pathlib import Path

from voxsieve import model_file
from voxsieve.storage import npz
from voxsieve.storage.atomic import replacing
from voxsieve_models import REFITTED
from voxsieve_train import build
from voxsieve_train.augment.augmenter import Augmenter
from voxsieve_train.calibration import fit, trials
from voxsieve_train.calibration.trials import Trials
from voxsieve_train.corpus import read_corpus
from voxsieve_train.store import decode

SETS = ("books", "digits", "home", "phones", "studio", "words", "rooms")
SITES = ("ar", "ls", "so")  # Collections of the corpus that count as further set-ups.


def write(content: bytes, collected: list[Trials]) -> None:
    calibration = fit.fit(collected, scoring=model_file.from_bytes(content, "the model").calibration)
    with replacing(REFITTED / f"{zlib.crc32(content):08x}.npz") as file:
        npz.write(file, "decision", model_file.VERSION, *model_file.decision_members(calibration))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("speech", type=Path, help="a folder that holds eval/ and augment/")
    parser.add_argument("--voices", type=Path, required=True, help="the wide training set")
    parser.add_argument("--work", type=Path, required=True, help="a folder for that corpus, decoded")
    args = parser.parse_args()
    augmenter = Augmenter(*(args.speech / "augment" / kind for kind in ("rooms", "noise", "music", "homes")))
    augmenter.voices = decode(read_corpus(args.voices), args.work)
    folder = args.speech / "eval"
    sets = [
        build.read_set(folder / name.replace("rooms", "books") / "enroll", folder / name / "probe", -1)
        for name in SETS
    ]
    sets += [build.site(augmenter.voices, prefix) for prefix in SITES]
    write(args.model.read_bytes(), list(trials.collect(model_file.load(args.model), sets, augmenter, 0)))


if __name__ == "__main__":
    main()
