#!/usr/bin/python3
"""--expect, --verify, --expect-replicated and --check-nans, and their manual's walk-throughs."""

import os
import pathlib
import re
import subprocess
import unittest

import numpy as np
from command_test_support import THUNKRT, CommandTest, load, npy, npz

ROOT = pathlib.Path().absolute()
ROWS = np.arange(6, dtype=np.float32).reshape(3, 2)

ADD = "add {\n a = f32[] parameter(0)\n b = f32[] parameter(1)\n ROOT c = f32[] add(a, b)\n}\n"

# A region gives back each of four devices' tiles, and claims that `sharding` describes them.
REGION = """HloModule mesh, num_partitions=4
ENTRY main {{
  p = f32[8] parameter(0), sharding={{devices=[4]<=[4]}}
  a = f32[8] custom-call(p), custom_call_target="Sharding", sharding={{devices=[4]<=[4]}}
  b = f32[2] custom-call(a), custom_call_target="SPMDFullToShardShape", sharding={{manual}}
  c = f32[2] custom-call(b), custom_call_target="Sharding", sharding={{manual}}
  d = {shape} custom-call(c), custom_call_target="SPMDShardToFullShape", sharding={sharding}
  ROOT e = {shape} {then}(d)
}}
"""
PAIRS = "{devices=[2,2]<=[4] last_tile_dim_replicate}"


