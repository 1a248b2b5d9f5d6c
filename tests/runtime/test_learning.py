"""Mistakes are refused or taken back, and a gallery learns from what its user confirms."""

import dataclasses
import json
import pickle

import numpy as np
import pytest
import soundfile

from voxsieve import Audio, Gallery, Result, errors, model_file
from voxsieve.audio.decode import read
from voxsieve.audio.rooms import room_response
from voxsieve.audio.samples import to_mono
from voxsieve.cli import main
from voxsieve.gallery import site_calibration
from voxsieve.speakers import enrolment, learning
from voxsieve.storage.export import Export


@pytest.fixture(scope="module")
def voices(demo_clips):
    def clips(*patterns):
        paths = [path for pattern in patterns for path in sorted(demo_clips.glob(pattern))]
        return [Audio(to_mono(read(path)), 16000, label="/".join(path.parts[-3:])) for path in paths]

    found = {name: clips(f"probe/{name}/*", f"enroll/{name}/*") for name in ("john", "ljspeech")}
    return found | {"cori": clips("stranger/*")}


def state(gallery, tmp_path):
    gallery.export(tmp_path / "state", replace=True, audio=gallery.info()["keep_audio"])
    with Export(tmp_path / "state") as export:
        return [(s.name, s.template.tobytes(), s.bits.tobytes(), s.speech) for s in export.speakers()]


@pytest.mark.parametrize(("voice", "count"), [("cori", 1), ("cori", 3), ("ljspeech", 4)])
def test_another_persons_speech_is_refused_however_much_there_is(demo_gallery, voices, voice, count):
    demo_gallery.remove("ljspeech")
    before, wrong = demo_gallery.path.read_bytes(), voices[voice][:count]
    for recordings, replace in (
        (wrong, False),
        ([voices["john"][0], *wrong], False),
        ([*wrong, *voices["john"]], True),
    ):
        with pytest.raises(errors.AnotherPersonError, match="force") as refusal:
            demo_gallery.enroll("john", recordings, replace=replace)
        assert wrong[-1].label in str(refusal.value)
        assert "/john/" not in str(refusal.value)
    assert demo_gallery.path.read_bytes() == before
    assert any("another person" in w for w in demo_gallery.enroll("john", wrong, force=True).warnings)


def test_even_one_clip_of_another_member_is_refused(demo_gallery, voices):
    for name, other in (("john", "ljspeech"), ("ljspeech", "john")):
        for clip in voices[other]:
            with pytest.raises(errors.AnotherPersonError):
                demo_gallery.enroll(name, clip)


@pytest.mark.parametrize("options", [{}, {"order": 32}, {"decimate": "fixed:4"}])
def test_a_confirmation_teaches_the_speaker_a_room(demo_gallery, voices, options):
    response = room_response(np.random.default_rng(1), 0.6, -6)
    one, other = (Audio(np.convolve(a.samples, response[:4000]), 16000) for a in voices["john"][:2])
    before, result = demo_gallery.verify("john", other), demo_gallery.identify(one, **options)
    seconds = demo_gallery.speakers()
    learnt = demo_gallery.confirm(pickle.loads(pickle.dumps(result)), "john")
    assert (learnt.name, learnt.added_s) == ("john", round(result.speech_s, 2))
    assert demo_gallery.speakers() == pytest.approx(
        seconds | {"john": seconds["john"] + learnt.added_s}, abs=0.02
    )
    assert demo_gallery.verify("john", other).candidates[0].score > before.candidates[0].score + 0.2
    assert "lesson" not in json.dumps(dataclasses.asdict(result)) + repr(result)


def test_only_a_members_scored_speech_can_be_confirmed(demo_gallery, voices):
    before, result = demo_gallery.path.read_bytes(), demo_gallery.identify(voices["john"][0])
    for wrong, name, error in (
        (result, "nobody", errors.UnknownSpeakerError),
        (demo_gallery.identify(Audio(np.zeros(32000), 16000)), "john", errors.TooLittleSpeechError),
        (Result("match", "john"), "john", errors.GalleryError),
        ("john", "john", errors.OptionError),
    ):
        with pytest.raises(error):
            demo_gallery.confirm(wrong, name)
    assert demo_gallery.path.read_bytes() == before


