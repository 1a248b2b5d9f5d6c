"""The `voxsieve-train` command."""

import argparse
from collections.abc import Sequence
from importlib.util import find_spec

from voxsieve.commands import console
from voxsieve_train.commands import assess, training


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="voxsieve-train",
        description="Train models, enrol in bulk and evaluate, on a workstation.",
        epilog="A CORPUS is a folder with a folder for each speaker, a Kaldi data folder, or a CSV or TSV.",
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (training, assess):
        module.add_parsers(commands)
    if not all(map(find_spec, ("joblib", "matplotlib", "scipy", "threadpoolctl"))):
        parser.parse_args(argv)
        console.note(
            'voxsieve-train: its libraries are missing; in the checkout, run: pip install ".[train]"'
        )
        return console.ERROR
    return console.run(parser, argv)
