"""The devices that a target can name.

Stored pickles of a `Device` name this module, so it must keep its path.
"""

from dataclasses import dataclass

from . import _native


@dataclass(frozen=True)
class Device:
    filter_string: str
    """The `target_offload` that selects it."""
    name: str
    vendor: str
    driver: str
    memory: int
    """In bytes."""
    fp64: bool
    unusable: str | None = None
    """Why no call can run on it, if none can."""


def devices() -> list[Device]:
    """List the native CPU, then every device that a backend finds. This opens the drivers."""
    return [Device(*fields) for fields in _native.devices()]
