"""Saves the finished rounds of a boosting fit in a file, from which a later fit can resume.

docs/clusters.md describes the format.
"""

import json
import numbers
import os
import re
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from sklearnpatch._adapters.hist_boosting.planning import Plan
from sklearnpatch._sklearn import hist_fit as sk_hist_fit
from sklearnpatch._sklearn import hist_model as sk_hist_model
from sklearnpatch._sklearn.hist_model import TREE_PARTS

_FORMAT = "sklearnpatch checkpoint"
_VERSION = 1
_SCORES = ("train_score_", "validation_score_")
# Saves are spaced so that they take at most this fraction of the time.
_MAX_WRITING_FRACTION = 0.05


class _RoundEnd(NamedTuple):
    """The state at the end of a round. The model may have gone further when it is saved."""

    stages: int
    scores: tuple[int, ...]
    generator: Any
    has_stopped: bool


class Checkpoint:
    def __init__(self, path: str | os.PathLike[str], booster: Any) -> None:
        """Raise, before any row is read, if the file is unwritable or is from another fit."""
        self._path = Path(path)
        self._booster = booster
        self._header = {"format": _FORMAT, "version": _VERSION, "parameters": _parameters(booster)}
        self._round_end: _RoundEnd | None = None
        self._next_save = 0.0
        self._saved_header, self._arrays = self._read() if self._path.exists() else ({}, {})
        saved, current = self._saved_header.get("parameters", {}), _parameters(booster)
        # Another release of scikit-learn may have more parameters, or fewer.
        if changed := [n for n in current if n in saved and saved[n] != current[n]]:
            listed = ", ".join(f"{n} was {saved[n]!r} and is {current[n]!r}" for n in changed)
            raise self._refusal(f"was made with other parameters: {listed}")
        try:
            tempfile.TemporaryFile(dir=self._path.parent).close()
        except OSError as error:
            raise OSError(
                error.errno, f"cannot write a checkpoint: {error.strerror}", str(path)
            ) from None

    def resolve_seed(self, drawn: Any) -> Any:
        """Return the seed to use. An unseeded fit takes the file's; any other must match it."""
        stored = self._saved_header.get("seed", drawn)
        if stored != drawn and self._booster.random_state is not None:
            raise self._refusal("was made with other parameters: random_state gave another seed")
        return drawn if stored == drawn else sk_hist_fit.replace_seed(self._booster, stored)

    def attach(self, booster: Any, plan: Plan, digest: str) -> tuple[bool, bool]:
        """Load the file's rounds into the fit. Return (has begun, has stopped early)."""
        self._rounds, self._earlier = plan.rounds, len(plan.earlier)
        self._header |= {"data": digest, "seed": int(plan.problem.seed)}
        if not self._saved_header:
            return False, False
        if self._saved_header["data"] != digest:
            raise self._refusal("was made from other data")
        parts = (
            np.split(self._arrays[name], np.cumsum(self._arrays[f"{name}_counts"]))[:-1]
            for name in TREE_PARTS
        )
        trees = [
            sk_hist_model.hist_predictor(*map(np.copy, tree)) for tree in zip(*parts, strict=True)
        ]
        width = booster.n_trees_per_iteration_
        plan.rounds.stages.extend(trees[i : i + width] for i in range(0, len(trees), width))
        for name in _SCORES:
            setattr(booster, name, self._arrays[name].tolist())
        sk_hist_fit.feature_generator(booster).bit_generator.state = self._saved_header["generator"]
        return True, self._saved_header["has_stopped"]

    def note_round(self, *, has_stopped: bool) -> None:
        """Record that a round has ended, and save if it is time to."""
        booster = self._booster
        self._round_end = _RoundEnd(
            len(self._rounds.stages),
            tuple(len(getattr(booster, name)) for name in _SCORES),
            sk_hist_fit.feature_generator(booster).bit_generator.state,
            has_stopped,
        )
        started = time.monotonic()
        if started >= self._next_save and self._round_end.stages > self._earlier:
            self.save()
            self._next_save = started + max(1, (time.monotonic() - started) / _MAX_WRITING_FRACTION)

    def save(self) -> None:
        round_end, self._round_end = self._round_end, None
        if round_end is None or round_end.stages == self._earlier:
            return
        header = self._header | {
            "generator": round_end.generator,
            "has_stopped": round_end.has_stopped,
        }
        arrays: dict[str, Any] = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
        trees = [
            tree
            for stage in self._rounds.stages[self._earlier : round_end.stages]
            for tree in stage
        ]
        for name in TREE_PARTS:
            arrays[name] = np.concatenate([getattr(tree, name) for tree in trees])
            arrays[f"{name}_counts"] = np.array([len(getattr(tree, name)) for tree in trees])
        for name, count in zip(_SCORES, round_end.scores, strict=True):
            arrays[name] = np.array(getattr(self._booster, name)[:count], np.float64)
        descriptor, temporary = tempfile.mkstemp(".tmp", f"{self._path.name}.", self._path.parent)
        try:
            with os.fdopen(descriptor, "wb") as file:
                np.savez(file, **arrays)
                file.flush()
                os.fsync(descriptor)
            Path(temporary).replace(self._path)
        finally:
            Path(temporary).unlink(missing_ok=True)

    def _read(self) -> tuple[dict[str, Any], dict[str, Any]]:
        names = [*TREE_PARTS, *(f"{name}_counts" for name in TREE_PARTS), *_SCORES]
        with self._path.open("rb") as file:
            try:
                with np.lib.npyio.NpzFile(file) as archive:
                    header = json.loads(archive["header"].tobytes())
                    if header["format"] == _FORMAT and header["version"] == _VERSION:
                        return header, {name: archive[name] for name in names}
            except (
                zipfile.BadZipFile,
                OSError,
                EOFError,
                KeyError,
                TypeError,
                ValueError,
                RuntimeError,
            ) as error:
                raise self._refusal(f"is damaged, or is some other file ({error})") from None
        raise self._refusal(f"has version {header['version']}, and this release reads {_VERSION}")

    def _refusal(self, cause: str) -> ValueError:
        return ValueError(f"the checkpoint {self._path} {cause}. Give another path, or remove it")


def _parameters(booster: Any) -> dict[str, Any]:
    given = booster.get_params(deep=False)
    del given["verbose"]
    kind = "classifier" if hasattr(booster, "class_weight") else "regressor"
    return {"estimator": kind} | {name: _json_value(value) for name, value in given.items()}


def _json_value(value: Any) -> Any:
    """Return the value as JSON would give it back.

    A function becomes its name and a checksum of its code, and any other object its `repr`.
    """
    if isinstance(value, np.generic | np.ndarray):
        return _json_value(value.tolist())
    if value is None or isinstance(value, str | numbers.Real):
        return value
    if isinstance(value, dict):
        return {str(key): _json_value(item) for key, item in value.items()}
    if isinstance(value, Iterable):
        items = list(map(_json_value, value))
        return sorted(items) if isinstance(value, set | frozenset) else items
    if isinstance(value, FunctionType):
        code = value.__code__
        constants = [c for c in code.co_consts if not isinstance(c, CodeType | frozenset)]
        steps = repr((code.co_code, code.co_names, constants))
        return f"{value.__qualname__} {zlib.crc32(steps.encode()):08x}"
    return re.sub(r" at 0x\w+", "", repr(value))
