"""The boston program."""

import unittest

from support import DATA, ProgramTest, read_csv
from task_contract import TableContract


class Boston(TableContract, ProgramTest):
    program = "boston"

    def training_rows(self):
        return read_csv(DATA / "boston.csv")

    def is_target(self, column):
        return column == "medv"

    def test_with_no_flags_it_learns_the_bundled_data(self):
        run = self.run_task()
        self.assertEqual(run.predictions.header["mean"]["shape"], [51, 1])
        self.assertLess(run.metrics["mae"], 3.2)
        self.assertGreater(run.metrics["coverage95"], 0.8)

    def test_the_seed_picks_the_test_rows(self):
        targets = [self.train("--seed", seed).predictions.values("target") for seed in (0, 1)]
        self.assertNotEqual(*targets)

    def test_held_out_targets_do_not_touch_the_model(self):
        rows = [row | {"medv": row["medv"] + number * 1e-6} for number, row in enumerate(self.training_rows())]
        first = self.train("--data", self.table("unique.csv", rows))
        held_out = set(first.predictions.values("target"))
        replaced = [row | {"medv": -1} if row["medv"] in held_out else row for row in rows]
        second = self.train("--data", self.table("replaced.csv", replaced))
        self.assertEqual(set(second.predictions.values("target")), {-1})
        self.assertTrue(first.model.bytes == second.model.bytes)

    def test_test_columns_are_matched_by_name(self):
        rows = self.training_rows()[:20]
        backwards = [dict(reversed(row.items())) for row in rows]
        runs = [self.train("--test", self.table("test.csv", table)) for table in (rows, backwards)]
        self.assertEqual(*(run.predictions.values("mean") for run in runs))
        self.assert_fails(1, "'zn'", "--test", self.table("narrow.csv", [{"crim": 1, "medv": 2}]))

    def test_any_column_can_be_the_target(self):
        self.assertEqual(set(self.train("--target", "chas").predictions.values("target")), {0, 1})
        self.assert_fails(1, "no column is named 'price'", "--target", "price")

    def test_each_method_is_accurate_and_saves_its_own_parts(self):
        message = self.execute(self.program, "--method", "bayes", status=2).stderr
        methods = message.partition("one of ")[2].partition(", not")[0].split(", ")
        self.assertEqual(len(methods), 12, message)
        for method in methods:
            with self.subTest(method):
                run = self.run_task("--method", method, "--epochs", 100, "--threads", 1)
                self.assertEqual(run.metrics["method"], method)
                self.assertLess(run.metrics["mae"], 3.2)
                self.assertEqual("quantiles" in run.predictions.header, method in ("quantile", "collaborating"))

    def test_members_and_a_methods_own_settings(self):
        run = self.train("--method", "dropout", "--set", "probability=0.25", "--members", 2)
        self.assertEqual(run.metrics["members"], 2)
        self.assertEqual(run.model.metadata["posta.method.probability"], "0.25")
        self.assertGreater(min(run.predictions.values("epistemic_sigma")), 0)
        self.assert_fails(2, "no setting 'rate'", "--method", "dropout", "--set", "rate=0.1")

    def test_a_saved_model_predicts_new_rows_by_name(self):
        rows = self.training_rows()[:20]
        run = self.train("--target", "rm", "--test", self.table("test.csv", rows))
        new = [{name: row[name] for name in reversed(row) if name != "rm"} for row in rows]
        applied = self.run_task("--model", run.folder / "model.safetensors", "--predict", self.table("new.csv", new))
        found = read_csv(applied.folder / "new_predictions.csv")
        self.assertEqual(list(found[0]), ["rm_mean", "rm_sigma", "rm_lower", "rm_upper"])
        self.assertEqual(tuple(row["rm_mean"] for row in found), run.predictions.values("mean"))

    def test_a_checkpoint_of_release_1_0_resumes_under_a_preset_that_has_changed(self):
        flags = ["--preset", "full", "--epochs", 2, "--seed", 3, "--threads", 1]
        run = self.run_task(*flags, "--preset", "paper")
        path = run.folder / "checkpoint.safetensors"
        # Release 1.0 kept no flags, so to it the paper's network and options pass for those of an earlier `full`.
        path.write_bytes(path.read_bytes().replace(b"metadata.flag.", b"left_out.flag."))
        expected = run.model.bytes
        self.assertTrue(self.run_task(*flags, "--resume", out=run.folder).model.bytes == expected)


if __name__ == "__main__":
    unittest.main()
