"""Every setting that shapes a template. They travel in the model."""

from dataclasses import dataclass, fields
from typing import Any, Literal

from voxsieve.errors import OptionError

MAX_ORDER = 2048
MAX_DIMENSIONS = 128


def _check(settings: Any, **allowed: tuple[Any, ...] | range) -> None:
    """Each field lies among its choices, or between its two numbers."""
    for field in fields(settings):
        value, rule = getattr(settings, field.name), allowed[field.name]
        if field.type is float:
            good = isinstance(value, int | float) and rule[0] <= value <= rule[1]
        else:
            good = isinstance(value, int | str) and value in rule
        if not good:
            wanted = " or ".join(map(str, rule))
            if field.type in (int, float):
                wanted = f"from {rule[0]} to {rule[-1]}"
            raise OptionError(f"{field.name} must be {wanted}, not {value!r}")


@dataclass(frozen=True)
class FrontEndSettings:
    window_samples: int = 400
    scale: Literal["mel", "linear"] = "linear"
    filters: int = 40
    low_hz: float = 60.0
    high_hz: float = 7600.0
    cepstra: int = 23  # From c1 on.
    energy: bool = True  # Whether log energy follows the cepstra.
    delta_orders: int = 1
    normalisation: Literal["mean", "variance", "warp"] = "variance"
    floor_db: float = -70.0  # Added to every band, relative to the clip's peak level.
    embedder_bands: int = 0  # Mel bands for the embedder; 0 without one.

    def __post_init__(self) -> None:
        _check(
            self,
            window_samples=range(160, 513, 16),
            scale=("mel", "linear"),
            filters=range(8, 129),
            low_hz=(0, 1000),
            high_hz=(2000, 8000),
            cepstra=range(1, 64),
            energy=(False, True),
            delta_orders=range(3),
            normalisation=("mean", "variance", "warp"),
            floor_db=(-120, -20),
            embedder_bands=range(0, 129, 16),
        )
        if self.dimensions > MAX_DIMENSIONS:
            raise OptionError(f"a frame may have at most {MAX_DIMENSIONS} features, not {self.dimensions}")

    @property
    def dimensions(self) -> int:
        return (self.cepstra + self.energy) * (1 + self.delta_orders)


@dataclass(frozen=True)
class MatchSettings:
    relevance: float = 4.0  # r of MAP adaptation.
    best_gaussians: int = 3  # C: the Gaussians that each frame is scored on.
    reliable_bits: int = 4096  # v: the bits that a template's mask keeps; 0 keeps all.
    prescreen: Literal["two-sided", "printed"] = "two-sided"
    simulated_copies: bool = True  # Whether enrolment adds copies heard through simulated rooms.

    def __post_init__(self) -> None:
        _check(
            self,
            relevance=(0.1, 1000),
            best_gaussians=range(1, 33),
            reliable_bits=range(MAX_ORDER * MAX_DIMENSIONS + 1),
            prescreen=("two-sided", "printed"),
            simulated_copies=(False, True),
        )


@dataclass(frozen=True)
class Preset:
    front: FrontEndSettings
    match: MatchSettings


PRESETS = {
    "default": Preset(FrontEndSettings(), MatchSettings()),
    "two-stage": Preset(
        FrontEndSettings(
            scale="mel", filters=26, cepstra=12, delta_orders=2, normalisation="warp", floor_db=-100.0
        ),
        MatchSettings(
            relevance=16.0, best_gaussians=5, reliable_bits=3096, prescreen="printed", simulated_copies=False
        ),
    ),
    "speed-ups": Preset(
        FrontEndSettings(
            window_samples=320,
            scale="mel",
            filters=24,
            low_hz=300.0,
            high_hz=3300.0,
            cepstra=19,
            energy=False,
            normalisation="mean",
            floor_db=-100.0,
        ),
        MatchSettings(relevance=16.0, best_gaussians=5, simulated_copies=False),
    ),
}
