"""The speakers that a query searches, in the two stages of the search."""

from collections.abc import Callable, Sequence

import numpy as np

from voxsieve.arrays import Floats
from voxsieve.laps import Lap, untimed
from voxsieve.model.model import Model
from voxsieve.search.prescreen import Screen
from voxsieve.search.rescoring import Probe
from voxsieve.search.template_cache import BATCH, TemplateCache
from voxsieve.speakers import bits
from voxsieve.speakers.learning import Speaker

FEWEST_FRAMES = 30  # With fewer frames, a probe's bits add nothing to the embedding's code.


class Index:
    """Speakers in numbered slots."""

    def __init__(
        self,
        model: Model,
        read: Callable[[int], tuple[str, bytes]],
        read_bits: Callable[[int], bytes],
        slot_of: Callable[[str], int],
    ) -> None:
        """`read` gives the name and the template's bytes of a filled slot, and `read_bits` its bits."""
        self.model, self.slot_of = model, slot_of
        self.screen = Screen(bits.Layout.of(model), read_bits, model.match.code_weight)
        self.templates = TemplateCache(model, read)
        self.size = 0
        self.site_offset = 0.0  # Added to every threshold.

    @classmethod
    def of(cls, model: Model, speakers: Sequence[Speaker]) -> "Index":
        """An index that lives in memory alone. Each speaker's slot is their position."""
        index = cls(
            model,
            lambda slot: (speakers[slot].name, speakers[slot].template.tobytes()),
            lambda slot: speakers[slot].bits.tobytes(),
            {speaker.name: slot for slot, speaker in enumerate(speakers)}.__getitem__,
        )
        index.screen.reserve(len(speakers))
        index.update([(slot, speaker.bits.tobytes()) for slot, speaker in enumerate(speakers)])
        return index

    def update(self, changes: Sequence[tuple[int, bytes | None]]) -> None:
        """Give reserved slots new bits, or empty those that have none."""
        slots = [slot for slot, _ in changes]
        filled = {slot: words for slot, words in changes if words is not None}
        self.size += len(filled) - int(self.screen.live[slots].sum())
        self.screen.live[slots] = False
        if filled:
            rows = np.frombuffer(b"".join(filled.values()), np.uint64).reshape(len(filled), -1)
            self.screen.put(np.array(list(filled)), rows)
        self.templates.drop(slots)

    def hold_all(self, order: int | None) -> None:
        """Read every template at that order, if the cache has room for them."""
        if self.size <= self.templates.capacity:
            self.templates.held(self.screen.live.nonzero()[0].tolist(), order or self.model.gmm.order)

    def shortlist(self, probe: Probe, count: int, lap: Lap = untimed) -> list[int]:
        """The first stage: the slots of the `count` speakers whose bits are most like the probe's."""
        if count >= self.size:
            slots = self.screen.live.nonzero()[0]
        elif self.model.embedder and len(probe.alignment.frames) < FEWEST_FRAMES:
            slots = self.screen.nearest_codes(bits.code(self.model, probe.voiceprint.embedding), count)
        else:
            words = probe.bits(self.model)
            lap("bits")
            slots = self.screen.shortlist(words, count)
        lap("pre-screen")
        return slots.tolist()

    def rescore(self, probe: Probe, slots: Sequence[int], lap: Lap = untimed) -> tuple[list[str], Floats]:
        """The second stage: the names in `slots`, and the calibration's features of each."""
        if len(slots) > BATCH:
            parts = [self.rescore(probe, slots[at : at + BATCH], lap) for at in range(0, len(slots), BATCH)]
            return [name for names, _ in parts for name in names], np.concatenate([rows for _, rows in parts])
        names, fields, rows = self.templates.held(slots, probe.model.gmm.order)
        lap("templates")
        features = fields.rescored(probe, rows)
        lap("rescoring")
        return names, features
