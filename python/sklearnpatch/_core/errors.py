"""The package's exceptions. The binding looks them up here by name."""


class OffloadError(RuntimeError):
    """The call cannot run on the target that was named, or its device failed."""

    __module__ = "sklearnpatch"


class UnsupportedError(Exception):
    """The kernels cannot do this valid call; the message is the reason to log.

    Users never see it: it becomes a fallback to scikit-learn, or an OffloadError.
    """


class IncompatibleError(Exception):
    """An adapter cannot serve the installed scikit-learn; the message says how that differs."""
