"""`voxsieve-bridge`, with the service as a process of its own."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from bridge.rig import ROOT, tool
from live.voices import COMMANDS, conversation
from voxsieve.commands.listen import emit_utterance
from voxsieve_bridge.cli import main


@pytest.fixture
def bridge(line, capsys):
    def run(*arguments):
        status = main([*map(str, arguments), "--port", line.host_port])
        return status, *capsys.readouterr()

    return run


def test_the_service_process(line, bridge, gallery, voices, tmp_path):
    name = voices.names[0]
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(tmp_path / "n"))
        systemd.settimeout(300)
        service = subprocess.Popen(
            [
                COMMANDS / "voxsieve-bridge",
                "serve",
                "--port",
                line.board_port,
                "--gallery",
                gallery.path,
            ],
            env=os.environ | {"NOTIFY_SOCKET": str(tmp_path / "n"), "PULSE_SERVER": f"unix:{tmp_path}/none"},
            stderr=subprocess.PIPE,
            text=True,
        )
        try:
            assert systemd.recv(100) == b"READY=1"
            status, _, error = bridge("remove", name)
            assert status == 2 and "--allow-changes" in error and error.count("\n") == 1
            assert bridge("verify", name, voices.probe_file[name])[0] == 0
            gallery.enroll("from another process", voices.enrolment[name])
            assert "from another process" in bridge("list")[1]
            assert "libavformat" not in Path(f"/proc/{service.pid}/maps").read_text()
        finally:
            service.send_signal(signal.SIGTERM)
            log = service.communicate(timeout=30)[1]
    assert service.returncode == 0
    assert "ready on" in log and log.endswith("stopped\n")


def test_the_hosts_commands(board, bridge, voices, tmp_path):
    first, second = voices.names[:2]
    status, output, _ = bridge("identify", voices.probe_file[first], voices.probe_file[second], "--json")
    results = [json.loads(line) for line in output.splitlines()]
    assert status == 0
    assert [(each["status"], each["name"], each["candidates"][0]["name"]) for each in results] == [
        ("match", first, first),
        ("match", second, second),
    ]
    assert bridge("verify", second, voices.probe_file[first])[0] == 1
    status, output, error = bridge("identify", tmp_path / "missing.wav", voices.probe_file[first])
    assert status == 2 and "missing.wav" in error and first in output
    assert bridge("remove", first)[0] == 0
    assert [json.loads(line)["name"] for line in bridge("list", "--json")[1].splitlines()] == voices.names[1:]
    assert bridge("enroll", "Zoe\u0308", *voices.enrolment[first])[1].startswith("enrolled Zo\xeb")
    assert json.loads(bridge("info", "--json")[1])["speakers"] == len(voices.names)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["identify"], "AUDIO or --mic"),
        (["enroll", "a\nb", "--mic"], "name"),
        (["info", "--baud", "0"], "baud rate"),
        (["info", "--timeout", "nan"], "time-out"),
        (["info", "--timeout", "0.1"], "voxsieve-bridge serve"),
    ],
)
def test_a_mistake_gets_one_line(bridge, arguments, cause):
    status, output, error = bridge(*arguments)
    assert (status, output, error.count("\n")) == (2, "", 1)
    assert cause in error


def test_listen_and_identify_use_the_boards_microphone(board, bridge, tape, voices, monkeypatch):
    def interrupted(args, utterance):
        emit_utterance(args, utterance)
        raise KeyboardInterrupt

    monkeypatch.setattr("voxsieve_bridge.cli.emit_utterance", interrupted)
    tape.samples = conversation([voices.probe[voices.names[0]]])[0]
    status, output, _ = bridge("listen", "--json")
    assert (status, json.loads(output)["name"]) == (130, voices.names[0])
    assert bridge("identify", "--mic")[1].startswith(f"microphone: {voices.names[0]}")
    assert not tape.recording


def test_the_host_imports_neither_numba_nor_litert(board, line, voices):
    script = (
        "import sys; from voxsieve_bridge.cli import main; status = main(sys.argv[1:]);"
        "sys.exit(status or ' '.join({'numba', 'llvmlite', 'ai_edge_litert'} & set(sys.modules)) or 0)"
    )
    arguments = ["identify", voices.probe_file[voices.names[0]], "--port", line.host_port]
    assert voices.names[0] in tool(sys.executable, "-c", script, *arguments)


def test_commands_without_audio_do_not_load_numpy(board, line):
    script = (
        "import sys, voxsieve_bridge.cli as cli; sys.exit(cli.main(sys.argv[1:]) or 'numpy' in sys.modules)"
    )
    assert "speakers" in tool(sys.executable, "-c", script, "info", "--port", line.host_port)


def test_options_may_stand_anywhere(board, line, voices, capsys):
    name, port = voices.names[0], ["--port", line.host_port]
    clip = str(voices.probe_file[name])
    assert main(["verify", name, *port, clip]) == 0
    assert main([*port, "identify", clip, "--json", clip]) == 0
    assert main(["enroll", name, "--replace", *port, *map(str, voices.enrolment[name])]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 4


def test_the_host_needs_no_module_that_windows_lacks(board, line, voices):
    """pyserial chooses its own back end, so it is loaded first. Nothing here has run on Windows itself."""
    script = """
import sys, serial
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pty", "pwd", "resource", "termios", "tty"]))
sys.platform, platform = "win32", sys.platform
import voxsieve_bridge.port
sys.platform = platform
from voxsieve_bridge.cli import main
sys.exit(main(sys.argv[1:]))
"""
    arguments = ["identify", voices.probe_file[voices.names[0]], "--port", line.host_port]
    assert voices.names[0] in tool(sys.executable, "-c", script, *arguments)


def test_what_users_paste_names_the_port_of_the_header():
    """On a Pi 5, /dev/serial0 is the debug connector."""
    pages = [ROOT / "docs" / "bridge.md", ROOT / "docs" / "raspberry-pi.md"]
    for path in [*pages, *ROOT.glob("firmware_bridge/systemd/*"), *ROOT.glob("firmware_bridge/c/**/*.ino")]:
        assert not re.search(r"(--port |PORT=)/dev/serial0", path.read_text()), path


@pytest.mark.parametrize("name", ["voxsieve-bridge.service", "voxsieve-home.service"])
def test_systemd_accepts_the_unit(name, tmp_path):
    unit = tmp_path / name
    text = (ROOT / "firmware_bridge" / "systemd" / unit.name).read_text()
    unit.write_text(text.replace("/opt/voxsieve/.venv/bin", str(COMMANDS)))
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd is not installed")
    checked = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert checked.returncode == 0 and unit.name not in checked.stderr
