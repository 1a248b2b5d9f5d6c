"""`voxsieve-bridge wyoming` and `voxsieve-bridge microphone`. Importing this needs no extra."""

import argparse
import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from voxsieve.commands import console
from voxsieve.errors import OptionError
from voxsieve_bridge import systemd

if TYPE_CHECKING:
    from voxsieve_bridge.home.household import Household


def add_parsers(commands: Any) -> None:
    summary = "for Home Assistant: stand before its speech to text, and tell it who spoke"
    wyoming = commands.add_parser("wyoming", help=summary, description=summary)
    wyoming.add_argument(
        "--uri", default="tcp://127.0.0.1:10350", help="where to listen (default: %(default)s)"
    )
    wyoming.add_argument(
        "--asr", default="tcp://127.0.0.1:10300", metavar="URI", help="speech to text (default: %(default)s)"
    )
    wyoming.add_argument("--tag", action="store_true", help="put [name] before a member's transcript")
    wyoming.add_argument(
        "--refuse-strangers", action="store_true", help="give anybody else an empty transcript"
    )
    _add_shared(wyoming, "voxsieve", needs_mqtt=False)
    wyoming.set_defaults(run=_wyoming)

    summary = "for Home Assistant: publish who speaks at the board's own microphone"
    microphone = commands.add_parser("microphone", help=summary, description=summary)
    microphone.add_argument("--device", help="the microphone's number, or words from its name")
    console.add_channel_option(microphone)
    _add_shared(microphone, "voxsieve_microphone", needs_mqtt=True)
    microphone.set_defaults(run=_microphone)


def _add_shared(parser: argparse.ArgumentParser, name: str, *, needs_mqtt: bool) -> None:
    console.add_gallery_option(parser)
    group = parser.add_argument_group("MQTT")
    group.add_argument(
        "--mqtt", required=needs_mqtt, metavar="URL", help="mqtt://[USER@]HOST[:PORT], or mqtts:// for TLS"
    )
    group.add_argument(
        "--password-file",
        type=Path,
        metavar="FILE",
        help="holds the broker's password (default: $VOXSIEVE_MQTT_PASSWORD)",
    )
    group.add_argument("--name", default=name, help="of the device and its topics (default: %(default)s)")
    group.add_argument(
        "--expire",
        type=int,
        default=10,
        metavar="SECONDS",
        help="how long the sensor keeps a name (default: %(default)s)",
    )
    group.add_argument(
        "--allow-changes", action="store_true", help="let whoever can publish to the broker enrol and correct"
    )
    console.add_query_options(parser)


def _wyoming(args: argparse.Namespace) -> int:
    _require_extra()
    import asyncio

    from voxsieve_bridge.home.proxy import Address, Proxy
    from voxsieve_bridge.home.services import serve_wyoming

    address, asr = Address.parse(args.uri), Address.parse(args.asr)
    if address == asr:
        raise OptionError("--asr must name the speech to text service, not this one")
    if args.refuse_strangers and args.members_only:
        raise OptionError(
            "--members-only takes everybody for a member, so --refuse-strangers cannot go with it"
        )
    with _household(args) as home:
        asyncio.run(serve_wyoming(Proxy(home, asr, console.note, args.tag, args.refuse_strangers), address))
    console.note("stopped")
    return console.DONE


def _microphone(args: argparse.Namespace) -> int:
    _require_extra()
    from voxsieve_bridge.board_microphone import BoardMicrophone
    from voxsieve_bridge.home.services import serve_microphone

    stop = systemd.stop_on_signal()
    with _household(args) as home:
        serve_microphone(home, BoardMicrophone(args.device, args.channel), stop, args.channel)
    console.note("stopped")
    return console.DONE


def _require_extra() -> None:
    if not (find_spec("wyoming") and find_spec("paho")):
        raise OptionError('this needs the extra "home": pip install ".[home]" in the clone')


@contextmanager
def _household(args: argparse.Namespace) -> Iterator["Household"]:
    from voxsieve import Gallery
    from voxsieve_bridge.home.discovery import Device
    from voxsieve_bridge.home.mqtt import Login
    from voxsieve_bridge.home.services import household

    if args.mqtt is None and args.allow_changes:
        raise OptionError("changes come over MQTT, so --allow-changes needs --mqtt")
    login = None if args.mqtt is None else Login.parse(args.mqtt, _password(args.password_file))
    device = Device(args.name, args.expire, args.allow_changes)
    with (
        Gallery(console.gallery_path(args), create=args.allow_changes) as gallery,
        household(gallery, login, device, console.query_options(args), console.note) as home,
    ):
        yield home


def _password(file: Path | None) -> str | None:
    if file is None:
        return os.environ.get("VOXSIEVE_MQTT_PASSWORD") or None
    try:
        return file.read_text("utf-8-sig").rstrip("\r\n")
    except (OSError, ValueError) as error:  # Without the file's name: `--password SECRET` gets here too.
        raise OptionError(f"cannot read --password-file: {getattr(error, 'strerror', 'not UTF-8')}") from None
