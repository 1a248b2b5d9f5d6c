"""`diarize`, `embed` and `enroll --speaker`, on meetings of the demo's three synthetic voices."""

import json
import tracemalloc
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import soundfile

from voxsieve import Audio, Gallery, Listener, model_file
from voxsieve.audio import sources
from voxsieve.audio.decode import read_demo
from voxsieve.audio.samples import RATE
from voxsieve.cli import main
from voxsieve.errors import AudioError, GalleryError, OptionError, TooLittleSpeechError
from voxsieve.turns import changes, pooling, stretches
from voxsieve.turns.frames import Frames
from voxsieve.turns.track import Track

ORDER = ["john", "stranger", "ljspeech", "john", "ljspeech", "stranger", "john"]


@pytest.fixture(scope="module")
def talk(demo_clips):
    """Each voice's clips outside its enrolment, joined."""
    folders = {"john": "probe/john", "ljspeech": "probe/ljspeech", "stranger": "stranger"}
    return {
        name: np.concatenate(
            [read_demo(path).samples for path in sorted((demo_clips / folder).glob("*.opus"))]
        )
        for name, folder in folders.items()
    }


@pytest.fixture(scope="module")
def meeting(talk):
    """Turns of 3 s with no gap between them."""
    turns = [
        np.roll(talk[name], -3 * RATE * ORDER[:at].count(name))[: 3 * RATE] for at, name in enumerate(ORDER)
    ]
    return Audio(np.concatenate(turns), RATE)


@pytest.fixture
def meeting_file(meeting, tmp_path):
    soundfile.write(tmp_path / "team day.wav", meeting.samples, RATE)
    return tmp_path / "team day.wav"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    return lambda *words: (main(list(map(str, words))), *capsys.readouterr())


def at_middles(turns, field="speaker", count=7):
    return [
        next(getattr(turn, field) for turn in turns if turn.start_s <= 3 * at + 1.5 < turn.end_s)
        for at in range(count)
    ]


def pattern(labels):
    return [labels.index(label) for label in labels]


def test_members_are_named_and_a_stranger_keeps_one_label(demo_gallery, meeting):
    turns = demo_gallery.diarize(meeting)
    assert at_middles(turns, "name") == [None if name == "stranger" else name for name in ORDER]
    assert pattern([turn.speaker for turn in turns]) == pattern(ORDER)
    assert [turn.end_s for turn in turns] == pytest.approx(3 * np.arange(1, 8), abs=0.7)
    assert all(a.start_s < a.end_s <= b.start_s for a, b in pairwise(turns)) and turns[-1].end_s <= 21


def test_an_empty_gallery_gives_labels_that_outlast_blocks(meeting, tmp_path, monkeypatch):
    monkeypatch.setattr(stretches, "_BLOCK_S", 15)
    with Gallery(tmp_path / "g", create=True) as gallery:
        turns = gallery.diarize(Audio(np.tile(meeting.samples, 3), RATE))
    assert {turn.name for turn in turns} == {None}
    assert pattern(at_middles(turns, count=21)) == pattern(ORDER * 3)


def test_one_voice_gets_one_label(talk, tmp_path):
    with Gallery(tmp_path / "g", create=True) as gallery:
        for samples in talk.values():
            assert {turn.speaker for turn in gallery.diarize(Audio(samples, RATE))} == {"stranger-1"}


def test_a_file_in_another_form_gives_the_same_speakers(demo_gallery, meeting, tmp_path):
    import soxr

    voice = soxr.resample(meeting.samples, RATE, 44100)
    hiss = np.random.default_rng(0).normal(0, 0.1, len(voice))
    soundfile.write(tmp_path / "a.flac", np.column_stack([hiss, voice / 2]), 44100)
    seen = []
    turns = demo_gallery.diarize(tmp_path / "a.flac", progress=lambda *both: seen.append(both))
    assert at_middles(turns) == at_middles(demo_gallery.diarize(meeting))
    assert seen[-1] == pytest.approx((21, 21), abs=0.01)
    assert demo_gallery.diarize(tmp_path / "a.flac", channel=0) == []


