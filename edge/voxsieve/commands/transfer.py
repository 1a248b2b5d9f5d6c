"""`export` and `import`."""

import argparse
from typing import Any

from voxsieve.commands import add_command, console, open_gallery


def add_parsers(commands: Any) -> None:
    parser = add_command(
        commands, "export", _export, "write the model and the speakers to STEM.npz and STEM.bits"
    )
    parser.add_argument("stem", metavar="STEM")
    parser.add_argument("--force", action="store_true", help="replace files that exist")
    parser = add_command(commands, "import", _import, "add the speakers of an export, all or none")
    parser.add_argument("export", metavar="STEM.npz", help="STEM.bits must lie beside it")
    parser.add_argument("--replace", action="store_true", help="overwrite speakers of the same names")


def _export(args: argparse.Namespace) -> int:
    from voxsieve.storage.export import paths

    with open_gallery(args) as gallery:
        count = gallery.export(args.stem, replace=args.force)
    files = [str(path) for path in paths(args.stem)]
    console.emit(
        args, {"speakers": count, "files": files}, f"exported {count} speakers to {' and '.join(files)}"
    )
    return console.DONE


def _import(args: argparse.Namespace) -> int:
    from voxsieve.storage.export import Export

    with Export(args.export) as export:
        for _ in export.speakers():  # Check it all first, so that a damaged export leaves no new gallery.
            pass
    with open_gallery(args, create=True, model=export.model_content) as gallery:
        names = gallery.import_from(args.export, replace=args.replace)
    console.emit(args, {"speakers": len(names)}, f"imported {len(names)} speakers")
    return console.DONE
