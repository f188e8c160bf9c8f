"""The `check` and `sanitize` stages: the corpus on each path of the CUDA back end."""

import argparse
import collections
import concurrent.futures
import dataclasses
import functools
import importlib
import pathlib
import queue
import re
import subprocess
import sys
import tempfile
import threading
import time
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from stage import Stage, Verdict
from workers import Arguments, Outcome, Worker

Run = Callable[[Arguments, float], Outcome]
Test = Callable[[Run], str | None]  # Gives what is wrong, if anything.


@dataclasses.dataclass(frozen=True)
class Row:
    name: str
    suites: Mapping[str, int]  # With N, to take every Nth run.
    flags: str = ""
    variables: Mapping[str, str] = dataclasses.field(default_factory=dict)
    launcher: tuple[str, ...] = ()
    warm: bool = True


REPLICATED = {"collectives": 1, "models": 1}
EVERYTHING = REPLICATED | {"invalid": 1, "ops": 1}
STREAMS = {"THUNKRT_CUDA_GRAPHS": "0"}
NCCL = {"THUNKRT_EXCHANGE": "nccl", "NCCL_SOCKET_IFNAME": "lo", "NCCL_RAS_ENABLE": "0"}

# Lines from compute-sanitizer and from the stand-ins, other than those that say all is well, and
# the product's own when the driver has refused a graph.
COMPLAINT = re.compile(
    r"^(cuda_sim:|thunkrt: warning: no CUDA graph"
    r"|========= (?!COMPUTE-SANITIZER|\w+ SUMMARY: 0 |\s*$)).*",
    re.MULTILINE,
)
# A row is given up when its failures have taken each worker this many times the limit of one run.
PATIENCE = 0.8
FAILURES_SHOWN = 8  # For each row. The log has all, in full.


def check_rows(simulated: bool) -> list[Row]:
    two_gpus = Row("two_gpus", REPLICATED, "--slices 2", {"CUDA_SIM_DEVICES": "2"})
    return [
        Row("command", {"examples": 1, "models": 10}, warm=False),
        Row("graph", EVERYTHING),
        Row("slices", REPLICATED | {"invalid": 1}, "--slices 2"),
        Row("nccl", REPLICATED, "--slices 2", NCCL),
        *([two_gpus] if simulated else []),
        Row("stream", EVERYTHING, variables=STREAMS),
    ]


def sanitize_rows(sanitizer: str | None) -> list[Row]:
    def tool(name: str, *flags: str) -> tuple[str, ...]:
        # The product probes for features, so a failed call is no error.
        common = "--error-exitcode", "1", "--print-limit", "20", "--report-api-errors", "no"
        many_at_once = "--max-connections", "64"
        return (sanitizer, "--tool", name, *common, *many_at_once, *flags) if sanitizer else ()

    not_nvidias = "--kernel-name-exclude", "regex=cutlass|xmma|nvjet|cudnn|cublas|gemm|gemv|fft_"
    sample = {"examples": 1, "collectives": 7, "models": 3}
    return [
        Row("memcheck_graph", sample | {"ops": 41}, launcher=tool("memcheck")),
        Row("memcheck_stream", sample | {"ops": 43}, "--slices 2", STREAMS, tool("memcheck")),
        Row("racecheck", sample | {"ops": 47}, "", STREAMS, tool("racecheck", *not_nvidias)),
        Row("synccheck", sample | {"ops": 53}, "", STREAMS, tool("synccheck", *not_nvidias)),
    ]


class Corpus:
    """The acceptance corpus. Its own `check.py` lists the runs and judges them."""

    def __init__(self, root: pathlib.Path, scratch: str, run_limit: float) -> None:
        sys.path.insert(0, str(root))
        script: Any = importlib.import_module("check")
        self.script = script
        self.root, self.scratch = root, scratch
        self.listings: dict[str, list[tuple[pathlib.Path, Any]]] = {}
        self.thread = threading.local()
        self.script.RUN_LIMIT_S = run_limit
        self.script.subprocess = types.SimpleNamespace(
            run=self.intercept, TimeoutExpired=subprocess.TimeoutExpired
        )

    def intercept(self, words: Arguments, **options: Any) -> Any:
        """Stands for `subprocess.run` in the script, to hand its command lines to a worker."""
        if words[0] != "thunkrt":
            return subprocess.run(words, **options)
        return self.thread.run(words[1:], options["timeout"])

    def tests(self, suite: str, flags: str) -> Iterator[tuple[str, Test]]:
        options = argparse.Namespace(
            thunkrt="thunkrt", root=self.root, only="", every=1, flags=f"--backend cuda {flags}"
        )

        def test(program: pathlib.Path, case: Any, run: Run) -> Any:
            self.thread.run = run
            return self.script.check(program, case, options)

        if suite not in self.listings:
            self.listings[suite] = list(self.script.programs(suite, options, self.scratch))
        for program, case in self.listings[suite]:
            yield "/".join(program.parts[-2:]), functools.partial(test, program, case)


