"""Requests while another connection holds the gallery's file, as a long import does."""

import sqlite3
import threading
from contextlib import closing

import pytest

from bridge import rig
from voxsieve_bridge import BoardBusyError, Client, handlers


@pytest.fixture
def other(gallery, monkeypatch):
    monkeypatch.setattr(handlers, "_LOCK_WAIT_S", 0.02)
    with closing(sqlite3.connect(gallery.path, isolation_level=None, check_same_thread=False)) as db:
        yield db


def test_a_removal_that_is_reported_as_failed_is_never_carried_out(board, line, c_client, other, voices):
    other.execute("BEGIN IMMEDIATE")
    assert [(e.type, e.status) for e in c_client.ask("remove", voices.names[0])] == [(rig.ERROR, 0x1B)]
    with Client(line.host_port, timeout_s=0.5) as client:
        with pytest.raises(BoardBusyError, match="nothing was done"):
            client.remove(voices.names[0])
        assert client.names() == voices.names  # Reading goes on meanwhile.
        other.execute("ROLLBACK")
        assert client.names() == voices.names


def test_a_removal_waits_as_long_as_the_host_does(board, client, other, voices):
    other.execute("BEGIN EXCLUSIVE")
    threading.Timer(0.3, other.execute, ["ROLLBACK"]).start()
    client.remove(voices.names[0])
    assert client.names() == voices.names[1:]


def test_a_file_that_cannot_even_be_read_is_not_blamed_on_the_wires(board, line, other):
    other.execute("BEGIN EXCLUSIVE")
    with Client(line.host_port, timeout_s=0.5) as client, pytest.raises(BoardBusyError):
        client.info()


def test_an_enrolment_waits_and_is_dropped_if_its_host_leaves(board, line, other, gallery, voices):
    def impatient(progress):
        if progress == "waiting for the board":
            raise KeyboardInterrupt

    other.execute("BEGIN IMMEDIATE")
    with Client(line.host_port, progress=impatient) as client:
        with pytest.raises(KeyboardInterrupt):
            client.enroll("new", voices.enrolment[voices.names[0]])
        assert client.info().speakers == len(voices.names)
        other.execute("ROLLBACK")
        assert client.names() == voices.names
