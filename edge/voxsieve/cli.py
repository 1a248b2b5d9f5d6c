"""The `voxsieve` command."""

import argparse
from collections.abc import Sequence

from voxsieve import __version__
from voxsieve.commands import ask, bench, console, demo, listen, speakers, transfer, voices


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="voxsieve",
        description="Tell who is speaking. Start with `voxsieve demo`; then enroll and identify.",
        epilog="Exit status: 0 done or matched, 1 no match, 2 error. `voxsieve COMMAND --help` says more.",
    )
    parser.add_argument("--version", action="version", version=f"voxsieve {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (demo, speakers, ask, listen, voices, transfer, bench):
        module.add_parsers(commands)
    return console.run(parser, argv)
