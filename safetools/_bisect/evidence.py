"""Weighs trials as evidence, for a fault that shows only sometimes.

The model: a request with the guilty tool fails at one rate, and any other at a lower background
rate. Both are unknown, and there may be no guilty tool. Bayes' rule gives the rest.
"""

import functools
from collections.abc import Collection

_FAULT_RATES = (0.2, 0.3, 0.45, 0.7, 0.9, 0.99)
_BACKGROUNDS = {0.005: 4, 0.02: 4, 0.06: 2, 0.15: 1, 0.3: 0.5}  # with how likely each is thought
_RATES = [
    (rate, background, weight)
    for rate in _FAULT_RATES
    for background, weight in _BACKGROUNDS.items()
    if rate >= 3 * background
]
_TOTAL_WEIGHT = sum(weight for _, _, weight in _RATES)
_COMMON_RATES = (0.05, 0.1, 0.15, 0.2, 0.3, 0.45, 0.7, 0.9, 0.99)  # if no tool is guilty
_PRIOR_OF_NO_TOOL = 0.3

Tally = tuple[int, int]  # failures, and passes


def _chance(rate: float, tally: Tally) -> float:
    """The chance of a tally at this rate, doubled for each trial so that it never underflows."""
    return float((2 * rate) ** tally[0] * (2 - 2 * rate) ** tally[1])


@functools.lru_cache(maxsize=50_000)
def _likelihood(with_tool: Tally, without: Tally) -> float:
    chances = (w * _chance(rate, with_tool) * _chance(other, without) for rate, other, w in _RATES)
    return sum(chances) / _TOTAL_WEIGHT


class Evidence:
    """What the trials so far say of each of `count` tools."""

    def __init__(self, count: int) -> None:
        self._total = [0, 0]
        self._with_tool = [[0, 0] for _ in range(count)]

    def add(self, tools: Collection[int], failed: bool) -> None:
        for tally in (self._total, *(self._with_tool[tool] for tool in tools)):
            tally[not failed] += 1

    def tallies(self, tool: int) -> tuple[Tally, Tally]:
        """The trials with this tool, and those without."""
        failures, passes = self._with_tool[tool]
        return (failures, passes), (self._total[0] - failures, self._total[1] - passes)

    def guilt(self) -> list[float]:
        """The probability of each tool. What is missing from 1 is that of no tool."""
        count, total = len(self._with_tool), (self._total[0], self._total[1])
        prior = (1 - _PRIOR_OF_NO_TOOL) / count
        weights = [prior * _likelihood(*self.tallies(tool)) for tool in range(count)]
        common = sum(_chance(rate, total) for rate in _COMMON_RATES) / len(_COMMON_RATES)
        whole = sum(weights) + _PRIOR_OF_NO_TOOL * common
        return [weight / whole for weight in weights]

    def next_subset(self, guilt: list[float]) -> list[int]:
        """The likeliest culprits, up to a total probability of one half. That tells the most."""
        ranked = sorted(range(len(guilt)), key=guilt.__getitem__, reverse=True)
        left = sum(guilt) / 2
        if guilt[ranked[0]] > left:  # a clear suspect: compare it with all the others
            with_it, without = map(sum, self.tallies(ranked[0]))
            return ranked[:1] if with_it <= without else sorted(ranked[1:])
        subset = []
        for tool in ranked:
            if guilt[tool] < 2 * left:
                subset.append(tool)
                left -= guilt[tool]
        return sorted(subset)

    def odds_of_a_cure(self, tool: int, renamed: Tally) -> float:
        """How much better the background rate explains the renamed tool's trials than its own."""
        with_tool, without = self.tallies(tool)
        cured = _likelihood(with_tool, (without[0] + renamed[0], without[1] + renamed[1]))
        return cured / _likelihood((with_tool[0] + renamed[0], with_tool[1] + renamed[1]), without)
