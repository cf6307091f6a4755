"""tools/reproduce: its arithmetic on made-up runs, and its handling of real ones."""

import json
import math
import os
import signal
import statistics
import subprocess
import sys
import time
import unittest
from dataclasses import replace
from pathlib import Path

from support import DATA, PATIENCE_SECONDS, ProgramTest, Run, read_csv, write_csv

PAPER = Path(__file__).resolve().parents[2] / "tools" / "paper"
sys.path.append(str(PAPER))

import claims
import defaults
import numpy as np
import pictures
import rows
import surfaces
from convergence import Curve, speed_up, still_falling
from markdown import as_csv, estimate, refreshed
from markdown import table as markdown_table
from runs import Study
from scores import score_table
from tasks import TASKS


def cells(table):
    """By the first cell of each row, and then by column."""
    header, _, *lines = (
        [cell.strip(" *") for cell in line.split("|")[1:-1]] for line in table.split("\n\n")[0].splitlines()
    )
    return {line[0].removesuffix(" †"): dict(zip(header, line, strict=True)) for line in lines}


class MadeUpRuns(ProgramTest):
    def setUp(self):
        super().setUp()
        self.task = replace(TASKS[0], repeats=2)
        self.study = Study(self.scratch, [self.task])

    def finish(self, run, errors=(1, 1), **metrics):
        run.folder.mkdir(parents=True)
        (run.folder / "metrics.json").write_text(json.dumps({"steps": 10, "validation_nll_raw": 0} | metrics))
        others = {"validation_nll": 1, "sigma_scale": 2}
        epochs = [{"step": 100 * epoch, "validation_mae": error} | others for epoch, error in enumerate(errors, 1)]
        write_csv(run.folder / "history.csv", epochs)
        return run

    def test_validation_data_chooses_for_each_repeat_whatever_the_test_says(self):
        row = rows.row("r", "--method dropout", "--set probability=0.1", "--set probability=0.2")
        figures = [(1, 10), (5, 2), (2, 1), (4, 20)]
        for run, (validation, test) in zip(self.study.runs(self.task, row), figures, strict=True):
            self.assertEqual(self.study.chosen(self.task, row), [])
            self.finish(run, validation_nll_raw=validation, mae=test)
        self.assertEqual(cells(score_table(self.study, self.task, [row]))["r"]["MAE"], "15.0 ± 5.0")

    def test_diverged_and_missing_runs_are_named_and_never_averaged(self):
        some, every, unstarted = (rows.row(label, f"--lr {rate}") for rate, label in enumerate("abc"))
        first, *lost = self.study.runs(self.task, some) + self.study.runs(self.task, every)
        self.finish(first, mae=3)
        for run in lost:
            run.folder.mkdir(parents=True)
            (run.folder / "diverged").touch()
        table = cells(score_table(self.study, self.task, [some, every, unstarted]))
        self.assertEqual(list(table), ["a (1 diverged)", "b: diverged", "c: not run"])
        self.assertEqual(table["a (1 diverged)"]["MAE"], "3.00")

    def test_steps_to_a_level(self):
        curve = Curve([10, 20, 30, 40], [8, 4, 6, 2])
        self.assertEqual([curve.steps_to(level) for level in (9, 5, 3, 1)], [10, 17.5, 37.5, None])

    def test_speed_up_is_the_ratio_of_steps_to_what_both_reach(self):
        fast, slow = self.study.runs(self.task, rows.row("", ""))
        self.finish(fast, (1.02, 0.5, 0.5, 0.5))
        self.finish(slow, (4, 3, 1.02, 1))
        self.assertAlmostEqual(speed_up([fast], [slow], "validation_mae"), 3)
        self.assertAlmostEqual(speed_up([slow], [fast], "validation_mae"), 1 / 3)
        self.assertEqual([still_falling([run]) for run in (fast, slow)], [False, True])

    def test_the_nll_curve_is_that_before_sigma_scaling(self):
        # Errors of 2 sigmas score 1/2 once scaled, and 2 before; scaling adds ln 2.
        run = self.finish(self.study.runs(self.task, rows.row("", ""))[0])
        self.assertAlmostEqual(run.history(claims.CURVES[1])[0], 1 - 0.5 - math.log(2) + 2)

    def test_the_choice_is_named_by_the_flags_that_differ(self):
        row = rows.row("r", "", "", "--lr 1 --fit beta2=0.9")
        for run, nll in zip(self.study.runs(self.task, row), (0, 0, 1, 1), strict=True):
            self.finish(run, validation_nll_raw=nll, mae=1)
        self.assertIn("r, the default in 2 of 2", score_table(self.study, self.task, [row]))

    def test_a_schedule_is_set_beside_the_mae_of_squared_error_and_the_nll_of_the_nll(self):
        done, undone = rows.SCHEDULES[:2]
        for row, error, nll in ((rows.SQUARED_ERROR, 2, 9), (rows.PLAIN_NLL, 9, 1), (done, 1, 1.5)):
            for run in self.study.runs(self.task, row):
                self.finish(run, validation_mae=error, validation_nll_raw=nll)
        table = cells(defaults.schedule_search(self.study))
        self.assertEqual(table["Squared error / NLL"][self.task.title], "2.00 / 1.00")
        self.assertEqual(table[done.label][self.task.title], "\N{MINUS SIGN}50.0% / +0.50")
        self.assertEqual(table[undone.label][self.task.title], "\N{EM DASH}")

    def test_different_flags_never_share_a_folder(self):
        every = [*rows.methods(self.task), *rows.ABLATIONS, *rows.SCHEDULES, *rows.GAINS]
        every += [row for duel in rows.duels_on(self.task) for row in (duel.annealing, duel.nll)]
        runs = [run for row in every for run in self.study.runs(self.task, row)]
        meanings = {(frozenset(f" {run.flags}".split(" --")), run.repeat) for run in runs}
        self.assertEqual(len({run.folder for run in runs}), len(meanings))

    def test_numbers_and_pages(self):
        self.assertEqual([estimate([value]) for value in (1234.5, 0.0001234, 0)], ["1234", "0.000123", "0"])
        page = "a\n<!-- x -->\nold\n<!-- end -->\nb\n<!-- y -->\nkept\n<!-- end -->\n"
        self.assertEqual(refreshed(page, {"x": "new \\1"}), page.replace("old", "new \\1"))

    def test_a_table_as_csv_keeps_its_cells_and_note_as_text(self):
        part = markdown_table(["", "MAE"], [["a, b", "**1 ± 2**"], ["-mine"]]) + "\n\nBy `--lr`."
        self.assertEqual(as_csv(part), ',MAE\n"a, b",1 ± 2\n\'-mine,\nBy --lr.,\n')

    def test_the_surfaces_are_of_equation_4(self):
        self.assertAlmostEqual(surfaces.loss(np.array(-3.0), np.array(2.0), 10), math.log(2) + 9 / 8 + 90 + 10)


