"""A `Cluster` whose members live in the lead's own process."""

import threading
from collections.abc import Sequence

from .agent import FAREWELL, REPLY_SECONDS, Member, Reply, Request, Site


class InProcess:
    def __init__(self, sites: Sequence[Site]) -> None:
        self._has_news = {site.name: threading.Event() for site in sites}
        self.members = {site.name: Member(site, self._has_news[site.name].set) for site in sites}

    def names(self) -> list[str]:
        return list(self.members)

    def call(self, name: str, request: Request | None) -> Reply:
        member, has_news = self.members[name], self._has_news[name]
        if request is None:
            member.close()
            return FAREWELL
        has_news.clear()
        member.obey(request)
        if not member.should_reply:
            has_news.wait(REPLY_SECONDS)
        return member.reply()

    def reserve(self, name: str, size: int) -> None:
        """There is no scheduler to tell."""
