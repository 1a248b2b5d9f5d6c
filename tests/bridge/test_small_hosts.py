"""A host with an AVR Arduino's receive buffer, and a `loop()` too slow to empty it while a reply comes."""

import pytest

from bridge.rig import Board, Tape
from live.voices import conversation
from voxsieve.live.utterance import MicrophoneError
from voxsieve_bridge.framing import Deframer
from voxsieve_bridge.payloads import HOLD, Answer, pack_short_message, unpack_items, unpack_result
from voxsieve_bridge.protocol import SHORT_REPLY_BYTES, Command, Reply, Status

BUFFER_BYTES = 63  # A ring of 64 holds one byte less.
NO_MICROPHONE = "there is no default microphone; `voxsieve listen --list-devices` shows the input devices"


def ask(board, command, payload=b""):
    """The reply, and the tries that it took."""
    request, deframer = board.request(command, payload), Deframer()
    for tries in range(1, 36):
        for packet in deframer.feed(board.service.step(request, 0.0)[:BUFFER_BYTES]):
            return Reply.unpack(packet), tries
    pytest.fail("timed out")


@pytest.fixture
def no_microphone(monkeypatch):
    def refuse(self):
        raise MicrophoneError(NO_MICROPHONE)

    monkeypatch.setattr(Tape, "open", refuse)


def test_a_list_comes_in_pages_that_fit(gallery, monkeypatch):
    names = sorted(f"speaker {n}" for n in range(40))
    monkeypatch.setattr(gallery, "names", lambda: names)
    board, listed = Board(gallery), [b""]
    while True:
        reply, tries = ask(board, Command.LIST, listed[-1])
        assert tries == 1
        if not reply.payload:
            break
        listed += unpack_items(reply.payload)
    assert listed[1:] == [name.encode() for name in names]


def test_an_error_fits_and_its_whole_message_is_there_for_the_asking(gallery, no_microphone):
    board = Board(gallery)
    reply, tries = ask(board, Command.SUBSCRIBE)
    assert (reply.status, reply.payload, tries) == (
        Status.NO_MICROPHONE,
        b"there is no default microphone...",
        1,
    )
    assert ask(board, Command.MESSAGE)[0].payload.decode() == NO_MICROPHONE


def test_the_python_client_raises_the_whole_message(board, client, no_microphone):
    with pytest.raises(MicrophoneError) as caught:
        client.identify()
    assert str(caught.value) == NO_MICROPHONE


@pytest.mark.parametrize("message", ["x" * 51, "x" * 52, "語" * 90, "two words " * 9, "; " * 40])
def test_a_short_message_is_whole_text(message):
    packed = pack_short_message(message)
    assert len(packed) <= SHORT_REPLY_BYTES
    assert message.startswith(packed.decode().removesuffix("..."))


def test_the_longest_name_arrives_in_slices(gallery, voices):
    name, voice = "語" * 42, voices.names[0]
    gallery.remove(voice)
    gallery.enroll(name, voices.enrolment[voice])
    board = Board(gallery, Tape(conversation([voices.probe[voice]])[0]))
    ask(board, Command.SUBSCRIBE)
    while (answer := ask(board, Command.RESULT, HOLD.pack(0)))[0].status == Status.PENDING:
        pass
    reply, tries = answer
    assert (unpack_result(Answer(reply.status, reply.payload)).result.name, tries) == (name, 5)
