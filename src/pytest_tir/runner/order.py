"""Which sample starts next. A slow one that starts late leaves the server idle at the end, so slow ones go first."""

from __future__ import annotations

import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from itertools import chain
from statistics import fmean

from pytest_tir.core.result import Result
from pytest_tir.core.sample import Sample


class Queue:
    """The samples of one round. Not thread-safe."""

    def __init__(self, samples: Sequence[Sample], baseline: Iterable[Result] = (), keep_order: bool = False) -> None:
        """`baseline` holds earlier results, of which a sample's last one counts. `keep_order` ignores all times."""
        self._seconds: defaultdict[str, float] = defaultdict(float)
        self._finished: Counter[str] = Counter()
        self._started: Counter[str] = Counter()
        self._baseline_seconds: dict[str, float] = {}
        for result in baseline:
            self._add_to_subset(result)
            if result.seconds is not None:
                self._baseline_seconds[result.name] = result.seconds
        # Each line is in its final order, so only the heads compete: one for each subset, and one for timed samples.
        self._lines: defaultdict[str | None, deque[Sample]] = defaultdict(deque)
        for sample in samples if keep_order else sorted(samples, key=self._expected_seconds, reverse=True):
            self._lines[None if keep_order or sample.name in self._baseline_seconds else sample.task].append(sample)
        self._length = len(samples)
        self._latest: deque[Result] = deque(maxlen=100)

    def __len__(self) -> int:
        return self._length

    def pop(self) -> Sample:
        """Subsets that have no time yet count as the slowest, and take turns."""
        name, line = max(
            self._lines.items(),
            key=lambda item: (self._expected_seconds(item[1][0]), -self._started[item[1][0].task]),
        )
        sample = line.popleft()
        if not line:
            del self._lines[name]
        self._started[sample.task] += 1
        self._length -= 1
        return sample

    def record(self, result: Result) -> None:
        self._latest.append(result)
        self._add_to_subset(result)

    def length_ratio(self) -> float:
        """How long a waiting sample should take, against one of those that finished last. 1 where that is unknown."""
        latest, waiting = (
            [seconds for seconds in map(self._expected_seconds, samples) if 0 < seconds < math.inf]
            for samples in (self._latest, chain.from_iterable(self._lines.values()))
        )
        return fmean(waiting) / fmean(latest) if waiting and latest else 1.0

    def _add_to_subset(self, result: Result) -> None:
        if result.seconds is not None:
            self._seconds[result.task] += result.seconds
            self._finished[result.task] += 1

    def _expected_seconds(self, sample: Sample) -> float:
        if sample.name in self._baseline_seconds:
            return self._baseline_seconds[sample.name]
        finished = self._finished[sample.task]
        return self._seconds[sample.task] / finished if finished else math.inf
