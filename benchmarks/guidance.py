"""What a gallery refuses, what `confirm` gains, and what `calibrate` does, in households of five.

python benchmarks/guidance.py SPEECH [--only refusals|confirm|calibrate]

Refusals   Each speaker's probes, singly and in fours, are added to their enrolment; so are as many of another
           speaker's. A mixed first enrolment has three clips of the other speaker beside the own.
Confirm    Every second probe of a member is confirmed, and the rest are asked. All others are strangers.
           "One member" is the odd case in which only the first of each household confirms.
Calibrate  With the probes of five strangers, joined; then with 4 s of a member in the middle of them;
           then, by mistake, with each member's own probes, and with their enrolment recordings.
"""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

import sets
from voxsieve import Audio, Gallery, model_file
from voxsieve.audio.samples import RATE, to_mono
from voxsieve.errors import AudioError, TooLittleSpeechError
from voxsieve.gallery import enrolment_checks
from voxsieve.model.model import Model
from voxsieve.options import STRANGER_RATE
from voxsieve.search import query
from voxsieve.search.decision import Verdicts
from voxsieve.search.rescoring import Probe, rescore
from voxsieve.speakers import enrolment, learning
from voxsieve.speakers.kept_speech import loudest
from voxsieve.speakers.learning import Lesson, Speaker


class Speech:
    """The sets, each analysed once."""

    def __init__(self, folder: Path, model: Model) -> None:
        self.folder, self.model = folder, model

    @cache  # noqa: B019
    def analysed(self, name: str, part: str) -> dict[str, list[enrolment.Analysed]]:
        if (name, part) == ("rooms", "enroll"):
            return self.analysed("books", part)
        found = defaultdict(list)
        for clip in sets.clips(self.folder, name, part):
            with suppress(TooLittleSpeechError):
                found[clip.speaker] += [enrolment.analyse(self.model, clip.read())]
        return {speaker: own for speaker, own in found.items() if own}

    def speakers(self, name: str) -> list[Speaker]:
        enrolled = sorted(self.analysed(name, "enroll").items())
        return [Speaker(speaker, *enrolment.combine(self.model, own)) for speaker, own in enrolled]

    def probes(self, name: str, seconds: float = 1e3) -> list[tuple[str, Probe | None]]:
        found = []
        for clip in sets.clips(self.folder, name, "probe"):
            try:
                probe = query.analyse(self.model, Audio(loudest(to_mono(clip.read()), seconds), RATE))
            except query.NoProbe:
                probe = None
            found.append((clip.speaker, probe))
        return found


def additions(speech: Speech, name: str) -> Iterator[tuple[str, list, object]]:
    """Each kind of addition, with its recordings and the voiceprint that they are added to."""
    later, enrolled = speech.analysed(name, "probe"), speech.analysed(name, "enroll")
    speakers = [speaker for speaker in speech.speakers(name) if speaker.name in later]
    for speaker, other in zip(speakers, speakers[1:] + speakers[:1], strict=True):
        earlier = speaker.voiceprint(speech.model)
        for whose, clips in (("own", later[speaker.name]), ("another's", later[other.name])):
            yield from ((f"{whose} clip", [clip], earlier) for clip in clips)
            yield from ((f"{whose} four", clips[at : at + 4], earlier) for at in range(0, len(clips) - 1, 4))
            yield f"{whose}, first enrolment", enrolled[speaker.name] + clips[:3], None


def refusals(speech: Speech) -> None:
    kinds = [
        whose + kind for whose in ("own", "another's") for kind in (" clip", " four", ", first enrolment")
    ]
    sets.header("Refused, %", kinds)
    for name in ("books", "rooms", "home", "studio"):
        refused = defaultdict(list)
        for kind, recordings, earlier in additions(speech, name):
            refused[kind].append(enrolment_checks.other_voice(speech.model, recordings, earlier)[1])
        sets.row(name, [100 * float(np.mean(refused[kind])) for kind in kinds])


