"""The union of time intervals, so that calls which overlap count only once."""

from bisect import bisect_right
from collections.abc import Iterable


class IntervalUnion:
    def __init__(self, intervals: Iterable[tuple[float, float]]) -> None:
        self._starts: list[float] = []
        self._ends: list[float] = []
        self._lengths_before: list[float] = []
        length = 0.0
        for start, end in sorted(intervals):
            if not self._ends or start > self._ends[-1]:
                self._starts.append(start)
                self._ends.append(start)
                self._lengths_before.append(length)
            length += max(end - self._ends[-1], 0)
            self._ends[-1] = max(self._ends[-1], end)

    def __contains__(self, time: float) -> bool:
        last = bisect_right(self._starts, time) - 1
        return last >= 0 and time <= self._ends[last]

    def length_between(self, start: float, end: float) -> float:
        return self._length_until(end) - self._length_until(start)

    def _length_until(self, time: float) -> float:
        last = bisect_right(self._starts, time) - 1
        if last < 0:
            return 0
        return self._lengths_before[last] + (min(time, self._ends[last]) - self._starts[last])
