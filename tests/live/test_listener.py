from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from live.voices import conversation, monologue
from voxsieve import Audio, Gallery, Listener
from voxsieve.audio.samples import RATE
from voxsieve.errors import TooLittleSpeechError
from voxsieve.gallery.enrolment_checks import ENOUGH_SPEECH_S
from voxsieve.live.recorder import Recorder
from voxsieve.live.utterance import PATIENCE_S


def test_each_utterance_gets_its_speaker_whatever_the_chunks(gallery, voices):
    samples, _ = conversation([*voices.probe.values(), voices.stranger])
    heard = list(Listener(gallery).listen([samples]))
    assert [each.result.name for each in heard] == [*voices.names, None]
    assert [bool(each) for each in heard] == [True] * len(voices.names) + [False]
    assert list(Listener(gallery).listen(np.array_split(samples, 777))) == heard


def test_verify_accepts_one_speaker_alone(gallery, voices):
    samples, _ = conversation(list(voices.probe.values()))
    heard = Listener(gallery, verify=voices.names[1]).listen([samples])
    assert [each.result.name for each in heard][:2] == [None, voices.names[1]]


def test_a_listener_waits_on_an_empty_gallery_and_sees_later_enrolments(voices, tmp_path):
    name = voices.names[0]
    samples, _ = conversation([voices.probe[name]])
    with Gallery(tmp_path / "g.vox", create=True) as listening, Gallery(tmp_path / "g.vox") as other:
        listener = Listener(listening)
        assert [each.result.status for each in listener.feed(samples)] == ["unknown"]
        other.enroll(name, voices.enrolment[name])
        assert [each.result.name for each in listener.feed(samples)] == [name]


def test_a_change_of_voice_ends_a_turn_without_a_pause(gallery, voices):
    turns = [voices.probe[name][4000:][: 3 * RATE] for name in voices.names]
    samples, _ = conversation([np.concatenate([*turns, voices.stranger[4000:][: 3 * RATE]])])
    heard = list(Listener(gallery).listen([samples]))
    assert [each.result.name for each in heard] == [*voices.names, None]
    assert [each.end_s for each in heard] == pytest.approx([5, 8, 11], abs=0.5)
    assert list(Listener(gallery).listen(np.array_split(samples, 777))) == heard


def test_a_command_over_a_television_is_named_promptly(gallery, voices):
    name, listener = voices.names[0], Listener(gallery)
    command, talk = voices.probe[name][: 3 * RATE], np.resize(voices.stranger[4000:-8000], 14 * RATE)
    samples = talk * np.float32(command.std() / talk.std() / 10)
    samples[6 * RATE : 9 * RATE] += command
    chunks = enumerate(samples.reshape(-1, RATE // 10), 1)
    ((given_s, heard),) = [(at / 10, one) for at, chunk in chunks for one in listener.feed(chunk) if one]
    assert heard.result.name == name and heard.start_s == pytest.approx(6, abs=0.3) and given_s <= 9.6


@pytest.mark.parametrize(
    ("talk_s", "gap_s", "margin", "named"),
    [
        (3, 1, 0.3, True),
        (7, 1, 0.3, False),
        (7, 1, 1.5, True),
        (25, 1, 1.5, False),
        (25, 1, 5, True),
        (25, 3, 0.3, True),
    ],
)
def test_a_turn_needs_more_the_longer_strangers_have_talked(
    gallery, voices, monkeypatch, talk_s, gap_s, margin, named
):
    identify, name = gallery.identify, voices.names[0]

    def narrowly(audio, **options):
        result = identify(audio, **options)
        return replace(result, margin=margin) if result else result

    monkeypatch.setattr(gallery, "identify", narrowly)
    talk = np.resize(voices.stranger[4000:-8000], talk_s * RATE)
    samples, _ = conversation([talk, voices.probe[name][: 3 * RATE]], gap_s=gap_s)
    heard = list(Listener(gallery).listen([samples]))
    assert heard[-1].result.name == (name if named else None)
    assert list(Listener(gallery).listen(np.array_split(samples, 77))) == heard
    assert list(Listener(gallery, members_only=True).listen([samples]))[-1].result.name == name


def test_short_words_add_up_but_not_for_a_stranger(gallery, voices):
    name = voices.names[0]
    words = np.split(voices.probe[name][4000:][:48000], 8)
    assert gallery.identify(Audio(words[0], RATE)).status == "too_short"
    heard = list(Listener(gallery).listen([conversation(words, gap_s=1)[0]]))
    assert heard[0].result.status == "too_short" and {each.result.name for each in heard} == {None, name}
    for length in (6000, 12000, 24000):
        samples, _ = conversation([voices.probe[name], voices.stranger[4000:][:length]], gap_s=1)
        assert [each.result.name for each in Listener(gallery).listen([samples])] == [name, None]


@pytest.mark.parametrize(("gap_s", "named"), [(3, True), (1, False)])
def test_in_a_conversation_a_near_miss_takes_no_name_from_turns_before_anothers(
    gallery, voices, monkeypatch, gap_s, named
):
    first, second = voices.names[:2]

    def missing_short_turns(query, *arguments, **options):
        result, audio = query(*arguments, **options), arguments[-1]
        missed = replace(result, status="unknown", name=None, reason="no_match", margin=-0.5)
        return missed if audio.seconds < 3 else result

    for query in ("identify", "verify"):
        monkeypatch.setattr(gallery, query, partial(missing_short_turns, getattr(gallery, query)))
    turns = [
        voices.probe[name][4000:][:length]
        for name, length in ((first, 56000), (second, 56000), (first, 32000))
    ]
    heard = Listener(gallery).listen([samples := conversation(turns, gap_s=gap_s)[0]])
    assert [each.result.name for each in heard] == [first, second, first if named else None]
    assert [bool(each) for each in Listener(gallery, verify=first).listen([samples])] == [True, False, named]


def record(gallery, samples):
    recorder, at = Recorder(gallery, RATE, 1), 0
    while not recorder.done:
        recorder.feed(np.pad(chunk := samples[at : at + 4000], (0, 4000 - len(chunk))))
        at += 4000
    return recorder, at / RATE


def test_the_recorder_stops_when_it_has_enough(gallery, voices):
    recorder, _ = record(gallery, monologue(voices, voices.names[0]))
    enrolment = gallery.enroll("new", [recorder.audio()])
    assert ENOUGH_SPEECH_S <= enrolment.speech_s < ENOUGH_SPEECH_S + 4
    assert not enrolment.more_would_help


def test_the_recorder_gives_up_on_silence(gallery, voices):
    probe = voices.probe[voices.names[0]]
    recorder, seconds = record(gallery, probe)
    assert seconds == pytest.approx(len(probe) / RATE + PATIENCE_S, abs=1)
    assert recorder.audio().seconds == pytest.approx(len(probe) / RATE, abs=1)
    with pytest.raises(TooLittleSpeechError, match="muted"):
        record(gallery, probe[:0])[0].audio()
