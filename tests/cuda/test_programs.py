"""The programs with --device cuda: linked to the emulator, and to the real back end where there is no GPU."""

import json
import os
import re
import subprocess
import unittest
from pathlib import Path
from unittest import mock

from support import DATA, ProgramTest, Run, command

ROOT = Path(__file__).resolve().parents[2]
BACK_END = ROOT / "include/posta/cuda"
BOSTON = ["emulated_boston", "--device", "cuda", "--epochs", 2]
BENCH = ["emulated_bench", "cnn1d", "--device", "cuda", "--seconds", 0, "--channels", 16, "--side", 32, "--batch", 2]
# With this, it makes a convolution's plans.
PLAIN = {"POSTA_CUDA_PLAIN": "1"}


class Programs(ProgramTest):
    def assert_fails(self, arguments, *words, **environment):
        with mock.patch.dict(os.environ, environment):
            message = self.execute(*arguments, status=1).stderr
        for word in ("CUDA", *words):
            self.assertIn(word, message)

    def test_a_run_gives_the_cpu_result(self):
        flags = ["--epochs", 3, "--precision", "double"]
        self.execute("boston", *flags, "--out", "cpu")
        self.execute("emulated_boston", *flags, "--device", "cuda", "--out", "gpu")
        cpu, gpu = (Run(self.scratch / name, "").metrics for name in ("cpu", "gpu"))
        for name in ("mae", "log_likelihood", "sigma_scale"):
            self.assertAlmostEqual(gpu[name], cpu[name], places=8)

    def test_a_saved_model_predicts_on_either_device(self):
        self.execute("molecules", "--epochs", 1, "--out", "trained")
        (self.scratch / "water.xyz").write_text("3\n\nO 0 0 0\nH 0.76 0.59 0\nH -0.76 0.59 0\n")

        def mean_on(device):
            flags = ["--model", "trained/model.safetensors", "--predict", "water.xyz", "--device", device]
            self.execute("emulated_molecules", *flags, "--out", device)
            return float((self.scratch / device / "water_predictions.csv").read_text().splitlines()[1].split(",")[1])

        self.assertAlmostEqual(mean_on("cuda"), mean_on("cpu"), places=4)

    def test_a_table_is_fitted_and_predicted_on_either_device(self):
        def means_on(device):
            table, flags = DATA / "boston.csv", ["--device", device]
            self.execute("emulated_posta", "fit", table, "--members", 2, "--steps", 13, "--out", "model", *flags)
            lines = self.execute("emulated_posta", "predict", "model", table, *flags).stdout.splitlines()
            return [float(line.split(",")[0]) for line in lines[1:]]

        for gpu, cpu in zip(means_on("cuda"), means_on("cpu"), strict=True):
            self.assertAlmostEqual(gpu, cpu, delta=0.01)

    def test_the_benchmark_runs_every_workload(self):
        small = ["--seconds", 0, "--channels", 2, "--side", 17, "--batch", 2]
        self.assertEqual(
            len(json.loads(self.execute("emulated_bench", "--device", "cuda", "--json", *small).stdout)), 5
        )

    def test_what_is_missing_is_named(self):
        self.assert_fails(BOSTON, "no NVIDIA driver", "install", EMULATOR_FAIL="driver")
        self.assert_fails(BOSTON, "no CUDA device", "CUDA_VISIBLE_DEVICES", EMULATOR_FAIL="device")
        self.assert_fails(BOSTON, "out of memory", "smaller batch", EMULATOR_MEMORY="100000")
        self.assert_fails(["cuda_boston", "--device", "cuda"], "use the CPU", CUDA_VISIBLE_DEVICES="")
        self.execute("cuda_boston", "--epochs", 1)

    def test_each_call_that_fails_ends_the_run(self):
        headers = [header for header in BACK_END.glob("*.hpp") if header.stem not in ("nccl_sums", "trace")]
        calls = set(re.findall(r"\b(cu(?:da|blas|dnn)[A-Z]\w+)\(", "".join(map(Path.read_text, headers))))
        # These only describe errors, stay the real cuDNN's, or need more than these two programs do.
        others = "Error|Status|Descriptor|Finalize|SetDevice|EntryPoint|Batched|Query|EventRecord|EventSync|Free"
        calls -= {call for call in calls if re.search(others, call)}
        self.assertGreater(len(calls), 20)
        for call in sorted(calls):
            with self.subTest(call):
                self.assert_fails(BENCH if call.startswith("cudnn") else BOSTON, EMULATOR_FAIL=call, **PLAIN)
        self.assert_fails(BOSTON, "cudaFree", EMULATOR_FAIL="cudaFree", POSTA_NO_CUDA_CACHE="1")

    def test_the_next_engine_is_tried_unless_the_context_is_broken(self):
        def first_engine(**environment):
            with mock.patch.dict(os.environ, PLAIN | environment, POSTA_CUDA_TRACE="1"):
                return re.search(r"engine: .*", self.execute(*BENCH).stderr)[0]

        self.assertNotEqual(first_engine(EMULATOR_FAIL="cudnnBackendExecute:1"), first_engine())
        self.assert_fails(BENCH, "cudaStreamSynchronize", EMULATOR_FAIL="context", **PLAIN)

    def gpu_check(self, *flags, status, **environment):
        arguments = [ROOT / "tools/gpu-check", "--out", self.scratch / "report", *flags]
        done = subprocess.run(list(map(str, arguments)), env=os.environ | environment, capture_output=True, text=True)
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return (self.scratch / "report/table.md").read_text()

    def test_gpu_check_keeps_its_rows_through_a_timeout_and_a_failure_and_goes_on(self):
        rehearsal = ["--emulated", command("")[0]]
        self.assertIn("| NCCL with one rank | passed", self.gpu_check(*rehearsal, "--checks", "nccl", status=0))
        table = self.gpu_check(*rehearsal, "--checks", "tasks", "training", "--minutes", 0.01, status=2)
        self.assertIn("--checks training tasks`", table)
        table = self.gpu_check(*rehearsal, "--checks", "tasks", status=1, EMULATOR_FAIL="cudaGraphLaunch")
        self.assertRegex(table, r"`boston`.*FAILED")
        table = self.gpu_check(*rehearsal, "--checks", "speed", "kernels", "tasks", "ranks", "sanitizer", status=0)
        for row in (
            r"NCCL.*passed",
            r"`unet`, TF32 .* ms; plain",
            r"cuDNN 9",
            r"10 epochs . MAE",
            r"--checks training`",
        ):
            self.assertRegex(table, row)
        self.assertNotIn("FAILED", table)
        report = self.scratch / "report"
        self.assertLessEqual(len(list(report.iterdir())), 8)
        self.assertIn("| `Update<float, AdamRule>` | 1 |", (report / "kernels.md").read_text())
        self.assertIn("deviceName", json.loads((report / "device.json").read_text()))

    def test_the_back_end_has_every_kernel_that_is_launched_on_floats(self):
        def kernels(*paths):
            symbols = subprocess.run(["nm", "-C", *paths], capture_output=True, text=True, check=True).stdout
            return set(re.findall(r"posta::detail::cuda_kernel<(.*)>$", symbols, re.MULTILINE))

        folder = Path(command("")[0])
        installed = kernels(next(folder.parent.rglob("back_end.cu.o")))
        launched = kernels(*(path for path in folder.iterdir()))
        self.assertGreater(len(installed), 100)
        # Pixels of 8 or 16 bits, as files hold them, never leave the CPU.
        self.assertEqual(
            {kernel for kernel in launched - installed if not re.search(r"unsigned (char|short)", kernel)}, set()
        )


if __name__ == "__main__":
    unittest.main()
