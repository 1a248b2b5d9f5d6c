"""The service's rules, request by request."""

import random
import threading

import numpy as np
import pytest

from bridge.rig import Board, Tape, pcm
from live.voices import conversation, monologue
from voxsieve.errors import GalleryError
from voxsieve_bridge.framing import frame
from voxsieve_bridge.payloads import HOLD, NUMBER, Answer, Start, pack_rename, unpack_enrolment, unpack_result
from voxsieve_bridge.protocol import JOB_LIFE_S, MAX_REPLY_BYTES, Command, Reply, Request, Source, Status

NOW = HOLD.pack(0)
MICROPHONE = Start(Source.MICROPHONE).pack()


def upload(board, command, samples, name="", size=240):
    assert board.ask(command, Start(Source.PCM, 16000, name).pack()).status == Status.OK
    data = pcm(samples)
    pieces = enumerate(data[at : at + size] for at in range(0, len(data), size))
    return [board.ask(Command.AUDIO, NUMBER.pack(number) + piece).status for number, piece in pieces]


def outcome(board):
    while (reply := board.ask(Command.RESULT, NOW)).status == Status.PENDING:
        pass
    return Answer(reply.status, reply.payload)


def test_changes_are_refused_by_default(gallery, voices):
    board, name = Board(gallery), voices.names[0]
    for reply in (
        board.ask(Command.ENROLL, Start(Source.PCM, 16000, "x").pack()),
        board.ask(Command.REMOVE, name.encode()),
        board.ask(Command.CONFIRM, b"\0\0" + name.encode()),
        board.ask(Command.UNDO, name.encode()),
        board.ask(Command.RENAME, pack_rename(name, "x")),
    ):
        assert reply.status == Status.NOT_ALLOWED
        assert b"--allow-changes" in reply.payload
    assert board.ask(Command.RESULT, NOW).status == Status.NO_JOB
    assert sorted(gallery.names()) == voices.names


def test_an_enrolment_is_stored_once_however_often_it_is_asked_for(gallery, voices):
    board, samples = Board(gallery, allow_changes=True), monologue(voices, voices.names[0])[:160000]
    upload(board, Command.ENROLL, samples, "new")
    assert "new" not in gallery.names()
    board.step(board.request(Command.RESULT, NOW) * 3)
    first = outcome(board)
    assert outcome(board) == first
    upload(board, Command.ENROLL, samples, "new")
    assert unpack_enrolment(outcome(board)).speech_s == pytest.approx(
        2 * unpack_enrolment(first).speech_s, abs=0.01
    )


def test_a_repeat_gets_the_same_reply_until_the_host_greets_again(gallery, voices):
    board = Board(gallery, allow_changes=True)
    request = board.request(Command.REMOVE, voices.names[0].encode())
    assert [reply.status for reply in board.step(request + request)] == [Status.OK] * 2
    greeting = frame(Request(Command.CANCEL, 0).pack())
    assert [reply.status for reply in board.step(greeting + request)] == [Status.OK, Status.NO_SUCH_SPEAKER]


def test_the_board_answers_while_an_enrolment_is_written(gallery, voices, monkeypatch):
    written, enroll = threading.Event(), gallery.enroll
    monkeypatch.setattr(
        gallery, "enroll", lambda *args, **options: written.wait(30) and enroll(*args, **options)
    )
    board = Board(gallery, allow_changes=True)
    upload(board, Command.ENROLL, monologue(voices, voices.names[0])[:160000], "new")
    assert board.ask(Command.RESULT, NOW).status == Status.PENDING
    assert board.ask(Command.INFO).status == Status.OK
    written.set()
    assert unpack_enrolment(outcome(board)).name == "new"


def test_pieces_count_once_and_in_order_and_may_split_a_sample(gallery, voices):
    board, name = Board(gallery), voices.names[0]
    count = len(upload(board, Command.IDENTIFY, voices.probe[name], size=239))
    assert board.ask(Command.AUDIO, NUMBER.pack(3) + b"\x7f" * 240).status == Status.OK
    gap = board.ask(Command.AUDIO, NUMBER.pack(count + 1) + b"\x7f" * 240)
    assert (gap.status, gap.payload) == (Status.GAP, NUMBER.pack(count))
    heard = unpack_result(outcome(board))
    assert (heard.result.name, heard.end_s) == (
        name,
        pytest.approx(len(voices.probe[name]) / 16000, abs=0.001),
    )


def test_a_long_query_is_told_that_it_is_enough(gallery, voices):
    board = Board(gallery)
    statuses = upload(board, Command.IDENTIFY, monologue(voices, voices.names[0]))
    assert 10 < statuses.index(Status.ENOUGH) * 120 / 16000 < 25
    assert unpack_result(outcome(board)).result.name == voices.names[0]


def test_an_enrolment_past_the_limit_stores_nothing(gallery, voices):
    board = Board(gallery, allow_changes=True)
    upload(board, Command.ENROLL, voices.probe[voices.names[0]][:0], "new")
    statuses = [board.ask(Command.AUDIO, NUMBER.pack(number)).status for number in range(300)]
    assert set(statuses[255:]) == {board.ask(Command.RESULT, NOW).status} == {Status.BAD_AUDIO}
    assert "new" not in gallery.names()


def test_a_held_request_is_answered_when_the_utterance_ends_or_time_is_up(gallery, voices):
    board = Board(gallery, Tape(conversation([voices.probe[voices.names[0]]])[0]))
    board.ask(Command.SUBSCRIBE)
    assert board.step(board.request(Command.RESULT, HOLD.pack(60000))) == []
    assert [reply.status for _ in range(20) for reply in board.step()] == [Status.OK]
    assert board.step(board.request(Command.RESULT, HOLD.pack(60000))) == []
    board.now_s += 1.01
    assert [reply.status for reply in board.step()] == [Status.PENDING]


