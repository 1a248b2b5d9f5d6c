"""The templates that were used lately, at each order that queries asked for."""

from collections import OrderedDict
from collections.abc import Callable, Sequence

import numpy as np

from voxsieve.model.model import Model
from voxsieve.speakers import template
from voxsieve.speakers.lower_order import at_order
from voxsieve.speakers.template import Templates

CACHE_BYTES = 6 << 20


class TemplateCache:
    def __init__(self, model: Model, read: Callable[[int], tuple[str, bytes]]) -> None:
        """`read` gives the name and the template's bytes of a filled slot."""
        self._model, self._read = model, read
        self.capacity = max(64, CACHE_BYTES // template.dtype(model).itemsize)  # At each order.
        self._orders: dict[int, OrderedDict[int, tuple[str, bytes]]] = {}

    def __call__(self, slots: Sequence[int], order: int | None = None) -> tuple[list[str], Templates]:
        """The names and templates in `slots`, for the model at that order."""
        reduction = at_order(self._model, order)
        cached = self._orders.setdefault(reduction.model.gmm.order, OrderedDict())
        names, records = [], []
        for slot in slots:
            if slot in cached:
                cached.move_to_end(slot)
            else:
                name, record = self._read(slot)
                full = np.frombuffer(record, template.dtype(self._model))
                cached[slot] = name, reduction.template(full).tobytes()
                if len(cached) > self.capacity:
                    cached.popitem(last=False)
            name, record = cached[slot]
            names.append(name)
            records.append(record)
        return names, np.frombuffer(bytearray().join(records), template.dtype(reduction.model))

    def drop(self, slots: Sequence[int]) -> None:
        for cached in self._orders.values():
            for slot in slots:
                cached.pop(slot, None)

    def clear(self) -> None:
        self._orders.clear()
