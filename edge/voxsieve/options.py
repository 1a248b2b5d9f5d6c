"""The options of a query, checked at the door."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from voxsieve.errors import OptionError

SHORTLIST = 15
STRANGER_RATE = 0.01
LEAST_STRANGER_RATE = 0.001  # A calibration has too few pairs of speakers to measure a lower one.


@dataclass(frozen=True)
class QueryOptions:
    top: int = 5
    shortlist: int | None = None
    decimate: str | None = None
    order: int | None = None
    budget_ms: float | None = None
    budget_gaussian_frames: int | None = None
    stranger_rate: float = STRANGER_RATE
    members_only: bool = False
    large_model: bool = True

    @classmethod
    def of(cls, options: dict[str, Any]) -> "QueryOptions":
        """From a caller's keywords."""
        if unknown := options.keys() - cls.__dataclass_fields__.keys():
            raise OptionError(
                f"there is no option {min(unknown)!r}; there are {', '.join(cls.__dataclass_fields__)}"
            )
        return cls(**options)

    def __post_init__(self) -> None:
        for name in ("top", "shortlist", "order", "budget_gaussian_frames"):
            value = getattr(self, name)
            if (value is not None or name == "top") and not (
                isinstance(value, int | Integral) and int(value) > 0
            ):
                raise OptionError(f"{name} must be a whole number from 1, not {value!r}")
        if self.decimate is not None and not isinstance(self.decimate, str):
            raise OptionError(f'decimate must be text such as "fixed:4", not {self.decimate!r}')
        if self.members_only not in (False, True):
            raise OptionError(f"members_only must be True or False, not {self.members_only!r}")
        if self.large_model not in (False, True):
            raise OptionError("a query's large_model must be True or False; give the file to Gallery")
        budget, rate = self.budget_ms, self.stranger_rate
        if budget is not None and not (isinstance(budget, float | Real) and budget > 0):
            raise OptionError(f"budget_ms must be a number above 0, not {budget!r}")
        if budget is not None and self.budget_gaussian_frames is not None:
            raise OptionError("give budget_ms or budget_gaussian_frames, not both")
        if not (isinstance(rate, float | Real) and LEAST_STRANGER_RATE <= rate <= 0.5):
            raise OptionError(
                f"stranger_rate is a share from {LEAST_STRANGER_RATE} to 0.5 (0.01 is 1%), not {rate!r}"
            )
