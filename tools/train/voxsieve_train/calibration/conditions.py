"""The conditions under which a decision must hold: what happens to the enrolment, and what to the probes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from voxsieve.arrays import Floats
from voxsieve.audio.samples import HOP, RATE
from voxsieve.budget.costs import STEPS
from voxsieve.budget.planner import rungs, with_steps
from voxsieve.frontend.decimation import Decimation
from voxsieve.options import QueryOptions
from voxsieve.search.query import FULL_EFFORT, Effort
from voxsieve.speakers.lower_order import MIN_ORDER
from voxsieve_train.augment import codecs, sounds
from voxsieve_train.augment.augmenter import Augmenter
from voxsieve_train.augment.channel import Channel, Sound

Change = Callable[[Sequence[Floats]], Sequence[Floats]]  # Of one speaker's recordings.
AS_RECORDED = "as recorded"
COMMAND_S = 1.5


@dataclass(frozen=True)
class Stakes:
    """How much a condition's members and strangers count in the fit."""

    importance: float = 1.0  # The weight of naming its members.
    allowance: float = 1.3  # The multiple of the stranger rate that it may admit.
    allowance_alone: float = 1.3  # The same in a gallery of one, where no runner-up shows a shared set-up.


ORDINARY = Stakes()
EVERYDAY = Stakes(8.0, 0.85, 0.85)
_COMMON = Stakes(2.5)
# A poor channel on one side lowers every score. Without more weight, the fit leaves its allowance unused.
_MISMATCHED = Stakes(3.0)
_HARSH = Stakes(1.0, 1.8, 2.3)  # Both sides carry one loud background or one poor channel.


@dataclass(frozen=True)
class Condition:
    name: str
    enrolment: Change
    probes: Change
    effort: Effort = FULL_EFFORT
    mixed: bool = False  # Whether to try one member of this set-up beside others who enrolled elsewhere.
    confirmed: int = 0  # How many times each speaker first learns from half of their probes.
    stakes: Stakes = ORDINARY


def as_is(clips: Sequence[Floats]) -> Sequence[Floats]:
    return clips


def loudest(samples: Floats, seconds: float) -> Floats:
    """The stretch of that length with the most energy."""
    length = int(seconds * RATE)
    energy = np.cumsum(np.square(samples, dtype=np.float64))
    start = HOP * int((energy[length::HOP] - energy[:-length:HOP]).argmax()) if len(samples) > length else 0
    return samples[start : start + length]


def _cut(seconds: float, then: Change = as_is) -> Change:
    return lambda clips: then([loudest(clip, seconds) for clip in clips])


def _joined(clips: Sequence[Floats]) -> Sequence[Floats]:
    return [np.concatenate(clips)]


