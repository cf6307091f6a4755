"""The lorenz program."""

import math
import random
import unittest

from support import ProgramTest, read_csv
from task_contract import TableContract


class Lorenz(TableContract, ProgramTest):
    program = "lorenz"

    def training_rows(self):
        noise = random.Random(0)
        clean = [(math.sin(t / 9), 5 * math.cos(t / 13)) for t in range(400)]
        return [
            {"t": t, "noisy_x": noise.gauss(x, 0.3), "noisy_y": noise.gauss(y, 0.3), "clean_x": x, "clean_y": y}
            for t, (x, y) in enumerate(clean)
        ]

    def is_target(self, column):
        return column.startswith("clean")

    def test_with_no_data_it_denoises_the_attractor(self):
        run = self.run_task("--epochs", 3, "--threads", 1)
        _, length, channels = run.predictions.header["target"]["shape"]
        self.assertGreaterEqual(length, 10_000)
        self.assertEqual(channels, 3)
        heights = run.predictions.values("target")[2::3]
        self.assertAlmostEqual(sum(heights) / length, 23.5, delta=0.3)
        # The noise alone has an MAE of 0.4.
        self.assertLess(run.metrics["mae"], 0.3)
        self.assert_metrics_follow_from_predictions(run)

    def test_the_last_tenth_of_a_series_tests_and_does_not_touch_the_model(self):
        rows = self.training_rows()
        replaced = rows[:360] + [row | {"clean_x": -1, "clean_y": -2} for row in rows[360:]]
        run = self.train("--data", self.table("replaced.csv", replaced))
        self.assertEqual(run.predictions.values("target"), (-1, -2) * 40)
        self.assertTrue(run.model.bytes == self.train().model.bytes)

    def test_columns_pair_by_name_or_else_by_halves(self):
        expected = self.train().predictions.bytes
        for names in (
            {"clean_y": "Y_Clean", "noisy_x": "X_Noisy", "clean_x": "X_Clean", "noisy_y": "Y_Noisy"},
            {"t": "time", "noisy_x": "a", "noisy_y": "b", "clean_x": "c", "clean_y": "d"},
            {"clean_x": "clean1", "clean_y": "clean2", "noisy_x": "seen1", "noisy_y": "seen2"},
        ):
            with self.subTest(names):
                rows = [{new: row[old] for old, new in names.items()} for row in self.training_rows()]
                self.assertTrue(self.train("--data", self.table("renamed.csv", rows)).predictions.bytes == expected)

    def test_columns_that_do_not_pair_are_refused(self):
        def with_columns(*names):
            return self.table("other.csv", [dict.fromkeys(names, 1)] * 50)

        self.assert_fails(1, "3 columns cannot be halved", "--data", with_columns("a", "b", "c"))
        self.assert_fails(1, "'clean_x'", "--data", with_columns("noisy_x", "clean_y"))
        self.assert_fails(1, "channels", "--test", with_columns("noisy_x", "clean_x"))
        self.assert_fails(1, "noisy_x, noisy_y", "--test", with_columns("noisy_y", "noisy_x", "clean_y", "clean_x"))

    def test_a_saved_model_denoises_a_table_with_no_clean_columns(self):
        rows = self.training_rows()[:50]
        run = self.train("--test", self.table("test.csv", rows))
        flags = ["--model", run.folder / "model.safetensors", "--threads", 1]
        for names in ({"noisy_y": "noisy_y", "t": "t", "noisy_x": "noisy_x"}, {"noisy_x": "a", "noisy_y": "b"}):
            with self.subTest(names):
                table = self.table("new.csv", [{new: row[old] for old, new in names.items()} for row in rows])
                found = read_csv(self.run_task(*flags, "--predict", table).folder / "new_predictions.csv")
                for part in ("mean", "sigma"):
                    values = tuple(row[f"clean_{channel}_{part}"] for row in found for channel in "xy")
                    self.assertEqual(values, run.predictions.values(part))
        narrow = self.table("narrow.csv", [{"a": 1}] * 9)
        self.assertIn("takes 2", self.execute("lorenz", *flags, "--predict", narrow, status=1).stderr)
        shifted = self.table("shifted.csv", [{"noisy_y": 1, "noisy_z": 2}] * 9)
        self.assertIn("in the order", self.execute("lorenz", *flags, "--predict", shifted, status=1).stderr)
        swapped = self.table("swapped.csv", [{name.upper(): row[name] for name in reversed(row)} for row in rows])
        self.assertIn("in the order", self.execute("lorenz", *flags, "--test", swapped, status=1).stderr)


if __name__ == "__main__":
    unittest.main()
