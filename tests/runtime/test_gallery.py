"""The Python API, as INTERFACE and docs/python.md describe it."""

import unicodedata
from dataclasses import replace

import numpy as np
import pytest

from voxsieve import Audio, Gallery, VoxsieveError, errors, model_file
from voxsieve.audio.decode import read


@pytest.fixture
def john(demo_clips):
    return demo_clips / "probe" / "john" / "1.opus"


@pytest.fixture
def strangers(demo_clips):
    return sorted(demo_clips.glob("stranger/*"))


def test_members_are_named_and_strangers_are_not(demo_gallery, demo_clips, strangers):
    for clip in demo_clips.glob("probe/*/*"):
        result = demo_gallery.identify(clip)
        assert (bool(result), result.status, result.name) == (True, "match", clip.parent.name)
        first, second = result.candidates
        assert first.score > second.score
        assert 0 <= second.confidence < 0.5 < first.confidence <= 1
    for clip in strangers:
        result = demo_gallery.identify(clip)
        assert (bool(result), result.status, result.name, len(result.candidates)) == (
            False,
            "unknown",
            None,
            2,
        )


def test_verify(demo_gallery, john, strangers):
    assert demo_gallery.verify("john", john).name == "john"
    refused = demo_gallery.verify("ljspeech", john)
    assert (refused.status, [c.name for c in refused.candidates]) == ("unknown", ["ljspeech"])
    assert not demo_gallery.verify("ljspeech", strangers[0])
    with pytest.raises(errors.UnknownSpeakerError, match="nobody"):
        demo_gallery.verify("nobody", john)


def test_a_gallery_of_one(demo_gallery, demo_clips, john, strangers):
    demo_gallery.remove("ljspeech")
    assert demo_gallery.identify(john).name == "john"
    assert not any(demo_gallery.identify(clip) for clip in [*strangers, *demo_clips.glob("probe/ljspeech/*")])


def test_a_query_changes_nothing_and_repeats_exactly(demo_gallery, demo_file, john, strangers):
    before, first = demo_file.read_bytes(), demo_gallery.identify(john)
    demo_gallery.identify(strangers[0])
    assert demo_gallery.identify(john) == first
    assert demo_file.read_bytes() == before


def test_sounds_without_speech_get_no_name(demo_gallery, john):
    rng, time_s = np.random.default_rng(0), np.arange(64000) / 16000
    bursts = np.sin(2 * np.pi * 3 * time_s) > 0
    steady = [
        np.zeros(64000),
        np.full(64000, 0.3),
        np.sin(2 * np.pi * 440 * time_s),
        rng.normal(0, 0.1, 64000),
    ]
    assert {demo_gallery.identify(Audio(sound, 16000)).status for sound in steady} == {"no_speech"}
    sweep = np.sin(2 * np.pi * (200 + 300 * time_s) * time_s)
    for sound in (sweep, steady[2] * bursts, steady[3] * bursts):
        assert not demo_gallery.identify(Audio(sound, 16000))
    speech = read(john).samples
    assert {demo_gallery.identify(Audio(speech[4000:][:n], 16000)).status for n in (100, 5000)} == {
        "too_short"
    }


@pytest.mark.parametrize("decimate", ["none", "fixed:4", "variable:1.0", "adaptive:100"])
@pytest.mark.parametrize("order", [None, 64])
def test_less_work_finds_the_same_speaker(demo_gallery, john, decimate, order):
    full, result = (
        demo_gallery.identify(john, decimate="none").plan,
        demo_gallery.identify(john, decimate=decimate, order=order),
    )
    assert result.candidates[0].name == "john"
    assert result.plan.order == (order or full.order)
    assert (result.plan.frames < full.frames) == (decimate != "none")


def test_candidates_are_bounded_by_top_and_shortlist(demo_gallery, john):
    for options in ({"top": 1}, {"shortlist": 1}, {"shortlist": 1, "order": 32}):
        assert [c.name for c in demo_gallery.identify(john, **options).candidates] == ["john"]


@pytest.mark.parametrize(
    "options",
    [
        *({name: value} for name in ("top", "shortlist", "order") for value in (0, 1.5, "3")),
        *({"budget_ms": value} for value in (0, float("nan"), "1")),
        *({"stranger_rate": value} for value in (0, 1, float("nan"))),
        {"order": 4096},
        {"decimate": 4},
        {"budget_ms": 5, "budget_gaussian_frames": 9000},
    ],
)
def test_bad_options_are_refused(demo_gallery, john, options):
    with pytest.raises(errors.OptionError):
        demo_gallery.identify(john, **options)


def test_enrolling_again_adds_and_replace_starts_over(tmp_path, demo_gallery, demo_clips, john):
    with Gallery(tmp_path / "steps.vox", create=True) as gallery:
        reports = [gallery.enroll("john", clip) for clip in sorted(demo_clips.glob("enroll/john/*"))]
        assert reports[-1].speech_s == pytest.approx(sum(report.added_s for report in reports), abs=0.05)
        assert reports[-1].warnings == ()
        at_once = demo_gallery.identify(john).candidates[0].score
        assert gallery.identify(john).candidates[0].score == pytest.approx(at_once, abs=0.15)
        again = gallery.enroll("john", [john], replace=True)
        assert (again.speech_s, again.more_would_help) == (again.added_s, True)
        assert not gallery.enroll(
            "john", [*demo_clips.glob("enroll/john/*"), *john.parent.iterdir()]
        ).more_would_help


