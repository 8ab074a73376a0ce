"""What a user may ask of a fit on a cluster, besides the estimator's parameters."""

import os
from typing import Any, NamedTuple


class Options(NamedTuple):
    checkpoint: str | os.PathLike[str] | None = None
    shows_bar: bool = False
    has_validation: bool = False

    def refuse_those_of_boosting(self, estimator: Any) -> None:
        if self.checkpoint is not None or self.has_validation:
            given = "validation rows" if self.has_validation else "checkpoint"
            name = type(estimator).__name__
            raise ValueError(f"{name} takes no {given}: only histogram boosting does")
