"""The lead's `Team` and `Source`, when it is one of the tasks and the rows are already spilled."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..common.agent import Job, Work
from ..common.dataset import Loaded
from ..common.encoding import Encoding
from ..common.errors import SetbackError
from ..common.in_process import InProcess
from ..common.spill import Spill, tell_rows
from ..common.worker_info import Survey
from ..common.worker_pool import Team, Worker
from . import chunks
from .host import TaskSite
from .transport import News, Post


class Holding(NamedTuple):
    """What a task has, once its rows are in."""

    survey: Survey
    pieces: dict[chunks.Place, Loaded]


class StageLostError(Exception):
    """Carries a setback past the lead's own retries, since only a new stage can mend it."""


class TaskTeam(Team):
    """Each follower has a stand-in among the lead's members, which passes on its news."""

    def __init__(
        self, post: Post, site: TaskSite, holdings: list[Holding], device_failures: dict[str, str]
    ) -> None:
        stand_ins = [TaskSite(post, post.names[task], None) for task in post.followers]
        cluster = InProcess([site, *stand_ins])
        super().__init__(cluster, post.timeout)
        self.own_member = cluster.members[site.name]
        self._post, self._device_failures = post, device_failures
        self._surveys = [holding.survey for holding in holdings]
        self._places = [
            {piece.spill.path: place for place, piece in holding.pieces.items() if piece.spill}
            for holding in holdings
        ]

    def take_survey(self) -> None:
        """A follower has taken no memory since it was surveyed."""
        for task, (name, survey) in enumerate(zip(self._post.names, self._surveys, strict=True)):
            free = (
                self.own_member.site.free_memory()
                if task == self._post.task
                else survey.free_memory
            )
            self.workers[name].survey = survey._replace(free_memory=free)
            self.workers[name].device_failure = self._device_failures.get(name)

    def run(
        self, works: Mapping[Worker, Work], listen: Callable[[Worker, Any], None] | None = None
    ) -> dict[Worker, Any]:
        post = self._post
        tasks = {worker: post.names.index(worker.name) for worker in works}
        orders = {task: works[worker] for worker, task in tasks.items() if task != post.task}
        relays = {w: partial(_relay, post=post, task=t) for w, t in tasks.items() if t in orders}
        try:
            self._give(orders)
            return super().run({**works, **relays}, listen)
        except SetbackError as setback:
            raise StageLostError from setback

    def _give(self, orders: dict[int, Any]) -> None:
        if any(getattr(work, "func", None) is not tell_rows for work in orders.values()):
            self._post.give_orders(orders)
            return
        for task, work in orders.items():
            self._post.give_numbers(task, _row_order(work.keywords["wanted"], self._places[task]))


def _row_order(wanted: dict[int, tuple[Spill, Any]], places: dict[str, chunks.Place]) -> list[News]:
    return [
        (
            number,
            np.array(places[spill.path], np.int32),
            rows.astype(np.int32),
            *(() if spill.codes is None else (spill.codes,)),
        )
        for number, (spill, rows) in wanted.items()
    ]


def row_work(order: list[News], spills: dict[chunks.Place, Spill]) -> Work:
    """What a follower makes of a `_row_order`."""
    wanted = {
        number: (spills[tuple(place)]._replace(codes=codes[0] if codes else None), rows)
        for number, place, rows, *codes in order
    }
    return partial(tell_rows, wanted=wanted)


def _relay(job: Job, post: Post, task: int) -> tuple[None, None]:
    """It returns as a gang's job does. A follower's own outcome goes straight to the driver."""
    for news in post.news_from(task, job.member.site.free_memory(), job.check):
        job.tell(news)
    return None, None


class PieceSource:
    """Each piece is a partition."""

    validation = 0
    shape: tuple[int, int] | None = None

    def __init__(self, names: list[str], holdings: list[Holding]) -> None:
        found = {
            place: (name, piece)
            for name, holding in zip(names, holdings, strict=True)
            for place, piece in holding.pieces.items()
        }
        self._pieces = dict(enumerate(found[place] for place in sorted(found)))
        self.training = len(found)
        self.rows = sum(piece.spill.shape[0] for _, piece in found.values() if piece.spill)
        # The dataset is to have the only hold on the labels.
        for holding in holdings:
            holding.pieces.clear()

    def load(
        self,
        team: Team,
        encoding: Encoding,
        wanted: list[int],
        held: dict[Worker, int],
        take: Callable[[Worker, int, Loaded], None],
    ) -> None:
        for number in wanted:
            name, piece = self._pieces.pop(number)
            take(team.workers[name], number, piece)

    def targets(self, parts: list[Loaded], *, validation: bool) -> tuple[Any, Any]:
        if validation:
            return None, None
        return chunks.joined([p.y for p in parts]), chunks.joined([p.weights for p in parts])

    def join(self, specimens: list[Any]) -> Any:
        if isinstance(specimens[0], pd.DataFrame):
            return pd.concat(specimens, ignore_index=True)
        return np.concatenate(specimens)
