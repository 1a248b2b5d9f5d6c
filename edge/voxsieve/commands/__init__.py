"""The subcommands. They parse, call and print, and import anything heavy only when they run."""

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from voxsieve.commands import console

if TYPE_CHECKING:
    from voxsieve.gallery.gallery import Gallery

AUDIO_HELP = "recordings in any common format, or folders of them; - is standard input"


def add_command(
    commands: Any, name: str, run: Callable[[argparse.Namespace], int], summary: str, gallery: bool = True
) -> argparse.ArgumentParser:
    """A subcommand with `--json`, and with `--gallery` unless it needs none."""
    parser = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
    if gallery:
        console.add_gallery_option(parser)
    console.add_json_option(parser)
    parser.set_defaults(run=run)
    return parser


def add_keeping_options(parser: argparse.ArgumentParser) -> None:
    """The options that a gallery remembers."""
    parser.add_argument(
        "--keep-audio", action="store_true", help="keep a minute of each speaker's speech, for `upgrade`"
    )
    add_large_model_option(parser)


def add_large_model_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--large-model", metavar="FILE", help="an ONNX speaker model that judges close calls")


def keeping(args: argparse.Namespace) -> dict[str, Any]:
    """Those options, as keywords for `Gallery`."""
    return {"keep_audio": args.keep_audio, "large_model": args.large_model}


def open_gallery(args: argparse.Namespace, **options: Any) -> "Gallery":
    from voxsieve.gallery.gallery import Gallery

    return Gallery(console.gallery_path(args), **options)
