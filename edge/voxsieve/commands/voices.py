"""`diarize` and `embed`, which also work before anybody is enrolled."""

import argparse
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from voxsieve.commands import AUDIO_HELP, add_command, console, open_gallery
from voxsieve.errors import OptionError
from voxsieve.turns import Turn

if TYPE_CHECKING:
    from voxsieve.gallery.gallery import Gallery


def add_parsers(commands: Any) -> None:
    parser = add_command(commands, "diarize", _diarize, "say who spoke when")
    parser.add_argument("audio", nargs="+", metavar="AUDIO", help=AUDIO_HELP)
    parser.add_argument("--rttm", action="store_true", help="print NIST's RTTM, which scoring tools read")
    console.add_channel_option(parser)
    console.add_query_options(parser)

    parser = add_command(commands, "embed", _embed, "compute each recording's embedding")
    parser.add_argument("audio", nargs="+", metavar="AUDIO", help=AUDIO_HELP)
    parser.add_argument("--out", "-o", type=Path, metavar="FILE", help="an .npz of `paths` and `embeddings`")
    parser.add_argument("--force", action="store_true", help="replace that file if it exists")
    parser.add_argument("--model", help="a model's name or file (default: the gallery's)")
    console.add_channel_option(parser)


@contextmanager
def _gallery(args: argparse.Namespace, model: str | None = None) -> Iterator["Gallery"]:
    """The user's gallery, or an empty one for a model that they name or where they have none yet."""
    from voxsieve import Gallery
    from voxsieve.storage.connection import exists

    if model is None and (console.chosen_gallery(args) or exists(console.gallery_path(args))):
        with open_gallery(args) as gallery:
            yield gallery
    else:
        with (
            tempfile.TemporaryDirectory() as folder,
            Gallery(Path(folder, "g"), create=True, model=model or "default") as gallery,
        ):
            yield gallery


def _diarize(args: argparse.Namespace) -> int:
    if args.rttm and args.json:
        raise OptionError("give --rttm or --json, not both")

    def diarize(path: str) -> int:
        with console.progress_bar(path, "s") as bar:

            def progress(done_s: float, total_s: float | None) -> None:
                bar.total = total_s and round(max(total_s, done_s))
                bar.update(round(done_s) - bar.n)

            turns = gallery.diarize(
                path, channel=args.channel, progress=progress, **console.query_options(args)
            )
        if args.audio != [path] and not (args.json or args.rttm):
            console.emit(args, {}, f"{path}:")
        _emit_turns(args, path, turns)
        return console.DONE

    with _gallery(args) as gallery:
        return console.for_each(args.audio, diarize)


def _emit_turns(args: argparse.Namespace, path: str, turns: list[Turn]) -> None:
    totals: Counter[str] = Counter()
    for turn in turns:
        totals.update({turn.speaker: turn.end_s - turn.start_s})
    for turn in turns:
        line = f"{turn.start_s:.2f}-{turn.end_s:.2f} s: {turn.speaker}"
        if args.rttm:
            times = f"{turn.start_s:.2f} {turn.end_s - turn.start_s:.2f}"
            line = f"SPEAKER {_word(Path(path).stem)} 1 {times} <NA> <NA> {_word(turn.speaker)} <NA> <NA>"
        record = {"audio": path, **asdict(turn), "speaker_total_s": round(totals[turn.speaker], 2)}
        console.emit(args, record, line)
    if not turns:
        console.note(f"{path} holds no speech")
    elif not (args.json or args.rttm):
        whole = totals.total()
        lines = (
            f"{who}: {seconds:.1f} s in all ({seconds / whole:.0%})" for who, seconds in totals.most_common()
        )
        console.emit(args, {}, "", *lines)


def _word(text: str) -> str:
    """One field of RTTM, which has no quoting. Escapes as in a URL keep different names different."""
    return re.sub(r"[\s%;<\"]", lambda found: quote(found[0]), text)


def _embed(args: argparse.Namespace) -> int:
    import numpy as np

    from voxsieve.storage.atomic import refuse_existing, replacing

    if not (args.out or args.json):
        raise OptionError("give --out FILE.npz, or --json to print the embeddings")
    if args.out and not args.force:
        refuse_existing(args.out)
    if args.out and not args.out.parent.is_dir():
        raise OptionError(f"there is no folder {args.out.parent} to write in")
    found: dict[str, Any] = {}

    def embed(path: str) -> int:
        found[path] = gallery.embed(path, channel=args.channel)
        if args.json:
            console.emit(args, {"audio": path, "embedding": found[path].tolist()})
        return console.DONE

    with _gallery(args, args.model) as gallery:
        if args.out and args.out.resolve() == gallery.path.resolve():
            raise OptionError(f"the embeddings cannot take the place of the gallery {gallery.path}")
        status = console.for_each(args.audio, embed, progress=not args.json)
    if args.out and found:
        with replacing(args.out, private=True) as file:
            np.savez(file, paths=np.array(list(found)), embeddings=np.array(list(found.values())))
        console.note(f"wrote {len(found)} embeddings to {args.out}")
    return status
