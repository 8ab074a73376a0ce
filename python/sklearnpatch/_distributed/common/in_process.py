"""A `Cluster` whose agents run in the coordinator's own process."""

import threading
from collections.abc import Sequence

from .agent import FINAL_REPLY, REPLY_SECONDS, Agent, Host, Reply, Request


class InProcess:
    def __init__(self, hosts: Sequence[Host]) -> None:
        self._has_events = {host.name: threading.Event() for host in hosts}
        self.agents = {host.name: Agent(host, self._has_events[host.name].set) for host in hosts}

    def names(self) -> list[str]:
        return list(self.agents)

    def call(self, name: str, request: Request | None) -> Reply:
        agent, has_events = self.agents[name], self._has_events[name]
        if request is None:
            agent.close()
            return FINAL_REPLY
        has_events.clear()
        agent.handle(request)
        if not agent.should_reply:
            has_events.wait(REPLY_SECONDS)
        return agent.reply()

    def reserve(self, name: str, size: int) -> None:
        """There is no scheduler to tell."""
