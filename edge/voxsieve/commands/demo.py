"""`demo`: enrol two synthetic voices, name them in other sentences, and turn a third away."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

from voxsieve.commands import add_command, console
from voxsieve_models import DEMO


def add_parsers(commands: Any) -> None:
    add_command(commands, "demo", _demo, "try it on synthetic voices, in a gallery of its own", gallery=False)


def _demo(args: argparse.Namespace) -> int:
    from voxsieve import Gallery

    console.note(
        "These voices are synthetic (Piper text-to-speech). The first run compiles kernels: please wait."
    )
    right = True
    with tempfile.TemporaryDirectory() as folder, Gallery(Path(folder, "demo.vox"), create=True) as gallery:
        for voice in sorted(DEMO.glob("enroll/*")):
            console.emit_enrolment(args, gallery.enroll(voice.name, sorted(voice.glob("*.opus"))))
        for clip in [*sorted(DEMO.glob("probe/*/*.opus")), *sorted(DEMO.glob("stranger/*.opus"))]:
            result, label = gallery.identify(clip), clip.relative_to(DEMO).as_posix()
            console.emit_result(args, result, label, audio=label)
            right &= result.name == (None if clip.parent.name == "stranger" else clip.parent.name)
    console.note("Now your own: `voxsieve enroll NAME speech.wav`, then `voxsieve identify other.wav`.")
    return console.DONE if right else console.NO_MATCH
