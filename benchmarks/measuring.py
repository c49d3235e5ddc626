"""How the benchmarks measure, and the tools and clients that they measure on."""

import gc
import importlib
import json
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from google import genai

httpx = importlib.import_module("httpx" if genai.__version__.startswith(("1.", "2.")) else "httpx2")

Work = Callable[[], object]

CORPUS = Path(os.environ.get("SAFETOOLS_SHARED", "no folder"), "corpus", "tools")
STRING = {"type": "string", "description": "One of the things that this tool needs to be told."}
POLICY: dict[str, Any] = {"auto_rename": True}


def declaration(name: str, names: list[str]) -> dict[str, Any]:
    schema = {"type": "object", "properties": {n: dict(STRING) for n in names}, "required": names}
    return {"name": name, "description": "Does one thing.", "parametersJsonSchema": schema}


def declarations(count: int, key: str = "from") -> list[dict[str, Any]]:
    """Real tools where there are some, and last the one that is called, which has `key`."""
    pool = [declaration(f"tool{n}", [f"field_{n}_{k}" for k in range(8)]) for n in range(117)]
    if CORPUS.is_dir():
        pool = json.loads((CORPUS / "mcp-github.json").read_bytes())
    chosen = [pool[n % len(pool)] | {"name": f"tool{n}"} for n in range(count - 1)]
    return json.loads(json.dumps([*chosen, declaration("send", [key, "to"])]))


def answer(part: dict[str, Any], *, is_last: bool = True) -> str:
    """An answer, or a chunk of a stream, with the fields that Gemini's recorded ones have."""
    candidate = {"content": {"role": "model", "parts": [part]}, "index": 0}
    usage = {
        "promptTokenCount": 154,
        "candidatesTokenCount": 34,
        "totalTokenCount": 188,
        "promptTokensDetails": [{"modality": "TEXT", "tokenCount": 154}],
    }
    candidates = [candidate | {"finishReason": "STOP"} if is_last else candidate]
    return json.dumps(
        {"candidates": candidates, "usageMetadata": usage, "modelVersion": "m", "responseId": "r1"}
    )


def client(kind: Any, body: str, **policy: Any) -> genai.Client:
    transport = httpx.MockTransport(lambda request: httpx.Response(200, content=body))
    made: genai.Client = kind(
        api_key="k", http_options={"client_args": {"transport": transport}}, **policy
    )
    return made


def cpu(work: Work, repeats: int) -> float:
    start = time.process_time()
    for _ in range(repeats):
        work()
    return (time.process_time() - start) / repeats


def compare(label: str, work: Work, beside: Work, *, scale: int = 1) -> None:
    """The two take turns, call by call. The figure is the median ratio of nine rounds.

    `beside` runs `scale` times a turn, so that both sides meet the garbage collector as often.
    """
    work(), beside()
    gc.collect()
    gc.freeze()  # or one side pays, by chance, for a pass over all that the SDK has imported
    turns = 2 * max(1, int(0.2 / cpu(work, 1)))
    ratios, times = [], []
    for _ in range(9):
        seconds = [0.0, 0.0]
        for turn in range(turns):
            for index in (0, 1) if turn % 2 else (1, 0):
                seconds[index] += cpu(beside, scale) if index else cpu(work, 1)
        ratios.append(seconds[0] / seconds[1])
        times.append(seconds[1] / turns)
    ratio, base = statistics.median(ratios), 1000 * statistics.median(times)
    show(label, f"{ratio:.2f}x of {base:.2f} ms")


def show(label: str, figure: str) -> None:
    print(f"{label:60}{figure}", flush=True)
