"""A `Cluster` whose agents run in the coordinator's own process."""

import threading
from collections.abc import Sequence

from .agent import FINAL_REPLY, REPLY_SECONDS, Address, Agent, Host, Reply, Request


class InProcess:
    def __init__(self, hosts: Sequence[Host]) -> None:
        self._has_events = {host.address: threading.Event() for host in hosts}
        self.agents = {h.address: Agent(h, self._has_events[h.address].set) for h in hosts}

    def addresses(self) -> list[Address]:
        return list(self.agents)

    def name_of(self, address: Address) -> str:
        return self.agents[address].host.name

    def call(self, address: Address, request: Request | None) -> Reply:
        agent, has_events = self.agents[address], self._has_events[address]
        if request is None:
            agent.close()
            return FINAL_REPLY
        has_events.clear()
        agent.handle(request)
        if not agent.should_reply:
            has_events.wait(REPLY_SECONDS)
        return agent.reply()

    def reserve(self, address: Address, size: int) -> None:
        """There is no scheduler to tell."""
