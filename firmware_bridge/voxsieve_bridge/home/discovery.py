"""The service's MQTT topics, and the entities that Home Assistant's discovery makes of them."""

import json
import re
from dataclasses import dataclass
from typing import Any

from voxsieve import __version__
from voxsieve.errors import OptionError
from voxsieve.names import MAX_NAME_BYTES

HOME_ASSISTANT_STATUS = "homeassistant/status"
COMMANDS = {  # The topic's last level: the kind of entity that sends the command, and its name.
    "enroll": ("text", "Enroll next speaker as"),
    "finish": ("button", "Finish enrolment"),
    "cancel": ("button", "Cancel enrolment"),
    "confirm": ("text", "Last speaker was"),
    "undo": ("text", "Undo last change to"),
}


@dataclass(frozen=True)
class Device:
    """One service, as Home Assistant sees it. No speaker's name is ever part of a topic."""

    name: str
    expire_s: int  # How long Home Assistant keeps a speaker's name.
    allow_changes: bool

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name):
            raise OptionError(f"--name takes up to 64 letters, digits, - and _, not {self.name!r}")
        if self.expire_s < 1:
            raise OptionError(f"--expire must be at least 1 s, not {self.expire_s}")

    def topic(self, leaf: str) -> str:
        return f"voxsieve/{self.name}/{leaf}"

    def configurations(self) -> dict[str, str]:
        """Discovery's payloads by topic. An empty one removes an entity that an earlier run offered."""
        speaker = self._sensor("speaker", "Last speaker", "name") | {
            "expire_after": self.expire_s,
            "force_update": True,  # The same speaker twice is two events.
            "icon": "mdi:account-voice",
        }
        changes = {("sensor", "enrolment"): self._sensor("enrolment", "Enrolment", "message")}
        for command, (kind, name) in COMMANDS.items():
            limits = {"max": MAX_NAME_BYTES} if kind == "text" else {}
            changes[kind, command] = {"name": name, "command_topic": self.topic(command), **limits}
        return {
            f"homeassistant/{kind}/{self.name}/{leaf}/config": (
                json.dumps(entity | self._shared(leaf)) if self.allow_changes or entity is speaker else ""
            )
            for (kind, leaf), entity in ({("sensor", "speaker"): speaker} | changes).items()
        }

    def _sensor(self, leaf: str, name: str, field: str) -> dict[str, Any]:
        return {
            "name": name,
            "state_topic": self.topic(leaf),
            "json_attributes_topic": self.topic(leaf),
            "value_template": f"{{{{ value_json.{field} }}}}",
        }

    def _shared(self, leaf: str) -> dict[str, Any]:
        identifier = f"voxsieve-{self.name}"
        return {
            "unique_id": f"{identifier}-{leaf}",
            "availability_topic": self.topic("availability"),
            "device": {"identifiers": [identifier], "name": self.name, "sw_version": __version__},
            "origin": {"name": "voxsieve", "sw_version": __version__},
        }
