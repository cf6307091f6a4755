"""A run that is killed, or fills its disk, goes on to the result of one that was left alone."""

import os
import random
import resource
import signal
import subprocess
import time
import unittest

from support import PATIENCE_SECONDS, ProgramTest, Run, SafeTensors, command


class Crashes(ProgramTest):
    flags = ("boston", "--epochs", 49, "--batch-size", 128, "--method", "dropout")
    kills = 50

    def setUp(self):
        super().setUp()
        self.whole = self.finish("whole")

    def finish(self, out, *flags):
        return Run(self.scratch / out, self.execute(*self.flags, "--out", out, *flags).stdout)

    def assert_resumes(self, out):
        resumed = self.finish(out, "--resume")
        self.assertTrue(resumed.model.bytes == self.whole.model.bytes)
        self.assertEqual(resumed.history, self.whole.history)

    def test_kill_9_at_random_moments(self):
        # An epoch is so short that much of the time goes on writing checkpoints.
        draws = random.Random(0)
        last_step = self.whole.metrics["steps"]
        steps_at_kill = []
        while len(steps_at_kill) < self.kills:
            out = f"killed{draws.random()}"
            checkpoint = self.scratch / out / "checkpoint.safetensors"
            words = command(*self.flags, "--out", out)
            step = draws.randrange(last_step - 8)
            with subprocess.Popen(words, cwd=self.scratch, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
                while run.poll() is None and saved_step(checkpoint) < step:
                    os.sched_yield()
                time.sleep(draws.uniform(0, 0.002))
                run.kill()
            self.assertIn(run.returncode, (0, -signal.SIGKILL))
            if run.returncode != 0:
                steps_at_kill.append(saved_step(checkpoint))
                self.assert_resumes(out)
        self.assertGreater(len(set(steps_at_kill)), 5)

    def test_a_full_disk(self):
        # The checkpoint grows with its history, so this is reached midway. A write past it fails as on a full disk.
        most_bytes = len(SafeTensors(self.whole.folder / "checkpoint.safetensors").bytes) - 1500

        def limit_files():
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))

        words = command(*self.flags, "--out", "full")
        result = subprocess.run(
            words, cwd=self.scratch, capture_output=True, text=True, timeout=PATIENCE_SECONDS, preexec_fn=limit_files
        )
        self.assertEqual(result.returncode, 1, result.stderr)
        self.assertIn("checkpoint.safetensors: cannot write", result.stderr)
        self.assertEqual([path.name for path in (self.scratch / "full").iterdir()], ["checkpoint.safetensors"])
        self.assertTrue(0 < saved_step(self.scratch / "full/checkpoint.safetensors") < self.whole.metrics["steps"])
        self.assert_resumes("full")


def saved_step(checkpoint):
    return int(SafeTensors(checkpoint).metadata["posta.run.step"]) if checkpoint.exists() else -1


class CrashesWithMuon(Crashes):
    flags = (*Crashes.flags, "--fit", "optimizer=muon")
    kills = 15


if __name__ == "__main__":
    unittest.main()