def test_undo_takes_back_the_last_addition_exactly(tmp_path, voices):
    john, wrong = voices["john"], voices["ljspeech"][0]
    with Gallery(tmp_path / "g.vox", create=True, keep_audio=True) as gallery:
        gallery.enroll("john", john[2:4])
        gallery.enroll("john", john[4])
        before, answer, digest = state(gallery, tmp_path), gallery.identify(john[0]), gallery.info()["digest"]
        for mistake in (
            lambda: gallery.enroll("john", wrong, force=True),
            lambda: gallery.enroll("john", wrong, replace=True),
            lambda: gallery.confirm(gallery.identify(wrong), "john"),
        ):
            mistake()
            assert gallery.identify(john[0]) != answer
            assert gallery.info()["digest"] != digest
            with Gallery(gallery.path) as later:
                later.undo("john")
            assert (state(gallery, tmp_path), gallery.identify(john[0])) == (before, answer)
            assert gallery.info()["digest"] == digest
        with pytest.raises(errors.GalleryError, match="nothing to undo"):
            gallery.undo("john")
        gallery.enroll("new", wrong)
        gallery.undo("new")
        assert gallery.names() == ["john"]


@pytest.mark.parametrize("kind", ["enrolled", "confirmed"])
def test_a_thousand_additions_stay_within_one_percent_of_exact_arithmetic(voices, kind):
    model = model_file.load("default")
    first, *later = (enrolment.analyse(model, audio) for audio in voices["john"])
    speaker = learning.Speaker("john", *enrolment.combine(model, [first]))
    enrolled = [a.astype(float) for a in dataclasses.astuple(first.voiceprint.statistics)]
    counts, sums = enrolled if kind == "enrolled" else (0 * part for part in enrolled)
    for turn in range(1000):
        added, last = later[turn % 4].voiceprint, speaker
        if kind == "enrolled":
            speaker = learning.joined(model, speaker, learning.Memory(added), (), None)
        else:
            speaker = learning.extended(model, speaker, added)
        speaker = dataclasses.replace(
            speaker, memory=learning.Memory.frombytes(model, speaker.memory.tobytes())
        )
        share = min(1, 100 * learning.MEMORY_S / (counts.sum() + 1e-9))
        counts, sums = share * counts + added.statistics.counts, share * sums + added.statistics.sums
    if kind == "confirmed":  # Beside the enrolment as it was stored.
        stored, share = speaker.memory.enrolled.statistics, 250 / counts.sum()
        counts, sums = stored.counts + share * counts, stored.sums + share * sums
    exact = sums / (counts + model.match.relevance)[:, None]
    stored = speaker.template["offsets"][0] * speaker.template["scales"][0][:, None]
    assert np.linalg.norm(stored - exact) < 0.01 * np.linalg.norm(exact)
    assert (speaker.template["offsets"] != last.template["offsets"]).mean() > 0.02


def test_confirming_the_same_few_clips_for_ever_costs_neither_space_nor_the_name(demo_gallery, voices):
    result, sizes = demo_gallery.identify(voices["john"][0]), []
    for _ in range(120):
        demo_gallery.confirm(result, "john")
        sizes.append(demo_gallery.path.stat().st_size)
    assert sizes[-1] == sizes[4]
    assert [demo_gallery.identify(audio).name for audio in voices["john"][:2]] == ["john", "john"]


def test_old_speech_gives_way_to_new(demo_gallery, voices, monkeypatch):
    monkeypatch.setattr(learning, "MEMORY_S", 10.0)
    old, new = voices["ljspeech"][0], voices["cori"][0]
    scores = []
    for audio in (old, new):
        for _ in range(15):
            demo_gallery.confirm(demo_gallery.identify(audio), "john")
        scores.append([demo_gallery.verify("john", one).candidates[0].score for one in (old, new)])
    assert (scores[1][0] < scores[0][0] - 5, scores[1][1] > scores[0][1] + 5) == (True, True)


