"""Takes `service.py` through two deploys, a report and a bisection, with no change to its code.

The model is simulated. It loses each turn that offers `from`, or `filter`, which no rule knows, and
now and then another.
"""

import itertools
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from safetools.testing import FakeGemini

COMMANDS = [
    "safetools run --label v1 --observe --record - -- python service.py > v1.log",
    "safetools run --label v2 --auto-rename --record - --incidents lost "
    "-- python service.py > v2.log",
    "cat v1.log v2.log | safetools report -",
    "safetools bisect --incident lost/malformed-1.json",
]
PYTHON = shlex.quote(sys.executable)
readings = itertools.count()


def loses_the_turn(tools: list[dict]) -> bool:
    names = {name for tool in tools for name in tool["parameters"]["properties"]}
    return bool(names & {"from", "filter"}) or ("thread" in names and next(readings) % 20 == 0)


with (
    FakeGemini(trigger=loses_the_turn) as gemini,
    tempfile.TemporaryDirectory() as folder,
):
    shutil.copy(Path(__file__).with_name("service.py"), folder)
    for command in COMMANDS:
        line = command.replace("python", PYTHON).replace("safetools ", f"{PYTHON} -m safetools ")
        options = {"cwd": folder, "env": {**os.environ, **gemini.environ}, "text": True}
        done = subprocess.run(line, shell=True, capture_output=True, **options)
        if done.returncode:
            sys.exit(done.stderr + done.stdout)
        print(f"$ {command}\n{done.stdout}")