def conditions(augmenter: Augmenter, order: int, rng: np.random.Generator) -> list[Condition]:
    """Each call draws other set-ups. Conditions that share an enrolment stand together."""

    def through(channel: Channel) -> Change:
        return lambda clips: [channel(clip, rng) for clip in clips]

    def each_through(draw: Callable[[], Channel]) -> Change:
        return lambda clips: [draw()(clip, rng) for clip in clips]

    def each_speaker_through(draw: Callable[[], Channel]) -> Change:
        return lambda clips: through(draw())(clips)

    def behind(samples: Floats) -> Channel:
        return Channel(backgrounds=(Sound(samples, rng.uniform(8, 13)),))

    def voices(count: int, length: int) -> Channel:
        return behind(augmenter.babble(rng, count, length)) if augmenter.voices else Channel()

    def room() -> Channel:
        return Channel(augmenter.room(rng), backgrounds=(Sound(augmenter.noise(rng), rng.uniform(10, 25)),))

    def microphone() -> Channel:
        return Channel(gains=sounds.microphone(rng))

    def codec() -> Channel:
        return Channel(codec=(codecs.mp3, codecs.adpcm, codecs.opus, codecs.suppressed)[rng.integers(4)])

    own_microphone = each_speaker_through(microphone)
    band_pass = through(Channel(gains=sounds.band_pass(rng)))
    lean = rungs(QueryOptions(), order)[-1]
    low_rate, one_room = through(Channel(band_hz=(0, 3850))), through(room())
    shared = {
        "one chime": Channel(chime=augmenter.chime(rng)),
        "one babble": voices(5, 20 * RATE),
        "one television": voices(1, 20 * RATE),
        "one music": behind(augmenter.music(rng)),
        "one telephone": Channel(gains=sounds.microphone(rng), band_hz=(300, 3400), codec=codecs.ulaw),
        "one set-up": replace(augmenter.channel(rng), band_hz=None),
    }
    changes = {name: through(channel) for name, channel in shared.items()}

    def desk_and_room(clips: Sequence[Floats]) -> Sequence[Floats]:
        return [*clips, *one_room(clips[::2])]

    return [
        Condition(AS_RECORDED, as_is, as_is, mixed=True, stakes=EVERYDAY),
        Condition("commands", as_is, _cut(COMMAND_S), mixed=True, stakes=EVERYDAY),
        Condition(
            "commands over a television",
            as_is,
            _cut(COMMAND_S, each_through(lambda: voices(1, 2 * RATE))),
            stakes=_COMMON,
        ),
        Condition("0.8 s", as_is, _cut(0.8)),
        Condition("long", as_is, _joined),
        Condition(
            "one phrase, repeated",
            as_is,
            lambda clips: [np.tile(clip, 5) for clip in clips[:2]],
            stakes=_COMMON,
        ),
        Condition("other rooms", as_is, each_through(room)),
        Condition("other set-ups", as_is, each_through(lambda: augmenter.channel(rng, 4 * RATE))),
        Condition("other codecs", as_is, each_through(codec)),
        Condition("MP3", as_is, through(Channel(codec=codecs.mp3)), stakes=_MISMATCHED),
        Condition("probes at 8 kHz", as_is, low_rate, stakes=_MISMATCHED),
        Condition("every frame", as_is, as_is, Effort(Decimation())),
        Condition("late", as_is, as_is, Effort(Decimation(most=29))),
        Condition("few frames", as_is, as_is, with_steps(lean, 7)),
        Condition("long excerpt", as_is, _joined, Effort(Decimation(step=4), audio_s=4.5)),
        Condition("excerpt", as_is, as_is, with_steps(lean, 2 * STEPS[0])),
        Condition("short excerpt", as_is, as_is, with_steps(lean, STEPS[0])),  # What the least budget buys.
        Condition("lowest order", as_is, as_is, Effort(order=min(order, MIN_ORDER))),
        Condition("confirmed", as_is, as_is, mixed=True, confirmed=1),
        Condition("confirmed in other rooms", as_is, each_through(room), confirmed=1),
        Condition(
            "commands confirmed in one room", as_is, _cut(COMMAND_S, one_room), mixed=True, confirmed=1
        ),
        Condition("often confirmed in one room", as_is, one_room, mixed=True, confirmed=5),
        Condition("enrolled at 8 kHz", low_rate, as_is, stakes=_MISMATCHED),
        Condition("all at 8 kHz", low_rate, low_rate, mixed=True, stakes=_HARSH),
        Condition("one room", one_room, one_room, mixed=True, stakes=replace(EVERYDAY, importance=1.0)),
        Condition("commands in one room", one_room, _cut(COMMAND_S, one_room), mixed=True),
        *(Condition(name, change, change, mixed=True, stakes=_HARSH) for name, change in changes.items()),
        Condition("one band-pass", band_pass, band_pass, mixed=True, stakes=_HARSH),
        Condition("other microphones", own_microphone, each_through(microphone)),
        Condition("other microphones and rooms", own_microphone, each_through(room)),
        Condition("desk and room", desk_and_room, one_room, mixed=True),
        Condition("short enrolment", lambda clips: [np.concatenate(clips)[: 5 * RATE]], as_is),
    ]
