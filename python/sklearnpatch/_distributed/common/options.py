"""The options of a distributed fit, apart from the estimator's parameters."""

import os
from typing import Any, NamedTuple


class Options(NamedTuple):
    checkpoint: str | os.PathLike[str] | None = None
    show_bar: bool = False
    has_validation: bool = False
    loading_seconds: float = 0
    """Spent on the rows before the fit began."""

    def refuse_boosting_options(self, estimator: Any) -> None:
        if self.checkpoint is not None or self.has_validation:
            given = "validation rows" if self.has_validation else "checkpoint"
            name = type(estimator).__name__
            raise ValueError(f"{name} takes no {given}: only histogram boosting does")