class VerificationTest(CommandTest):
    def write(self, name, contents):
        (self.folder / name).write_bytes(
            contents if isinstance(contents, bytes) else contents.encode()
        )

    def expect(self, given, expected, *flags, code=0):
        self.write("e.npz", expected)
        done = self.run_program("--expect", "e.npz", *flags, files=[given], code=code)
        return (done.stderr if code else done.stdout).decode()

    def test_the_manual_shows_what_the_command_prints(self):
        (self.folder / "examples").symlink_to(ROOT / "examples")
        manual = (ROOT / "docs/debugging.md").read_text()
        steps = re.findall(r"^    \$ (.*)\n((?:    (?!\$).*\n)*)", manual, re.MULTILINE)
        self.assertEqual(len(steps), 6)
        for command, shown in steps:
            done = subprocess.run(
                ["bash", "-c", command + " --backend host"],
                cwd=self.folder,
                env={"PATH": f"{THUNKRT.parent}:{os.environ['PATH']}"},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                timeout=120,
            )
            lines = [line.removeprefix("    ") for line in shown.splitlines(keepends=True)]
            pattern = "".join("(?:.*\n)+" if line == "...\n" else re.escape(line) for line in lines)
            self.assertRegex(done.stdout, rf"\A{pattern}\Z")
            self.assertEqual(done.returncode, 1 if "thunkrt:" in shown else 0)

    def test_expected_arrays_take_the_forms_of_inputs(self):
        three = ["--replicas", 3]
        self.assertIn("the results match e.npz", self.expect(npz(ROWS), npz(ROWS), *three))
        for same in [
            npz(ROWS[1]),
            npz(ROWS[1].astype(">f8"), save=np.savez_compressed),
            npz(loss=ROWS[1].astype(np.int64)),
            npy(np.asfortranarray(ROWS[[1, 1, 1]])),
        ]:
            self.expect(npz(ROWS[1]), same, *three)
        self.program("bf16[2]")
        self.expect(npz(np.array([1.0, 2.0])), npz(np.uint16([0x3F80, 0x4000]).view("V2")))

    def test_a_whole_mesh_program_is_held_to_global_arrays(self):
        tiles = "{devices=[4]<=[4]}"
        self.write("p.hlo", REGION.format(shape="f32[8]", sharding=tiles, then="negate"))
        given = np.arange(8)
        self.expect(npz(given), npz(-given))
        message = self.expect(npz(given), npz(np.where(given == 5, 5, -given)), code=1)
        self.assertIn("result 0, index [5]: got -5, expected 5 (1 of 8", message)

    def test_a_mismatch_is_shown_and_the_files_are_still_written(self):
        self.program("f32[2]", "s32[]")
        wrong = ROWS.copy()
        wrong[1:, 1] += 0.5
        flags = ["--replicas", 3, "--output", "out.npz", "--report", "report.json"]
        for processes in (1, 2):
            message = self.expect(
                npz(ROWS, 1_000_000),
                npz(wrong, 1_000_001),
                *flags,
                "--processes",
                processes,
                code=1,
            )
            self.assertIn("result 0, replica 1, index [1]: got 3, expected 3.5 (2 of 6", message)
            self.assertIn("result 1, replica 0, index []: got 1000000, expected 1000001", message)
            self.assert_same(load(self.folder / "out.npz")[:1], [ROWS])
            (self.folder / "out.npz").unlink()
            (self.folder / "report.json").unlink()

    def test_tolerances(self):
        for shape, given, expected, flags, code in [
            ("f32[2]", [1e6, 1], [1e6 + 50, 1.0001], [], 0),
            ("f32[2]", [1e6, 1], [1e6, 1.001], [], 1),
            ("f32[2]", [1e6, 1], [1e6, 1.001], ["--rtol", "0.01"], 0),
            ("f32[2]", [1, 1], [1, 1.5], ["--rtol", "0", "--atol", "0.5"], 0),
            ("f32[2]", [1, 1], [1, 1.000001], ["--rtol", "0"], 1),
            ("f64[2]", [1, 1], [1, 1.000001], [], 1),
            ("f32[2]", [np.nan, np.inf], [np.nan, np.inf], [], 0),
            ("f32[2]", [np.nan, 1], [1, 1], ["--atol", "1e30"], 1),
        ]:
            self.program(shape)
            self.expect(npz(np.float64(given)), npz(np.float64(expected)), *flags, code=code)

    def test_the_default_follows_the_narrowest_type_on_the_way(self):
        self.write(
            "p.hlo",
            "ENTRY e {\n x = f32[] parameter(0)\n n = bf16[] convert(x)\n y = f32[] convert(n)\n"
            " ROOT t = (f32[], f32[]) tuple(x, y)\n}",
        )
        self.expect(npz(1.0), npz(1.0, 1.01))
        self.assertIn("result 0", self.expect(npz(1.0), npz(1.01, 1.0), code=1))

    def test_a_file_that_does_not_fit_is_refused_before_the_run(self):
        for expected, words in [
            (npz(ROWS[0], ROWS[0]), "has 1 result(s), but 2"),
            (npz(ROWS), "e.npz: arr_0: the array is f32[3,2], but result 0 is f32[2]"),
            (npz(a=ROWS[0], b=ROWS[0]), "results have no names"),
            (npz(ROWS[0])[:-30], "e.npz"),
        ]:
            self.assertIn(words, self.expect(npz(ROWS[0]), expected, "--output", "o.npz", code=1))
            self.assertFalse((self.folder / "o.npz").exists())

    def test_wrong_usage(self):
        for flags in [
            ["--rtol", "1"],
            ["--verify", "--rtol", "-1"],
            ["--verify", "--atol", "nan"],
            ["--allow-nans", "x"],
            ["--expect-replicated=first"],
            ["--expect", "-", "--input", "-"],
        ]:
            self.run_program(*flags, code=2)

    def test_verify_sees_another_order_of_summing(self):
        self.write(
            "p.hlo",
            ADD + "ENTRY e {\n x = f32[] parameter(0)\n"
            " ROOT s = f32[] all-reduce(x), replica_groups={}, to_apply=add\n}",
        )
        cancels = npz(np.float32([1, 1e10, -1e10, 1]))
        self.thunkrt("compile", "p.hlo", "--replicas", 4, "--slices", 2, "-o", "p.thunkrt")
        self.write("in.npz", cancels)
        for program in [
            ["p.hlo", "--replicas", 4, "--slices", 2],
            ["p.hlo", "--replicas", 4, "--processes", 2],
            ["p.thunkrt"],
        ]:
            run = ["run", *program, "--backend", "host", "--verify"]
            self.assertIn(b"match the unoptimised host run", self.thunkrt(*run).stdout)
            done = self.thunkrt(*run, "--input", "in.npz", code=1)
            self.assertIn(b"result 0, replica 0, index []: got 0, expected 1 (4 of 4", done.stderr)

    def test_no_output_replaces_what_a_run_is_held_to(self):
        self.write("e.npz", npz(ROWS[0]))
        self.write("in.npz", npz(ROWS[1]))
        before = {file: file.read_bytes() for file in self.folder.iterdir()}
        for flag, path, victim in (
            ("--output", "./e.npz", "the expected results"),
            ("--output", "p.hlo", "the program"),
            ("--trace", "p.hlo", "the program"),
            ("--report", "in.npz", "an input"),
        ):
            done = self.run_program("--input", "in.npz", "--expect", "e.npz", flag, path, code=1)
            self.assertIn(f"{flag} {path} would replace {victim}", done.stderr.decode())
        self.assertEqual({file: file.read_bytes() for file in self.folder.iterdir()}, before)
        self.run_program("--input", "in.npz", "--output", "in.npz")

    def test_no_output_replaces_another(self):
        for other in "./out", self.folder / "out":
            done = self.run_program("--output", "out", "--trace", other, code=2)
            self.assertIn(b"name the same file", done.stderr)

    def test_a_match_of_nothing_but_nans_is_pointed_out(self):
        self.program("f32[2]", "f32[2]", "f32[0]")
        given = npz(np.float32([np.nan, 1]), np.float32([np.nan, np.nan]), np.float32([]))
        self.assertIn("result(s) 1, which hold only NaNs", self.expect(given, given))

    def test_verify_takes_as_many_training_steps(self):
        roles = ["--batch", "x,y", "--gradients", "d_w1,d_w2", "--state", "0-1"]
        run = [
            "run",
            ROOT / "examples/mlp_step.hlo",
            "--backend",
            "host",
            "--data-parallel",
            *roles,
        ]
        checks = ["--verify", "--check-nans", "--expect-replicated"]
        done = self.thunkrt(*run, "--replicas", 4, "--repeat", 3, *checks)
        self.assertIn(b"match the unoptimised host run", done.stdout)

    def test_chosen_results_are_compared_among_replicas(self):
        self.program("f32[2]", "f32[2]", "s32[]")
        given = [npz(ROWS, np.float32([np.nan, 1]), np.int32([7, 7, 8]))]
        for processes in (1, 3):
            run = ["--replicas", 3, "--processes", processes]
            done = self.run_program(*run, "--expect-replicated", files=given, code=1)
            self.assertEqual(
                done.stderr.decode().splitlines()[1:],
                [
                    "  result 0, index [0] of f32[2]: replica 0 has 0, replica 1 has 2"
                    " (2 of 2 elements differ)",
                    "  result 2, index [] of s32[]: replica 0 has 7, replica 2 has 8"
                    " (1 of 1 elements differs)",
                ],
            )
            self.run_program(*run, "--expect-replicated=1", files=given)
        self.run_program("--replicas", 3, "--expect-replicated=0,1", "--atol", 4, files=given)
        self.assertIn(b"no result 3", self.run_program("--expect-replicated=3", code=1).stderr)

    def test_a_region_that_claims_copies_is_held_to_it(self):
        for shape, sharding, true, false in [
            ("f32[2]", "{replicated}", [1, 1, 1, 1], [1, 1, 1, 2]),
            ("f32[4]", PAIRS, [1, 1, 2, 2], [1, 1, 2, 3]),
        ]:
            for then in ("copy", "negate"):
                self.write("p.hlo", REGION.format(shape=shape, sharding=sharding, then=then))
                for flags in (["--expect-replicated"], ["--expect-replicated", "--processes", 2]):
                    self.run_program(*flags, files=[npz(np.repeat(true, 2))])
                    done = self.run_program(*flags, files=[npz(np.repeat(false, 2))], code=1)
                    self.assertRegex(done.stderr, rb"result 0, .* replica [13] has -?[23] ")

    def test_results_without_copies_are_not_called_equal(self):
        self.write(
            "p.hlo", REGION.format(shape="f32[8]", sharding="{devices=[4]<=[4]}", then="copy")
        )
        self.assertIn(b"no copies to compare", self.run_program("--expect-replicated").stdout)

    def test_the_check_for_nans_does_not_count_as_an_arrival(self):
        run = ["run", ROOT / "examples/softmax_mean.hlo", "--backend", "host", "--check-nans"]
        self.thunkrt(*run, "--fail", "3@summed#1", code=1)
        self.thunkrt(*run, "--fail", "3@summed#2")

    def test_a_nan_has_one_message_however_the_program_runs(self):
        source = ROOT / "examples/faulty/makes_nan.hlo"
        self.thunkrt("compile", source, "-o", "plain.thunkrt")
        self.thunkrt("compile", source, "--check-nans", "-o", "checked.thunkrt")
        messages = {
            self.thunkrt("run", *run, "--backend", "host", code=1).stderr
            for run in [
                [source, "--check-nans"],
                [source, "--check-nans", "--processes", 3],
                ["plain.thunkrt", "--check-nans"],
                ["checked.thunkrt"],
            ]
        }
        self.assertEqual(len(messages), 1, messages)
        self.assertIn(b"made a NaN on replica 3", messages.pop())
        allow = ["run", source, "--backend", "host", "--check-nans", "--allow-nans", "logs"]
        self.assertEqual(self.thunkrt(*allow).stderr, b"")
        for more in [], ["--verify"], ["--processes", 2]:
            warnings = self.thunkrt(*allow, "--allow-nans", "lgos", *more).stderr
            self.assertEqual(warnings.count(b"warning: NaNs are allowed at 'lgos'"), 1, warnings)


if __name__ == "__main__":
    unittest.main()
