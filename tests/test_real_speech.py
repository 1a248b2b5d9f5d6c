"""Floors on real speech, through the public API. benchmarks/accuracy.py gives the full figures."""

import pytest

import protocols
from voxsieve import Gallery, model_file
from voxsieve.audio.decode import read


@pytest.fixture(scope="module")
def crowd(speech, tmp_path_factory):
    """The gallery of 338 speakers, and each probe with its speaker."""
    sets = [speech / "eval" / name for name in ("books", "digits", "phones", "words")]
    with Gallery(tmp_path_factory.mktemp("crowd") / "crowd.vox", create=True) as gallery:
        for voice in (voice for folder in sets for voice in sorted(folder.glob("enroll/*"))):
            gallery.enroll(voice.name, sorted(voice.iterdir()))
        yield gallery, [(p.parent.name, read(p)) for folder in sets for p in sorted(folder.glob("probe/*/*"))]


def test_the_shortlist_loses_nothing_in_the_crowd(crowd):
    gallery, probes = crowd

    def rank_1(shortlist):
        firsts = (
            [c.name for c in gallery.identify(audio, top=1, shortlist=shortlist).candidates]
            for _, audio in probes
        )
        return sum(first == [name] for first, (name, _) in zip(firsts, probes, strict=True)) / len(probes)

    assert rank_1(15) >= max(0.92, rank_1(len(gallery)) - 0.005)


def test_no_everyday_sound_gets_a_name(crowd, speech):
    results = [crowd[0].identify(path) for path in (speech / "not-speech").iterdir()]
    assert len(results) == 30
    assert not any(results)


@pytest.mark.parametrize("name", ["digits", "home"])
def test_households_that_share_a_microphone_keep_strangers_out(speech, tmp_path, name):
    voices = sorted((speech / "eval" / name / "enroll").iterdir())
    probes = [(path.parent.name, read(path)) for path in (speech / "eval" / name).glob("probe/*/*")]
    members, strangers = [], []
    for first in range(0, len(voices) - 4, 5):
        with Gallery(tmp_path / f"{first}.vox", create=True) as gallery:
            household = [gallery.enroll(v.name, sorted(v.iterdir())).name for v in voices[first : first + 5]]
            for speaker, audio in probes:
                found = gallery.identify(audio).name
                members += [found == speaker] * (speaker in household)
                strangers += [found is not None] * (speaker not in household)
    assert sum(strangers) <= 0.015 * len(strangers)
    assert sum(members) >= {"digits": 0.8, "home": 0.4}[name] * len(members)


@pytest.fixture(scope="module")
def measured(speech):
    return protocols.Protocols(speech, model_file.load("default"))


@pytest.mark.parametrize("sound", protocols.SOUNDS)
def test_a_sound_that_one_member_shares_with_the_probes_names_no_strangers(measured, sound):
    rows = dict(measured.odd_member("books", model_file.load("default"), sound))
    for size in (1, 5):
        assert rows[f"odd member, {sound}: strangers of {size}"] <= 0.03
        assert rows[f"odd member, {sound}: false claims of {size}"] <= 0.03
        assert rows[f"odd member, {sound}: named of {size}"] >= 0.4
