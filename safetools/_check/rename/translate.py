"""`Plan`, which translates a call's arguments between original names and wire names."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from safetools._base.errors import TranslationError
from safetools._base.locks import lazy
from safetools._base.names import printable, quoted
from safetools._check.rename.renaming import Aliases, Renaming, aliases_at
from safetools._schema.node import Node, Step
from safetools._schema.patterns import Matcher
from safetools._schema.position import Position, identity, with_values
from safetools._schema.snapshot import MAX_DEPTH, SCALARS


class _Place:
    """A position, with the renames that hold there."""

    def __init__(self, seeds: Iterable[Node], aliases: Aliases) -> None:
        self.position = Position(seeds, with_values)
        self.aliases = aliases_at(self.position, aliases)
        self.originals = {alias: key for key, alias in self.aliases.items()}

    def names(self, key: str, *, to_wire: bool, path: Sequence[Step]) -> tuple[str, str]:
        """A key's original name, and the name that it is translated to."""
        if not to_wire:  # a model that writes the original is understood
            original = self.originals.get(key, key)
            return original, original
        if key in self.aliases:
            return key, self.aliases[key]
        if key in self.originals:
            raise TranslationError(
                f"{dotted([*path, key])} is not declared, and has no wire form: "
                f"that is the wire name of {quoted(self.originals[key])}"
            )
        return key, key

    def free_alias(self, key: str, siblings: Container[str]) -> str:
        """The alias of `key`, or `key` itself if a sibling that stays has that name."""
        alias = other = self.aliases.get(key, key)
        while other != key and other in siblings:  # `rename` can make a chain, or a ring
            if other not in self.aliases:
                return key
            other = self.aliases[other]
        return alias


class Translator:
    """Translates the values of one schema, both ways. Safe across threads."""

    def __init__(self, renaming: Renaming | None = None) -> None:
        self._seeds = [renaming.graph.root] if renaming else []
        self._aliases = renaming.aliases if renaming else {}
        self._affected = renaming.affected if renaming else set()
        self._places: dict[frozenset[Node], _Place] = {}

    @lazy
    def _root(self) -> _Place | None:
        return self._place(self._seeds)

    def value(
        self, value: Any, *, to_wire: bool, lenient: bool = False, matcher: Matcher | None = None
    ) -> Any:
        """A copy of `value` with its keys translated.

        If `lenient`, a key that has no wire form stays as it is, where it would raise.
        """
        return self._copy(value, self._root, to_wire, lenient, [], matcher or Matcher())

    def path(
        self, steps: Sequence[Step], *, to_wire: bool, matcher: Matcher | None = None
    ) -> list[Step]:
        """The place in the translated value that `steps` lead to in the given one."""
        place, matcher = self._root, matcher or Matcher()
        translated, path = list(steps), list[Step]()
        for index, step in enumerate(steps):
            if place is None:
                break
            if isinstance(step, int):
                path.append(step)
                place = self._place(place.position.item(step))
            else:
                original, translated[index] = place.names(step, to_wire=to_wire, path=path)
                path += masked([original], place.position.declared)
                place = self._place(place.position.member(original, matcher))
        return translated

    def _place(self, seeds: list[Node]) -> _Place | None:
        if self._affected.isdisjoint(seeds):
            return None
        key = identity(seeds)
        place = self._places.get(key)
        if place is None:
            if len(self._places) > 2 * len(self._affected) + 16:
                self._places.clear()  # a schema can have far more positions than nodes
            place = self._places[key] = _Place(seeds, self._aliases)
        return place

    def _copy(
        self,
        value: Any,
        place: _Place | None,
        to_wire: bool,
        lenient: bool,
        path: list[Step],
        matcher: Matcher,
    ) -> Any:
        is_object = isinstance(value, Mapping)
        if not is_object and not isinstance(value, (list, tuple)):
            return value
        if len(path) > MAX_DEPTH:
            raise TranslationError(f"the arguments are nested more than {MAX_DEPTH} levels deep")
        copied = {}
        entries: Iterable[tuple[Any, Any]] = value.items() if is_object else enumerate(value)
        for key, member in entries:
            original = name = key
            is_named = place is not None and is_object and isinstance(key, str)
            if place and is_named and lenient:
                name = place.free_alias(key, value)
            elif place and is_named:
                original, name = place.names(key, to_wire=to_wire, path=path)
                if name in copied:
                    raise written_twice([*path, name], place.aliases[name])
            if type(member) not in SCALARS:
                inner = None
                if place and is_named:
                    inner = self._place(place.position.member(original, matcher))
                elif place and not is_object:
                    inner = self._place(place.position.item(key))
                path += masked([original], place.position.declared if place else ())
                member = self._copy(member, inner, to_wire, lenient, path, matcher)
                path.pop()
            copied[name] = member
        if is_object:
            return copied
        return tuple(copied.values()) if isinstance(value, tuple) else list(copied.values())


def written_twice(path: Sequence[Step], other_name: Step) -> TranslationError:
    return TranslationError(f"{dotted(path)} is given twice, also as {quoted(other_name)}")


def masked(path: Iterable[Step], declared: Container[str]) -> list[Step]:
    """A path with `*` for each key that is not declared, since that may be the user's data."""
    return [step if isinstance(step, int) or step in declared else "*" for step in path]


def dotted(path: Iterable[Step]) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return printable("".join(steps).removeprefix("."))


UNCHANGED = Translator()


@dataclass(frozen=True, eq=False)
class Plan:
    """What `safetools.plan` returns. Safe across threads.

    Attributes:
        name: The tool's name on the wire.
        schema: Its schema on the wire, in the dialect that it was written in. `None` if the tool
            has no parameters.
        original_name: The application's name for the tool.
    """

    name: str
    schema: dict[str, Any] | Any  # `Any` spares callers a test for `None`
    original_name: str
    _translator: Translator = field(default=UNCHANGED, repr=False)

    def to_wire(self, args: Mapping[str, Any]) -> dict[str, Any]:
        """A copy of `args` in wire names. Raises `TranslationError` if there is no such form."""
        return self._translate(args, to_wire=True)

    def from_wire(self, args: Mapping[str, Any]) -> dict[str, Any]:
        """A copy of `args` in original names. Raises `TranslationError` if a key is there twice."""
        return self._translate(args, to_wire=False)

    def _translate(
        self, args: Mapping[str, Any], *, to_wire: bool, matcher: Matcher | None = None
    ) -> dict[str, Any]:
        try:
            translated: dict[str, Any] = self._translator.value(
                args, to_wire=to_wire, matcher=matcher
            )
        except TranslationError as error:
            raise TranslationError(f"{printable(self.original_name)}: {error}") from None
        return translated
