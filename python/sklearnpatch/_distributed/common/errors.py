"""Failures on a worker that need not end the fit."""


class RetryableError(RuntimeError):
    """The step can be tried again. Users see this only as the cause of giving up."""


class WorkerLostError(RetryableError):
    pass


class WorkerSilentError(WorkerLostError):
    """The worker does not answer. It is not used again, even if the cluster still lists it."""


class LinkError(RetryableError):
    """Two workers cannot reach each other, most often because one has failed."""


class SpillLostError(RetryableError):
    """A spill file is missing or truncated. The argument is its path."""

    def __str__(self) -> str:
        return f"the spilled partition {self.args[0]} is gone or damaged"


class DeviceError(RetryableError):
    """A worker's device failed, and its target allows a fallback to the CPU."""


class JobCancelledError(Exception):
    """Ends a job that the coordinator has cancelled."""


def timeout_message(seconds: float, awaited: str) -> str:
    return f"the fit made no progress for {seconds:g} s, waiting for {awaited}"
