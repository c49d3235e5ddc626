"""A selection of the counted turns, and the figures that it gives."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Mapping

from safetools._report.counts import LATEST, Timeline, TurnClass
from safetools._report.statistics import Sample, p_value

Weight = Callable[[TurnClass], float]

# A run of losses should seldom be longer than a block, and yet the blocks must not be too few.
_MOST_BLOCKS, _FEWEST_BLOCKS, _TURNS_A_BLOCK = 32, 10, 40
_RARE = 0.0001


class Turns:
    """Some of the counted turns, such as those of one model and one label."""

    def __init__(self, timelines: Mapping[TurnClass, Timeline]) -> None:
        self._timelines = timelines

    def by(self, field: str) -> dict[str, "Turns"]:
        """These turns for each value of a field, the one that began first first."""
        parts: dict[str, dict[TurnClass, Timeline]] = {}
        for kind, timeline in sorted(self._timelines.items(), key=lambda each: each[1].first):
            parts.setdefault(getattr(kind, field), {})[kind] = timeline
        return {key: Turns(part) for key, part in parts.items()}

    def count(self, test: Weight = lambda kind: True) -> int:
        return sum(timeline.count for kind, timeline in self._timelines.items() if test(kind))

    @property
    def requests(self) -> int:
        return self.count(lambda kind: kind.is_first)

    @property
    def lost_at_first(self) -> int:
        return self.count(_is_lost_at_first)

    @property
    def won_back(self) -> int:
        return self.count(lambda kind: kind.is_taken)

    @property
    def retries(self) -> int:
        return self.count(lambda kind: not kind.is_first and kind.outcome != "refused")

    @property
    def still_lost(self) -> int:
        """A retry that failed on the network has no line, so this is found by subtracting."""
        return max(sum(_final_loss(kind) * each.count for kind, each in self._timelines.items()), 0)

    @property
    def retry_tokens(self) -> int:
        return sum(timeline.tokens for timeline in self._timelines.values())

    def losses(self, test: Weight = lambda kind: True) -> Counter[str]:
        """The lost turns that pass a test, by their kind."""
        found = Counter[str]()
        for kind, timeline in self._timelines.items():
            if kind.is_lost and test(kind):
                found[kind.outcome] += timeline.count
        return found

    def first_attempts(self) -> Sample:
        """The first attempts that were lost, among those that called or were lost."""
        return self._sample(_is_lost_at_first)

    def final_losses(self) -> Sample:
        """The same, less those that a retry made up for."""
        return self._sample(_final_loss)

    def _sample(self, lost: Weight) -> Sample:
        def tried_to_call(kind: TurnClass) -> bool:
            return kind.is_first and (kind.is_lost or kind.outcome == "called")

        used = {k: each for k, each in self._timelines.items() if lost(k) or tried_to_call(k)}
        width = max((timeline.width for timeline in used.values()), default=1.0)
        most = min(max(self.count(tried_to_call) // _TURNS_A_BLOCK, _FEWEST_BLOCKS), _MOST_BLOCKS)
        while len(times := {b for each in used.values() for b in each.at_width(width)}) > most:
            width *= 2
        counts = {kind: timeline.at_width(width) for kind, timeline in used.items()}

        def total(weight: Weight, block: int) -> float:
            return sum(weight(kind) * blocks[block] for kind, blocks in counts.items())

        return Sample([(total(lost, block), total(tried_to_call, block)) for block in times])

    def present_label(self) -> str:
        """Of the labels that the latest turns have, the one that began last."""
        times = ((t, kind.label) for kind, each in self._timelines.items() for t in each.latest)
        running = {label for time, label in sorted(times)[-LATEST:] if time > -math.inf}
        return [label for label in self.by("label") if label in running][-1]

    def recent_surge(self) -> tuple[int, int] | None:
        """How many of the latest requests were lost at first, if that is far more than before."""
        firsts = ((kind, each) for kind, each in self._timelines.items() if kind.is_first)
        times = ((time, kind.is_lost) for kind, each in firsts for time in each.latest)
        latest = sorted(times, reverse=True)[: min(LATEST, self.requests // 2)]
        requests, lost, surges = self.requests, self.lost_at_first, []
        for count, recent in enumerate(itertools.accumulate(each for _, each in latest), 1):
            if recent * requests > lost * count:
                chance = p_value(recent, count, lost - recent, requests - count)
                surges.append((chance, int(recent), count))
        return min(surges)[1:] if surges and min(surges)[0] < _RARE else None


def _final_loss(kind: TurnClass) -> int:
    """What a turn adds to the requests that were still lost."""
    return (_is_lost_at_first(kind) or kind.outcome == "refused") - kind.makes_up


def _is_lost_at_first(kind: TurnClass) -> bool:
    return kind.is_first and kind.is_lost