def example_tests(folder: pathlib.Path, flags: str, limit: float) -> Iterator[tuple[str, Test]]:
    """The project's examples, on made-up inputs, against the host back end. They need no corpus."""

    def test(program: pathlib.Path, run: Run) -> str | None:
        with tempfile.TemporaryDirectory() as scratch:
            for backend in "host", "cuda":
                options = "--backend", backend, "--output", f"{scratch}/{backend}", *flags.split()
                if (outcome := run(["run", program, *options], limit)).returncode != 0:
                    return f"exit {outcome.returncode}: {outcome.stderr.strip()[:200]}"
            with np.load(f"{scratch}/host") as host, np.load(f"{scratch}/cuda") as cuda:
                norm = np.linalg.norm
                wrong = [k for k in host if not norm(cuda[k] - host[k]) <= 2e-2 * norm(host[k])]
        return f"{wrong} differ from the host's" if wrong else None

    for program in sorted(folder.glob("*.hlo")):
        yield program.name, functools.partial(test, program)


class RowRun:
    """One row's tests, shared out among workers."""

    def __init__(self, stage: Stage, row: Row, tests: list[tuple[str, Test]], jobs: int) -> None:
        self.stage, self.row = stage, row
        self.command = stage.command.changed(row.launcher, row.variables)
        self.pending: queue.SimpleQueue[tuple[str, Test] | None] = queue.SimpleQueue()
        self.passed: list[str] = []
        self.failed: dict[str, str] = {}
        self.seconds: dict[str, float] = {}
        # A worker is worth starting only for several tests.
        self.jobs = min(jobs, -(-len(tests) // (8 if row.warm else 1)))
        for item in [*tests, *[None] * self.jobs]:
            self.pending.put(item)
        with concurrent.futures.ThreadPoolExecutor(self.jobs) as pool:
            list(pool.map(self.work, range(self.jobs)))

    def work(self, index: int) -> None:
        worker = Worker(self.command)
        while not self.given_up() and (item := self.pending.get()):
            self.judge(*item, worker.run if self.row.warm else self.command.run)
        last = worker.close()
        if last.returncode != 0 or COMPLAINT.search(last.stdout + last.stderr):
            why = f"exit {last.returncode}: {(last.stdout + last.stderr).strip()[-200:]}"
            self.fail(f"{self.row.name}/worker_exits/{index}", why, last.stdout + last.stderr)

    def given_up(self) -> bool:
        wasted = sum(self.seconds.get(name, 0) for name in list(self.failed))
        return self.stage.out_of_time() or wasted > PATIENCE * self.stage.run_limit * self.jobs

    def judge(self, name: str, test: Test, run: Run) -> None:
        outputs = []

        def run_and_keep(arguments: Arguments, timeout: float) -> Outcome:
            outcome = run(arguments, timeout)
            outputs.append(outcome.stdout + outcome.stderr)
            return outcome

        start = time.monotonic()
        try:
            why = test(run_and_keep)
        except Exception as error:  # Such as a hang, or an unreadable result. The stage goes on.
            why = repr(error)
        self.seconds[name] = round(time.monotonic() - start, 3)
        output = "".join(outputs)
        if complaint := COMPLAINT.search(output):
            why = complaint[0]
        if why:
            self.fail(name, why, output)
        else:
            self.passed.append(name)

    def fail(self, name: str, why: str, output: str) -> None:
        self.failed[name] = why
        self.stage.record.say(f"FAIL {name}: {why}", aloud=len(self.failed) <= FAILURES_SHOWN)
        self.stage.record.say(output[:6000], aloud=False)


@dataclasses.dataclass(frozen=True)
class Sources:
    corpus: pathlib.Path | None
    examples: pathlib.Path
    every: int  # Thins each suite further.
    jobs: int


def select_tests(
    stage: Stage, row: Row, sources: Sources, corpus: Corpus | None, offset: int
) -> list[tuple[str, Test]]:
    selected = []
    for suite, every in row.suites.items():
        if suite == "examples":
            tests = example_tests(sources.examples, row.flags, stage.run_limit)
        else:
            tests = corpus.tests(suite, row.flags) if corpus else iter([])
        named = [(f"{row.name}/{suite}/{name}", test) for name, test in tests]
        wanted = [item for item in named if stage.wants(item[0])]
        stride = min(every * sources.every, len(wanted)) or 1
        selected += wanted[offset % stride :: stride]
    return selected


def tally(tests: list[tuple[str, Test]], run: RowRun) -> str:
    def by_suite(names: Any) -> collections.Counter[str]:
        return collections.Counter(name.split("/")[1] for name in names)

    planned, passed = by_suite(name for name, _ in tests), by_suite(run.passed)
    parts = [f"{suite} {passed[suite]}/{count}" for suite, count in planned.items()]
    if run.failed:
        parts.append(f"{len(run.failed)} FAILED")
    if missed := len(tests) - len(run.seconds):
        parts.append(f"{missed} NOT REACHED")
    return ", ".join(parts)


def run_rows(stage: Stage, rows: list[Row], sources: Sources) -> Verdict:
    table, results = [], []
    with tempfile.TemporaryDirectory() as scratch:
        corpus = Corpus(sources.corpus, scratch, stage.run_limit) if sources.corpus else None
        # The offset gives each row another sample.
        for offset, row in enumerate(rows):
            if not (tests := select_tests(stage, row, sources, corpus, offset)):
                continue
            start = time.monotonic()
            run = RowRun(stage, row, tests, sources.jobs)
            table.append(f"{row.name:16}{time.monotonic() - start:5.0f} s  {tally(tests, run)}")
            results.append(len(run.passed) == len(tests) and not run.failed)
            stage.record.say(table[-1])
            stage.record.figures[row.name] = {"failed": run.failed, "seconds": run.seconds}
            stage.record.save()
    if not corpus:
        table.append("There is no corpus here, so only the examples ran.")
    return Verdict(bool(results) and all(results), table if results else ["Nothing matched."])