def test_a_host_that_goes_away_frees_the_microphone_and_enrols_nobody(gallery, voices):
    tape = Tape(monologue(voices, voices.names[0]))
    board = Board(gallery, tape, allow_changes=True)
    board.ask(Command.SUBSCRIBE)
    assert tape.recording
    board.now_s += JOB_LIFE_S + 1
    board.step()
    assert not tape.recording
    board.ask(Command.ENROLL, Start(Source.MICROPHONE, 0, "new").pack())
    while tape.recording:
        board.step()
    board.now_s += JOB_LIFE_S + 1
    assert board.ask(Command.RESULT, NOW).status == Status.NO_JOB
    assert "new" not in gallery.names()


def test_a_microphone_that_is_silent_missing_or_unplugged(gallery):
    tape = Tape(np.zeros(1, np.float32))
    board = Board(gallery, tape, allow_changes=True)
    board.ask(Command.IDENTIFY, MICROPHONE)
    assert outcome(board).status == Status.NO_SPEECH
    board.ask(Command.ENROLL, MICROPHONE + b"new")
    assert outcome(board).status == Status.TOO_LITTLE_SPEECH
    board.ask(Command.SUBSCRIBE)
    tape.samples = None
    assert outcome(board).status == board.ask(Command.SUBSCRIBE).status == Status.NO_MICROPHONE


@pytest.mark.parametrize(
    ("command", "payload", "status"),
    [
        (0x7F, b"", Status.BAD_REQUEST),
        (Command.IDENTIFY, b"\x01", Status.BAD_REQUEST),
        (Command.IDENTIFY, b"\x09\x00\x80\x3e", Status.BAD_REQUEST),
        (Command.IDENTIFY, b"\x01\x02\x80\x3e", Status.BAD_REQUEST),
        (Command.IDENTIFY, Start(Source.PCM, 0).pack(), Status.BAD_AUDIO),
        (Command.VERIFY, Start(Source.PCM, 16000, "nobody").pack(), Status.NO_SUCH_SPEAKER),
        (Command.ENROLL, Start(Source.PCM, 16000, "a\x1b[2J").pack(), Status.BAD_NAME),
        (Command.ENROLL, Start(Source.PCM, 16000, "é" * 100).pack(), Status.BAD_NAME),
        (Command.REMOVE, b"\xff", Status.BAD_REQUEST),
        (Command.AUDIO, NUMBER.pack(0), Status.NO_JOB),
        (Command.DETAILS, b"\0", Status.NO_JOB),
        (Command.ENROLL, b"\x01\x04\x80\x3ex", Status.BAD_REQUEST),
        (Command.SUBSCRIBE, b"\x01", Status.BAD_REQUEST),
        (Command.CONFIRM, b"\0", Status.BAD_REQUEST),
        (Command.CONFIRM, b"\0\0john", Status.NO_JOB),
        (Command.UNDO, b"nobody", Status.NO_SUCH_SPEAKER),
        (Command.RENAME, b"", Status.BAD_REQUEST),
        (Command.RENAME, b"\x09john", Status.BAD_NAME),
    ],
)
def test_bad_requests_get_a_status_and_a_message(gallery, command, payload, status):
    reply = Board(gallery, allow_changes=True).ask(command, payload)
    assert reply.status == status
    assert reply.payload.decode()


def test_another_version_is_refused_and_an_echo_is_ignored(gallery):
    board = Board(gallery)
    (reply,) = board.step(frame(Request(Command.INFO, 1, version=2).pack()))
    assert (reply.version, reply.status) == (1, Status.BAD_VERSION)
    assert board.step(frame(Reply(Command.INFO, 2, Status.OK).pack())) == []


def test_a_fault_of_the_board_is_logged_and_its_paths_stay_there(gallery, monkeypatch):
    def fail():
        raise GalleryError("/home/someone/home.vox is damaged")

    monkeypatch.setattr(gallery, "names", fail)
    board = Board(gallery)
    reply = board.ask(Command.LIST)
    assert reply.status == Status.BOARD_FAULT
    assert b"someone" not in reply.payload
    assert board.log == ["/home/someone/home.vox is damaged"]


def test_fuzzed_requests_get_a_reply_each_and_change_nothing(gallery, voices):
    chance, board = random.Random(0), Board(gallery, Tape(np.zeros(1, np.float32)), allow_changes=True)
    statuses, number = set(), 0
    for _ in range(6000):
        command = chance.choice([chance.randrange(16), Command.AUDIO, Command.AUDIO])
        payload = chance.randbytes(chance.choice([0, 1, 3, 8, 200, 241]))
        if command in (Command.IDENTIFY, Command.VERIFY, Command.ENROLL) and chance.random() < 0.8:
            name, number = chance.choice(["", "new", voices.names[0]]), 0
            payload = Start(chance.choice(list(Source)), chance.choice([4000, 16000, 65535]), name).pack()
        elif command == Command.AUDIO and chance.random() < 0.9:
            payload, number = NUMBER.pack(number) + payload, number + 1
        replies = board.step(chance.randbytes(chance.randrange(300)) + board.request(command, payload))
        board.now_s += 2
        (reply,) = replies + board.step()
        assert reply.command == command and len(reply.payload) <= MAX_REPLY_BYTES
        statuses.add(reply.status)
    assert len(statuses) >= 9
    assert Status.BOARD_FAULT not in statuses
    assert sorted(gallery.names()) == voices.names
