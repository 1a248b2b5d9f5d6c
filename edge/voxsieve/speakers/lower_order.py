"""A lower order on the same gallery: the model's Gaussians, and every template's, merged in groups."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from voxsieve.arrays import Floats, Indices, pad_rows, quantise
from voxsieve.errors import OptionError
from voxsieve.model.gmm import Gmm
from voxsieve.model.model import Model
from voxsieve.model.nap import NapBasis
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
        # When a member's mean moves by δ of its standard deviations, its group's mean moves by `pull * δ`
        # of the group's.
        share = full.gmm.weights / gmm.weights[groups]
        pull = share[:, None] * pad_rows(full.gmm.variances**0.5) * gmm.inverse_std[groups]
        directions = full.nap.directions.reshape(-1, *pull.shape).transpose(1, 0, 2)
        merged = _by_group(directions * (pull / np.sqrt(share)[:, None])[:, None], groups, order)
        basis = np.linalg.qr(merged.transpose(0, 2, 1).reshape(order * pull.shape[1], -1))[0].T
        population = _by_group(full.population * pull, groups, order)
        return cls(
            full, replace(full, gmm=gmm, population=population, nap=NapBasis(*quantise(basis))), groups
        )

    def template(self, templates: Templates) -> Templates:
        """One template at the lower order.

        Each frame counts by its distance from its own Gaussian's mean, not from the group's: which member
        a frame fell to says more about the words than about the voice.
        """
        if self.model is self.full:
            return templates
        voiceprint = template.unpack(self.full, templates[0])
        sums = voiceprint.statistics.sums * pad_rows(self.full.gmm.variances**0.5)
        order = self.model.gmm.order
        counts = _by_group(voiceprint.statistics.counts, self.groups, order)
        statistics = Statistics(counts, _by_group(sums, self.groups, order) * self.model.gmm.inverse_std)
        return template.pack(self.model, replace(voiceprint, statistics=statistics))


@lru_cache(32)
def at_order(model: Model, order: int | None) -> Reduction:
    """The model merged to `order` Gaussians, or as it is for None and for its own order."""
    full = model.gmm.order
    if order is None or order == full:
        return Reduction(model, model, np.arange(full))
    if not MIN_ORDER <= order < full:
        raise OptionError(f"order must be from {min(MIN_ORDER, full)} to the model's {full}, not {order}")
    return Reduction.of(model, order)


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
