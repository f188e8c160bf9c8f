#!/usr/bin/python3 -B
"""The command under launchers, across network namespaces, and when a process or a link fails."""

import os
import signal
import unittest

from cluster_test_support import (
    ENDLESS,
    PATIENCE,
    RANKS,
    Job,
    Network,
    await_mid_run,
    inflict,
    is_running,
    read_proc,
    wait_for,
)


class LauncherTest(unittest.TestCase):
    def test_mpirun_twice_in_one_directory(self):
        mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", str(RANKS)]
        mpirun += ["--mca", "plm", "isolated", "--mca", "oob_tcp_if_include", "lo"]
        with Job(20) as job:
            # mpirun itself listens on every interface that it can see.
            mpirun = Network(job).enter(0) + mpirun
            for _ in range(2):
                (job.folder / "out/result.npz").unlink(missing_ok=True)
                home = str(job.folder)
                job.expect_success(job.start("--rendezvous", "meeting", prefix=mpirun, HOME=home))

    def test_slurm_variables(self):
        with Job(3) as job:
            step = {"SLURM_STEP_NUM_TASKS": str(RANKS)}
            flags = ["--rendezvous", "meeting"]
            job.expect_success(*[job.start(*flags, SLURM_PROCID=r, **step) for r in "210"])

    def test_senseless_variables(self):
        with Job(3) as job:
            for rank, words in [("x", "RANK is 'x'"), ("2", "WORLD_SIZE is only 2")]:
                job.expect_failure(job.start("--rendezvous", "m", RANK=rank, WORLD_SIZE="2"), words)

    def test_absent_rank(self):
        with Job(3) as job:
            job.expect_failure(job.start_rank(0, "--timeout", "1"), "ranks 1, 2 have not joined")


class FaultTest(unittest.TestCase):
    def test_killed_rank(self):
        inflict("kill", 0)
        inflict("kill", 2)

    def test_stopped_rank(self):
        inflict("stop", 0)

    def test_rank_cut_off(self):
        inflict("cut", 1)

    def test_link_cut_between_ranks_that_both_reach_rank_0(self):
        with Job(ENDLESS) as job:
            network = Network(job)
            ranks = job.start_ranks("--timeout", "3", network=network)
            network.separate(1, 2)
            for process in ranks:
                job.expect_failure(process, "the link from rank", "silent for 3s")

    def test_namespaces_warn_of_a_cut_and_recover_from_it(self):
        with Job(500) as job:
            network = Network(job)
            # The job is short. It must end neither before this process gets its turn, nor while the
            # kernel takes its time over the cut.
            ranks = job.start_ranks("--delay", "1@total#100=4s", network=network)
            ranks[1].send_signal(signal.SIGSTOP)
            network.cut_off(1)
            ranks[1].send_signal(signal.SIGCONT)
            warning = "rank 1 has been silent for 5s, and rank 2 waits in all-reduce 'total'"
            wait_for(lambda: warning in job.errors(ranks[2]))
            network.reconnect(1)
            job.expect_success(*ranks)


class WorkersTest(unittest.TestCase):
    def start(self, *flags):
        self.job = self.enterContext(Job(ENDLESS))
        self.parent = self.job.start("--processes", str(RANKS), *flags)
        children = f"task/{self.parent.pid}/children"
        wait_for(lambda: len(read_proc(self.parent.pid, children).split()) == RANKS)
        self.workers = [int(pid) for pid in read_proc(self.parent.pid, children).split()]
        for worker in self.workers:
            await_mid_run(worker)

    def expect_one_error(self, *words):
        self.job.expect_failure(self.parent, *words)
        self.assertEqual(len(self.job.errors(self.parent).splitlines()), 1)
        self.assertFalse(any(map(is_running, self.workers)))

    def expect_end_by(self, number):
        self.assertEqual(self.parent.wait(PATIENCE), -number)
        wait_for(lambda: not any(map(is_running, self.workers)))
        self.assertEqual(self.job.errors(self.parent), "")
        self.job.expect_no_files()

    def test_killed_worker(self):
        self.start()
        os.kill(self.workers[1], signal.SIGKILL)
        self.expect_one_error("lost rank 1", "'total'", "signal 9")

    def test_stopped_worker(self):
        self.start("--timeout", "3")
        os.kill(self.workers[2], signal.SIGSTOP)
        self.expect_one_error("rank 2 has been silent for 3s", "'total'")

    def test_signal_to_the_parent_ends_even_a_stopped_worker(self):
        for number in signal.SIGKILL, signal.SIGTERM:
            self.start()
            os.kill(self.workers[0], signal.SIGSTOP)
            self.parent.send_signal(number)
            self.expect_end_by(number)

    def test_ctrl_c(self):
        self.start()
        os.killpg(self.parent.pid, signal.SIGINT)
        self.expect_end_by(signal.SIGINT)


if __name__ == "__main__":
    unittest.main()
