"""Runs the checkout's built programs, which report in JSON."""

import json
import pathlib
import subprocess
import tempfile
from typing import Any

BUILT = pathlib.Path(__file__).parents[1] / "bazel-bin"
THUNKRT = BUILT / "tools/thunkrt"


def report_of(*words: object, given: str = "") -> Any:
    run = subprocess.run(list(map(str, words)), input=given, capture_output=True, text=True)
    if run.returncode != 0:
        raise RuntimeError(f"exit {run.returncode}: {run.stderr}")
    return json.loads(run.stdout)


def report_and_peak_bytes(*words: object, given: str = "") -> tuple[Any, int]:
    with tempfile.NamedTemporaryFile("r") as peak:
        # Linux would count this large process in the peak of a direct child.
        timed = ("/usr/bin/time", "--format=%M", f"--output={peak.name}")
        return report_of(*timed, *words, given=given), int(peak.read()) << 10
