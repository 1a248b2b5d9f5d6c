"""The connection to an MQTT broker. It comes back by itself, and never delivers a result late."""

import json
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

from voxsieve import Result
from voxsieve.errors import OptionError
from voxsieve_bridge.home.discovery import COMMANDS, HOME_ASSISTANT_STATUS, Device

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_KEEPALIVE_S = 15
_RECONNECT_S = 1, 5  # The first wait, and the longest.
_RECEIPT_S = 0.25


@dataclass(frozen=True)
class Login:
    host: str
    port: int
    tls: bool
    user: str | None
    password: str | None = field(repr=False)

    @classmethod
    def parse(cls, url: str, password: str | None) -> Self:
        """No message repeats the URL, in which a user may have put the password."""
        with suppress(ValueError):
            parts = urlsplit(url)
            if parts.password is not None:
                raise OptionError(
                    "other users can read a command line, so --mqtt takes no password; "
                    "use --password-file or VOXSIEVE_MQTT_PASSWORD"
                )
            bare = not (parts.path.strip("/") or parts.query or parts.fragment)
            if parts.scheme in _PORTS and parts.hostname and bare:
                if password and not parts.username:
                    raise OptionError("a password needs a user, as in --mqtt mqtt://USER@HOST")
                host, user = parts.hostname.encode("idna").decode(), unquote(parts.username or "") or None
                return cls(host, parts.port or _PORTS[parts.scheme], parts.scheme == "mqtts", user, password)
        raise OptionError("--mqtt takes mqtt://[USER@]HOST[:PORT], or mqtts:// for TLS")


class Broker:
    """Results go out unretained at QoS 0, which neither paho nor a broker keeps for later."""

    def __init__(self, login: Login, device: Device, log: Callable[[str], None]) -> None:
        self.on_command: Callable[[str, bytes], None] = lambda command, payload: None
        self._login, self._device, self._log = login, device, log
        self._available, self._progress, self._state = True, "", ""
        self._one_in_flight = threading.Lock()  # Or the broker's TCP would hold receipts back for 40 ms.
        self._receipt = threading.Event()  # Clear while the broker owes one.
        self._client = client = Client(CallbackAPIVersion.VERSION2)
        client.username_pw_set(login.user, login.password)
        if login.tls:
            client.tls_set()
        client.will_set(device.topic("availability"), "offline", retain=True)
        client.reconnect_delay_set(*_RECONNECT_S)
        client.on_socket_open = _send_at_once
        client.on_connect, client.on_message = self._connected, self._received
        client.on_connect_fail = lambda *_: self._report("cannot be reached; trying again")
        client.on_disconnect = self._disconnected
        client.on_unsubscribe = lambda *_: self._receipt.set()

    def __enter__(self) -> Self:
        self._client.connect_async(self._login.host, self._login.port, _KEEPALIVE_S)
        self._client.loop_start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.set_available(False)
        self._client.on_disconnect = None
        self._client.disconnect()
        self._client.loop_stop()

    def publish_speaker(self, result: Result | None) -> None:
        """Wait until the broker has it, unless the broker is away or still owes the last receipt."""
        with self._one_in_flight:
            if not self._client.is_connected():
                return
            self._client.publish(self._device.topic("speaker"), _speaker_json(result, "failed"))
            if self._receipt.is_set():
                # QoS 0 has no receipt. A broker works in order, so the answer to any later packet is one.
                self._receipt.clear()
                self._client.unsubscribe(self._device.topic("receipt"))
                self._receipt.wait(_RECEIPT_S)

    def publish_progress(self, progress: dict[str, Any]) -> None:
        self._progress = json.dumps(progress)
        self._send("enrolment", self._progress)

    def set_available(self, available: bool) -> None:
        self._available = available
        self._send("availability", "online" if available else "offline", retain=True)

    def _send(self, leaf: str, payload: str, *, retain: bool = False) -> None:
        if payload and self._client.is_connected():
            self._client.publish(self._device.topic(leaf), payload, retain=retain)

    def _connected(self, client: Client, userdata: Any, flags: Any, reason: Any, properties: Any) -> None:
        if reason.is_failure:
            self._report(f"refuses the connection ({reason}); check the user and the password")
            return
        commands = map(self._device.topic, COMMANDS if self._device.allow_changes else ())
        client.subscribe([(topic, 0) for topic in (HOME_ASSISTANT_STATUS, *commands)])
        self._introduce()
        self._send("speaker", _speaker_json(None, "idle"))  # Somebody else may have spoken meanwhile.
        self.set_available(self._available)
        self._receipt.set()
        self._report("is connected")

    def _introduce(self) -> None:
        for topic, payload in self._device.configurations().items():
            self._client.publish(topic, payload, retain=True)
        self._send("enrolment", self._progress)

    def _disconnected(self, *details: Any) -> None:
        if self._state == "is connected":
            self._report("has gone away; trying again")

    def _received(self, client: Client, userdata: Any, message: MQTTMessage) -> None:
        if message.retain:  # An old command, which would otherwise run again at every connection.
            return
        if message.topic == HOME_ASSISTANT_STATUS:
            if message.payload == b"online":
                self._introduce()
        else:
            self.on_command(message.topic.rpartition("/")[2], bytes(message.payload))

    def _report(self, state: str) -> None:
        if state != self._state:
            self._state = state
            self._log(f"the MQTT broker at {self._login.host}:{self._login.port} {state}")


def _send_at_once(client: Client, userdata: Any, connection: Any) -> None:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _speaker_json(result: Result | None, status_without: str) -> str:
    """Only a match carries a name and a confidence."""
    return json.dumps(
        {
            "name": result.name if result else None,
            "status": status_without if result is None else result.status,
            "reason": None if result is None else result.reason,
            "confidence": round(result.candidates[0].confidence, 3) if result else None,
        }
    )
