"""`enroll`, `list`, `remove` and `info`."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

from voxsieve.commands import AUDIO_HELP, add_command, console, open_gallery
from voxsieve.errors import OptionError


def add_parsers(commands: Any) -> None:
    parser = add_command(commands, "enroll", _enroll, "add a speaker, or more speech to one; 20 s is enough")
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("audio", nargs="*", metavar="AUDIO", help=AUDIO_HELP)
    parser.add_argument("--mic", action="store_true", help="record until there is enough speech")
    parser.add_argument("--device", help="the microphone's number, or words from its name")
    parser.add_argument("--replace", action="store_true", help="start this speaker over")
    parser.add_argument("--model", default="default", help="a model's name or file, for a new gallery")
    console.add_channel_option(parser)
    add_command(commands, "list", _list, "list the speakers")
    add_command(commands, "remove", _remove, "erase a speaker").add_argument("name", metavar="NAME")
    add_command(commands, "info", _info, "describe the gallery and its model")


def _enroll(args: argparse.Namespace) -> int:
    from voxsieve import Gallery
    from voxsieve.audio.decode import read
    from voxsieve.audio.sources import Source
    from voxsieve.names import checked
    from voxsieve.storage import database

    if bool(args.audio) == args.mic:
        raise OptionError("give either recordings or --mic")
    name = checked(args.name)
    recordings: list[Source] = [
        path if Path(path).is_file() or Path(path).is_dir() else read(path) for path in args.audio
    ]

    def enroll(gallery: Gallery) -> Any:
        if not recordings:
            from voxsieve.commands.record import record_enrolment

            recordings.append(record_enrolment(gallery, args.device, args.channel))
        return gallery.enroll(
            name, recordings, replace=args.replace, channel=None if args.mic else args.channel
        )

    if not database.exists(console.gallery_path(args)):  # A rehearsal, so that a refusal leaves no gallery.
        with (
            tempfile.TemporaryDirectory() as folder,
            Gallery(Path(folder, "g"), create=True, model=args.model) as trial,
        ):
            enroll(trial)
    with open_gallery(args, create=True, model=args.model) as gallery:
        console.emit_enrolment(args, enroll(gallery))
    return console.DONE


def _list(args: argparse.Namespace) -> int:
    with open_gallery(args) as gallery:
        speakers = gallery.speakers()
    for name, speech_s in speakers.items():
        console.emit(args, {"name": name, "speech_s": speech_s}, name)
    return console.DONE


def _remove(args: argparse.Namespace) -> int:
    with open_gallery(args) as gallery:
        gallery.remove(args.name)
    console.emit(args, {"removed": args.name}, f"removed {args.name}")
    return console.DONE


def _info(args: argparse.Namespace) -> int:
    with open_gallery(args) as gallery:
        info = gallery.info()
    embedder = "with" if info["embedder"] else "without"
    console.emit(
        args,
        info,
        f"gallery:     {info['path']} (format {info['format']})",
        f"speakers:    {info['speakers']}",
        f"model:       {info['model_id']}, {info['order']} Gaussians of {info['dimensions']} features, "
        f"{embedder} an embedder",
        "calibration: "
        + (f"this site's ({info['site_offset']:+.2f})" if info["site_offset"] else "the model's"),
    )
    return console.DONE
