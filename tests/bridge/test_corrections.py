"""Confirming, undoing and renaming over the link, and the ids by which a host compares boards."""

import pytest

from bridge import rig
from live.voices import monologue
from voxsieve import Audio
from voxsieve.errors import AnotherPersonError, BadNameError, ImpossibleChangeError, OptionError
from voxsieve_bridge import BoardError
from voxsieve_bridge.cli import main
from voxsieve_bridge.payloads import FORCE
from voxsieve_bridge.protocol import Source, Status


def test_the_python_client_confirms_the_result_that_it_names_once(board, client, gallery, voices):
    before, digest = gallery.speakers(), client.info().digest
    result = client.identify(voices.probe_file["john"])
    client.identify(Audio(voices.stranger[:24000], 16000))
    client.confirm(result, "john")
    assert gallery.speakers()["john"] == pytest.approx(before["john"] + result.speech_s, abs=0.02)
    assert digest != client.info().digest == gallery.info()["digest"]
    with pytest.raises(BoardError, match="confirmed already"):
        client.confirm(result, "john")
    with pytest.raises(OptionError, match="of this client"):
        client.confirm(gallery.identify(voices.probe_file["john"]), "john")
    client.undo("john")
    assert (gallery.speakers(), client.info().digest) == (before, digest)


def test_a_refused_change_raises_what_the_gallery_would(board, client, gallery, voices):
    client.enroll("john", voices.enrolment["john"][0])
    client.undo("john")
    digest = client.info().digest
    with pytest.raises(ImpossibleChangeError, match="nothing to undo"):
        client.undo("john")
    with pytest.raises(ImpossibleChangeError, match="enrolled already"):
        client.rename("john", "ljspeech")
    with pytest.raises(BadNameError, match="status"):
        client.enroll("unknown")
    with pytest.raises(AnotherPersonError):
        client.enroll("john", voices.enrolment["ljspeech"])
    assert client.info().digest == digest and board == []
    assert client.enroll("john", voices.enrolment["ljspeech"], force=True).added_s > 5


def test_the_c_client_corrects(board, c_client, gallery, voices):
    def statuses(*request):
        return [event.status for event in c_client.ask(*request)]

    before = gallery.speakers()
    assert statuses("confirm", "john") == []  # It has no result yet.
    c_client.ask("identify", "", voices.probe["john"], Source.PCM)
    assert statuses("confirm", "john") == [Status.OK] and gallery.speakers()["john"] > before["john"]
    assert statuses("undo", "john") + statuses("undo", "john") == [Status.OK, Status.IMPOSSIBLE]
    assert statuses("rename", "john/jo") == [Status.OK] and gallery.speakers()["jo"] == before["john"]
    (info,) = c_client.ask("info")
    assert [f"{n:08x}" for n in (info.model_id, info.digest)] == [
        gallery.info()[key] for key in ("model_id", "digest")
    ]
    other = monologue(voices, "ljspeech")[: 10 * 16000]
    assert statuses("enroll", "jo", other, Source.PCM) == [Status.ANOTHER_PERSON]
    c_client.ask("options", number=FORCE)
    assert c_client.ask("enroll", "jo", other, Source.PCM)[0].type == rig.ENROLLED


def test_the_commands_confirm_the_query_of_an_earlier_process(board, line, gallery, voices):
    def bridge(*words):
        return main([*map(str, words), "--port", line.host_port])

    before = gallery.speakers()["john"]
    assert bridge("identify", voices.probe_file["john"]) == bridge("confirm", "john") == 0
    assert gallery.speakers()["john"] > before
    assert bridge("undo", "john") == bridge("rename", "john", "jo") == 0
    assert gallery.speakers()["jo"] == before
