"""The pre-screen: every speaker's bits in memory, and a popcount that picks the shortlist from them."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from voxsieve.arrays import Floats, Indices, Words
from voxsieve.kernels.jit import inline, kernel
from voxsieve.kernels.linalg import nth_smallest
from voxsieve.kernels.memory import empty, zeros
from voxsieve.kernels.simd import popcount
from voxsieve.speakers.bits import Layout

FINALISTS = 2000  # In a larger gallery, the short code picks this many whose bits are then read.
MASKS_UP_TO = 20000  # Past this many slots the masks stay on the disk, which halves the memory.
_REREAD = 3  # A query then reads the masks of this many times its shortlist from the disk.


class Screen:
    """Binary templates in numbered slots, some of which may be empty."""

    def __init__(self, layout: Layout, read: Callable[[int], bytes], code_weight: float) -> None:
        """`read` gives a filled slot's binary template again.

        `code_weight` is that of the code's agreement beside the bits', each from -1 to 1.
        """
        self._layout, self._read, self._code_weight = layout, read, float(code_weight)
        self._slots = 0
        self.live = np.zeros(0, bool)
        self._codes = np.zeros((0, layout.code_words), np.uint64)
        self._bits = np.zeros((0, layout.bit_words), np.uint64)
        self._masks = np.zeros((0, layout.bit_words), np.uint64)

    def reserve(self, slots: int) -> None:
        """Make room for `slots` in all. The arrays grow in place, so memory never holds two copies."""
        if slots > self._slots:
            self._slots = slots
            self.live.resize(slots, refcheck=False)
            self._codes.resize((slots, self._layout.code_words), refcheck=False)
            self._bits.resize((slots, self._layout.bit_words), refcheck=False)
            self._masks.resize((slots if slots <= MASKS_UP_TO else 0, self._layout.bit_words), refcheck=False)

    def put(self, slots: Indices, templates: Words) -> None:
        """Fill reserved slots with (slots, words) binary templates."""
        code, bits, mask = self._parts(templates)
        self.live[slots], self._codes[slots], self._bits[slots] = True, code, bits
        if len(self._masks):
            self._masks[slots] = mask

    def _parts(self, words: Words) -> tuple[Words, Words, Words]:
        start, middle = self._layout.code_words, self._layout.code_words + self._layout.bit_words
        return words[..., :start], words[..., start:middle], words[..., middle:]

    def similarities(self, probe: Words, slots: Indices) -> Floats:
        """Agreements less disagreements under both masks, plus those of the code.

        With an unmasked probe and no code, this falls as the fractional Hamming distance rises.
        """
        return _similarities(
            *self._parts(probe), self._codes, self._bits, self._masks, slots, self._code_weight
        )

    def nearest_codes(self, code: Words, count: int) -> Indices:
        """The slots of the `count` speakers whose codes are nearest."""
        return _nearest_codes(code, self._codes, self.live, count)

    def shortlist(self, probe: Words, count: int) -> Indices:
        """The slots of the `count` most similar speakers, in no order."""
        finalists = max(FINALISTS, 8 * count)
        if self._layout.code_words and self._slots > finalists:
            slots = self.nearest_codes(probe[: self._layout.code_words], finalists)
        else:
            slots = self.live.nonzero()[0]
        if len(slots) <= count:
            return slots
        similarities = self.similarities(probe, slots)
        if not len(self._masks):
            slots = _best(slots, similarities, min(len(slots), _REREAD * count))
            rows = np.frombuffer(b"".join(map(self._read, slots.tolist())), np.uint64).reshape(len(slots), -1)
            codes, bits, masks = (part.copy() for part in self._parts(rows))
            similarities = _similarities(
                *self._parts(probe), codes, bits, masks, np.arange(len(slots)), self._code_weight
            )
        return _best(slots, similarities, count)


@kernel
def _best(slots: Indices, similarities: Floats, count: int) -> Indices:
    """The `count` of `slots` that are the most similar."""
    highest, gaps = similarities[0], empty(similarities.shape, np.float32)
    for i in range(len(slots)):
        highest = similarities[i] if similarities[i] > highest else highest
    for i in range(len(slots)):
        gaps[i] = highest - similarities[i]
    limit, best, found = nth_smallest(gaps, count - 1), empty((count,), np.intp), 0
    for ties in range(2):
        for i in range(len(slots)):
            if found < count and (gaps[i] == limit if ties else gaps[i] < limit):
                best[found] = slots[i]
                found += 1
    return best


@inline
def _distance(code: Words, codes: Words, slot: int | np.uintp) -> int:
    distance = 0
    for word in range(len(code)):
        distance += popcount(code[word] ^ codes[slot, word])
    return distance


@kernel
def _nearest_codes(code: Words, codes: Words, live: NDArray[np.bool_], count: int) -> Indices:
    """The `count` live slots whose codes are nearest, by a histogram of the distances."""
    absent = 64 * len(code) + 1
    distances = empty((len(codes),), np.uint16)
    for slot in range(len(codes)):
        distances[slot] = _distance(code, codes, slot) if live[slot] else absent
    tally = zeros((absent + 1,), np.int32)
    for slot in range(len(codes)):
        tally[distances[slot]] += 1
    limit, ties = 0, count
    while limit < absent - 1 and tally[limit] < ties:
        limit, ties = limit + 1, ties - tally[limit]
    nearest, found = empty((count,), np.intp), 0
    for slot in range(len(codes)):
        if distances[slot] <= limit and (distances[slot] < limit or ties > 0):
            ties -= distances[slot] == limit
            nearest[found] = slot
            found += 1
    return nearest[:found]


@kernel
def _similarities(
    code: Words,
    bits: Words,
    mask: Words,
    all_codes: Words,
    all_bits: Words,
    all_masks: Words,
    slots: Indices,
    code_weight: float,
) -> Floats:
    result = empty((len(slots),), np.float32)
    kept = 0
    for word in range(len(mask)):
        kept += popcount(mask[word])
    for i in range(len(slots)):
        slot, shared, differing = np.uintp(slots[i]), 0, 0
        if len(all_masks):
            for word in range(len(bits)):
                both = mask[word] & all_masks[slot, word]
                shared += popcount(both)
                differing += popcount((bits[word] ^ all_bits[slot, word]) & both)
        else:
            shared = kept
            for word in range(len(bits)):
                differing += popcount((bits[word] ^ all_bits[slot, word]) & mask[word])
        result[i] = (shared - 2 * differing) / max(kept, 1)
        if len(code):
            result[i] += code_weight * (1 - _distance(code, all_codes, slot) / (32 * len(code)))
    return result
