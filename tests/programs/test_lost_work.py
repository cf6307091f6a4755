"""No command destroys its input or a finished result, or leaves litter."""

import os
import signal
import subprocess
import time
import unittest

from support import PATIENCE_SECONDS, ProgramTest, command

TABLE = "x,y\n" + "".join(f"{i % 17},{i % 17 + i % 3}\n" for i in range(60))
FIT = ["fit", "a.csv", "--members", 1]


class LostWork(ProgramTest):
    def setUp(self):
        super().setUp()
        self.table = self.scratch / "a.csv"
        self.table.write_text(TABLE)
        self.execute("posta", *FIT, "--steps", 10, "--out", "model")

    def start(self, program, *arguments, **streams):
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
        process = subprocess.Popen(command(program, *arguments), cwd=self.scratch, text=True, **streams)
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def wait_for(self, pattern):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not any(self.scratch.glob(pattern)) and time.monotonic() < deadline:
            time.sleep(0.01)

    def test_the_table_is_not_overwritten_however_it_arrives(self):
        for arguments in (["fit", "-", "--out"], ["fit", "-", "--report"], ["predict", "model", "-", "--out"]):
            with self.subTest(arguments), self.table.open() as file:
                self.assertIn(
                    "would be overwritten", self.start("posta", *arguments, "a.csv", stdin=file).communicate()[1]
                )
                self.assertIn("would be overwritten", self.start("posta", *arguments, "a.csv").communicate(TABLE)[1])
        self.start("posta", "predict", "model", "-", "--out", "a.csv").communicate(TABLE[:40])
        self.start("posta", "fit", "-", "--out", "a.csv").communicate(TABLE.upper())
        with self.table.open("a") as file:
            self.assertEqual(self.start("posta", "predict", "model", "a.csv", stdout=file).wait(), 2)
        self.assertEqual(self.table.read_text(), TABLE)
        self.assertIn("named twice", self.execute("posta", *FIT, "--out", "new", "--report", "./new", status=2).stderr)
        self.table.rename(self.scratch / "history.csv")
        self.assertIn("overwritten", self.execute("boston", "--data", "history.csv", "--out", ".", status=2).stderr)

    def test_a_closed_pipe_costs_no_model(self):
        for arguments, result in (
            (["posta", *FIT, "--steps", 10, "--out", "new"], "new"),
            (["boston", "--epochs", 1, "--out", "run"], "run/metrics.json"),
        ):
            reading, writing = os.pipe()
            os.close(reading)
            self.assertEqual(self.start(*arguments, stdout=writing, stderr=writing).wait(), 0)
            os.close(writing)
            self.assertTrue((self.scratch / result).exists())

    def test_a_second_run_may_not_share_a_result(self):
        first = self.start("posta", *FIT, "--steps", 1_000_000, "--out", "both")
        first.stdout.readline()
        self.assertIn("both: another run", self.execute("posta", *FIT, "--out", "both", status=1).stderr)
        first.kill()
        first.wait()
        self.execute("posta", *FIT, "--steps", 10, "--out", "both")

        self.start("boston", "--epochs", 1_000_000, "--out", "run")
        self.wait_for("run/checkpoint.safetensors")
        self.assertIn("another run", self.execute("boston", "--out", "run", status=1).stderr)
        self.assertFalse((self.scratch / "run/checkpoint.safetensors.previous").exists())

    def test_a_signal_leaves_no_unfinished_file(self):
        for number in (signal.SIGTERM, signal.SIGUSR1):
            process = self.start("posta", "predict", "model", "-", "--out", "out.csv")
            process.stdin.write("x\n" + "0.1234567890123456\n" * 200_000)
            process.stdin.flush()
            self.wait_for("*.partial")
            process.send_signal(number)
            self.assertEqual(process.wait(), -number)
            self.assertEqual({path.name for path in self.scratch.iterdir()}, {"a.csv", "model"})


if __name__ == "__main__":
    unittest.main()
