"""Compares two shares of lost turns, whose losses may come in runs.

The method is that of Rao and Scott, "A simple method for the analysis of clustered binary data"
(1992), with blocks of time as the clusters. SciPy has the parts, but weighs 100 MB.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Literal, NamedTuple

Verdict = Literal["fewer", "more", "the same", "cannot tell"]

_Z = 1.959964  # 95% of a normal distribution lies within this many standard deviations
SIGNIFICANCE = 0.01  # stricter than the usual 5%, since people look again and again
_SMALL_DIFFERENCE, _SMALL_RATIO = 0.005, 1.25
_FEWEST_BLOCKS = 4


class Sample(NamedTuple):
    """The lost turns and all turns, in each block of time."""

    blocks: Sequence[tuple[float, float]]

    @property
    def lost(self) -> float:
        return max(sum(lost for lost, _ in self.blocks), 0)

    @property
    def turns(self) -> float:
        return sum(turns for _, turns in self.blocks)

    @property
    def share(self) -> float:
        return min(self.lost / self.turns, 1) if self.turns else 0

    def design_effect(self, significance: float) -> float:
        """How many turns are worth one independent one, by how much the blocks differ.

        The variance is the jackknife's, which a large block cannot hide in. Few or uneven blocks
        say little of it, so it is widened as Korn and Graubard (1998) do, by Student's t.
        """
        share, turns, count = self.share, self.turns, len(self.blocks)
        if not 0 < share < 1:
            return 1
        shifts = ((lost - share * own) / (turns - own or 1) for lost, own in self.blocks)
        variance = sum(shift**2 for shift in shifts) * (count - 1) / count
        even_blocks = turns**2 / sum(own**2 for _, own in self.blocks)
        z = NormalDist().inv_cdf(1 - significance / 2)
        freedom = max(2 * (even_blocks - 1), 2.5)  # there are two sides
        t_squared = freedom * math.expm1(z**2 * (freedom - 1.5) / (freedom - 1) ** 2)  # nearly
        return max(variance * turns / (share * (1 - share)) * t_squared / z**2, 1)


def compare(before: Sample, after: Sample, significance: float) -> tuple[Verdict, float]:
    """What `after` loses beside `before`, and the p-value of the difference."""
    if not all(each.turns and len(each.blocks) >= _FEWEST_BLOCKS for each in (before, after)):
        return "cannot tell", 1.0
    # A side with few losses says little about their runs, so the larger effect holds for both.
    effect = max(before.design_effect(significance), after.design_effect(significance))
    sizes = [max(round(each.turns / effect), 1) for each in (before, after)]
    one, other = ((round(e.share * n), n) for e, n in zip((before, after), sizes, strict=True))
    chance = p_value(*one, *other)
    (low, lower), (high, higher) = sorted([(before.share, one), (after.share, other)])
    # The upper end of Newcombe's interval for the difference.
    most = high - low + math.hypot(interval(*higher)[1] - high, low - interval(*lower)[0])
    is_small = most < _SMALL_DIFFERENCE
    if chance < significance and not (is_small and high < _SMALL_RATIO * low):
        return "fewer" if after.share < before.share else "more", chance
    return "the same" if is_small else "cannot tell", chance


def interval(lost: int, turns: int) -> tuple[float, float]:
    """Wilson's 95% interval for a share. Unlike the usual one, it holds near 0%."""
    spread = _Z * math.sqrt(lost * (turns - lost) / turns + _Z**2 / 4)
    centre, scale = lost + _Z**2 / 2, turns + _Z**2
    return max((centre - spread) / scale, 0.0), min((centre + spread) / scale, 1.0)


def p_value(lost: int, turns: int, other_lost: int, other_turns: int) -> float:
    """Fisher's exact test: how often chance alone splits the losses at least this unevenly.

    It is twice the smaller tail, which errs on the side of claiming nothing.
    """
    if lost * other_turns < other_lost * turns:
        return p_value(other_lost, other_turns, lost, turns)
    losses, tail = lost + other_lost, 0.0
    all_splits = _log_choose(turns + other_turns, losses)
    for share in range(lost, min(losses, turns) + 1):
        splits = _log_choose(turns, share) + _log_choose(other_turns, losses - share)
        tail += (chance := math.exp(splits - all_splits))
        if chance <= tail * 1e-12:
            break
    return min(2 * tail, 1.0)


def _log_choose(count: int, chosen: int) -> float:
    return math.lgamma(count + 1) - math.lgamma(chosen + 1) - math.lgamma(count - chosen + 1)
