"""`enroll --mic`: recording until there is enough speech."""

from voxsieve.audio.samples import Audio
from voxsieve.commands.console import note, progress_line
from voxsieve.gallery.enrolment_checks import ENOUGH_SPEECH_S
from voxsieve.gallery.gallery import Gallery
from voxsieve.live.recorder import Recorder
from voxsieve.microphone import Microphone

_PROGRESS_S = 0.25


def record_enrolment(gallery: Gallery, device: str | None, channel: int | None = None) -> Audio:
    """Record until there is enough speech or the speaker stops, with progress on standard error."""
    gallery.warm()
    with Microphone(device, channel=channel) as microphone, progress_line() as progress:
        recorder = Recorder(gallery, microphone.rate, microphone.channels, channel)
        note(f"recording from {microphone.name}: talk or read aloud until this stops; Ctrl-C gives up")
        while not recorder.done:
            recorder.feed(microphone.read(round(_PROGRESS_S * microphone.rate)))
            progress.set_description_str(
                f"{min(recorder.speech_s, ENOUGH_SPEECH_S):.0f} of {ENOUGH_SPEECH_S:.0f} s of speech"
            )
    return recorder.audio()
