"""The `bench` stage: each case on thunkrt and then on XLA, with the same inputs. See README.md."""

import dataclasses
import json
import os
import pathlib
import tempfile
import traceback
from typing import Any

import bench_peer
import bench_table
import jax
import machine
import numpy as np
from bench_peer import Timing
from bench_table import Figures
from corpus_stages import COMPLAINT
from stage import Stage, Verdict
from workers import Worker

from benchmarks import arrays, catalog, forms, kernels
from benchmarks.arrays import Array
from benchmarks.case import Case, Input, Work

REPEATS = {"small": 60, "large": 20, "tiny": 2}


@dataclasses.dataclass(frozen=True)
class Plan:
    sizes: list[str]
    programs: pathlib.Path
    run_peer: bool
    earlier: pathlib.Path | None  # Figures whose peer stands in for one that is not run.


class Bench:
    def __init__(self, stage: Stage, plan: Plan, scratch: pathlib.Path) -> None:
        self.stage, self.plan, self.scratch = stage, plan, scratch
        self.worker = Worker(stage.command)
        self.ceilings: dict[str, float] = {}
        self.earlier = json.loads(plan.earlier.read_text())["bench"] if plan.earlier else {}

    def warm_up(self, cases: list[Case]) -> str:
        """Loads both sides' compilers and libraries, and times a step that does next to nothing."""
        names = {case.name.split("_")[0] for case in cases}
        primers = [kernels.matmul(Work.OTHER, "float32", 72, 56, 40)]
        if names & {"convnet", "convolution"}:
            primers.append(kernels.convolution(batch=1, side=8, channels=16))
        if "fft" in names:
            primers.append(kernels.fft(4, 128))
        for case in primers:
            self.measure(f"warm_up.{case.name}", case, 1)
        empty = kernels.one_pass("empty", Work.OTHER, lambda x: x + 1, Input((4,)))
        return bench_table.line(self.measure("warm_up.empty", empty, REPEATS["small"]))

    def measure(self, name: str, case: Case, repeats: int) -> Figures:
        """Either side may fail, and the other is still timed."""
        figures = Figures(name, case.work)
        inputs = [
            arrays.generate(recipe, forms.mesh_shape(case, recipe), position)
            for position, recipe in enumerate(case.flat_inputs)
        ]
        bases = {i: inputs[i].ravel() for i in range(case.updated)}
        ours = None
        try:
            figures.ours, ours = self.run_ours(name, case, inputs, repeats)
        except Exception as error:
            self.fail(figures, "thunkrt", error)
        try:
            if self.plan.run_peer:
                self.compare_with_peer(figures, case, inputs, repeats, ours, bases)
            elif self.earlier.get(name, {}).get("peer"):
                self.compare_with_earlier(figures, self.earlier[name], ours, bases)
        except Exception as error:
            self.fail(figures, "the peer", error)
        if figures.error is not None and figures.error > case.tolerance:
            figures.failure = f"results differ by more than {case.tolerance}"
        return figures

    def add_ceiling(self, figures: Figures, case: Case) -> None:
        """Sets the time that the case would take at the card's peak, measured on first need."""
        try:
            if case.flops:
                dtype = case.flat_inputs[0].dtype
                peak = bench_peer.matrix_rate(dtype, self.stage.simulated)
                self.ceilings[f"{dtype} products, TFLOP/s"] = peak / 1e12
                figures.ceiling_seconds = case.flops / peak
            elif case.moved_bytes:
                peak = bench_peer.copy_bandwidth(self.stage.simulated)
                self.ceilings["copy, TB/s"] = peak / 1e12
                figures.ceiling_seconds = case.moved_bytes / peak
        except Exception as error:
            self.fail(figures, "measuring the peak", error)

    def fail(self, figures: Figures, side: str, error: Exception) -> None:
        figures.failure = figures.failure or f"{side}: {' '.join(str(error).split())[:200]}"
        self.stage.record.say(traceback.format_exc(), aloud=False)

    def run_ours(
        self, name: str, case: Case, inputs: list[Array], repeats: int
    ) -> tuple[Timing, list[Array]]:
        program = self.plan.programs / f"{name}.mlir"
        program.write_text(forms.mesh_text(case))
        output, report = self.scratch / "results.npz", self.scratch / "report.json"
        arguments = ["run", str(program), "--backend=cuda", f"--repeat={repeats}"]
        arguments += [f"--output={output}", f"--report={report}"]
        for position, array in enumerate(inputs):
            np.save(self.scratch / f"{position}.npy", array)
            arguments.append(f"--input={self.scratch}/{position}.npy")
        try:
            outcome = self.worker.run(arguments, self.stage.run_limit)
            if outcome.returncode != 0 or COMPLAINT.search(outcome.stderr):
                raise RuntimeError(f"exit {outcome.returncode}: {outcome.stderr}")
            times = json.loads(report.read_text())
            results = arrays.map_results(output)
        finally:
            for file in self.scratch.iterdir():
                file.unlink()
        return Timing.of(times["compile_seconds"], times["run_seconds"]), results

    def compare_with_peer(
        self,
        figures: Figures,
        case: Case,
        inputs: list[Array],
        repeats: int,
        ours: list[Array] | None,
        bases: dict[int, Array],
    ) -> None:
        figures.peer, theirs = bench_peer.measure(case, inputs, repeats)
        figures.peer_sketches = [arrays.sketch(x, bases.get(i)) for i, x in enumerate(theirs)]
        if ours is not None:
            pairs = enumerate(zip(ours, theirs, strict=True))
            self.note_errors(figures, [arrays.relative_error(*p, bases.get(i)) for i, p in pairs])

    def compare_with_earlier(
        self, figures: Figures, earlier: Any, ours: list[Array] | None, bases: dict[int, Array]
    ) -> None:
        figures.peer, figures.peer_sketches = Timing(**earlier["peer"]), earlier["peer_sketches"]
        if ours is not None:
            sketches = [arrays.sketch(x, bases.get(i)) for i, x in enumerate(ours)]
            pairs = zip(sketches, earlier["peer_sketches"], strict=True)
            self.note_errors(figures, [arrays.relative_error(*map(np.array, p)) for p in pairs])

    def note_errors(self, figures: Figures, errors: list[float]) -> None:
        figures.error = max(errors)
        listed = " ".join(f"{error:.1e}" for error in errors)
        self.stage.record.say(f"{figures.name}: error of each result: {listed}", aloud=False)

    def say_libraries(self) -> None:
        if self.worker.process:
            ours = machine.loaded_libraries(self.worker.process.pid)
            self.stage.record.say(f"thunkrt loaded {' '.join(ours)}")
        self.stage.record.say(f"XLA loaded {' '.join(machine.loaded_libraries(os.getpid()))}")


