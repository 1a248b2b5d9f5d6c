"""What surrounds the Home Assistant services in tests and benchmarks. Everything stays on loopback."""

import asyncio
import json
import queue
import shutil
import socket
import subprocess
import threading
import time
from contextlib import suppress

import numpy as np
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from wyoming.asr import Transcribe, Transcript, TranscriptChunk, TranscriptStart, TranscriptStop
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncTcpClient
from wyoming.event import async_read_event, async_write_event
from wyoming.info import AsrModel, AsrProgram, Attribution, Info

HOST = "127.0.0.1"
MOSQUITTO = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin")
WAIT_S = 30


def eventually(condition):
    deadline = time.monotonic() + WAIT_S
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return value


def free_port():
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


def command_events(samples, chunk_bytes=2048):
    """A voice command, as Home Assistant sends it."""
    pcm = np.rint(np.clip(samples * 32768, -32768, 32767)).astype("<i2").tobytes()
    chunks = (AudioChunk(16000, 2, 1, pcm[at : at + chunk_bytes]) for at in range(0, len(pcm), chunk_bytes))
    return [
        each.event() for each in (Transcribe(language="en"), AudioStart(16000, 2, 1), *chunks, AudioStop())
    ]


class SpeechToText:
    """A stand-in that answers every command with `text`. With `streaming`, partial ones come first."""

    def __init__(self, text="lights on"):
        self.text, self.streaming, self.answers_at = text, False, "audio-stop"
        self.received, self.connections, self.recording = [], 0, True

    async def serve(self, reader, writer):
        self.connections += 1
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            while event := await async_read_event(reader):
                if self.recording:
                    self.received.append(event)
                if event.type == self.answers_at and self.text is None:
                    break
                for answer in self._answers(event):
                    await async_write_event(answer, writer)
        self.connections -= 1
        writer.close()

    def _answers(self, event):
        if event.type == "describe":
            common = {
                "attribution": Attribution("", ""),
                "installed": True,
                "description": "",
                "version": "1",
            }
            model = AsrModel(name="tiny", languages=["en", "de"], **common)
            yield Info(asr=[AsrProgram(name="stand-in", models=[model], **common)]).event()
        elif event.type == "ping":
            yield event
        elif event.type == "audio-start" and self.streaming:
            yield from (TranscriptStart().event(), TranscriptChunk(self.text[:8]).event())
        elif event.type == self.answers_at:
            if self.streaming:
                yield from (TranscriptChunk(self.text).event(), TranscriptStop().event())
            yield Transcript(self.text, language="en").event()


class Satellite:
    """Home Assistant's side of a connection, through the `wyoming` package's client."""

    def __init__(self, port):
        self.port = port

    async def converse(self, events, until="transcript"):
        """What comes back, up to an event of that type or an error."""
        answers = []
        async with AsyncTcpClient(HOST, self.port, read_timeout=WAIT_S) as client:
            for event in events:
                await client.write_event(event)
                await asyncio.sleep(0)  # Other satellites take their turn.
            while not answers or answers[-1].type not in (until, "error"):
                answers.append(await client.read_event())
        return answers

    def exchange(self, events, until="transcript"):
        return asyncio.run(self.converse(events, until))

    def say(self, samples):
        return Transcript.from_event(self.exchange(command_events(samples))[-1]).text


class Loop:
    """An event loop on a thread, for servers that outlive one call."""

    def __enter__(self):
        started = threading.Event()

        async def run():
            self._loop, self._stop, self._servers = asyncio.get_running_loop(), asyncio.Event(), []
            started.set()
            await self._stop.wait()
            for server in self._servers:
                server.close()

        self._thread = threading.Thread(target=lambda: asyncio.run(run()))
        self._thread.start()
        started.wait()
        return self

    def __exit__(self, *exception):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    def serve(self, handler):
        """Start a server, and return its port."""
        starting = asyncio.start_server(handler, HOST, 0)
        self._servers.append(asyncio.run_coroutine_threadsafe(starting, self._loop).result())
        return self._servers[-1].sockets[0].getsockname()[1]


class Mosquitto:
    def __init__(self, folder, settings="allow_anonymous true"):
        self.port, self._config = free_port(), folder / "mosquitto.conf"
        self._config.write_text(f"user root\nlistener {self.port} {HOST}\n{settings}\n")

    def __enter__(self):
        self.process = subprocess.Popen([MOSQUITTO, "-c", self._config], stderr=subprocess.PIPE, text=True)
        assert any("running" in line for line in self.process.stderr), "Mosquitto did not start"
        threading.Thread(target=self.process.stderr.read, daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()


class Watcher:
    """Another client of the broker, in Home Assistant's place."""

    def __init__(self, port, login=(None, None)):
        self.messages, self._unread, subscribed = [], {}, threading.Event()
        self.client = Client(CallbackAPIVersion.VERSION2)
        self.client.username_pw_set(*login)
        self.client.on_subscribe = lambda *_: subscribed.set()
        self.client.on_message = lambda client, userdata, message: self._keep(message)
        self.client.connect(HOST, port)
        self.client.subscribe("#", qos=1)
        self.client.loop_start()
        assert subscribed.wait(WAIT_S)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.client.disconnect()
        self.client.loop_stop()

    def _keep(self, message):
        self.messages.append(message)
        self._queue(message.topic).put(message.payload.decode(errors="replace"))

    def _queue(self, topic):
        return self._unread.setdefault(topic, queue.Queue())

    def next(self, topic):
        """The next payload. A topic without a slash is one of the service's own."""
        payload = self._queue(topic if "/" in topic else f"voxsieve/voxsieve/{topic}").get(timeout=WAIT_S)
        return json.loads(payload) if payload.startswith("{") else payload

    def command(self, command, payload="", **options):
        self.client.publish(f"voxsieve/voxsieve/{command}", payload, qos=1, **options).wait_for_publish(
            WAIT_S
        )
