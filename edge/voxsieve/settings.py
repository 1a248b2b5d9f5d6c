"""Every setting that shapes a template or a decision. They travel in the model file."""

from collections.abc import Container
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from voxsieve.errors import OptionError

MAX_ORDER = 2048
MAX_DIMENSIONS = 128


def _among(default: Any, choices: Container[Any]) -> Any:
    return field(default=default, metadata={"choices": choices})


def _between(default: float, low: float, high: float) -> Any:
    return field(default=default, metadata={"limits": (low, high)})


class _Checked:
    """Refuses a field that is not among its choices or within its limits."""

    def __post_init__(self: Any) -> None:
        for one in fields(self):
            value = getattr(self, one.name)
            if limits := one.metadata.get("limits"):
                if not (isinstance(value, int | float) and limits[0] <= value <= limits[1]):
                    raise OptionError(f"{one.name} must be from {limits[0]} to {limits[1]}, not {value!r}")
            elif (choices := one.metadata.get("choices")) and not (
                isinstance(value, int | str) and value in choices
            ):
                wanted = (
                    f"from {choices[0]} to {choices[-1]}"
                    if one.type is int
                    else " or ".join(map(str, choices))
                )
                raise OptionError(f"{one.name} must be {wanted}, not {value!r}")


@dataclass(frozen=True)
class VadSettings(_Checked):
    """Levels are relative to the clip's peak or to its noise, so its loudness does not matter."""

    low_hz: float = _between(180.0, 0, 1000)  # The band whose power tells speech from pauses.
    high_hz: float = _between(3400.0, 2000, 8000)
    peak_frames: int = _among(20, range(1, 1001))  # The peak is the level that this many frames reach.
    noise_percentile: int = _among(10, range(51))
    click_db: float = _between(18.0, 0, 120)  # Frames this far above the peak are dropped.
    silence_db: float = _between(-90.0, -200, -1)  # Frames this far below it are digital silence, not noise.
    steady_db: float = _between(5.5, 0, 60)  # A peak this close to the noise is a hum, a hiss or a tone.
    clear_over_noise_db: float = _between(6.0, 0, 60)
    clear_under_peak_db: float = _between(-35.0, -120, 0)
    faint_over_noise_db: float = _between(1.0, 0, 60)
    faint_under_peak_db: float = _between(-45.0, -120, 0)
    reach_frames: int = _among(20, range(1, 1001))  # Faint frames count within this many of a clear one.
    faint_share: float = _between(0.5, 0, 100)  # The most faint frames in `speech_s`, for each clear one.


@dataclass(frozen=True)
class FrontEndSettings(_Checked):
    window_samples: int = _among(400, range(160, 513, 16))
    pre_emphasis: float = _between(0.97, 0, 0.999)
    scale: Literal["mel", "linear"] = _among("linear", ("mel", "linear"))
    filters: int = _among(40, range(8, 129))
    low_hz: float = _between(60.0, 0, 1000)
    high_hz: float = _between(7600.0, 2000, 8000)
    cepstra: int = _among(23, range(1, 64))  # From c1 on.
    energy: bool = _among(True, (False, True))  # Whether log energy follows the cepstra.
    delta_orders: int = _among(1, range(3))
    delta_reach: int = _among(2, range(1, 9))  # Frames on each side.
    normalisation: Literal["mean", "variance", "warp"] = _among("variance", ("mean", "variance", "warp"))
    warp_frames: int = _among(301, range(3, 3002))
    floor_db: float = _between(-70.0, -120, -20)  # Added to every band, relative to the clip's peak level.
    embedder_bands: int = _among(0, range(0, 129, 16))  # Mel bands for the embedder; 0 without one.
    embedder_low_hz: float = _between(40.0, 0, 1000)
    embedder_high_hz: float = _between(7600.0, 2000, 8000)
    embedder_half_hops: int = _among(3, range(2, 9))  # From one row of its input to the next, in 5 ms.
    vad: VadSettings = VadSettings()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dimensions > MAX_DIMENSIONS:
            raise OptionError(f"a frame may have at most {MAX_DIMENSIONS} features, not {self.dimensions}")

    @property
    def dimensions(self) -> int:
        return (self.cepstra + self.energy) * (1 + self.delta_orders)


@dataclass(frozen=True)
class EmbedderSettings(_Checked):
    stride: int = _among(4, (1, 2, 4, 8))  # Rows that go in for each frame that comes out.
    length_step: int = _among(24, range(8, 257, 8))  # Input is padded to a multiple, so that lengths recur.
    most_rows: int = _among(504, range(64, 4097))  # Longer speech goes through in parts, to bound memory.
    pooling_prior: float = _between(0.5, 0, 100)  # This share of the mean count is added to each centre's.
    nearest_cohort: int = _among(16, range(1, 17))  # Voices in the mean cohort score.
    # Frames with less of the talker's speech than this share stay out of the GMM.
    least_talker_share: float = _between(0.3, 0, 1)


@dataclass(frozen=True)
class SimulatedRoom(_Checked):
    decay_s: float = _between(0.4, 0.05, 2)  # RT60.
    direct_db: float = _between(0.0, -30, 30)  # The direct path over the echoes.
    noise_slope: float = _between(1.0, 0, 3)  # 0 is white, 1 is pink.
    snr_db: float = _between(15.0, -10, 100)


@dataclass(frozen=True)
class MatchSettings(_Checked):
    relevance: float = _between(4.0, 0.1, 1000)  # r of MAP adaptation.
    best_gaussians: int = _among(3, range(1, 33))  # C: the Gaussians that each frame is scored on.
    offset_levels: int = _among(23, range(1, 128))  # Of a template's means, each way from 0.
    reliable_bits: int = _among(4096, range(MAX_ORDER * MAX_DIMENSIONS + 1))  # v: a mask's bits; 0 keeps all.
    probe_mask_share: float = _between(0.25, 0, 1)
    code_weight: float = _between(0.35, 0, 100)  # Of the embedding's code beside the bits, in the pre-screen.
    prescreen: Literal["two-sided", "printed"] = _among("two-sided", ("two-sided", "printed"))
    observation_s: int = _among(4, range(1, 61))  # The pieces over which the printed pre-screen takes σ.
    # Whether enrolment adds copies heard through `rooms`, their share of its weight, and their most length.
    simulated_copies: bool = _among(True, (False, True))
    copy_share: float = _between(0.4, 0, 1)
    copy_s: float = _between(30.0, 1, 3600)
    rooms: tuple[SimulatedRoom, ...] = (
        SimulatedRoom(0.15, 15.0, 1.0, 12.0),
        SimulatedRoom(0.4, -3.0, 2.0, 16.0),
        SimulatedRoom(0.6, -5.0, 1.0, 14.0),
    )


@dataclass(frozen=True)
class DecisionSettings(_Checked):
    least_speech_s: float = _between(0.5, 0.1, 10)
    not_speech_cosine: float = _between(0.45, -1, 2)  # An embedding this near to the noises' is no speech.
    # Beside an embedder, the GMM scores this many frames by default, or this share of a long clip's.
    enough_frames: int = _among(96, range(1, 100_001))
    enough_share: float = _between(0.25, 0, 1)
    runners_up: int = _among(4, range(1, 15))  # How many the thresholds look at.
    too_close: float = _between(0.7, 0, 100)  # With less between the best two scores, neither is named.
    too_close_for_members: float = _between(0.2, 0, 100)  # The same, where no stranger is expected.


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
