"""Run scikit-learn's estimators on libaccel's kernels, on the device of your choice."""

from . import _native
from ._adapters.export import export_forest
from ._core import threads as _threads  # noqa: F401 (registers the pool with threadpoolctl)
from ._core.errors import OffloadError
from ._devices import devices
from ._patch.ipython import load_ipython_extension as load_ipython_extension
from ._patch.ipython import unload_ipython_extension as unload_ipython_extension
from ._patch.patching import get_patch_names, patch_sklearn, sklearn_is_patched, unpatch_sklearn
from ._profile import profile
from ._sklearn.config import config_context, get_config, set_config

__version__ = _native.VERSION

__all__ = [
    "OffloadError",
    "config_context",
    "devices",
    "export_forest",
    "get_config",
    "get_patch_names",
    "patch_sklearn",
    "profile",
    "set_config",
    "sklearn_is_patched",
    "unpatch_sklearn",
]