@pytest.mark.parametrize("length", [1, 800, 5 * RATE])
@pytest.mark.parametrize("level", [0, 0.1])
def test_sound_without_speech_has_no_turns_and_no_embedding(demo_gallery, length, level):
    audio = Audio(np.random.default_rng(0).normal(0, level, length), RATE)
    assert demo_gallery.diarize(audio) == []
    with pytest.raises(TooLittleSpeechError):
        demo_gallery.embed(audio)


def test_music_is_no_speaker(demo_gallery, speech):
    folder = speech / "eval" / "music"
    turns = [turn for path in sorted(folder.glob("*.opus"))[:2] for turn in demo_gallery.diarize(path)]
    assert sum(turn.end_s - turn.start_s for turn in turns) < 10  # Of 60 s.


@pytest.mark.parametrize("seconds", [0.3, 0.45, 0.6, 1.0])
def test_a_scrap_of_speech_gets_no_wrong_name(demo_gallery, talk, seconds):
    turns = demo_gallery.diarize(Audio(np.pad(talk["stranger"][4000:][: int(seconds * RATE)], RATE), RATE))
    assert [turn.name for turn in turns] in ([], [None])


def test_bad_input_is_refused(demo_gallery, meeting, meeting_file):
    with pytest.raises(AudioError, match="NaN"):
        demo_gallery.diarize(Audio(np.append(meeting.samples, np.nan), RATE))
    with pytest.raises(OptionError):
        demo_gallery.diarize(meeting, shortlst=3)
    with pytest.raises(AudioError, match="limit"), sources.opened(meeting_file, None, 10):
        pass


def test_a_model_without_an_embedder_still_listens(meeting, demo_clips, tmp_path):
    model = model_file.load("default")
    plain = model_file.to_bytes(replace(model, embedder=None, front=replace(model.front, embedder_bands=0)))
    with Gallery(tmp_path / "g", create=True, model=plain) as gallery:
        gallery.enroll("john", demo_clips / "enroll" / "john", force=True)
        assert list(Listener(gallery).listen([meeting.samples]))[-1].end_s == pytest.approx(21, abs=0.5)
        for call in (gallery.diarize, gallery.embed):
            with pytest.raises(GalleryError, match="needs a model with an embedder"):
                call(meeting)


def test_memory_does_not_grow_with_the_recording(demo_gallery, meeting, tmp_path, monkeypatch):
    monkeypatch.setattr(stretches, "_BLOCK_S", 20)
    peaks = []
    for times in (1, 3, 9):
        soundfile.write(tmp_path / "a.wav", np.tile(meeting.samples, times), RATE)
        tracemalloc.start()
        demo_gallery.diarize(tmp_path / "a.wav")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 2e6  # The extra audio is 8 MB.


def test_the_command_prints_text_json_and_rttm(run, demo_gallery, meeting_file):
    demo_gallery.rename("john", "John 100% <NA>")
    words = "diarize", meeting_file, "--gallery", demo_gallery.path
    turns = demo_gallery.diarize(meeting_file)
    total = sum(turn.end_s - turn.start_s for turn in turns if turn.name == "ljspeech")
    status, out, err = run(*words)
    assert (status, err) == (0, "")
    assert out.splitlines()[2] == f"{turns[2].start_s:.2f}-{turns[2].end_s:.2f} s: ljspeech"
    assert f"ljspeech: {total:.1f} s in all" in out
    records = [json.loads(line) for line in run(*words, "--json")[1].splitlines()]
    assert [(r["start_s"], r["name"], r["speaker"]) for r in records] == [
        (t.start_s, t.name, t.speaker) for t in turns
    ]
    assert records[2]["speaker_total_s"] == pytest.approx(total)
    first = run(*words, "--rttm")[1].splitlines()[0].split()
    assert first[:3] == ["SPEAKER", "team%20day", "1"] and float(first[4]) == pytest.approx(3, abs=0.5)
    assert first[5:] == ["<NA>", "<NA>", "John%20100%25%20%3CNA>", "<NA>", "<NA>"]
    assert run("diarize", meeting_file, "--gallery", meeting_file.with_name("mistyped"))[0] == 2


