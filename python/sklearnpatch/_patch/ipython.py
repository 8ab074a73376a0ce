"""`%load_ext sklearnpatch` and `%unload_ext sklearnpatch`."""

from .patching import patch_sklearn, unpatch_sklearn


def load_ipython_extension(shell: object) -> None:
    patch_sklearn()


def unload_ipython_extension(shell: object) -> None:
    unpatch_sklearn()
