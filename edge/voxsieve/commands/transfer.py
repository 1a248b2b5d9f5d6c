"""The commands for a gallery as a whole: `info`, `configure`, `upgrade`, `export` and `import`."""

import argparse
from typing import Any

from voxsieve.commands import add_command, add_keeping_options, console, keeping, open_gallery
from voxsieve.errors import OptionError


def add_parsers(commands: Any) -> None:
    add_command(commands, "info", _info, "describe the gallery and its model")
    parser = add_command(commands, "configure", _configure, "change what the gallery keeps and uses")
    add_keeping_options(parser)
    parser.add_argument(
        "--discard-audio", action="store_true", help="erase the kept speech, and keep no more"
    )
    parser.add_argument("--drop-large-model", action="store_true", help="answer without it from now on")
    parser = add_command(commands, "upgrade", _upgrade, "enrol everybody again with another model")
    parser.add_argument(
        "corpus", nargs="?", metavar="CORPUS", help="holds a folder for each speaker whose speech is not kept"
    )
    parser.add_argument(
        "--model", default="default", help="a model's name or file (default: the shipped one)"
    )
    add_keeping_options(parser)
    parser = add_command(
        commands, "export", _export, "write the model and the speakers to STEM.npz and STEM.bits"
    )
    parser.add_argument("stem", metavar="STEM")
    parser.add_argument("--force", action="store_true", help="replace files that exist")
    parser.add_argument("--audio", action="store_true", help="include the kept speech")
    parser = add_command(commands, "import", _import, "add the speakers of an export, all or none")
    parser.add_argument("export", metavar="STEM.npz", help="STEM.bits must lie beside it")
    parser.add_argument("--replace", action="store_true", help="overwrite speakers of the same names")
    parser.add_argument(
        "--sync", action="store_true", help="make the gallery equal to the export: remove everybody else"
    )
    add_keeping_options(parser)


def _speakers(count: int) -> str:
    return f"{count} speaker{'s' * (count != 1)}"


def _info(args: argparse.Namespace) -> int:
    with open_gallery(args) as gallery:
        _emit_info(args, gallery.info())
    return console.DONE


def _emit_info(args: argparse.Namespace, info: dict[str, Any]) -> None:
    embedder, kept = "with" if info["embedder"] else "without", info["speakers_with_audio"]
    lines = [
        f"gallery:     {info['path']} (format {info['format']})",
        f"speakers:    {info['speakers']} (digest {info['digest']})",
        f"model:       {info['model_id']}, {info['order']} Gaussians of {info['dimensions']} features, "
        f"{embedder} an embedder",
        "calibration: "
        + (f"this site's ({info['site_offset']:+.2f})" if info["site_offset"] else "the model's"),
        "audio:       "
        + (f"kept, of {kept} among {_speakers(info['speakers'])}" if info["keep_audio"] else "not kept"),
    ]
    if large := info["large_model"]:
        state = large["fault"] or ("measured" if large["measured"] else "not measured, so used with caution")
        lines.append(f"large model: {large['path']} ({state})")
    if info["model_outdated"]:
        cure = "`" if kept == info["speakers"] else " CORPUS`, where CORPUS has a folder for each speaker"
        lines.append(
            f"The model is older than the shipped one. To move to that, run `voxsieve upgrade{cure}."
        )
    console.emit(args, info, *lines)


def _configure(args: argparse.Namespace) -> int:
    if args.keep_audio and args.discard_audio:
        raise OptionError("give --keep-audio or --discard-audio, not both")
    if args.large_model and args.drop_large_model:
        raise OptionError("give --large-model or --drop-large-model, not both")
    with open_gallery(args, **keeping(args)) as gallery:
        if args.drop_large_model:
            gallery.drop_large_model()
        if args.discard_audio:
            gallery.discard_audio()
        _emit_info(args, gallery.info())
    return console.DONE


def _upgrade(args: argparse.Namespace) -> int:
    with open_gallery(args, keep_audio=args.keep_audio) as gallery:
        count, model_id = gallery.upgrade(args.model, corpus=args.corpus), gallery.info()["model_id"]
    if args.large_model:  # Only now may it have everybody's speech.
        open_gallery(args, large_model=args.large_model).close()
    done = f"enrolled {_speakers(count)} again" if count else "nobody needed to be enrolled again"
    line = f"the gallery has the model {model_id}; {done}"
    console.emit(args, {"speakers": count, "model_id": model_id}, line)
    return console.DONE


def _export(args: argparse.Namespace) -> int:
    from voxsieve.storage.export import paths

    with open_gallery(args) as gallery:
        count = gallery.export(args.stem, replace=args.force, audio=args.audio)
    files = [str(path) for path in paths(args.stem)]
    console.emit(
        args, {"speakers": count, "files": files}, f"exported {_speakers(count)} to {' and '.join(files)}"
    )
    return console.DONE


def _import(args: argparse.Namespace) -> int:
    from voxsieve.storage.connection import exists
    from voxsieve.storage.export import Export

    if not exists(console.gallery_path(args)):
        with Export(args.export) as export:
            for _ in export.speakers():  # Check it all first, so that a damaged export leaves no new gallery.
                pass
    with open_gallery(args, create=True, **keeping(args)) as gallery:
        before = gallery.names() if args.sync else []
        names = gallery.import_from(args.export, replace=args.replace, sync=args.sync)
    removed = sorted(set(before) - set(names))
    lines = f"imported {_speakers(len(names))}", *(f"removed {name}" for name in removed)
    console.emit(args, {"speakers": len(names), "removed": removed}, *lines)
    return console.DONE