class RealRuns(ProgramTest):
    def command(self, *arguments):
        programs = Path(os.environ["POSTA_BIN"]).resolve()
        common = ["--programs", programs, "--out", "out", "--quick", "--jobs", 1]
        return list(map(str, [sys.executable, PAPER / "reproduce.py", *common, *arguments]))

    def reproduce(self, *arguments, status=0):
        result = subprocess.run(self.command(*arguments), cwd=self.scratch, capture_output=True, text=True, timeout=600)
        self.assertEqual(result.returncode, status, result.stderr)
        return result.stderr

    def section(self, title):
        return (self.scratch / "out/results.md").read_text().partition(f"## {title}\n\n")[2].partition("\n## ")[0]

    def runs(self, pattern):
        return [Run(folder, "") for folder in sorted(self.scratch.glob(f"out/{pattern}"))]

    def assert_drawn(self, *names):
        for name in names:
            self.assertEqual((self.scratch / f"out/{name}.png").read_bytes()[1:4], b"PNG", name)

    def test_every_experiment_on_boston_and_then_nothing_again(self):
        arguments = ("--tasks", "boston", "--epochs", "boston=3", "--repeats", "boston=2")
        (self.scratch / "page.md").write_text("[All](page/table1-boston.csv)\n<!-- overview -->\n<!-- end -->\n")
        self.assertIn("[1/", self.reproduce(*arguments, "--page", "page.md"))
        table = cells(self.section("Table 1: Boston housing"))
        self.assertEqual(len(table), 15)
        runs = self.runs("boston/*/method=faithful/*")
        errors = [run.metrics["mae"] for run in runs]
        self.assertEqual(
            table["faithful"]["MAE"], f"{statistics.mean(errors):.2f} ± {abs(errors[0] - errors[1]) / 2:.2f}"
        )
        self.assertIn(table["faithful"]["MAE"], (self.scratch / "page/table1-boston.csv").read_text())
        overview = cells((self.scratch / "page.md").read_text().split(" -->\n")[1].removesuffix("<!-- end"))
        self.assertEqual(
            overview["faithful"]["Boston housing"].split(",")[0].strip("*"), f"{statistics.mean(errors):.2f}"
        )
        self.assertEqual({run.metrics["sigma_scale"] for run in self.runs("boston/*/*/*")}, {1})
        self.assert_drawn("figure1", "figure3", "figure4")
        self.assertEqual(self.reproduce(*arguments), "")
        self.assertIn("other data", self.reproduce(*arguments, "--data", f"boston={DATA / 'boston.csv'}", status=1))

    def test_your_own_table_has_its_own_name_and_an_edit_is_noticed(self):
        houses = read_csv(DATA / "boston.csv")
        write_csv(self.scratch / "mine.csv", houses[:60])
        arguments = ("--tasks", "boston", "--epochs", "boston=1", "--repeats", "boston=1", "--data", "boston=mine.csv")
        self.reproduce(*arguments, "--only", "table1")
        self.assertNotIn("(", cells(self.section("Table 1: mine.csv"))["nll"]["MAE"])
        self.assertIn("table2 needs super_resolution", self.reproduce(*arguments, "--only", "table2", status=1))
        self.assertTrue(self.section("Table 1: mine.csv"))
        write_csv(self.scratch / "mine.csv", houses[1:61])
        self.assertIn("other data", self.reproduce(*arguments, "--only", "table1", status=1))

    def test_standard_splits(self):
        houses = read_csv(DATA / "boston.csv")[:40]
        (self.scratch / "data.txt").write_text("".join(" \t".join(map(str, row.values())) + "\r\n" for row in houses))
        arguments = ("--tasks", "boston", "--epochs", "boston=1", "--data", "boston=.", "--only", "figure4")
        (self.scratch / "test_rows.txt").write_text("0 40\n")
        self.assertIn("split 1 has '40'", self.reproduce(*arguments, status=1))
        (self.scratch / "test_rows.txt").write_text("7 0 3\n39 1\n\n")
        self.reproduce(*arguments)
        for run, tested in zip(self.runs("boston/*/default/*"), ((0, 3, 7), (1, 39)), strict=True):
            self.assertEqual(run.predictions.values("target"), tuple(houses[row]["medv"] for row in tested))
            self.assertEqual(len((run.folder / "train.txt").read_text().splitlines()), 40 - len(tested))

    def test_a_programs_refusal_is_shown_and_the_data_can_then_be_corrected(self):
        (self.scratch / "bad.csv").write_text("a,b\n1,x\n2,3\n")
        arguments = ("--tasks", "boston", "--epochs", "boston=1", "--repeats", "boston=1", "--only", "headline")
        self.assertIn("bad.csv", self.reproduce(*arguments, "--data", "boston=bad.csv", status=1))
        self.reproduce(*arguments)
        self.assertIn("no such file", self.reproduce("--data", "mri=absent", status=1))
        self.assertIn("super_resolution", self.reproduce("--data", "sr=.", status=2))

    def test_an_interrupted_run_goes_on_from_its_checkpoint(self):
        arguments = ("--tasks", "boston", "--epochs", "boston=1000000", "--only", "table1")
        log = self.scratch / "out/boston/quick-1000000/default/0/log.txt"
        for resumed in (False, True):
            log.unlink(missing_ok=True)
            process = subprocess.Popen(self.command(*arguments), cwd=self.scratch, stderr=subprocess.PIPE, text=True)
            deadline = time.monotonic() + PATIENCE_SECONDS
            # The log is made before the command is written into it.
            while not (log.exists() and log.read_text() and log.with_name("checkpoint.safetensors").exists()):
                self.assertLess(time.monotonic(), deadline)
                time.sleep(0.01)
            process.send_signal(signal.SIGTERM)
            self.assertIn("interrupted", process.communicate(timeout=PATIENCE_SECONDS)[1])
            self.assertEqual("--resume" in log.read_text().splitlines()[0], resumed)

    def test_the_pictures_of_each_task(self):
        self.reproduce("--only", "figure5", "--epochs", *(f"{task.program}=1" for task in TASKS))
        self.assert_drawn("figure5-lorenz", "figure5-molecules", "figure5-super_resolution", "figure5-mri")
        parts = pictures.first_image(self.runs("super_resolution/*/default/0")[0])
        # The input lines up with its target.
        self.assertLess(
            abs(parts["input"] - parts["target"]).mean(), abs(parts["input"][::-1] - parts["target"]).mean() / 2
        )

    def test_noise_reaches_the_inputs_of_figure_6(self):
        random = np.random.default_rng(0)
        for side in ("input", "target"):
            (self.scratch / "pairs" / side).mkdir(parents=True)
        for number in range(5):
            image = random.random((16, 16), np.float32)
            for side in ("input", "target"):
                np.save(self.scratch / f"pairs/{side}/{number}.npy", image)
        self.reproduce("--only", "figure6", "--data", "mri=pairs", "--epochs", "mri=1")
        self.assert_drawn("figure6", "figure6-scans")
        clean, *noisy = (pictures.first_image(run)["input"] for run in self.runs("mri/*/default/0/**"))
        for image, level in zip(noisy, (0.05, 0.1), strict=True):
            self.assertAlmostEqual((image - clean).std(), level, delta=level / 5)


if __name__ == "__main__":
    unittest.main()
