"""A Wyoming service that stands before speech to text, and adds who spoke."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import urlsplit

from wyoming.asr import Transcript, TranscriptChunk
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.error import Error
from wyoming.event import Event, async_write_event
from wyoming.info import Info, SelectProgram

from voxsieve.errors import OptionError, VoxsieveError
from voxsieve_bridge.home.command_audio import CommandAudio
from voxsieve_bridge.home.events import EventError, read_event
from voxsieve_bridge.home.household import Heard, Household
from voxsieve_bridge.home.tags import tagged

PROGRAM = "voxsieve"  # What Home Assistant calls this service.
MAX_CONNECTIONS = 16
IDLE_S = 120.0  # Without an event either way. Speech to text on a small board can take a minute.
IDENTIFY_S = 2.0  # Past this, as when another process holds the gallery, a transcript gets no name.
_CONNECT_S = 2.0
_LINGER_S = 1.0


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, uri: str) -> "Address":
        with suppress(ValueError):
            parts = urlsplit(uri)
            if parts.scheme == "tcp" and parts.hostname and parts.port is not None:
                return cls(parts.hostname.encode("idna").decode(), parts.port)
        raise OptionError(f"expected an address such as tcp://127.0.0.1:10300, not {uri!r}")

    def __str__(self) -> str:
        return f"tcp://[{self.host}]:{self.port}" if ":" in self.host else f"tcp://{self.host}:{self.port}"


class SpeechToTextError(VoxsieveError):
    """The service behind the proxy is down, or has hung up."""


@dataclass
class Proxy:
    """Gives `serve` to `asyncio.start_server`. Each connection gets one of its own to `asr`."""

    household: Household
    asr: Address
    log: Callable[[str], None]
    tag: bool = False
    refuse_strangers: bool = False

    def __post_init__(self) -> None:
        self._connections = 0
        self._identifier = ThreadPoolExecutor(1)  # A gallery answers one query at a time.

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._connections += 1
        try:
            if self._connections > MAX_CONNECTIONS:
                raise EventError(f"there are {MAX_CONNECTIONS} connections already")
            await self._relay(reader, writer)
        except VoxsieveError as error:
            self.log(str(error))
            writer.transport.set_write_buffer_limits(2**30)  # The error is queued even if nobody reads.
            with suppress(OSError):
                await async_write_event(Error(f"voxsieve: {error}").event(), writer)
        except asyncio.CancelledError:  # The service is stopping.
            writer.transport.abort()
        finally:
            with suppress(asyncio.CancelledError):
                await _hang_up(reader, writer, linger=self._connections <= 2 * MAX_CONNECTIONS)
            self._connections -= 1

    async def _relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            async with asyncio.timeout(_CONNECT_S):
                asr_reader, asr_writer = await asyncio.open_connection(*self.asr)
        except OSError as error:
            raise SpeechToTextError(f"speech to text at {self.asr} is down: {error or 'timed out'}") from None
        try:
            async with asyncio.timeout(IDLE_S) as idle:
                session = _Session(self, idle)
                tasks = [
                    asyncio.create_task(session.requests(reader, asr_writer)),
                    asyncio.create_task(session.answers(asr_reader, writer)),
                ]
                try:
                    await next(asyncio.as_completed(tasks))
                finally:
                    for task in tasks:
                        task.cancel()
                    await asyncio.gather(*tasks, return_exceptions=True)
        except TimeoutError:
            raise EventError(f"nothing has come either way for {IDLE_S:g} s") from None
        finally:
            asr_writer.transport.abort()

    async def identify(self, command: CommandAudio) -> Heard | None:
        """None if that fails in any way: the household's commands must go on working."""
        try:
            audio = command.audio()
            async with asyncio.timeout(IDENTIFY_S):
                return await asyncio.wrap_future(self._identifier.submit(self.household.identify, audio))
        except Exception as error:
            self.log(f"cannot tell who spoke: {str(error) or type(error).__name__}")
            return None


