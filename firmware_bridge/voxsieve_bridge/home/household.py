"""Who spoke, whichever microphone heard it: asked of the gallery, published, and offered for learning."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from voxsieve import Audio, Gallery, Result
from voxsieve.errors import EmptyGalleryError

if TYPE_CHECKING:
    from voxsieve_bridge.home.learner import Learner
    from voxsieve_bridge.home.mqtt import Broker


class Heard(NamedTuple):
    audio: Audio
    result: Result


@dataclass(frozen=True)
class Household:
    gallery: Gallery
    options: dict[str, Any] = field(default_factory=dict)  # For every query.
    broker: "Broker | None" = None
    learner: "Learner | None" = None

    @property
    def announces(self) -> bool:
        return self.broker is not None

    def identify(self, audio: Audio) -> Heard:
        try:
            return Heard(audio, self.gallery.identify(audio, **self.options))
        except EmptyGalleryError:  # The first member may be about to enrol.
            speech_s = self.gallery.speech_seconds(audio)
            unknown = Result("unknown", speech_s=speech_s, reason="nobody_enrolled")
            return Heard(audio, unknown if speech_s else Result("no_speech"))

    def announce(self, heard: Heard | None) -> None:
        """Return once the broker has the result. None, a failure, still takes the last name away."""
        if self.learner:  # First, so that a command in answer to the result finds it.
            self.learner.hear(heard)
        if self.broker:
            self.broker.publish_speaker(heard.result if heard else None)
