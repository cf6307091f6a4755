"""The lorenz program."""

import math
import random
import unittest

from support import ProgramTest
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
        expected = self.train().model.bytes
        for names in (
            {"clean_y": "Y_Clean", "noisy_x": "X_Noisy", "clean_x": "X_Clean", "noisy_y": "Y_Noisy"},
            {"t": "time", "noisy_x": "a", "noisy_y": "b", "clean_x": "c", "clean_y": "d"},
            {"clean_x": "clean1", "clean_y": "clean2", "noisy_x": "seen1", "noisy_y": "seen2"},
        ):
            with self.subTest(names):
                rows = [{new: row[old] for old, new in names.items()} for row in self.training_rows()]
                self.assertTrue(self.train("--data", self.table("renamed.csv", rows)).model.bytes == expected)

    def test_columns_that_do_not_pair_are_refused(self):
        def with_columns(*names):
            return self.table("other.csv", [dict.fromkeys(names, 1)] * 50)

        self.assert_fails(1, "3 columns cannot be halved", "--data", with_columns("a", "b", "c"))
        self.assert_fails(1, "'clean_x'", "--data", with_columns("noisy_x", "clean_y"))
        self.assert_fails(1, "channels", "--test", with_columns("noisy_x", "clean_x"))
        self.assert_fails(1, "noisy_x, noisy_y", "--test", with_columns("noisy_y", "noisy_x", "clean_y", "clean_x"))


if __name__ == "__main__":
    unittest.main()