def households(model: Model, speakers: list[Speaker], probes: list, asked: np.ndarray) -> str:
    """Named and strangers, in percent. Only the members' probes that are `asked` count."""
    templates, names = np.concatenate([s.template for s in speakers]), [s.name for s in speakers]
    homes, right, admitted = np.arange(len(speakers) // 5 * 5).reshape(-1, 5), [], []
    for (speaker, probe), counts in zip(probes, asked, strict=True):
        own, named = np.arange(len(homes)) == names.index(speaker) // 5, np.full(len(homes), -1)
        if probe:
            verdicts = Verdicts.of(model.calibration, rescore(probe, templates), homes, 5)
            named = np.where(verdicts.named(STRANGER_RATE), verdicts.rankings[:, 0], -1)
        right += list(named[own & counts] == names.index(speaker))
        admitted += list(named[~own] >= 0)
    return f"{100 * np.mean(right):.1f} / {100 * np.mean(admitted):.2f}"


def confirmations(speech: Speech) -> None:
    model = speech.model
    sets.header("Named / strangers, %", ["Before", "Confirmed", "One member", "Each 30 times"])
    for name, seconds in (("rooms", 1e3), ("rooms", 1.5), ("studio", 1e3), ("studio", 1.5)):
        before, probes, lessons = speech.speakers(name), speech.probes(name, seconds), defaultdict(list)
        turns = np.array([[who for who, _ in probes[:at]].count(who) for at, (who, _) in enumerate(probes)])
        for (speaker, probe), turn in zip(probes, turns, strict=True):
            if probe and turn % 2 == 0:
                lessons[speaker].append(Lesson.of(model, probe.voiceprint, probe.alignment).learnt(model))

        def taught(speaker: Speaker, times: int, lessons: dict = lessons) -> Speaker:
            for lesson in lessons[speaker.name] * times:
                speaker = learning.extended(model, speaker, lesson)
            return speaker

        galleries = (
            before,
            [taught(speaker, 1) for speaker in before],
            [taught(speaker, at % 5 == 0) for at, speaker in enumerate(before)],
            [taught(speaker, 30) for speaker in before],
        )
        label = f"`{name}`" + (", commands" if seconds < 2 else "")
        sets.row(label, [households(model, speakers, probes, turns % 2 == 1) for speakers in galleries])


def is_refused(gallery: Gallery, recordings: list[Audio]) -> bool:
    """Whether `calibrate` takes them for a member's. They are repeated, since some have too few clips."""
    try:
        gallery.calibrate(recordings * 3)
    except AudioError as error:
        return "sounds like" in str(error)
    return False


def calibrations(speech: Speech, content: bytes) -> None:
    sets.header(
        "Named / strangers, %",
        ["Before", "Calibrated", "With a member among them", "Refused: own probes", "own enrolment"],
    )
    for name in ("books", "digits"):
        speakers, probes = speech.speakers(name), sets.by_speaker(speech.folder, name, "probe")
        enrolled = sets.by_speaker(speech.folder, name, "enroll")
        names, outcomes = [speaker.name for speaker in speakers], defaultdict(list)
        for first in range(0, len(speakers) - 4, 5):
            home, others = names[first : first + 5], names[first + 5 :] + names[:first]
            site = [to_mono(audio) for other in others[:5] for audio in probes[other]]
            member = to_mono(next(audio for one in home for audio in probes[one]))
            mixed = [*site[: len(site) // 2], member, *site[len(site) // 2 :]]
            with (
                tempfile.TemporaryDirectory() as folder,
                sets.gallery_of(Path(folder, "g.vox"), content, speakers[first : first + 5]) as gallery,
            ):
                for stage, clips in enumerate((None, site, mixed)):
                    if clips:
                        gallery.calibrate(Audio(np.concatenate(clips), RATE))
                    outcomes[stage, 0] += [gallery.identify(a).name == n for n in home for a in probes[n]]
                    outcomes[stage, 1] += [
                        bool(gallery.identify(a)) for n in others[5:] for a in probes[n][:2]
                    ]
                for part, own in (("probe", probes), ("enroll", enrolled)):
                    outcomes[part] += [is_refused(gallery, own[n]) for n in home if own[n]]
        shares = (100 * np.array([np.mean(outcomes[stage, kind]) for kind in (0, 1)]) for stage in range(3))
        cells = [f"{named:.1f} / {strangers:.2f}" for named, strangers in shares]
        sets.row(
            f"`{name}`", [*cells, *(100 * float(np.mean(outcomes[part])) for part in ("probe", "enroll"))]
        )


def main() -> None:
    parser = sets.parser(__doc__)
    parser.add_argument("--only", choices=("refusals", "confirm", "calibrate"))
    args = parser.parse_args()
    speech = Speech(args.speech, model_file.load(args.model))
    if args.only in (None, "refusals"):
        refusals(speech)
    if args.only in (None, "confirm"):
        confirmations(speech)
    if args.only in (None, "calibrate"):
        calibrations(speech, model_file.content_of(args.model))


if __name__ == "__main__":
    main()