class _Session:
    """The two directions of one connection, and the command whose transcript is due."""

    def __init__(self, proxy: Proxy, idle: asyncio.Timeout) -> None:
        self._proxy, self._idle = proxy, idle
        self._command: CommandAudio | None = None
        self._speaker: asyncio.Task[Heard | None] | None = None  # From the end of the command's audio on.
        self._overlapped = False  # Whether two commands were open at once. Transcripts then have no owner.
        self._answer_due = False

    async def requests(self, reader: asyncio.StreamReader, asr: asyncio.StreamWriter) -> None:
        while event := await self._next(reader):
            if SelectProgram.is_type(event.type) and event.data.get("name") == PROGRAM:
                continue  # That is the first program behind the proxy, and so its default.
            if AudioStart.is_type(event.type) or (
                AudioChunk.is_type(event.type) and (self._command is None or self._speaker)
            ):
                self._overlapped |= self._command is not None
                self._command, self._speaker = CommandAudio(), None
            if self._command and AudioChunk.is_type(event.type):
                self._command.add(event)
            elif AudioStop.is_type(event.type):
                self._identify()  # It starts once the event is on its way.
            self._answer_due |= self._command is not None or event.type in ("describe", "transcribe")
            await _write(event, asr)

    async def answers(self, asr: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        answered = False
        while event := await self._next(asr):
            final = Transcript.is_type(event.type) or Error.is_type(event.type) or Info.is_type(event.type)
            if Transcript.is_type(event.type):
                event = await self._transcript(event)
            elif TranscriptChunk.is_type(event.type):
                if self._proxy.refuse_strangers and not (await self._heard_so_far()):
                    continue
                event = self._with_tag(event, None)
            elif Info.is_type(event.type):
                event = _described(event)
            elif Error.is_type(event.type):
                self._command = self._speaker = None
            if final:
                answered, self._answer_due = True, False
            await _write(event, writer)
        if self._answer_due or not answered:
            raise SpeechToTextError(f"speech to text at {self._proxy.asr} hung up")

    async def _next(self, reader: asyncio.StreamReader) -> Event | None:
        event = await read_event(reader)
        if not self._idle.expired():
            self._idle.reschedule(asyncio.get_running_loop().time() + IDLE_S)
        return event

    def _identify(self) -> None:
        if self._command and not self._speaker:
            self._speaker = asyncio.create_task(self._proxy.identify(self._command))

    async def _heard_so_far(self) -> bool:
        """Whether the audio has ended, and was a member's."""
        heard = await self._speaker if self._speaker and not self._overlapped else None
        return bool(heard and heard.result)

    async def _transcript(self, event: Event) -> Event:
        self._identify()  # A service that finds the end of speech by itself answers before the audio stops.
        speaker, self._command, self._speaker = self._speaker, None, None
        heard = await speaker if speaker and not self._overlapped else None
        if self._proxy.household.announces:
            await asyncio.to_thread(self._proxy.household.announce, heard)
        name = heard.result.name if heard else None
        return (
            Transcript("").event()
            if self._proxy.refuse_strangers and not name
            else self._with_tag(event, name)
        )

    def _with_tag(self, event: Event, name: str | None) -> Event:
        text = event.data.get("text")
        if not (self._proxy.tag and isinstance(text, str)):
            return event
        return Event(event.type, event.data | {"text": tagged(text, name)}, event.payload)


def _described(info: Event) -> Event:
    """The first program behind the proxy, with its languages and abilities, under the proxy's name."""
    programs = info.data.get("asr")
    if not (isinstance(programs, list) and programs and isinstance(programs[0], dict)):
        raise SpeechToTextError("the service that --asr names offers no speech to text")
    own = {"name": PROGRAM, "description": f"{programs[0].get('name')}, with the speaker's name"}
    return Event(info.type, {"asr": [programs[0] | own]})


async def _write(event: Event, writer: asyncio.StreamWriter) -> None:
    """A peer that has hung up is noticed by the reader of its connection, after its last events."""
    try:
        if not writer.is_closing():
            await async_write_event(event, writer)
    except OSError:
        pass
    except (RecursionError, ValueError):
        raise EventError("an event holds text that is not valid") from None


async def _hang_up(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, *, linger: bool) -> None:
    """Closing with audio unread would reset the connection, and the peer could lose the last event."""
    try:
        with suppress(OSError):
            writer.write_eof()
            async with asyncio.timeout(_LINGER_S if linger else 0):
                while await reader.read(2**16):
                    pass
    finally:
        writer.transport.abort()