def test_labels_hold_while_speakers_are_enrolled_from_a_meeting(run, meeting_file, demo_clips, tmp_path):
    turns = [json.loads(line) for line in run("diarize", meeting_file, "--json")[1].splitlines()]
    assert not (tmp_path / "data").exists()
    status, _, err = run("enroll", "x", meeting_file, "--speaker", "nobody")
    assert status == 2 and "stranger-1, stranger-2, stranger-3" in err
    for name, turn in (("john", turns[0]), ("ljspeech", turns[2]), ("guest", turns[1])):
        assert run("enroll", name, meeting_file, "--speaker", turn["speaker"])[0] == 0
    for name in ("john", "ljspeech"):
        assert run("verify", name, demo_clips / "enroll" / name / "1.opus")[0] == 0
    assert run("enroll", "x", meeting_file, meeting_file, "--speaker", "john")[0] == 2


def test_embeddings_are_unit_vectors_that_tell_voices_apart(run, demo_gallery, demo_clips, tmp_path):
    out, bad = tmp_path / "e.npz", tmp_path / "bad.wav"
    bad.touch()
    status, _, err = run("embed", demo_clips / "enroll", bad, "--out", out)
    with np.load(out) as saved:
        paths, vectors = saved["paths"].tolist(), saved["embeddings"]
    assert status == 2 and "bad.wav" in err and len(paths) == len(list(demo_clips.glob("enroll/*/*.opus")))
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)
    assert np.array_equal(vectors[0], demo_gallery.embed(paths[0]))
    johns = np.array(["john" in path for path in paths])
    assert (vectors[johns] @ vectors[0]).min() > (vectors[~johns] @ vectors[0]).max()
    assert json.loads(run("embed", paths[0], "--json")[1])["embedding"] == vectors[0].tolist()
    assert "exists" in run("embed", paths[0], "--out", out)[2]


def test_a_tracks_steps_add_up_to_the_embedding(demo_gallery, talk):
    audio = Audio(talk["john"][: 3 * RATE], RATE)
    summed = Track.of(Frames.of(demo_gallery.voices()[0], audio)).vectors.sum(axis=0)
    assert summed @ demo_gallery.embed(audio) > 0.9 * np.linalg.norm(summed)


def test_frames_that_grow_or_are_pooled_give_the_answer_of_the_whole_clip(demo_gallery, talk):
    model, audio, frames = demo_gallery.voices()[0], Audio(talk["john"][: 6 * RATE], RATE), None
    for seconds in (1.8, 2.6, 2.61, 3.4, 5, 6):
        frames = Frames.of(model, Audio(audio.samples[: round(seconds * RATE)], RATE), 100.0, frames)
    assert np.diff(frames.times) == pytest.approx(0.01) and np.diff(frames.middles).min() > 0.05
    halves = [frames.between(start, start + 3).probed(audio) for start in (100, 103)]
    whole = demo_gallery.identify(audio)
    for one in (frames.probed(audio), pooling.pooled(halves)):
        result = demo_gallery.identify(one)
        assert one.probe.voiceprint.embedding @ demo_gallery.embed(audio) > 0.93
        assert result.name == "john" and result.speech_s == pytest.approx(whole.speech_s, rel=0.1)
        assert result.candidates[0].score == pytest.approx(whole.candidates[0].score, rel=0.25)


