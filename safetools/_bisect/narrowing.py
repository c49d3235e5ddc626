"""Finds a smallest subset that has some effect, by halving."""

from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


def smallest_subset(
    items: Sequence[T], has_effect: Callable[[list[T]], bool], *, most: int, first_cut: int = 0
) -> list[T] | None:
    """At most `most` of `items` that were seen to have the effect, or `None`.

    The shortest prefix with the effect ends in an item that is needed. That item is kept, and the
    search goes on before it until the kept ones suffice, so a pair costs twice one item rather
    than a try of every pair. `first_cut` is the length of a prefix that is likely to be enough.
    """
    essential: list[T] = []
    rest = list(items)
    while rest and len(essential) < most:
        without, with_effect = 0, len(rest)
        while with_effect - without > 1:
            cut = first_cut if without < first_cut < with_effect else (without + with_effect) // 2
            if has_effect(rest[:cut] + essential):
                with_effect = cut
            else:
                without = cut
        is_assumed = with_effect == len(rest) and not essential
        essential.insert(0, rest[with_effect - 1])
        if has_effect(essential):
            return essential
        if is_assumed and not has_effect(rest):
            return None
        rest = rest[: with_effect - 1]
    return None
