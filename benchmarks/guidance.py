"""How often enrolment warns rightly and wrongly, and what `calibrate` does to households of five.

python benchmarks/guidance.py SPEECH

A household is calibrated with the probes of five other speakers, and tested on the rest.
"""

import tempfile
from collections import Counter
from pathlib import Path

import sets
from voxsieve import Gallery


def warned(gallery: Gallery, name: str, recordings: list, words: str) -> bool:
    return any(words in warning for warning in gallery.enroll(name, recordings, replace=True).warnings)


def measure(path: Path, model: str, enroll: dict[str, list], probes: dict[str, list]) -> list[float]:
    names, hits, tries = sorted(enroll.keys() & probes.keys()), Counter(), Counter()

    def count(label: str, hit: bool) -> None:
        hits[label] += hit
        tries[label] += 1

    with Gallery(path, create=True, model=model) as gallery:
        for first in range(0, len(names) - 4, 5):
            home, others = names[first : first + 5], names[first + 5 :] + names[:first]
            for name, other in zip(home, others, strict=False):
                count("mixed", warned(gallery, name, [*enroll[name], probes[other][0]], "another person"))
                count("pure", warned(gallery, name, enroll[name], "another person"))
            for name, other in zip(home, others, strict=False):
                count("twin", warned(gallery, "new", probes[name] * 3, "enrolled as"))
                count("new voice", warned(gallery, "new", enroll[other], "enrolled as"))
            gallery.remove("new")
            for stage in ("before", "after"):
                for name in home + others[5:]:
                    for found in (gallery.identify(audio).name for audio in probes[name]):
                        count(
                            *(
                                (f"named {stage}", found == name)
                                if name in home
                                else (f"strangers {stage}", bool(found))
                            )
                        )
                gallery.calibrate(audio for other in others[:5] for audio in probes[other])
            gallery.reset_calibration()
            for name in home:
                gallery.remove(name)
    return [100 * hits[label] / tries[label] for label in COLUMNS]


COLUMNS = {
    "mixed": "Another person's clip noticed",
    "pure": "Wrongly",
    "twin": "Second name noticed",
    "new voice": "Wrongly",
    "named before": "Named",
    "named after": "Calibrated",
    "strangers before": "Strangers",
    "strangers after": "Calibrated",
}


def main() -> None:
    args = sets.parser(__doc__).parse_args()
    sets.header("%", list(COLUMNS.values()))
    for name in ("books", "digits", "home"):
        sides = (sets.by_speaker(args.speech, name, part) for part in ("enroll", "probe"))
        with tempfile.TemporaryDirectory() as folder:
            sets.row(name, measure(Path(folder, "g.vox"), args.model, *sides))


if __name__ == "__main__":
    main()
