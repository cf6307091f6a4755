"""What every task program must do. A task's test class derives from TaskContract and ProgramTest."""

import contextlib
import math
import os
import re
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import fmean
from xml.etree import ElementTree

from reference_metrics import score
from support import PATIENCE_SECONDS, Run, SafeTensors, command, write_csv

FLAGS = (
    "--data --test --method --preset --seed --epochs --batch-size --lr --t2 --t3 --t-end --prior "
    "--no-calibration --precision --threads --device --resume --out --set --members --fit --prior-scale --tf32 "
    "--model --predict --no-novelty --write-batches"
)


def full_pipe():
    """Both ends of a pipe whose next write blocks until it is read."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(writer, b" ")
    os.set_blocking(writer, True)
    return os.fdopen(reader, "rb"), os.fdopen(writer, "wb")


class TaskContract:
    program = ""
    weight = "head.weight"
    plots = 9
    keeps_best = True
    # Of the metrics, from the saved predictions.
    tolerance = 1e-9

    def small_run(self):
        """The flags of a run of two short epochs on one thread."""
        raise NotImplementedError

    def run_task(self, *flags, out=None):
        out = out or Path(tempfile.mkdtemp(dir=self.scratch))
        return Run(out, self.execute(self.program, *flags, "--out", out).stdout)

    def train(self, *flags, out=None):
        """The flags override those of the small run."""
        return self.run_task(*self.small_run(), *flags, out=out)

    def assert_fails(self, status, cause, *flags):
        self.assertIn(cause, self.execute(self.program, *self.small_run(), *flags, status=status).stderr)
        self.assertEqual(list(self.scratch.glob("runs/*/metrics.json")), [])

    def assert_metrics_follow_from_predictions(self, run):
        mean, sigma, target = (run.predictions.values(name) for name in ("mean", "sigma", "target"))
        raw = score(mean, [s / run.metrics["sigma_scale"] for s in sigma], target)
        expected = score(mean, sigma, target) | {"coverage95_raw": raw["coverage95"], "uce_raw": raw["uce"]}
        if run.metrics["sigma_scale"] != 1:
            # Only without calibration is the distribution a Gaussian.
            expected = {key: expected[key] for key in ("mae", "rmse", "sharpness", "uce", "coverage95_raw", "uce_raw")}
        lower, upper = (run.predictions.values(name) for name in ("lower", "upper"))
        expected["coverage95"] = fmean(low <= y <= high for low, y, high in zip(lower, target, upper, strict=True))
        for key, value in expected.items():
            self.assertAlmostEqual(run.metrics[key], value, delta=self.tolerance * max(1, abs(value)), msg=key)

    def test_help_lists_every_flag(self):
        self.assertLessEqual(set(FLAGS.split()), set(self.execute(self.program, "--help").stdout.split()))

    def test_bad_usage_exits_with_2_and_names_the_flag(self):
        for flags in (
            "--frobnicate",
            "stray",
            "--epochs",
            "--epochs 0",
            "--epochs 1.5",
            "--batch-size many",
            "--seed -1",
            "--lr nan",
            "--t2 -1",
            "--t3 constant:",
            "--t-end 0",
            "--method magic",
            "--method nll --t2 5",
            "--prior-scale 2",
            "--threads 0",
            "--resume=yes",
        ):
            with self.subTest(flags):
                self.assert_fails(2, flags.split()[0].split("=")[0], *flags.split())

    def test_a_failed_run_exits_with_1_and_names_the_cause(self):
        self.assert_fails(1, "without a CUDA back end", "--device", "cuda")
        self.assert_fails(1, "checkpoint.safetensors: cannot open", "--resume")
        (self.scratch / "file").touch()
        self.assert_fails(1, "cannot make this folder", "--out", "file/results")
        self.assert_fails(1, "not finite at step", "--lr", "1e30")

    def test_a_failed_run_leaves_earlier_results_whole(self):
        folder = self.train().folder

        def files():
            return {path.name: path.read_bytes() for path in folder.iterdir()}

        before = files()
        self.assert_fails(1, "CUDA", "--device", "cuda", "--out", folder)
        self.assert_fails(1, "another run", "--resume", "--epochs", 3, "--out", folder)
        self.assertTrue(files() == before)
        self.assert_fails(1, "not finite", "--lr", "1e30", "--out", folder)
        after = files()
        after["checkpoint.safetensors"] = after.pop("checkpoint.safetensors.previous")
        self.assertTrue(after == before)

    def test_a_run_writes_its_metrics_and_history(self):
        run = self.train("--epochs", 3, "--seed", 7)
        self.assert_metrics_follow_from_predictions(run)
        self.assertEqual((run.metrics["method"], run.metrics["seed"]), ("posta", 7))
        self.assertTrue(0 < run.metrics["fit_seconds"] < run.metrics["seconds"])
        self.assertEqual(run.column("epoch"), [1, 2, 3])
        self.assertEqual(run.metrics["steps"], run.history[-1]["step"])
        best = min(run.history, key=lambda row: row["validation_nll"]) if self.keeps_best else run.history[-1]
        self.assertEqual(run.metrics["sigma_scale"], best["sigma_scale"])
        self.assertIn(f"{run.metrics['mae']:#.4g}", run.stdout)

    def test_it_writes_a_batch_for_each_step_and_changes_nothing(self):
        out = self.scratch / "exported"
        run = self.train("--write-batches", out=out)
        self.assertEqual(run.history, self.train().history)
        first, second, validation = (
            SafeTensors(out / f"{name}.safetensors") for name in ("epoch1", "epoch2", "validation")
        )
        steps = int(run.history[0]["step"])
        self.assertEqual(
            {name for name in first.header if name.endswith("targets")}, {f"{i}.targets" for i in range(steps)}
        )
        self.assertNotEqual(first.values("0.inputs"), second.values("0.inputs"))
        self.assertTrue(validation.values("0.targets"))

    def test_no_calibration_leaves_sigma_raw(self):
        scaled, raw = self.train(), self.train("--no-calibration")
        self.assertNotEqual(scaled.metrics["sigma_scale"], 1)
        self.assertEqual(raw.metrics["sigma_scale"], 1)
        self.assert_metrics_follow_from_predictions(raw)
        self.assertEqual(raw.history, scaled.history)
        self.assertTrue(math.isclose(scaled.metrics["recalibrated_uce"], scaled.metrics["uce"], rel_tol=1e-6))

    def test_novelty_is_on_unless_it_is_turned_off(self):
        self.assertTrue(all(0 <= value <= 1 for value in self.train().predictions.values("novelty")))
        for flags in ("--no-novelty", "--preset paper"):
            run = self.train(*flags.split())
            self.assertEqual([name for name in [*run.predictions.header, *run.model.header] if "novelty" in name], [])

    def test_temperature_flags_set_the_schedules(self):
        run = self.train("--t2", "off", "--t3", "constant:2")
        self.assertEqual((run.column("t2"), run.column("t3")), ([0, 0], [2, 2]))
        run = self.train("--t2", 8, "--t3", 100, "--t-end", 0.5)
        progress = (run.history[0]["step"] - 1) / (run.metrics["steps"] - 1)
        for name, start in (("t2", 8), ("t3", 100)):
            self.assertAlmostEqual(run.column(name)[0], start * (0.5 / start) ** progress)
            self.assertAlmostEqual(run.column(name)[-1], 0.5)

    def test_a_flag_that_restates_the_default_schedule_changes_nothing(self):
        self.assertEqual(self.train("--t2", 100).history, self.train().history)

    def test_nll_is_annealing_with_both_temperatures_off(self):
        run = self.train("--method", "nll")
        self.assertEqual(run.metrics["method"], "nll")
        self.assertEqual(run.history, self.train("--t2", "off", "--t3", "off").history)

    def test_the_paper_preset_is_equation_4_by_plain_adam(self):
        run = self.train("--preset", "paper")
        settings = SafeTensors(run.folder / "checkpoint.safetensors").metadata
        self.assertEqual(settings["posta.method.divide_loss"], "false")
        self.assertEqual(settings["posta.options.optimizer"], "adam")
        self.assertEqual(float(settings["posta.options.lr"]), 2e-4)
        self.assertEqual(run.metrics["sigma_scale"], 1)

    def test_the_report_is_one_page_of_valid_plots(self):
        run = self.train()
        page = (run.folder / "report.html").read_text()
        plots = [ElementTree.fromstring(svg) for svg in re.findall(r"<svg.*?</svg>", page, re.DOTALL)]
        titles = {plot[0].text for plot in plots}
        self.assertLessEqual({"Calibration", "Coverage against novelty", "Validation error", "Temperatures"}, titles)
        self.assertEqual(len(plots) + page.count("<img"), self.plots)
        self.assertEqual(re.findall(r'(?:src|href)="(?!data:)|<script|\bnan\b', re.sub('base64,[^"]*', "", page)), [])
        self.assertIn(f"<dt>mae</dt><dd>{run.metrics['mae']:.4g}</dd>", page)

    def test_precision_is_that_of_the_saved_weights(self):
        self.assertEqual(self.train().model.header[self.weight]["dtype"], "F32")
        self.assertEqual(self.train("--precision", "double").model.header[self.weight]["dtype"], "F64")

    def test_runs_repeat_and_each_flag_changes_the_weights(self):
        choices = (
            "",
            "--seed 1",
            "--lr 0.001",
            "--batch-size 7",
            "--prior gaussian",
            "--prior laplace",
            "--prior laplace --prior-scale 0.1",
        )

        def weights_with(flags):
            # All of them: in a few steps of warm-up, a prior may move one layer by less than a float's last bit.
            model = self.train(*flags.split()).model
            return tuple(model.values(name) for name in model.header if not name.startswith("posta."))

        weights = set(map(weights_with, choices))
        self.assertEqual(len(weights), len(choices))
        self.assertIn(weights_with(""), weights)

    def test_ctrl_c_leaves_a_checkpoint_that_resumes_exactly(self):
        out = self.scratch / "interrupted"
        checkpoint = out / "checkpoint.safetensors"
        length = ["--epochs", 30, "--seed", 2, "--t2", 7, "--prior", "laplace", "--fit", "momentum=0.8"]
        arguments = command(self.program, *self.small_run(), *length, "--out", out)

        def saved_step():
            return int(SafeTensors(checkpoint).metadata["posta.run.step"]) if checkpoint.exists() else 0

        # The first line of progress blocks on a full pipe, so the run cannot end before the signal arrives.
        reader, writer = full_pipe()
        with subprocess.Popen(arguments, cwd=self.scratch, stdout=subprocess.DEVNULL, stderr=writer) as process, reader:
            writer.close()
            deadline = time.monotonic() + PATIENCE_SECONDS
            while process.poll() is None and saved_step() == 0 and time.monotonic() < deadline:
                time.sleep(0.001)
            process.send_signal(signal.SIGINT)
            errors = reader.read().decode().strip()
        self.assertEqual(process.returncode, 1, errors)
        self.assertIn("--resume", errors)
        self.assertFalse((out / "model.safetensors").exists())

        whole = self.train(*length)
        self.assertTrue(0 < saved_step() < whole.metrics["steps"])
        # These give the defaults, which the library alone would take for no wish at all.
        for flags in ("--seed 0", "--t2 100", "--prior uniform", "--fit momentum=0.9", "--preset full"):
            self.assert_fails(1, "another run", *flags.split(), *length[:2], "--resume", "--out", out)
        resumed = self.run_task("--resume", "--threads", 1, out=out)
        self.assertTrue(resumed.model.bytes == whole.model.bytes)
        self.assertEqual(resumed.history, whole.history)


class TableContract(TaskContract):
    """For the tasks whose data is a table."""

    def training_rows(self):
        """A small table for --data."""
        raise NotImplementedError

    def is_target(self, column):
        raise NotImplementedError

    def table(self, name, rows):
        return write_csv(self.scratch / name, rows)

    def small_run(self):
        return ["--data", self.table("train.csv", self.training_rows()), "--epochs", 2, "--threads", 1]

    def test_a_saved_model_is_scored_on_the_rows_that_its_run_held_out(self):
        run = self.train("--seed", 5)
        data = self.small_run()[:2]
        applied = self.run_task("--model", run.folder / "model.safetensors", *data, "--threads", 1)
        self.assertTrue(applied.predictions.bytes == run.predictions.bytes)
        model = ["--model", run.folder / "model.safetensors"]
        self.assertIn("the --data", self.execute(self.program, *model, status=2).stderr)
        self.run_task(*model, *data, out=run.folder)
        self.assertGreater(run.metrics["steps"], 0)
        self.assertEqual(Run(run.folder / "applied", "").metrics["steps"], 0)

    def test_bad_data_exits_with_1_and_names_the_cause(self):
        rows = self.training_rows()
        self.assert_fails(1, "absent.csv: cannot open", "--data", "absent.csv")
        self.assert_fails(1, "absent.csv: cannot open", "--test", "absent.csv")
        self.assert_fails(1, "split would be empty", "--data", self.table("short.csv", rows[:3]))
        for cell in ("nan", "oops"):
            rows[5][list(rows[5])[-1]] = cell
            self.assert_fails(1, "line 7", "--data", self.table("bad.csv", rows))

    def test_test_targets_do_not_touch_the_model(self):
        rows = self.training_rows()[:40]
        shifted = [{name: value + 50 * self.is_target(name) for name, value in row.items()} for row in rows]
        first = self.train("--test", self.table("test.csv", rows))
        second = self.train("--test", self.table("test.csv", shifted))
        self.assertTrue(first.model.bytes == second.model.bytes)
        targets = tuple(value for row in shifted for name, value in row.items() if self.is_target(name))
        self.assertEqual(second.predictions.values("target"), targets)
