"""An executor's Python process, as a member's `Site`."""

import os
import re
import resource
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..common.agent import Job
from .transport import Post

_USABLE_SHARE = 0.9
# A container's limit, and the name of what counts against it for good, in cgroups 2 and 1.
_CONTAINERS = (
    (Path("/sys/fs/cgroup/memory.max"), "anon"),
    (Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"), "total_rss"),
)


class _Link(NamedTuple):
    post: Post
    job: Job
    tasks: list[int]
    """By rank."""

    def swap(self, rank: int, outgoing: memoryview, incoming: memoryview) -> None:
        self.job.beat()
        self.post.swap_sums(self.tasks[rank], outgoing, incoming, self.job)

    def close(self) -> None:
        """The connections last as long as the post."""


class TaskSite:
    def __init__(self, post: Post, name: str, threads: int | None) -> None:
        self.name, self.threads, self._post = name, threads, post
        folders = os.environ.get("SPARK_LOCAL_DIRS") or tempfile.gettempdir()
        self.scratch = Path(folders.split(",")[0])

    def link(self, job: Job, session: str, names: list[str], rank: int) -> _Link:
        return _Link(self._post, job, [self._post.names.index(name) for name in names])

    def free_memory(self) -> int:
        """The least that the host, the container and `spark.executor.pyspark.memory` leave."""
        free = [1024 * _figure(Path("/proc/meminfo"), "MemAvailable:") // self._post.tasks_on_host]
        for limit, taken in _CONTAINERS:
            with suppress(OSError, ValueError):
                free.append(int(limit.read_text()) - _figure(limit.with_name("memory.stat"), taken))
        if (max_bytes := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            free.append(max_bytes - 1024 * _figure(Path("/proc/self/status"), "VmSize:"))
        return max(0, int(_USABLE_SHARE * min(free)))


def _figure(path: Path, name: str) -> int:
    if not (found := re.search(rf"^{name}\s+(\d+)", path.read_text(), re.MULTILINE)):
        raise ValueError(f"{path} has no {name}")
    return int(found[1])
