"""The templates that were used lately, at each order that queries asked for."""

import mmap
from collections import OrderedDict
from collections.abc import Callable, Sequence

import numpy as np

from voxsieve.arrays import Indices
from voxsieve.model.model import Model
from voxsieve.search.rescoring import Fields
from voxsieve.speakers import template
from voxsieve.speakers.lower_order import Reduction, at_order
from voxsieve.speakers.template import Templates

CACHE_BYTES = 6 << 20
BATCH = 64  # So many can be asked for at once.


class _Table:
    """The templates of one order. They are scored where they lie."""

    def __init__(self, reduction: Reduction, capacity: int) -> None:
        self.reduction, kind = reduction, template.dtype(reduction.model)
        # Unlike a large NumPy array, which asks for huge pages, this takes memory only for the rows in use.
        room = mmap.mmap(-1, capacity * kind.itemsize, access=mmap.ACCESS_COPY)
        self.templates: Templates = np.frombuffer(room, kind)
        self.fields = Fields(self.templates)
        self.entries: OrderedDict[int, tuple[str, int]] = OrderedDict()  # Each slot's name and row.
        self.free = list(range(capacity))[::-1]

    def add(self, slot: int, name: str, record: bytes) -> None:
        """Where no row is free, it takes that which was used longest ago."""
        reduced = self.reduction.template(np.frombuffer(record, template.dtype(self.reduction.full)))
        row = self.free.pop() if self.free else self.entries.popitem(last=False)[1][1]
        self.templates[row : row + 1].view(np.uint8)[:] = reduced.view(np.uint8)
        self.entries[slot] = name, row


class TemplateCache:
    def __init__(self, model: Model, read: Callable[[int], tuple[str, bytes]]) -> None:
        """`read` gives the name and the template's bytes of a filled slot."""
        self._model, self._read = model, read
        self.capacity = max(BATCH, CACHE_BYTES // template.dtype(model).itemsize)  # At each order.
        self._tables: dict[int, _Table] = {}

    def held(self, slots: Sequence[int], order: int) -> tuple[list[str], Fields, Indices]:
        """The names in `slots`, and the rows of their templates at that order, until the next call."""
        if (table := self._tables.get(order)) is None:
            table = self._tables[order] = _Table(at_order(self._model, order), self.capacity)
        entries, names, rows = table.entries, [], []
        for slot in slots:
            if slot in entries:
                entries.move_to_end(slot)
            else:
                table.add(slot, *self._read(slot))
            name, row = entries[slot]
            names.append(name)
            rows.append(row)
        return names, table.fields, np.array(rows, np.intp)

    def __call__(self, slots: Sequence[int], order: int | None = None) -> tuple[list[str], Templates]:
        """The names and a copy of the templates in `slots`."""
        reduced = at_order(self._model, order).model
        names, records = [], bytearray()
        for slot in slots:
            (name,), _, (row,) = self.held([slot], reduced.gmm.order)
            names.append(name)
            records += self._tables[reduced.gmm.order].templates[row : row + 1].tobytes()
        return names, np.frombuffer(records, template.dtype(reduced))

    def drop(self, slots: Sequence[int]) -> None:
        for table in self._tables.values():
            table.free += [table.entries.pop(slot)[1] for slot in slots if slot in table.entries]

    def clear(self) -> None:
        for table in self._tables.values():
            self.drop(list(table.entries))