def test_rename_and_merge(demo_gallery, voices, tmp_path, capsys):
    def run(*words):
        assert main([*words, "--json", "--gallery", str(demo_gallery.path)]) == 0
        return json.loads(capsys.readouterr().out)

    answer = demo_gallery.identify(voices["john"][0])
    assert run("rename", "john", "Jöhn") == {"old": "john", "new": "Jöhn"}
    assert demo_gallery.identify(voices["john"][0]).candidates[0] == dataclasses.replace(
        answer.candidates[0], name="Jöhn"
    )
    assert b"john" not in demo_gallery.path.read_bytes()
    for call, cause in (
        (lambda: demo_gallery.rename("Jöhn", "ljspeech"), "merge them"),
        (lambda: demo_gallery.rename("john", "x"), "nobody"),
        (lambda: demo_gallery.merge("Jöhn", "nobody"), "nobody"),
        (lambda: demo_gallery.merge("Jöhn", " Jöhn"), "themselves"),
    ):
        with pytest.raises(errors.GalleryError, match=cause):
            call()
    demo_gallery.enroll("Jöhn", voices["john"][:2])
    together = demo_gallery.identify(voices["john"][0]).candidates[0].score
    assert run("undo", "Jöhn") == {"undone": "Jöhn", "removed": False}
    demo_gallery.enroll("twin", voices["john"][:2])
    seconds = demo_gallery.speakers()
    assert run("merge", "twin", "Jöhn")["speech_s"] == pytest.approx(
        seconds["twin"] + seconds["Jöhn"], abs=0.02
    )
    assert demo_gallery.names() == ["Jöhn", "ljspeech"]
    assert demo_gallery.identify(voices["john"][0]).candidates[0].score == pytest.approx(together, abs=0.1)
    with pytest.raises(errors.GalleryError, match="nothing to undo"):
        demo_gallery.undo("Jöhn")


@pytest.mark.parametrize(
    "name", ["\u200d", "\u200b \ufe0f", "\u3164", "unknown", "Un\u200bknown", "no_speech", "Too short"]
)
def test_a_new_name_must_read_as_a_name(demo_gallery, voices, name):
    for call in (
        lambda: demo_gallery.enroll(name, voices["cori"]),
        lambda: demo_gallery.rename("john", name),
    ):
        with pytest.raises(errors.BadNameError):
            call()


@pytest.mark.parametrize("joined", [False, True])
def test_calibration_leaves_out_a_members_speech(demo_gallery, voices, joined):
    strangers = voices["cori"] * 4
    mixed = [*strangers[:5], voices["john"][2], *strangers[5:]]
    if joined:
        strangers, mixed = (
            Audio(np.concatenate([a.samples for a in one]), 16000) for one in (strangers, mixed)
        )
    clean, report = demo_gallery.calibrate(strangers), demo_gallery.calibrate(mixed)
    assert (clean.left_out, "'john'" in report.left_out[0]) == ((), True)
    assert report.offset <= max(clean.offset, 0)
    assert demo_gallery.identify(voices["john"][1]).name == "john"


def clips_with(*margins):
    """One recording each, all most like alice. A fifth of strangers reach 3 less than one in a hundred do."""
    return [
        site_calibration._Clip(at, f"{at}.wav", 0, True, "alice", m, m + 3) for at, m in enumerate(margins)
    ]


def test_one_sure_clip_shows_whose_the_weaker_ones_are():
    own = 5, 3, 3, 2.5, 2, 1.5
    clips = clips_with(*own, *np.linspace(-8, -3, 12))
    assert site_calibration._members_among(clips) == clips[: len(own)]
    with pytest.raises(errors.AudioError, match=r"0\.wav sounds like 'alice'"):
        site_calibration._members_among(clips_with(*own, -1, -2))


def test_a_members_own_recordings_are_refused_though_no_clip_is_sure():
    own = 3.5, 2.5, 2, 1.5, 0.5, -1
    with pytest.raises(errors.AudioError, match=r"0\.wav sounds like 'alice'.* other strangers"):
        site_calibration._members_among(clips_with(*own))
    # With as much speech of others, they count as a stranger who must be shut out.
    assert site_calibration._members_among(clips_with(*own, *np.linspace(-8, -3, 6))) == []


def test_calibration_hears_all_of_a_long_file_and_says_where_a_member_speaks(demo_gallery, voices, tmp_path):
    samples = np.resize(np.concatenate([audio.samples for audio in voices["cori"]]), 200 * 16000)
    samples[188 * 16000 : 192 * 16000] = np.resize(voices["john"][2].samples, 4 * 16000)
    soundfile.write(tmp_path / "site.wav", samples, 16000)
    report = demo_gallery.calibrate(tmp_path / "site.wav")
    assert report.clips > 45
    assert f"{tmp_path / 'site.wav'} at 188 s sounds like 'john'" in report.left_out


def test_the_command_analyses_each_recording_once(demo_clips, tmp_path, monkeypatch):
    labels, analyse = [], enrolment.analyse
    monkeypatch.setattr(enrolment, "analyse", lambda model, a: labels.append(a.label) or analyse(model, a))
    assert (
        main(["enroll", "john", str(demo_clips / "enroll" / "john"), "--gallery", str(tmp_path / "g")]) == 0
    )
    assert len(labels) == len(set(labels)) == 3
