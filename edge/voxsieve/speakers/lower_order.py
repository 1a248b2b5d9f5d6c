"""A lower order on the same gallery: the model's Gaussians, and every template's, merged in groups."""

from dataclasses import dataclass, replace

import numpy as np

from voxsieve.arrays import Floats, Indices, pad_rows, quantise
from voxsieve.model.gmm import Gmm
from voxsieve.model.model import Model
from voxsieve.model.nap import Channels
from voxsieve.model.statistics import Statistics
from voxsieve.speakers import template
from voxsieve.speakers.template import Templates

MIN_ORDER = 16


@dataclass(frozen=True, eq=False)
class Reduction:
    full: Model
    model: Model  # At the lower order.
    groups: Indices  # (full order,) the merged Gaussian that each one joined.

    @classmethod
    def of(cls, full: Model, order: int) -> "Reduction":
        gmm, groups = _merged(full.gmm, order)
        # Moving each member by δ of its own deviations moves the group by the sum of `pull * δ` of its.
        share = full.gmm.weights / gmm.weights[groups]
        pull = share[:, None] * pad_rows(full.gmm.variances**0.5) * gmm.scales[groups]
        directions = full.channels.directions.reshape(-1, *pull.shape).transpose(1, 0, 2)
        merged = _by_group(directions * (pull / np.sqrt(share)[:, None])[:, None], groups, order)
        basis = np.linalg.qr(merged.transpose(0, 2, 1).reshape(order * pull.shape[1], -1))[0].T
        population = _by_group(full.population * pull, groups, order)
        return cls(
            full, replace(full, gmm=gmm, population=population, channels=Channels(*quantise(basis))), groups
        )

    def template(self, templates: Templates) -> Templates:
        """One template at the lower order.

        How a speaker's frames fell among a group's members says more about the words than about the
        voice, so only the moves of the members count.
        """
        voiceprint = template.unpack(self.full, templates[0])
        sums = voiceprint.statistics.sums * pad_rows(self.full.gmm.variances**0.5)
        order = self.model.gmm.order
        counts = _by_group(voiceprint.statistics.counts, self.groups, order)
        statistics = Statistics(counts, _by_group(sums, self.groups, order) * self.model.gmm.scales)
        return template.pack(self.model, replace(voiceprint, statistics=statistics))


def _by_group(values: Floats, groups: Indices, order: int) -> Floats:
    ranked = groups.argsort(kind="stable")
    return np.add.reduceat(values[ranked], groups[ranked].searchsorted(np.arange(order)))


def _merged(gmm: Gmm, order: int) -> tuple[Gmm, Indices]:
    """Merge the two Gaussians that cost the least likelihood, again and again."""
    weights = gmm.weights.astype(np.float64)
    moments = weights[:, None] * np.hstack([gmm.means, gmm.variances + gmm.means.astype(np.float64) ** 2])

    def entropy(weight: np.ndarray, moment: np.ndarray) -> np.ndarray:
        mean, square = np.hsplit(moment / weight[:, None], 2)
        return weight * np.log(np.maximum(square - mean**2, 1e-12)).sum(axis=1)

    own, groups = entropy(weights, moments), np.arange(gmm.order)

    def losses(i: int) -> np.ndarray:
        loss = entropy(weights + weights[i], moments + moments[i]) - own - own[i]
        loss[(groups != np.arange(gmm.order)) | (groups == i)] = np.inf
        return loss

    table = np.array([losses(i) for i in range(gmm.order)])
    for _ in range(gmm.order - order):
        i, j = divmod(int(table.argmin()), gmm.order)
        weights[i], moments[i] = weights[i] + weights[j], moments[i] + moments[j]
        own[i], groups[groups == j] = entropy(weights[[i]], moments[[i]])[0], i
        table[j] = table[:, j] = np.inf
        table[i] = table[:, i] = losses(i)
    kept, groups = np.unique(groups, return_inverse=True)
    means, squares = np.hsplit(moments[kept] / weights[kept, None], 2)
    return Gmm(
        *(a.astype(np.float32) for a in (weights[kept], means, np.maximum(squares - means**2, 1e-12)))
    ), groups
