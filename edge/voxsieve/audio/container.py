"""Files as FFmpeg sees them: which it may open, and what each says of its own length.

Importing this module loads PyAV.
"""

import io
import os
import re
from contextlib import suppress
from itertools import islice
from typing import BinaryIO

import av
from av.container import InputContainer

from voxsieve.audio.samples import damaged
from voxsieve.errors import AudioError

# Formats whose length is counted by their writer. FFmpeg estimates that of the others from a bit rate.
_COUNTED = "aiff,ape,asf,au,caf,flac,matroska,mov,nistsphere,ogg,tak,tta,w64,wav,wv"
_OTHERS = "aac,ac3,amr,avi,dss,dts,eac3,flv,ircam,loas,mp3,mpc,mpc8,mpeg,mpegts,mxf,oma,qcp,rm,shn,sox,voc"
_OPTIONS = {
    "format_whitelist": f"{_COUNTED},{_OTHERS}",  # No playlist is among them.
    "protocol_whitelist": "none",  # And whatever the format, it opens no other file and no address.
    "max_probe_packets": "1",  # The default spends 2 ms a WAV on looking for Dolby inside its samples.
}
_CONVERT = "convert it first, for example with: ffmpeg -i INPUT OUTPUT.wav"
_LONGEST_OGG_PAGE = 65307
_OGG_HEADER = 27
_FIRST_OGG_PAGE = b"OggS\0\2"
_CONVINCING_PACKETS = 8


def open_container(file: BinaryIO, label: str, offset: int = 0) -> InputContainer:
    """A container with at least one stream of audio. The content decides the format; a name never does."""
    file.seek(0)
    head = file.read(1 << 15)
    if not head:
        raise AudioError(f"{label} is empty")
    file.seek(0)
    try:
        options = _OPTIONS | {"skip_initial_bytes": str(offset)}
        container = av.open(file, "r", container_options=options)
    except av.FFmpegError as error:
        if isinstance(error, av.error.ArgumentError) and head[:200].decode("latin-1").isascii():
            raise AudioError(f"{label} is a playlist or other text, not audio") from error
        if not isinstance(error, av.error.ArgumentError) and _is_recognised(head):
            raise damaged(label) from error
        raise AudioError(f"{label} is not audio in a known format; {_CONVERT}") from error
    if not container.streams.audio:
        container.close()
        raise AudioError(f"{label} has no sound track")
    return container


def stated_seconds(container: InputContainer, stream: av.AudioStream, size: int) -> float | None:
    """The stream's length, if the file of `size` bytes states it. An estimate does not count."""
    seconds = None
    if stream.duration and stream.time_base:
        seconds = float(stream.duration * stream.time_base)
    elif container.duration and len(container.streams) == 1:
        seconds = container.duration / av.time_base
    elif tag := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):  # Matroska's.
        seconds = 3600 * int(tag[1]) + 60 * int(tag[2]) + float(tag[3])
    kind, start_s = (
        container.format.name.split(",")[0],
        float((stream.start_time or 0) * (stream.time_base or 0)),
    )
    if seconds and kind in ("matroska", "ogg") and 0 < start_s < seconds:  # Recorded from a broadcast.
        seconds -= start_s
    if kind == "mp3":  # An estimate fits the file's size, so what exceeds it was stated.
        return (
            seconds if seconds and seconds * (stream.codec_context.bit_rate or 0) / 8 > 1.02 * size else None
        )
    return seconds if kind in _COUNTED.split(",") else None


def ends_inside_a_page(file: BinaryIO) -> bool:
    """Whether an Ogg file was cut. It states no length, and messengers leave out its end flag."""
    file.seek(max(0, file.seek(0, os.SEEK_END) - _LONGEST_OGG_PAGE))
    tail = file.read()
    page = tail[tail.rfind(b"OggS") :]
    count = page[_OGG_HEADER - 1] if len(page) >= _OGG_HEADER else 0
    return len(page) < _OGG_HEADER + count + sum(page[_OGG_HEADER : _OGG_HEADER + count])


def next_link(file: BinaryIO, after: int) -> int | None:
    """Where the next of several joined Ogg files begins. FFmpeg stops at one that differs from the first."""
    while file.seek(after) and len(data := file.read(1 << 16)) > len(_FIRST_OGG_PAGE):
        if (at := data.find(_FIRST_OGG_PAGE)) >= 0:
            return after + at
        after += len(data) - len(_FIRST_OGG_PAGE)
    return None


def is_encoded(head: bytes) -> bool:
    """Whether these first bytes of a stream are of some format, and so no raw samples."""
    # FFmpeg cannot see past a tag with a large picture, and does not know the AIFF that it pipes itself.
    if head.startswith((b"ID3", b"FORM")) or _is_recognised(head):
        return True
    # A broadcast is joined in the middle of a frame. FFmpeg then only guesses, so its guess must decode.
    decoded = 0
    with suppress(AudioError, av.FFmpegError), open_container(io.BytesIO(head), "") as container:
        for packet in islice(container.demux(audio=0), 2 * _CONVINCING_PACKETS):
            with suppress(av.FFmpegError):
                decoded += container.format.name in ("mp3", "aac") and bool(packet.decode())
    return decoded >= _CONVINCING_PACKETS


class _Unfinished(io.BytesIO):
    """Fails where it would end. At a file's end FFmpeg settles for its faintest guess at the format."""

    def read(self, size: int | None = -1) -> bytes:
        if data := super().read(size):
            return data
        raise BlockingIOError


def _is_recognised(head: bytes) -> bool:
    """Whether FFmpeg is sure of the format. With none allowed, it says so before it reads any further."""
    try:
        av.open(_Unfinished(head.ljust(1 << 15, b"\0")), "r", container_options={"format_whitelist": "none"})
    except (av.FFmpegError, BlockingIOError) as error:
        return isinstance(error, av.error.ArgumentError)
    return True
