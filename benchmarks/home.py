"""The delay that `voxsieve-bridge wyoming` adds with four satellites, and its memory over many commands.

python benchmarks/home.py SET [--commands N]       SET holds enroll/ and probe/

The service is a process of its own, with --tag and a real Mosquitto. Speech to text is the tests' stand-in,
which answers at once, so none of the identification hides behind it. Everything is on loopback.
"""

import argparse
import asyncio
import random
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from wyoming.client import AsyncTcpClient
from wyoming.event import Event

import sets
from streaming import enrolled
from voxsieve.audio.decode import read
from voxsieve.audio.samples import RATE, to_mono

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from bridge.home_rig import HOST, Loop, Mosquitto, SpeechToText, command_events, free_port

SATELLITES = 4
COMMAND_S = 3
ROUNDS = 50


async def say(port: int, events: list[Event], ends_at: float = 0.0) -> float:
    """Milliseconds from the end of the audio, at `ends_at` on the monotonic clock, to the transcript."""
    async with AsyncTcpClient(HOST, port) as client:
        for event in events[:-1]:
            await client.write_event(event)
        await asyncio.sleep(ends_at - time.monotonic())
        ended = time.monotonic()
        await client.write_event(events[-1])
        answer = await client.read_event()
        assert answer and answer.type == "transcript", answer
        return 1000 * (time.monotonic() - ended)


async def delays(port: int, commands: list[list[Event]], spread_s: float) -> list[float]:
    """In each round all satellites speak, and they end within `spread_s` of each other."""
    chance, found = random.Random(0), []
    for _ in range(ROUNDS):
        ends = (time.monotonic() + 0.15 + chance.uniform(0, spread_s) for _ in range(SATELLITES))
        found += await asyncio.gather(*(say(port, chance.choice(commands), end) for end in ends))
    return found


async def soak(port: int, commands: list[list[Event]], count: int, process: int) -> None:
    sets.header("Commands", ["Resident MB"])
    for done in range(SATELLITES, count + 1, SATELLITES):
        await asyncio.gather(*(say(port, commands[(done + n) % len(commands)]) for n in range(SATELLITES)))
        if done % (count // 5) < SATELLITES:
            status = Path(f"/proc/{process}/status").read_text()
            sets.row(done, [int(status.split("VmRSS:")[1].split()[0]) * 1024 / 1e6])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("set", type=Path)
    parser.add_argument("--commands", type=int, default=10000)
    args = parser.parse_args()
    clips = [to_mono(read(path))[: COMMAND_S * RATE] for path in sorted(args.set.glob("probe/*/*"))[:80]]
    stand_in, port = SpeechToText(), free_port()
    stand_in.recording = False
    with enrolled(args.set) as (_, path), Loop() as loop, Mosquitto(path.parent) as broker:
        direct = loop.serve(stand_in.serve)
        command = [
            str(Path(sys.executable).parent / "voxsieve-bridge"),
            "wyoming",
            "--tag",
            f"--gallery={path}",
        ]
        command += [f"--uri=tcp://{HOST}:{port}", f"--asr=tcp://{HOST}:{direct}"]
        command += [f"--mqtt=mqtt://{HOST}:{broker.port}", "--allow-changes"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as service:
            try:
                assert service.stderr and any(line.startswith("ready") for line in service.stderr)
                commands = [command_events(clip) for clip in clips]
                sets.header("Audio's end to transcript, ms", ["Median", "95th percentile"])
                for label, spread_s in (("within 0.1 s", 0.1), ("at the same moment", 0.0)):
                    for way, to in (("direct", direct), ("through the service", port)):
                        found = asyncio.run(delays(to, commands, spread_s))
                        sets.row(f"ending {label}, {way}", np.quantile(found, [0.5, 0.95]).tolist())
                in_seconds = [command_events(clip, 2 * RATE) for clip in clips]
                asyncio.run(soak(port, in_seconds, args.commands, service.pid))
            finally:
                service.terminate()


if __name__ == "__main__":
    main()