@pytest.mark.parametrize("live", [False, True])
def test_each_frame_is_analysed_once(demo_gallery, meeting, monkeypatch, live):
    model, seconds = demo_gallery.voices()[0], Counter()

    def count(kind, name, per_s):
        original = getattr(kind, name)

        def counting(self, rows, *more):
            seconds[name] += len(rows) / per_s
            return original(self, rows, *more)

        monkeypatch.setattr(kind, name, counting)

    count(type(model.features.front.bank), "powers", RATE)
    count(type(model.embedder), "frames", 200 / model.front.embedder_half_hops)
    count(type(model.gmm), "align", 100)
    assert list(Listener(demo_gallery).listen([meeting.samples])) if live else demo_gallery.diarize(meeting)
    assert seconds["powers"] < 1.1 * meeting.seconds and 0 < seconds["align"] < meeting.seconds
    assert (
        seconds["frames"] < (1.7 if live else 1) * meeting.seconds
    )  # Live audio needs context at each join.


@pytest.mark.parametrize(
    "options", [{"order": 32}, {"decimate": "fixed:3"}, {"members_only": True}, {"top": 1}]
)
def test_the_options_of_a_query_hold(demo_gallery, meeting, options):
    found = at_middles(demo_gallery.diarize(meeting, **options), "name")
    assert [name for name, truth in zip(found, ORDER, strict=True) if truth != "stranger"] == [
        name for name in ORDER if name != "stranger"
    ]
    guest = {name for name, truth in zip(found, ORDER, strict=True) if truth == "stranger"}
    assert (guest == {None}) != ("members_only" in options)


def test_the_cuts_are_the_best_of_all():
    rng, count = np.random.default_rng(0), 9
    vectors, fits = (rng.normal(0, 0.3, (count, size)).astype(np.float32) for size in (8, 2))
    track = Track(vectors, np.full(count, 0.12, np.float32), np.arange(count)[:, None] + np.array([0.0, 1.0]))

    def likelihood(ends):
        total = 0.0
        for start, end in pairwise([0, *ends]):
            spread = 1 + changes.VOICE * 0.12 * (end - start)
            gain = changes.VOICE * (vectors[start:end].sum(axis=0) ** 2).sum()
            total += (gain + max(0, *fits[start:end].sum(axis=0))) / spread - np.log(spread) - 0.2
        return total

    every = [
        [at + 1 for at in range(count - 1) if cuts >> at & 1] + [count] for cuts in range(1 << count - 1)
    ]
    assert changes.stretches(track, fits, (0.2, 0.2)).tolist() == max(every, key=likelihood)


@pytest.mark.parametrize("claimed", [(), ("john",)])
def test_a_result_hands_over_its_margin(demo_gallery, talk, claimed):
    ask, calibration = (
        getattr(demo_gallery, "verify" if claimed else "identify"),
        demo_gallery.current_model().calibration,
    )
    for name in ("john", "stranger"):
        usual, strict = (
            ask(*claimed, Audio(talk[name][: 4 * RATE], RATE), stranger_rate=rate) for rate in (0.01, 0.001)
        )
        assert (max(usual.margins().values()) >= 0) == bool(usual) == (name == "john")
        assert usual.margins()["john"] - strict.margins()["john"] == pytest.approx(
            calibration.threshold(0.001) - calibration.threshold(0.01), abs=1e-4
        )


def test_a_stretch_that_is_alone_in_its_voice_is_not_pooled(demo_gallery, meeting, monkeypatch):
    sizes, pooled = [], pooling.pooled
    monkeypatch.setattr(pooling, "pooled", lambda clips: sizes.append(len(clips)) or pooled(clips))
    demo_gallery.diarize(meeting)
    assert min(sizes) > 1


def test_a_voice_that_is_enrolled_twice_gets_neither_name(demo_gallery, demo_clips, meeting):
    demo_gallery.enroll("twin", demo_clips / "enroll" / "john", force=True)
    for members_only in (False, True):
        names = at_middles(demo_gallery.diarize(meeting, members_only=members_only), "name")
        assert [name for name, truth in zip(names, ORDER, strict=True) if truth == "john"] == [None] * 3
        assert "ljspeech" in names
