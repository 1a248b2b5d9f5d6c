"""The commands that change and list speakers."""

import argparse
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

from voxsieve.commands import AUDIO_HELP, add_command, add_keeping_options, console, keeping, open_gallery
from voxsieve.errors import OptionError
from voxsieve.names import checked, checked_new


def add_parsers(commands: Any) -> None:
    parser = add_command(commands, "enroll", _enroll, "add a speaker, or more speech to one; 20 s is enough")
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("audio", nargs="*", metavar="AUDIO", help=AUDIO_HELP)
    parser.add_argument("--mic", action="store_true", help="record until there is enough speech")
    parser.add_argument("--device", help="the microphone's number, or words from its name")
    parser.add_argument("--replace", action="store_true", help="start this speaker over")
    parser.add_argument("--model", default="default", help="a model's name or file, for a new gallery")
    parser.add_argument("--force", action="store_true", help="store speech that seems to be another person's")
    parser.add_argument("--speaker", metavar="LABEL", help="only this one of those whom `diarize` finds")
    add_keeping_options(parser)
    console.add_channel_option(parser)
    add_command(commands, "list", _list, "list the speakers")
    add_command(commands, "remove", _remove, "erase a speaker").add_argument("name", metavar="NAME")
    parser = add_command(commands, "undo", _undo, "take back the speech that was last added to a speaker")
    parser.add_argument("name", metavar="NAME")
    parser = add_command(commands, "rename", _rename, "give a speaker another name")
    parser.add_argument("old", metavar="OLD")
    parser.add_argument("new", metavar="NEW")
    parser = add_command(commands, "merge", _merge, "make two speakers one")
    parser.add_argument("source", metavar="SOURCE", help="is added to TARGET, and removed")
    parser.add_argument("target", metavar="TARGET")


def _enroll(args: argparse.Namespace) -> int:
    from voxsieve import Gallery
    from voxsieve.storage.connection import exists

    if bool(args.audio) == args.mic:
        raise OptionError("give either recordings or --mic")
    if args.speaker is not None and len(args.audio) != 1:
        raise OptionError("a label holds within one recording, so --speaker takes exactly one")
    name, options = checked(args.name), {"create": True, "model": args.model, **keeping(args)}

    def analysed(gallery: Gallery) -> Any:
        if name not in gallery:
            checked_new(name)
        if args.speaker is not None:
            return gallery.analyse(gallery.speech_of(args.speaker, args.audio[0], channel=args.channel))
        if not args.mic:
            return gallery.analyse(args.audio, channel=args.channel)
        from voxsieve.commands.record import record_enrolment

        return gallery.analyse(record_enrolment(gallery, args.device, args.channel))

    addition = None
    if not exists(console.gallery_path(args)):  # A rehearsal, so that a refusal leaves no gallery.
        with tempfile.TemporaryDirectory() as folder, Gallery(Path(folder, "g"), **options) as trial:
            trial.enroll(name, addition := analysed(trial), force=args.force)
    with open_gallery(args, **options) as gallery:
        enrolment = gallery.enroll(
            name, addition or analysed(gallery), replace=args.replace, force=args.force
        )
    console.emit_enrolment(args, enrolment)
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


def _undo(args: argparse.Namespace) -> int:
    with open_gallery(args) as gallery:
        gallery.undo(args.name)
        removed = args.name not in gallery
    line = f"took back the last speech of {args.name}" + (", who is no longer enrolled" if removed else "")
    console.emit(args, {"undone": args.name, "removed": removed}, line)
    return console.DONE


def _rename(args: argparse.Namespace) -> int:
    with open_gallery(args) as gallery:
        gallery.rename(args.old, args.new)
    console.emit(args, {"old": args.old, "new": args.new}, f"renamed {args.old} to {args.new}")
    return console.DONE


def _merge(args: argparse.Namespace) -> int:
    with open_gallery(args) as gallery:
        merged = gallery.merge(args.source, args.target)
    line = f"merged {args.source} into {merged.name}: {merged.speech_s:.1f} s of speech in all"
    console.emit(args, {"removed": args.source} | asdict(merged), line)
    return console.DONE
