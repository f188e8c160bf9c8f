#!/usr/bin/python3 -B
"""`thunkrt run` with --processes and --rendezvous, against one process with the same slices."""

import contextlib
import json
import os
import pathlib
import signal
import subprocess
import time
import unittest

import numpy as np
from command_test_support import THUNKRT, CommandTest, load, npy, npz

TRAIN_STEP = pathlib.Path("examples/train_step.hlo").absolute()
ROWS = np.arange(4 * 50_000, dtype=np.float32).reshape(4, -1)
MESH = """HloModule mesh, num_partitions=2
ENTRY main {
  x = f32[4] parameter(0), sharding={devices=[2]<=[2]}
  y = f32[4] parameter(1), sharding={replicated}
  ROOT z = f32[4] add(x, y), sharding={devices=[2]<=[2]}
}
"""
LARGE = """HloModule large, replica_count=2
ENTRY main {
  x = u8[] parameter(0)
  ROOT y = u8[100000000] broadcast(x), dimensions={}
}
"""


def has_data(folder):
    with contextlib.suppress(FileNotFoundError):
        return any(file.stat().st_size > 0 for file in folder.iterdir())
    return False


class ProcessesTest(CommandTest):
    def launch(self, *flags_by_rank):
        """Starts the ranks as torchrun would, and gives each one's exit status and messages."""
        ranks = [
            subprocess.Popen(
                [THUNKRT, "run", "p.hlo", "--backend", "host", "--rendezvous", "meet", *flags],
                cwd=self.folder,
                env={**os.environ, "RANK": str(rank), "WORLD_SIZE": str(len(flags_by_rank))},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            for rank, flags in enumerate(flags_by_rank)
        ]
        for rank in ranks:
            self.addCleanup(rank.kill)
        texts = [rank.communicate(timeout=120)[0] for rank in ranks]
        return [(rank.returncode, text) for rank, text in zip(ranks, texts, strict=True)]

    def test_the_output_is_that_of_one_process(self):
        run = ["run", TRAIN_STEP, "--backend", "host", "--replicas", 6, "--output", "-"]
        for alone, together in [
            (["--slices", 2], ["--processes", 2]),
            (["--slices", 5], ["--processes", 3, "--slices", 5, "--repeat", 3]),
            (["--slice-map", "0,1,2,0,1,2"], ["--processes", 2, "--slice-map", "0,1,2,0,1,2"]),
        ]:
            self.assertEqual(
                self.thunkrt(*run, *together).stdout, self.thunkrt(*run, *alone).stdout
            )

    def test_a_stored_training_step_still_broadcasts_its_weights(self):
        self.program("f32[2]", "f32[1]")
        step = ["--data-parallel", "--batch", 1, "--replicas", 2]
        self.thunkrt("compile", "p.hlo", *step, "-o", "stored")
        (self.folder / "stored").replace(self.folder / "p.hlo")
        batch = np.float32([5, 6])
        for name, weights in ("first", [1, 2]), ("second", [3, 4]):
            np.savez(self.folder / name, np.float32(weights), batch)
        flags = ["--output", "out.npz", "--expect-replicated=0", "--input"]
        ranks = self.launch([*flags, "first.npz"], [*flags, "second.npz"])
        self.assertEqual([code for code, _ in ranks], [0, 0], ranks)
        self.assert_same(load(self.folder / "out.npz"), [np.float32([1, 2]), batch])

    def test_workers_never_outnumber_replicas(self):
        for replicas in [1, 3]:
            flags = ["--processes", 100, "--replicas", replicas, "--repeat", 2]
            summary = self.run_program(*flags, "--report", "r.json").stdout.decode()
            report = json.loads((self.folder / "r.json").read_text())
            self.assertEqual((report["processes"], report["slices"]), (replicas, replicas))
            self.assertEqual(len(report["run_seconds"]), 2)
            self.assertEqual(summary.count("compiled in"), 1)

    def test_every_worker_gets_the_inputs(self):
        self.program("f32[50000]")
        flags = ["--replicas", 4, "--processes", 4]
        for contents in [npz(ROWS), npy(ROWS)]:
            self.assert_same(self.results(*flags, files=[contents]), [ROWS])
            self.assert_same(self.results(*flags, "--input", "-", stdin=contents), [ROWS])
        text = (self.folder / "p.hlo").read_bytes()
        self.thunkrt("run", "-", *flags, "--input", "input0", "--output", "o.npz", stdin=text)
        self.assert_same(load(self.folder / "o.npz"), [ROWS])

    def test_an_error_is_told_once_and_leaves_no_file(self):
        flags = ["--replicas", 3, "--output", "out.npz"]
        alone = self.run_program(*flags, files=[npy(ROWS)], code=1)
        together = self.run_program(*flags, "--processes", 3, files=[npy(ROWS)], code=1)
        self.assertEqual(together.stderr, alone.stderr)
        self.assertEqual({file.name for file in self.folder.iterdir()}, {"input0", "p.hlo"})

    def test_an_interrupt_while_writing_leaves_no_part_of_a_file(self):
        (self.folder / "p.hlo").write_text(LARGE)
        for processes in ["1", "2"]:
            folder = self.folder / processes
            folder.mkdir()
            flags = ["--backend", "host", "--processes", processes, "--output", folder / "out.npz"]
            with subprocess.Popen([THUNKRT, "run", self.folder / "p.hlo", *flags]) as command:
                while command.poll() is None and not has_data(folder):
                    time.sleep(0.001)
                command.terminate()
            left = [file.name for file in folder.iterdir()]
            if left == ["out.npz"]:  # The signal came too late.
                self.assertEqual(load(folder / "out.npz")[0].shape, (2, 100_000_000))
            else:
                self.assertEqual((command.returncode, left), (-signal.SIGTERM, []))

    def test_flags_that_conflict(self):
        for flags, word in [
            (["--processes", 0], "--processes"),
            (["--processes", 2, "--rendezvous", "meet"], "excludes"),
            (["--processes", 3, "--slices", 2], "as many slices"),
            (["--processes", 3, "--slice-map", "0,1,1"], "as many slices"),
            (["--rendezvous", "meet", "--input", "-"], "standard input"),
            *((["--timeout", span], "--timeout") for span in ["0", "-1", "soon", "inf", ""]),
        ]:
            self.assertIn(word, self.run_program(*flags, code=2).stderr.decode())
        for span in ["30", "2.5", "90s", "5m"]:
            self.run_program("--timeout", span)
        self.assertIn(b"WORLD_SIZE", self.run_program("--rendezvous", "meet", code=1).stderr)

    def test_a_launcher_alone_changes_nothing(self):
        job = {"RANK": "1", "WORLD_SIZE": "2", "SLURM_PROCID": "1", "SLURM_NTASKS": "2"}
        done = subprocess.run(
            [THUNKRT, "run", self.folder / "p.hlo", "--backend", "host", "--replicas", "2"],
            env=job,
            capture_output=True,
            timeout=120,
        )
        self.assertIn(b"2 replicas in 1 slice\n", done.stdout)

    def test_only_the_first_rank_writes_and_a_spare_one_idles(self):
        (self.folder / "p.hlo").write_text(MESH)
        (self.folder / "in.npz").write_bytes(npz(ROWS[0, :4], ROWS[1, :4]))
        ranks = self.launch(*[["--input", "in.npz", "--output", f"{r}.npz"] for r in range(3)])
        self.assertIn("in 2 slices over 3 processes", ranks[0][1])
        self.assertEqual([ranks[0][0], *ranks[1:]], [0, (0, ""), (0, "")])
        self.assert_same(load(self.folder / "0.npz"), [ROWS[0, :4] + ROWS[1, :4]])
        self.assertFalse((self.folder / "1.npz").exists())

    def test_all_ranks_fail_if_the_first_cannot_write(self):
        for code, text in self.launch(*[["--replicas", "2", "--output", "/dev/full"]] * 2):
            self.assertEqual(code, 1)
            self.assertIn("cannot write /dev/full", text)

    def test_a_rank_that_is_busy_still_learns_of_a_failure(self):
        os.mkfifo(self.folder / "never")
        for code, text in self.launch(["--input", "never"], ["--input", "missing.npz"]):
            self.assertEqual(code, 1)
            self.assertIn("missing.npz", text)

    def test_ranks_that_differ_all_fail(self):
        (self.folder / "p.hlo").write_text(MESH)
        for name, row in [("a.npz", 0), ("b.npz", 1)]:
            (self.folder / name).write_bytes(npz(ROWS[0, :4], ROWS[row, :4]))
        for flags, word in [
            (["--input", "b.npz"], "replicated inputs"),
            (["--input", "a.npz", "--repeat", "2"], "--repeat 2"),
            (["--input", "a.npz", "--no-optimize"], "not optimised"),
            (["--input", "missing.npz"], "missing.npz"),
        ]:
            output = ["--output", "out.npz"]
            for code, text in self.launch(["--input", "a.npz", *output], [*flags, *output]):
                self.assertEqual(code, 1)
                self.assertIn(word, text)
            self.assertFalse((self.folder / "out.npz").exists())


if __name__ == "__main__":
    unittest.main()
