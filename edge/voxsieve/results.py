"""What queries and enrolments return."""

import math
from dataclasses import InitVar, dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from voxsieve.speakers.learning import Lesson

Status = Literal["match", "unknown", "no_speech", "too_short"]
Reason = Literal["no_match", "too_close", "other_member", "several_voices", "nobody_enrolled"]


@dataclass(frozen=True)
class Candidate:
    """One enrolled speaker, as a query rated them."""

    name: str
    score: float  # Higher is more alike. It does not depend on who else is enrolled.
    confidence: float  # From 0 to 1: the chance that this speaker spoke, and no other member or stranger.


@dataclass(frozen=True)
class Plan:
    """The work that a query did."""

    frames: int  # Frames scored on the GMM.
    order: int  # Gaussians in that GMM.
    shortlist: int  # Speakers rescored.
    embedder_frames: int  # Rows of 15 ms given to the embedder.
    large_model: bool = False  # Whether it was asked.


@dataclass(frozen=True)
class Result:
    """The answer to a query. It is true only on a match."""

    status: Status
    name: str | None = None
    candidates: tuple[Candidate, ...] = ()  # Best first.
    speech_s: float = 0.0  # Speech found in the audio that was analysed.
    plan: Plan | None = None  # None where nothing was scored.
    reason: Reason | None = None  # Why the status is "unknown".
    # These two are no fields, so `==`, `repr` and `asdict` leave them out.
    lesson: InitVar["Lesson | None"] = None  # What `Gallery.confirm` learns from.
    margin: InitVar[float] = -math.inf  # The first candidate's log odds above the query's threshold.

    def __post_init__(self, lesson: "Lesson | None", margin: float) -> None:
        object.__setattr__(self, "lesson", lesson)
        object.__setattr__(self, "margin", margin)

    def margins(self) -> dict[str, float]:
        """How far each candidate is above the query's threshold, in log odds. The best comes first."""
        margin, first = vars(self)["margin"], self.candidates[:1]
        return {one.name: margin + one.score - first[0].score for one in self.candidates}

    def __bool__(self) -> bool:
        return self.status == "match"


@dataclass(frozen=True)
class Enrolment:
    """What an enrolment stored, and what would make it better."""

    name: str
    added_s: float  # Speech in these recordings.
    speech_s: float  # All the speech behind the speaker's template.
    more_would_help: bool
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class SiteReport:
    """What a calibration changed, and the shares that are expected to get a name at the default setting."""

    clips: int
    offset: float  # Log odds added to every threshold.
    strangers_before: float
    strangers_after: float
    members_before: float  # These two hold for speech like that which the model was calibrated on.
    members_after: float
    left_out: tuple[str, ...] = ()  # The clips that sounded like a member.


@dataclass(frozen=True)
class BenchReport:
    """This machine's CPU time for a 4 s query, and its memory."""

    speakers: int
    stages_ms: dict[str, float]
    query_ms: float
    floor_ms: float  # The smallest `budget_ms`.
    peak_memory_mb: float