def test_a_refused_enrolment_changes_nothing(demo_gallery, demo_file, john):
    before, short = demo_file.read_bytes(), Audio(read(john).samples[:24000], 16000)
    for recordings, cause in (
        ([], "at least one"),
        ([short], "too little"),
        ([john, Audio(np.zeros(9000), 16000)], "no speech"),
        ([john, "gone.wav"], "gone.wav"),
    ):
        with pytest.raises(errors.AudioError, match=cause):
            demo_gallery.enroll("john", recordings, replace=True)
    assert demo_file.read_bytes() == before


def test_enrolment_points_out_clipping_and_another_person(demo_gallery, demo_clips, strangers):
    loud = Audio((read(strangers[0]).samples * 20).clip(-1, 1), 16000, label="loud.wav")
    assert any("loud.wav is clipped" in warning for warning in demo_gallery.enroll("cori", [loud]).warnings)
    odd = demo_clips / "probe" / "john" / "2.opus"
    warnings = demo_gallery.enroll("cori", [*strangers, odd], replace=True, force=True).warnings
    assert [w for w in warnings if "another person" in w] == [
        f"{odd} sounds like another person than the rest"
    ]


def test_one_voice_under_two_names_is_allowed_but_too_close_to_call(demo_gallery, demo_clips, john):
    (warning,) = demo_gallery.enroll("twin", sorted(demo_clips.glob("enroll/john/*"))).warnings
    assert "'john'" in warning
    result = demo_gallery.identify(john)
    assert (result.status, {c.name for c in result.candidates[:2]}) == ("unknown", {"john", "twin"})
    assert demo_gallery.verify("john", john)
    assert demo_gallery.verify("twin", john)


@pytest.mark.parametrize(
    "name", ["Zoë", "李雷", "مریم\u200cسادات", "O'Neil; DROP TABLE slots; --", "../x", "007", "%"]
)
def test_names_in_any_script_stay_text(demo_gallery, strangers, name):
    demo_gallery.enroll(unicodedata.normalize("NFD", name), strangers[:2])
    assert demo_gallery.names() == sorted([name, "john", "ljspeech"])
    assert demo_gallery.identify(strangers[2]).name == name
    demo_gallery.remove(name)
    assert len(demo_gallery) == 2


@pytest.mark.parametrize("name", ["", " ", "a\nb", "\x1b[2J", "a\0", "\u202eevil", "\udcff", "x" * 129, None])
def test_bad_names_are_refused(demo_gallery, john, name):
    with pytest.raises(errors.BadNameError):
        demo_gallery.enroll(name, [john])


def test_mistakes_raise_our_errors(tmp_path, demo_gallery, john):
    with pytest.raises(errors.GalleryError, match="no gallery"):
        Gallery(tmp_path / "missing.vox")
    with pytest.raises(errors.FormatError, match="shipped: default"):
        Gallery(tmp_path / "missing.vox", create=True, model="no-such-model")
    assert not (tmp_path / "missing.vox").exists()
    with Gallery(tmp_path / "new.vox", create=True) as empty, pytest.raises(errors.EmptyGalleryError):
        empty.identify(john)
    for wrong in (np.zeros(16000), None, b"RIFF"):
        with pytest.raises(errors.AudioError, match="a path or Audio"):
            demo_gallery.identify(wrong)
    demo_gallery.close()
    with pytest.raises(VoxsieveError, match="closed"):
        demo_gallery.names()


def test_a_gallery_keeps_its_own_model(tmp_path, demo_file, demo_clips, john):
    shipped = model_file.load("default")
    model_file.save(replace(shipped, match=replace(shipped.match, relevance=6.0)), tmp_path / "other.npz")
    with Gallery(tmp_path / "own.vox", create=True, model=tmp_path / "other.npz") as gallery:
        gallery.enroll("john", demo_clips.glob("enroll/john/*"))
    with pytest.raises(errors.GalleryError, match="another model"):
        Gallery(demo_file, create=True, model=tmp_path / "other.npz")
    (tmp_path / "other.npz").unlink()
    with Gallery(tmp_path / "own.vox", create=True) as gallery:
        assert gallery.info()["matching"]["relevance"] == 6
        assert gallery.identify(john).name == "john"


def test_calibration_moves_the_threshold_and_can_be_undone(demo_gallery, demo_clips, john, strangers):
    confidence = demo_gallery.identify(john).candidates[0].confidence
    report = demo_gallery.calibrate(strangers)
    assert report.clips == 3
    assert report.strangers_after <= 0.0101
    assert demo_gallery.info()["site_offset"] == report.offset != 0
    assert (demo_gallery.identify(john).candidates[0].confidence > confidence) == (report.offset < 0)
    assert not any(map(demo_gallery.identify, strangers))
    with pytest.raises(errors.AudioError, match="sounds like 'john'"):
        demo_gallery.calibrate([*strangers, demo_clips / "enroll" / "john" / "1.opus"])
    demo_gallery.reset_calibration()
    assert demo_gallery.identify(john).candidates[0].confidence == confidence
