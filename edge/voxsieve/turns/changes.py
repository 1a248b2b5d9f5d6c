"""Where the voice changes in a track: the cuts that make its steps most likely.

A step's vector is taken for its speaker's own vector plus noise, both Gaussian and alike in all directions.
The log likelihood of a stretch then needs only its sum, and dynamic programming finds the best cuts.
Vectors are scaled so that the noise in the sum of one second has a square of 1.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from voxsieve.arrays import Floats, Indices
from voxsieve.kernels.jit import kernel
from voxsieve.kernels.memory import zeros
from voxsieve.turns.frames import Frames
from voxsieve.turns.track import Track

VOICE = 0.33  # The square of a speaker's own vector, in those units.
_MEMBER = 0.4  # The length of the part of it that a member's enrolment foretells.
_PAUSE_S = 0.27
_LONGEST_STEPS = 64
_NOISE_STEPS = 4
_WINDOW_S = 6.0  # Of a live utterance. What lies further back has been looked at.
# Of a cut; see `stretches`. A command should stay whole, and in a conversation another voice is likelier.
_COMMAND_COSTS, _CONVERSATION_COSTS = (0.25, 0.1), (0.06, -0.03)
_FOLLOWING_S = 0.65  # Speech that a new voice needs, to end a live turn.
_LEAST_S = 0.4  # And that any turn needs.


def whitened(track: Track) -> Track:
    """Scaled by its own noise: how much neighbouring half seconds differ, most of which are of one voice."""
    span = max(1, min(_NOISE_STEPS, len(track) // 2))
    count = len(track) // span
    if count < 2:
        return track
    seconds = track.speech_s[: count * span].reshape(count, span).sum(axis=1)
    means = track.vectors[: count * span].reshape(count, span, -1).sum(axis=1) / seconds[:, None]
    noises = (np.diff(means, axis=0) ** 2).sum(axis=1) / (1 / seconds[1:] + 1 / seconds[:-1])
    return replace(track, vectors=track.vectors / np.sqrt(np.median(noises) + np.float32(1e-9)))


def fits(track: Track, voices: Floats) -> Floats:
    """(steps, voices): how much better each step suits each of these expected vectors than nobody's."""
    return 2 * track.vectors @ voices.T - track.speech_s[:, None] * (voices**2).sum(axis=1)


def first_change(frames: Frames, members: Floats, over: bool, conversation: bool) -> float | None:
    """When the first voice of a live utterance ends, if another follows. It may not be `over` yet.

    `members` are the enrolled embeddings of the voices to expect.
    """
    track = Track.of(frames.between(frames.times[-1] - _WINDOW_S, np.inf))
    if track.speech_s.sum() < 2 * _LEAST_S:
        return None
    track = whitened(track)
    costs = _CONVERSATION_COSTS if conversation else _COMMAND_COSTS
    expected = members * (_MEMBER / np.linalg.norm(members, axis=1, keepdims=True))
    for end in stretches(track, fits(track, expected), costs)[:-1]:
        before_s, after_s = track.speech_s[:end].sum(), track.speech_s[end:].sum()
        if before_s >= _LEAST_S and after_s >= (_LEAST_S if over else _FOLLOWING_S):
            return float(track.times[end - 1, 1] + track.times[end, 0]) / 2
    return None


def stretches(track: Track, fits: Floats, costs: tuple[float, float]) -> Indices:
    """The step at which each stretch of one voice ends. `fits` are those of the voices to expect.

    `costs` are those of a cut in the middle of speech and of one in a pause.
    """
    pauses = np.concatenate([[_PAUSE_S], track.times[1:, 0] - track.times[:-1, 1]])
    cuts = np.interp(pauses, [0, _PAUSE_S], costs)
    starts = _best_stretches(track.vectors, track.speech_s, fits, cuts, VOICE)
    ends, end = [], len(track)
    while end:
        ends.append(end)
        end = starts[end]
    return np.array(ends[::-1], np.intp)


def warm() -> None:
    """Load the kernel now, not in somebody's first sentence."""
    nothing = np.zeros((1, 1), np.float32)
    stretches(Track(nothing, nothing[0], np.zeros((1, 2))), nothing, _COMMAND_COSTS)


@kernel
def _best_stretches(
    vectors: Floats, speech_s: Floats, fits: Floats, costs: NDArray[np.float64], voice: float
) -> Indices:
    """For each step, the start of the best stretch that ends before it."""
    count = len(vectors)
    best = zeros((count + 1,), np.float64)
    starts = zeros((count + 1,), np.intp)
    for end in range(1, count + 1):
        best[end], seconds = -np.inf, 0.0
        summed, fitted = zeros((vectors.shape[1],), np.float32), zeros((fits.shape[1],), np.float32)
        for start in range(end - 1, max(end - _LONGEST_STEPS, 0) - 1, -1):
            seconds += speech_s[start]
            square = fit = np.float32(0)
            for i in range(len(summed)):
                summed[i] += vectors[start, i]
                square += summed[i] * summed[i]
            for k in range(len(fitted)):
                fitted[k] += fits[start, k]
                fit = max(fit, fitted[k])
            spread = 1 + voice * seconds
            total = best[start] - costs[start] + (voice * square + fit) / spread - np.log(spread)
            if total > best[end]:
                best[end], starts[end] = total, start
    return starts
