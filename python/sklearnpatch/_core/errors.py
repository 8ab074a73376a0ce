"""The package's exceptions. The binding looks them up here by name."""


class _MaybeDeviceError(Exception):
    """An error that a device may have caused. Its message is then "{device}: {cause}"."""

    device: str | None = None
    """That device's filter string, such as "opencl:gpu:0"."""
    cause: str = ""


class OffloadError(_MaybeDeviceError, RuntimeError):
    """The call cannot run on the target that was named, or its device failed."""

    __module__ = "sklearnpatch"


class UnsupportedError(_MaybeDeviceError):
    """libaccel cannot do this valid call; the message is the reason to log.

    Users never see it: it becomes a fallback to scikit-learn, or an OffloadError.
    """


class EnvironmentVariableError(ValueError):
    """One of the ACCEL_* variables is malformed."""


class IncompatibleError(Exception):
    """An adapter does not work with the installed scikit-learn; the message says why."""
