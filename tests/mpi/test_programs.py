"""The programs under mpirun, against the same programs alone."""

import os
import shutil
import signal
import statistics
import subprocess
import sys
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support import DATA, PATIENCE_SECONDS, ProgramTest, Run, SafeTensors, command

REPRODUCE = Path(__file__).resolve().parents[2] / "tools/paper/reproduce.py"


def mpirun(*groups):
    """Each group is a number of ranks and their command."""
    words = [os.environ["POSTA_MPIRUN"]]
    for ranks, arguments in groups:
        words += ["-n", str(ranks), *map(str, arguments), ":"]
    return words[:-1]


class Ranks(ProgramTest):
    def launch(self, *groups, fails=False):
        result = subprocess.run(
            mpirun(*groups), cwd=self.scratch, capture_output=True, text=True, timeout=4 * PATIENCE_SECONDS
        )
        self.assertEqual(result.returncode != 0, fails, result.stderr)
        return result

    def train(self, ranks, out, *arguments):
        return Run(self.scratch / out, self.launch((ranks, command(*arguments, "--out", out))).stdout)

    def assert_same_predictions(self, found, expected):
        for name in ("mean", "sigma"):
            ours, theirs = found.predictions.values(name), expected.predictions.values(name)
            gap = max(abs(a - b) for a, b in zip(ours, theirs, strict=True))
            self.assertLess(gap, 1e-4 * statistics.pstdev(theirs[::7]), name)

    def test_each_task_gives_the_predictions_of_one_rank(self):
        tasks = ("super_resolution", "molecules", "mri", "lorenz", "boston")
        common = ["--epochs", 2, "--precision", "double"]
        with ThreadPoolExecutor(2) as pool:
            outputs = list(pool.map(lambda task: self.execute(task, *common, "--out", task).stdout, tasks))
        for task, output in zip(tasks, outputs, strict=True):
            flags = [task, *common]
            alone = Run(self.scratch / task, output)
            self.assertEqual(alone.metrics["ranks"], 1)
            for ranks in (2, 3):
                with self.subTest(task=task, ranks=ranks):
                    run = self.train(ranks, f"{task}{ranks}", *flags)
                    self.assert_same_predictions(run, alone)
                    self.assertEqual(run.metrics["ranks"], ranks)
                    for name in ("mae", "log_likelihood", "sigma_scale", "validation_mae"):
                        self.assertAlmostEqual(run.metrics[name], alone.metrics[name], places=5)
                    self.assertEqual(run.stdout.count("The results are in"), 1)

    def test_only_the_first_rank_writes(self):
        self.launch(*((1, command("boston", "--epochs", 2, "--out", out)) for out in ("first", "second")))
        self.assertEqual([path.name for path in self.scratch.iterdir()], ["first"])

    def test_ranks_can_be_told_to_work_apart(self):
        apart = [["env", "POSTA_NO_MPI=1", *command("boston", "--epochs", 2, "--seed", n, "--out", n)] for n in "01"]
        self.launch(*((1, words) for words in apart))
        self.assertEqual([Run(self.scratch / n, "").metrics["ranks"] for n in "01"], [1, 1])

    def test_an_error_on_one_rank_ends_the_job_with_its_message(self):
        shutil.copy(DATA / "boston.csv", self.scratch)
        groups = [(2, command("boston", "--data", "boston.csv")), (1, command("boston", "--data", "lost.csv"))]
        self.assertEqual(self.launch(*groups, fails=True).stderr.count("boston: rank 2: lost.csv: "), 1)
        groups = [(1, command("boston")), (1, command("boston", "--epochs", "many"))]
        self.assertIn("rank 1: --epochs takes a whole number", self.launch(*groups, fails=True).stderr)

    def test_ranks_that_disagree_are_refused(self):
        shutil.copytree(DATA / "mri", self.scratch / "scans")
        changed = max((self.scratch / "scans").rglob("*.*"), key=lambda path: path.stat().st_size)
        changed.write_bytes(changed.read_bytes()[:-1] + b"?")
        for first, second, what in (
            (
                ["boston", "--lr", 0.1],
                ["boston", "--lr", 0.2],
                "rank 1: the ranks disagree: this rank's --lr is 0.2 and rank 0's is 0.1",
            ),
            (["boston"], ["lorenz"], "program is lorenz"),
            (["mri", "--data", DATA / "mri"], ["mri", "--data", "scans"], "checksum of --data"),
            (["bench", "mlp"], ["bench", "gnn"], "workloads is gnn"),
        ):
            with self.subTest(what):
                self.assertIn(what, self.launch((1, command(*first)), (1, command(*second)), fails=True).stderr)
        self.assertFalse((self.scratch / "runs").exists())

    def test_after_a_rank_is_killed_another_number_of_ranks_resumes(self):
        flags = ["boston", "--epochs", 300, "--precision", "double"]
        checkpoint = self.scratch / "killed/checkpoint.safetensors"
        noting_its_id = ["sh", "-c", 'echo $$ >victim; exec "$@"', "sh", *command(*flags, "--out", "killed")]
        words = mpirun((1, command(*flags, "--out", "killed")), (1, noting_its_id))
        with subprocess.Popen(words, cwd=self.scratch, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as job:
            while not (checkpoint.exists() and int(SafeTensors(checkpoint).metadata["posta.run.step"]) > 0):
                self.assertIsNone(job.poll())
                time.sleep(0.002)
            os.kill(int((self.scratch / "victim").read_text()), signal.SIGKILL)
            self.assertNotEqual(job.wait(PATIENCE_SECONDS), 0)
        self.assertFalse((self.scratch / "killed/metrics.json").exists())
        resumed = self.train(3, "killed", *flags, "--resume")
        self.assert_same_predictions(resumed, self.train(1, "whole", *flags))

    def test_a_table_is_fitted_by_all_and_predicted_by_one(self):
        fit = ["posta", "fit", DATA / "boston.csv", "--steps", 40, "--out"]
        alone = self.execute(*fit, "model").stdout
        model = (self.scratch / "model").read_bytes()
        (self.scratch / "model").unlink()
        self.assertEqual(self.launch((3, command(*fit, "model"))).stdout, alone)
        self.assertEqual((self.scratch / "model").read_bytes(), model)
        predict = ["posta", "predict", "model", DATA / "boston.csv"]
        self.assertEqual(self.launch((2, command(*predict))).stdout, self.execute(*predict).stdout)
        self.assertIn("name the table's file", self.launch((2, command("posta", "fit", "-")), fails=True).stderr)

    def test_the_benchmark_shares_its_batch(self):
        flags = ["bench", "sr", "--seconds", 0, "--channels", 4, "--side", 8]
        self.assertRegex(self.launch((2, command(*flags))).stdout, r"\Asr: [\d.]+ ms a step\n\Z")
        self.assertIn("give --batch", self.launch((3, command(*flags)), fails=True).stderr)

    def test_the_reproduction_does_each_run_once_and_gives_the_same_table(self):
        def reproduce(ranks, out):
            words = [sys.executable, REPRODUCE, "--programs", os.environ["POSTA_BIN"], "--out", out, "--quick"]
            words += ["--only", "table1", "--tasks", "boston", "--epochs", "boston=20", "--repeats", "boston=1"]
            lines = self.launch((ranks, [*words, "--jobs", 1])).stderr.splitlines()
            started = sorted(line.partition(f"] {out}/")[2] for line in lines if line.startswith("["))
            return started, (self.scratch / out / "results.md").read_text()

        alone = reproduce(1, "one")
        self.assertGreater(len(alone[0]), 10)
        self.assertEqual(reproduce(3, "three"), alone)
        self.assertEqual({Run(path, "").metrics["ranks"] for path in self.scratch.glob("three/boston/*/*/*")}, {1})


if __name__ == "__main__":
    unittest.main()
