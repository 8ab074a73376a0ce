"""An executor's Python process, as an agent's `Host`."""

import os
import re
import resource
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..common.agent import Job
from .transport import Transport

_USABLE_FRACTION = 0.9
# For cgroups 2 and 1: the file of the memory limit, and the field of memory.stat that counts
# unreclaimable memory.
_CGROUP_FILES = (
    (Path("/sys/fs/cgroup/memory.max"), "anon"),
    (Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"), "total_rss"),
)


class _Link(NamedTuple):
    transport: Transport
    job: Job
    tasks: list[int]
    """Each rank's task number."""

    def exchange(self, rank: int, outgoing: memoryview, incoming: memoryview) -> None:
        self.job.note_progress()
        self.transport.exchange_for_allreduce(self.tasks[rank], outgoing, incoming, self.job)

    def close(self) -> None:
        """The transport owns the connections."""


class TaskHost:
    def __init__(self, transport: Transport, task: int, threads: int | None) -> None:
        self.address, self.name = task, transport.names[task]
        self.threads, self._transport = threads, transport
        folders = os.environ.get("SPARK_LOCAL_DIRS") or tempfile.gettempdir()
        self.scratch = Path(folders.split(",")[0])

    def link(self, job: Job, group_id: str, addresses: list[int], rank: int) -> _Link:
        return _Link(self._transport, job, addresses)

    def free_memory(self) -> int:
        """Use the lowest limit: the machine's, the cgroup's or `spark.executor.pyspark.memory`."""
        available = 1024 * _read_field(Path("/proc/meminfo"), "MemAvailable:")
        free = [available // self._transport.tasks_on_machine]
        for limit, taken in _CGROUP_FILES:
            with suppress(OSError, ValueError):
                free.append(
                    int(limit.read_text()) - _read_field(limit.with_name("memory.stat"), taken)
                )
        if (max_bytes := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            free.append(max_bytes - 1024 * _read_field(Path("/proc/self/status"), "VmSize:"))
        return max(0, int(_USABLE_FRACTION * min(free)))


def _read_field(path: Path, name: str) -> int:
    if not (found := re.search(rf"^{name}\s+(\d+)", path.read_text(), re.MULTILINE)):
        raise ValueError(f"{path} has no {name}")
    return int(found[1])