def run(stage: Stage, plan: Plan) -> Verdict:
    record = stage.record
    cases = {name: case for name, case in catalog.cases(plan.sizes).items() if stage.wants(name)}
    if not cases:
        return Verdict(False, ["Nothing matched."])
    plan.programs.mkdir(parents=True, exist_ok=True)
    peer = f"XLA on {jax.devices()[0].device_kind}, XLA_FLAGS={os.environ.get('XLA_FLAGS', '')!r}"
    if not plan.run_peer:
        peer = f"FROM AN EARLIER RUN, {plan.earlier}" if plan.earlier else "not run, nor compared"
    measured = []
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(stage, plan, pathlib.Path(scratch))
        record.say(f"{bench_table.HEADING}\n{bench.warm_up(list(cases.values()))}")
        for name, case in cases.items():
            if stage.out_of_time():
                measured.append(Figures(name, case.work, failure="not reached"))
                continue
            measured.append(bench.measure(name, case, REPEATS[name.split(".")[0]]))
            bench.add_ceiling(measured[-1], case)
            record.say(bench_table.line(measured[-1]))
            record.figures.setdefault("bench", {})[name] = dataclasses.asdict(measured[-1])
            record.figures["ceilings"] = bench.ceilings
            record.save()
        bench.say_libraries()
        bench.worker.close()
    record.say(f"To time a case by hand: thunkrt run {plan.programs}/CASE.mlir --repeat 20")

    ceilings = "; ".join(f"{what} {rate:.3g}" for what, rate in bench.ceilings.items())
    table = [f"peer: {peer}", f"peaks: {ceilings}", *bench_table.against_targets(measured)]
    missed = [case.name for case in measured if case.failure == "not reached"]
    failed = [case.name for case in measured if case.failure and case.name not in missed]
    for title, names in ("FAILED", failed), ("NOT REACHED", missed):
        if names:
            table.append(f"{title}: {' '.join(names)}")
    return Verdict(not failed and not missed, table)
