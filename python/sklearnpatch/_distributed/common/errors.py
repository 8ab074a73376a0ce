"""What can go wrong on a worker without ending the fit."""


class SetbackError(RuntimeError):
    """The step can be tried again. Users see it only as the cause of giving up."""


class WorkerLostError(SetbackError):
    pass


class WorkerSilentError(WorkerLostError):
    """The cluster may still list it, but to call it again would only waste as much time."""


class LinkError(SetbackError):
    """Two workers cannot reach each other, most often because one has failed."""


class SpillLostError(SetbackError):
    """Its argument is the path of a partition's file, which is gone or cut short."""

    def __str__(self) -> str:
        return f"the spilled partition {self.args[0]} is gone or damaged"


class DeviceError(SetbackError):
    """A worker's device failed, and its target lets the CPU stand in."""


class AbandonedError(Exception):
    """Ends a job that the lead no longer wants."""
