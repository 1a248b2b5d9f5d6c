"""The speakers that a query searches: all their bits, and the templates that were used lately."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from voxsieve.arrays import Words
from voxsieve.errors import OptionError
from voxsieve.model.model import Model
from voxsieve.search.prescreen import Screen
from voxsieve.search.rescoring import Probe
from voxsieve.speakers import bits, template
from voxsieve.speakers.lower_order import MIN_ORDER, Reduction
from voxsieve.speakers.template import Templates

CACHE_BYTES = 6 << 20
_FEWEST_FRAMES = 30  # The bits of fewer add nothing to the embedding's code.


@dataclass(frozen=True, eq=False)
class Speaker:
    name: str
    template: Templates  # An array of one.
    bits: Words


class Roster:
    def __init__(
        self, model: Model, read: Callable[[int], tuple[str, bytes]], read_bits: Callable[[int], bytes]
    ) -> None:
        """`read` gives the name and the template's bytes of a filled slot, and `read_bits` its bits."""
        self.model = model
        self.screen = Screen(bits.Layout.of(model), read_bits)
        self.size = 0
        self.site_offset = 0.0  # Added to every threshold.
        self.capacity = max(64, CACHE_BYTES // template.dtype(model).itemsize)  # Of each order's cache.
        self._read = read
        self._cached: dict[int, OrderedDict[int, tuple[str, bytes]]] = {}
        self._reductions: dict[int, Reduction] = {}

    @classmethod
    def of(cls, model: Model, speakers: Sequence[Speaker]) -> "Roster":
        """A roster that lives in memory alone. Each speaker's slot is their index."""
        roster = cls(
            model,
            lambda slot: (speakers[slot].name, speakers[slot].template.tobytes()),
            lambda slot: speakers[slot].bits.tobytes(),
        )
        roster.screen.reserve(len(speakers))
        roster.update([(slot, speaker.bits.tobytes()) for slot, speaker in enumerate(speakers)])
        return roster

    def update(self, changes: Sequence[tuple[int, bytes | None]]) -> None:
        """Give reserved slots new bits, or empty those that have none."""
        slots = [slot for slot, _ in changes]
        filled = {slot: words for slot, words in changes if words is not None}
        self.size += len(filled) - int(self.screen.live[slots].sum())
        self.screen.live[slots] = False
        if filled:
            rows = np.frombuffer(b"".join(filled.values()), np.uint64).reshape(len(filled), -1)
            self.screen.put(np.array(list(filled)), rows)
        for cached in self._cached.values():
            for slot in slots:
                cached.pop(slot, None)

    def forget(self) -> None:
        """Drop the cached templates."""
        self._cached.clear()

    def at_order(self, order: int | None) -> Model:
        """The model, merged to `order` Gaussians if that is fewer than it has."""
        full = self.model.gmm.order
        if order is None or order == full:
            return self.model
        if order not in self._reductions:
            if not MIN_ORDER <= order < full:
                raise OptionError(
                    f"order must be from {min(MIN_ORDER, full)} to the model's {full}, not {order}"
                )
            self._reductions[order] = Reduction.of(self.model, order)
        return self._reductions[order].model

    def shortlist(self, probe: Probe, count: int) -> list[int]:
        if count >= self.size:
            return self.screen.live.nonzero()[0].tolist()
        if self.model.embedder and len(probe.alignment.frames) < _FEWEST_FRAMES:
            return self.screen.nearest_codes(
                bits.code(self.model, probe.voiceprint.embedding), count
            ).tolist()
        return self.screen.shortlist(self.probe_bits(probe), count).tolist()

    def probe_bits(self, probe: Probe) -> Words:
        """The probe's bits at the full order: where it has fewer Gaussians, each speaks for its group."""
        supervector, counts = probe.supervector, probe.voiceprint.statistics.counts
        if len(counts) != self.model.gmm.order:
            groups = self._reductions[len(counts)].groups
            supervector, counts = supervector[groups], counts[groups]
        return bits.of_probe(self.model, supervector, counts, probe.voiceprint.embedding)

    def templates(self, slots: Sequence[int], order: int | None = None) -> tuple[list[str], Templates]:
        """The names and templates in `slots`, for the model that `at_order` gives."""
        model = self.at_order(order)
        cached = self._cached.setdefault(model.gmm.order, OrderedDict())
        names, records = [], []
        for slot in slots:
            if slot in cached:
                cached.move_to_end(slot)
            else:
                cached[slot] = self._load(slot, model)
                if len(cached) > self.capacity:
                    cached.popitem(last=False)
            name, record = cached[slot]
            names.append(name)
            records.append(record)
        return names, np.frombuffer(bytearray().join(records), template.dtype(model))

    def _load(self, slot: int, model: Model) -> tuple[str, bytes]:
        name, record = self._read(slot)
        if model is not self.model:
            full = np.frombuffer(record, template.dtype(self.model))
            record = self._reductions[model.gmm.order].template(full).tobytes()
        return name, record
