"""`bench` and `warm`."""

import argparse
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

from voxsieve.commands import add_command, console


def add_parsers(commands: Any) -> None:
    summary = "measure this machine: each stage's time, memory, and the smallest budget"
    add_command(commands, "bench", _bench, summary)
    add_command(
        commands, "warm", _warm, "compile the kernels now, so that no later start waits", gallery=False
    )


def _bench(args: argparse.Namespace) -> int:
    from voxsieve import Gallery
    from voxsieve.storage.connection import exists
    from voxsieve_models import DEMO

    path = console.gallery_path(args)
    with tempfile.TemporaryDirectory() as folder:
        stand_in = not (args.gallery or exists(path))
        with Gallery(Path(folder, "bench.vox") if stand_in else path, create=stand_in) as gallery:
            if stand_in:
                console.note("There is no gallery yet, so the demo's two synthetic voices stand in.")
                for voice in DEMO.glob("enroll/*"):
                    gallery.enroll(voice.name, voice.glob("*.opus"))
            report = gallery.bench()
    console.emit(
        args,
        asdict(report),
        f"CPU time for 4 s of synthetic speech against {report.speakers} speakers, on one thread:",
        *(f"  {stage:<14}{ms:8.3f} ms" for stage, ms in report.stages_ms.items()),
        f"  {'whole query':<14}{report.query_ms:8.3f} ms",
        f"smallest budget {report.floor_ms:8.2f} ms",
        f"peak memory     {report.peak_memory_mb:8.0f} MB",
    )
    return console.DONE


def _warm(args: argparse.Namespace) -> int:
    from voxsieve import model_file
    from voxsieve.gallery import warm_up

    warm_up.warm(model_file.load("default"))
    console.emit(args, {"warm": True}, "the kernels are compiled and cached")
    return console.DONE
