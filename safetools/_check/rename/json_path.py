"""Parses and writes the JSON Paths (RFC 9535) in which Vertex streams arguments."""

import json
import re
from collections.abc import Sequence

from safetools._base.errors import TranslationError
from safetools._base.names import is_identifier
from safetools._schema.node import Step

_SEGMENT = re.compile(
    r"""\.(?P<plain>[^.\[]+)
      | \[\s*(?: (?P<index>[0-9]{1,9})
               | '(?P<single>(?:[^'\\]|\\.)*)'
               | "(?P<double>(?:[^"\\]|\\.)*)" )\s*\]""",
    re.VERBOSE,
)


def parse(path: str) -> list[Step]:
    steps: list[Step] = []
    at = 1
    while path.startswith("$") and (segment := _SEGMENT.match(path, at)):
        try:
            steps.append(_step(segment))
        except ValueError:
            break
        at = segment.end()
    if not path.startswith("$") or at < len(path):
        raise TranslationError(f"cannot follow a streamed argument's path past character {at}")
    return steps


def _step(segment: re.Match[str]) -> Step:
    if segment["plain"]:
        return segment["plain"]
    if segment["index"]:
        return int(segment["index"])
    text = segment["double"]
    if text is None:  # the same escapes as JSON, with the roles of the quotes swapped
        swapped = {"\\'": "'", '"': '\\"'}
        text = re.sub(r'\\.|"', lambda found: swapped.get(found[0], found[0]), segment["single"])
    return str(json.loads(f'"{text}"'))


def write(steps: Sequence[Step]) -> str:
    return "$" + "".join(map(_segment, steps))


def _segment(step: Step) -> str:
    if isinstance(step, int):
        return f"[{step}]"
    if is_identifier(step):
        return f".{step}"
    text = json.dumps(step, ensure_ascii=False)[1:-1].replace('\\"', '"').replace("'", "\\'")
    return f"['{text}']"
