"""An executor's Python process, as an agent's `Host`."""

import os
import re
import resource
import tempfile
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import psutil

from .connections import Credentials, TaskConnections, listen

_USABLE_FRACTION = 0.9
# For cgroups 2 and 1: the file of the memory limit, and the field of memory.stat that counts
# unreclaimable memory.
_CGROUP_FILES = (
    (Path("/sys/fs/cgroup/memory.max"), "anon"),
    (Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"), "total_rss"),
)


def executor_options() -> dict[str, str]:
    """Return the options that the cluster manager gave this task's executor; none in local mode."""
    for parent in psutil.Process().parents():
        with suppress(psutil.Error):
            if "--executor-id" in (words := parent.cmdline()):
                return dict(pairwise(words))
    return {}


class TaskHost:
    def __init__(self, context: Any, threads: int, credentials: Credentials, ports: range) -> None:
        self.address: int = context.partitionId()
        # These are as the driver sees the executors. Behind NAT, the others cannot use them.
        executors = [info.address for info in context.getTaskInfos()]
        self.names = [
            f"executor {executor}" + f", task {task}" * (executors.count(executor) > 1)
            for task, executor in enumerate(executors)
        ]
        self.name = self.names[self.address]
        self.threads: int | None = threads
        folders = os.environ.get("SPARK_LOCAL_DIRS") or tempfile.gettempdir()
        self.scratch = Path(folders.split(",")[0])
        machines = [executor.rpartition(":")[0].strip("[]") for executor in executors]
        self._tasks_on_machine = machines.count(machines[self.address])
        self.loading: Any = None
        """The future of `chunks.load`."""
        self.connections: Any = None
        if len(executors) > 1:
            options = executor_options()
            advertised = options.get("--hostname", machines[self.address]).strip("[]")
            listener = listen(options.get("--bind-address", advertised).strip("[]"), ports)
            self.listener = advertised, listener.getsockname()[1]
            self.connections = TaskConnections(credentials, listener, self.names)

    def free_memory(self) -> int:
        """Use the lowest limit: the machine's, the cgroup's or `spark.executor.pyspark.memory`."""
        free = [psutil.virtual_memory().available // self._tasks_on_machine]
        for limit, field in _CGROUP_FILES:
            with suppress(OSError, ValueError):
                [taken] = re.findall(
                    rf"(?m)^{field} (\d+)", limit.with_name("memory.stat").read_text()
                )
                free.append(int(limit.read_text()) - int(taken))
        if (max_bytes := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            free.append(max_bytes - psutil.Process().memory_info().vms)
        return max(0, int(_USABLE_FRACTION * min(free)))
