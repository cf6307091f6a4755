"""posta fit, predict and evaluate, as a user of spreadsheets meets them."""

import csv
import gzip
import io
import json
import math
import random
import re
import resource
import runpy
import signal
import subprocess
import sys
import types
import unittest
from statistics import fmean
from unittest import mock

import numpy as np
from reference_metrics import score
from support import DATA, PATIENCE_SECONDS, ProgramTest, SafeTensors, command

BRIEFLY = ["--steps", 40, "--members", 2]
PREMIUMS = {"Lynn": 0, "Salem, MA": 50, "Évry": -30}


def houses(count, seed=0):
    """The price's noise has a sigma of 5."""
    draw = random.Random(seed)
    rows = [["area", "town", "price"]]
    for _ in range(count):
        area, town = round(draw.uniform(30, 200), 2), draw.choice(list(PREMIUMS))
        rows.append([area, town, round(draw.gauss(2 * area + PREMIUMS[town], 5), 2)])
    return rows


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def rows_in(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def column(text, name):
    return [float(row[name]) for row in rows_in(text)]


class Command(ProgramTest):
    def write(self, name, rows):
        (self.scratch / name).write_bytes(rows if isinstance(rows, bytes) else as_csv(rows).encode())
        return name

    def posta(self, *arguments, stdin=b"", status=0):
        result = subprocess.run(
            command("posta", *arguments), cwd=self.scratch, input=stdin, capture_output=True, timeout=PATIENCE_SECONDS
        )
        result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
        self.assertEqual(result.returncode, status, result.stderr)
        return result

    def fit(self, rows, *flags):
        return self.posta("fit", self.write("train.csv", rows), "--out", "model", *BRIEFLY, *flags)

    def predict(self, rows, *flags, status=0):
        return self.posta("predict", "model", self.write("new.csv", rows), *flags, status=status)

    def assert_says(self, text, *phrases):
        for phrase in phrases:
            self.assertIn(phrase, text)


class Fitting(Command):
    def test_with_no_options_it_finds_the_noise_and_its_intervals_hold(self):
        summary = self.posta("fit", self.write("train.csv", houses(400)), "--out", "model").stdout
        self.assert_says(summary, "400 rows", "3 categories", "out of fold", "constant", "95% coverage")
        predictions = self.predict(houses(3000, seed=1), "--keep", "price").stdout
        self.assertEqual(predictions.split("\n")[0], "price,price_mean,price_sigma,price_lower,price_upper")
        figures = json.loads(self.posta("evaluate", "--json", stdin=predictions.encode()).stdout)["price"]
        self.assertLess(figures["rmse"], 5.5)
        self.assertAlmostEqual(fmean(column(predictions, "price_sigma")), 5, delta=0.6)
        self.assertAlmostEqual(figures["within_bounds"], 0.95, delta=0.025)

    def test_an_ordinary_file_gives_the_clean_files_result(self):
        def result_of(content):
            self.fit(content, "--target", "PRICE")
            return self.predict(houses(5)).stdout

        rows = houses(60)
        commas = [[str(cell).replace(".", ",") for cell in row] for row in rows]
        forms = {
            "German Excel": as_csv(commas, delimiter=";", lineterminator="\r\n").encode("cp1252"),
            "Unicode text": as_csv(rows, delimiter="\t").encode("utf-16"),
            "a title and gaps": as_csv([["Houses"], [], *(["", *row, ""] for row in rows), []]).encode("utf-8-sig"),
            "pandas": [[i - 1 if i else "", *row] for i, row in enumerate(rows)],
            "R": as_csv(
                [rows[0], *([str(i), *row] for i, row in enumerate(rows[1:], 1))],
                delimiter=" ",
                quoting=csv.QUOTE_NONNUMERIC,
            ).encode(),
            "unpriced houses and totals": [*rows, [50, "Lynn", "NA"], ["Total", "", 1234]],
            "columns moved": [row[::-1] for row in rows],
            "gzip": gzip.compress(as_csv(rows).encode()),
        }
        clean = result_of(rows)
        for name, content in forms.items():
            with self.subTest(name):
                self.assertEqual(result_of(content), clean)

    def test_arrays_and_standard_input_give_what_a_file_of_text_does(self):
        numbers = np.random.default_rng(0).normal(size=(50, 4))
        np.savetxt(self.scratch / "all.txt", numbers)
        for name, array in {"all": np.asfortranarray(numbers), "x": numbers[:, :3], "y": numbers[:, 3]}.items():
            np.save(self.scratch / name, array)

        def means(training, new, stdin=b""):
            self.posta("fit", *training, "--out", "model", *BRIEFLY, stdin=stdin)
            return [line.split(",")[0] for line in self.posta("predict", "model", new, stdin=stdin).stdout.split()[1:]]

        expected = means(["all.txt"], "all.txt")
        self.assertEqual(len(expected), 50)
        self.assertEqual(means(["all.npy"], "x.npy"), expected)
        self.assertEqual(means(["x.npy", "--target", "y.npy"], "x.npy"), expected)
        for name in ("all.txt", "all.npy"):
            self.assertEqual(means(["-"], "-", (self.scratch / name).read_bytes()), expected)

    def test_each_flag_reaches_the_model(self):
        self.fit(houses(200), "--target", "price,area", "--method", "beta-nll", "--members", 3, "--level", 0.5)
        saved = SafeTensors(self.scratch / "model").metadata
        self.assertEqual((saved["posta.method"], saved["posta.members"]), ("beta-nll", "3"))
        (row,) = rows_in(self.predict([["town"], ["Lynn"]], "--quantiles", 0.75).stdout)
        for target in ("price", "area"):
            self.assertAlmostEqual(float(row[f"{target}_upper"]), float(row[f"{target}_q0.75"]))
        self.assertRegex(self.fit(houses(40), "--ignore", "town").stdout, "town +ignored")
        self.assertRegex(self.fit(houses(40), "--categorical", "area").stdout, "area +40 categories")
        self.assertNotEqual(self.fit(houses(40), "--seed", 1).stdout, self.fit(houses(40)).stdout)

    def test_weights_and_effort_reach_the_model(self):
        header, *rows = houses(200)
        both = [
            [*header, "trust"],
            *([*row, 1] for row in rows),
            *([a, t, p + 100, 0.01] for a, t, p in houses(200, 1)[1:]),
        ]
        said = self.fit(both, "--weight", "trust", "--effort", "low", "--steps", 400).stdout
        self.assert_says(said, "the rows are worth 204 of equal weight", "drawn by weight")
        (mean,) = column(self.predict([["area", "town"], [100, "Lynn"]]).stdout, "price_mean")
        self.assertAlmostEqual(mean, 201, delta=5)
        self.assertNotEqual(self.fit(houses(40), "--effort", "low").stdout, self.fit(houses(40)).stdout)
        self.assert_says(self.posta("fit", "train.csv", "--effort", "most", status=2).stderr, "low, normal")

    def test_the_report_ranks_the_columns_and_plots_their_effects(self):
        self.fit(houses(200), "--steps", 400, "--report", "report.html")
        section = (self.scratch / "report.html").read_text().split("Which columns matter to price")[1]
        self.assertEqual(re.findall("<title>(.*?)</title>", section), ["area", "town"])
        self.assertIn("salem, ma", section.lower())

    def test_conformal_intervals_follow_errors_that_are_not_gaussian(self):
        def coins(seed):
            draw = random.Random(seed)
            return [["x", "y"], *([draw.random(), draw.choice((-1, 1)) + draw.gauss(0, 0.1)] for _ in range(3000))]

        self.fit(coins(0), "--conformal", "--level", 0.5)
        predictions = self.predict(coins(1), "--keep", "y").stdout.encode()
        figures = json.loads(self.posta("evaluate", "--json", "--level", 0.5, stdin=predictions).stdout)["y"]
        self.assertLess(figures["coverage"], 0.1)
        self.assertAlmostEqual(figures["within_bounds"], 0.5, delta=0.06)

    def test_a_failed_or_killed_fit_leaves_the_old_model(self):
        self.fit(houses(40))
        old = (self.scratch / "model").read_bytes()
        message = self.posta("fit", "train.csv", "--target", "prise", "--out", "model", status=1).stderr
        self.assert_says(message, "train.csv", "did you mean 'price'?")
        # The limit on a file's size kills it in the middle of saving.
        killed = subprocess.run(
            command("posta", "fit", "train.csv", "--out", "model", "--seed", 1, *BRIEFLY),
            cwd=self.scratch,
            capture_output=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        )
        self.assertEqual(killed.returncode, -signal.SIGXFSZ)
        self.assertEqual((self.scratch / "model").read_bytes(), old)

    def test_an_ambiguous_file_is_named_with_the_flag_that_settles_it(self):
        self.write("marks.csv", b"x;y\n" + b"".join(b"1,2%d0;%d\n" % (i, i) for i in range(10)))
        message = self.posta("fit", "marks.csv", status=1).stderr
        self.assert_says(message, "marks.csv: line 2, column 'x'", "'1,200'", "--decimal")
        self.assertIn("1.2 to 1.29", self.posta("fit", "marks.csv", "--decimal", ",", *BRIEFLY).stdout)

    def test_bad_usage_is_refused_before_any_work(self):
        self.write("train.csv", houses(40))
        for arguments, status, cause in (
            (["train"], 2, "no command 'train'"),
            (["fit", "train.csv", "--out", "./train.csv"], 2, "would be overwritten"),
            (["fit", DATA / "boston.csv", "--out", "train.csv"], 2, "may be a table"),
            (["predict", "train.csv", "model.safetensors"], 2, "the model comes first"),
            (["fit", "train.csv", "--level", 95], 2, "between 0 and 1"),
            (["fit", "train.csv", "--method", "guess"], 2, "beta-nll"),
            (["fit", "train.csv", "--out", "nowhere/model"], 1, "nowhere/model"),
            (["predict", "train.csv", "train.csv"], 1, "train.csv"),
        ):
            with self.subTest(arguments):
                result = self.posta(*arguments, status=status)
                self.assertEqual(result.stdout, "")
                self.assertIn(cause, result.stderr)

    def test_formulas_and_markup_stay_text(self):
        name = "=<script>x</script>"
        self.fit([["<b>area", "town", name], *houses(40)[1:]], "--report", "report.html")
        page = (self.scratch / "report.html").read_text()
        self.assert_says(page, "&#60;script&#62;", "&#60;b&#62;area", "<svg")
        self.assertNotRegex(page, "<script|<b>")
        notes = ["=1+1", "@SUM(A1)", "-2+3", "-5", 'say "hi"\nand go', "007"]
        output = self.predict([["<b>area", "town", "note"], *([50, "Lynn", note] for note in notes)], "--keep", "note")
        rows = rows_in(output.stdout)
        self.assertEqual([row["note"] for row in rows], ["'=1+1", "'@SUM(A1)", "'-2+3", *notes[3:]])
        self.assertIn(f"'{name}_mean", rows[0])


class Predicting(Command):
    def setUp(self):
        super().setUp()
        self.fit(houses(60))

    def test_columns_are_matched_by_name_and_carried_through(self):
        plain = self.predict([["area", "town"], [50, "Lynn"], [60, "Évry"]])
        other = self.predict([["", "TOWN", "Area"], ["a", "lynn", 50], ["b", "ÉVRY", 60]], "--keep", "all")
        self.assertEqual(column(other.stdout, "price_mean"), column(plain.stdout, "price_mean"))
        self.assertEqual([(row["index"], row["TOWN"]) for row in rows_in(other.stdout)], [("a", "lynn"), ("b", "ÉVRY")])
        self.assertEqual(plain.stderr + other.stderr, "")

    def test_kept_text_comes_out_as_it_went_in(self):
        cells = ["(555)", "$1,200", "12%", "1,5", "+15551234567", "-", "None", "1e3", "0.50"]
        output = self.predict([["area", "town", "code"], *([50, "Lynn", cell] for cell in cells)], "--keep", "code")
        self.assertEqual([row["code"] for row in rows_in(output.stdout)], cells)

    def test_a_namesake_does_not_stand_in_for_a_lost_column(self):
        self.fit([["T", "t", "y"], *([i % 7, i % 5, i] for i in range(20))])
        self.write("new.csv", [["t"], [1]])
        self.assertIn("no column is named 'T'", self.posta("predict", "model", "new.csv", status=1).stderr)

    def test_each_row_is_answered_or_named(self):
        result = self.predict(b"town,area\nLynn,\n,\nLynn,50\n")
        self.assertEqual(len(rows_in(result.stdout)), 2)
        self.assertIn("left out as empty: line 3", result.stderr)
        self.fit([["state", "area", "y"], *([("Poor", "Average")[i % 2], i, i] for i in range(20))])
        self.assertEqual(len(rows_in(self.predict(b"state,area\nPoor,5\nAverage,5\n").stdout)), 2)

    def test_blanks_do_not_split_a_single_column(self):
        self.fit([["home town", "y"], *([("New York", "San Jose")[i % 2], i] for i in range(20))])
        output = self.predict(b"Home Town\nNew York\nSan Jose\n", "--keep", "all").stdout
        self.assertEqual([row["Home Town"] for row in rows_in(output)], ["New York", "San Jose"])
        self.assertEqual(self.predict(output.encode(), "--keep", "all").stdout, output)

    def test_the_order_of_dates_is_remembered_down_a_long_table(self):
        self.fit([["day", "y"], *([f"2020-01-{day:02}", day] for day in range(1, 32))])
        means = column(self.predict(b"day\n" + b"25/01/2020\n" * 5000 + b"02/01/2020\n2020-01-02\n").stdout, "y_mean")
        self.assertEqual(means[-2], means[-1])

    def test_strange_rows_are_predicted_with_a_warning(self):
        result = self.predict([["area", "town"], [50, "Lynn"], [5000, "Lynn"], [50, "Quincy"]])
        self.assertTrue(all(map(math.isfinite, column(result.stdout, "price_mean"))))
        self.assert_says(result.stderr, "far outside the training data (line 3: '5000')", "(line 4: 'Quincy')")

    def test_a_long_table_is_answered_before_its_end_has_come(self):
        header, *rows = houses(10)
        part = as_csv(rows).encode() * 12_000
        arguments = command("posta", "predict", self.scratch / "model")
        with (
            (self.scratch / "out.csv").open("wb") as out,
            subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=out) as process,
        ):
            process.stdin.write(as_csv([header]).encode() + part * 3)
            process.stdin.flush()
            self.assertGreater((self.scratch / "out.csv").stat().st_size, 0)
        _, *lines = (self.scratch / "out.csv").read_text().splitlines()
        self.assertEqual(len(lines), 360_000)
        self.assertEqual(lines[-10:], lines[:10])

    def test_a_bad_row_far_down_leaves_the_old_output(self):
        self.write("out.csv", b"old")
        message = self.predict([*houses(9000), ["big", "Lynn", 1]], "--out", "out.csv", status=1).stderr
        self.assertIn("new.csv: line 9002, column 'area': 'big'", message)
        self.assertEqual((self.scratch / "out.csv").read_text(), "old")

    def test_the_numpy_example_predicts_the_same(self):
        self.fit([*houses(60), ["", "Lynn", -20], [98765, "Lynn", 200]], "--no-novelty", "--steps", 300)
        saved = SafeTensors(self.scratch / "model")
        file = types.SimpleNamespace(
            metadata=lambda: saved.metadata,
            get_tensor=lambda name: np.reshape(saved.values(name), saved.header[name]["shape"]),
        )
        # The tests' own reader stands in for the package, which Debian lacks.
        package = types.SimpleNamespace(safe_open=lambda *_: file)
        with mock.patch.dict(sys.modules, safetensors=package):
            model = runpy.run_path(DATA.parent / "examples/read_table_model.py")["TableModel"]("model")
        for area, town in ((80, "Salem, MA"), (None, "Évry")):
            (row,) = rows_in(self.predict([["area", "town"], [area, town]]).stdout)
            mean, sigma = model.predict({"area": area, "town": town})
            self.assertAlmostEqual(mean[0], float(row["price_mean"]), delta=1e-3)
            self.assertAlmostEqual(sigma[0], float(row["price_sigma"]), delta=1e-3)


class Uncertainty(Command):
    NEW = (("area", "town"), (100, "Lynn"), (260, "Lynn"), (900, "Lynn"))

    def test_unusual_rows_are_counted_or_given_a_column(self):
        self.fit(houses(300), "--steps", 400, "--report", "report.html")
        self.assert_says((self.scratch / "report.html").read_text(), "Calibration", "Coverage against novelty")
        plain, flagged = self.predict(self.NEW), self.predict(self.NEW, "--novelty")
        self.assertEqual(plain.stdout.split()[0], "price_mean,price_sigma,price_lower,price_upper")
        self.assert_says(plain.stderr, "2 of 3 rows are unusual", "--novelty")
        self.assertNotIn("unusual", flagged.stderr + self.predict(self.NEW[:2]).stderr)
        usual, *far = column(flagged.stdout, "novelty")
        self.assertTrue(usual < 0.99 < min(far))
        self.assertEqual(column(plain.stdout, "price_sigma"), sorted(column(flagged.stdout, "price_sigma")))

        self.fit(houses(100), "--no-novelty")
        self.assertNotIn("unusual", self.predict(self.NEW).stderr)
        self.assert_says(self.predict(self.NEW, "--novelty", status=1).stderr, "fitted with novelty off")

    def test_quantiles_and_probabilities_agree(self):
        self.fit(houses(300))
        found = self.predict(self.NEW[:2], "--quantiles", "0.1,0.5", "--quantiles", 0.9).stdout
        self.assertTrue(found.split()[0].endswith("price_upper,price_q0.1,price_q0.5,price_q0.9"))
        (high,) = column(found, "price_q0.9")
        (row,) = rows_in(self.predict(self.NEW[:2], f"--above={high},-1").stdout)
        self.assertAlmostEqual(float(row[f"price_above_{high}"]), 0.1)
        self.assertEqual(row["price_above_-1"], "1")
        for flags in (["--quantiles", "0.5,90"], ["--quantiles", "half"], ["--above", "nan"]):
            self.assert_says(self.predict(self.NEW, *flags, status=2).stderr, flags[0], "such as")

    def test_groups_and_times_are_asked_for_and_then_heeded(self):
        draw = random.Random(0)
        levels = [draw.gauss(0, 1) for _ in range(30)]
        visits = [
            ["subject", "dose", "y"],
            *([f"S{i % 30}", draw.random(), draw.gauss(levels[i % 30], 0.1)] for i in range(300)),
        ]
        self.assert_says(self.fit(visits).stderr, "warning", "--group 'subject'")
        said = self.fit(visits, "--group", "subject").stdout
        self.assertNotIn("--group", said)
        self.assert_says(said, "the group, 30 of them", "in new groups, on 120 rows")
        self.assertEqual(len(column(self.predict([["dose"], [0.5]]).stdout, "y_mean")), 1)

        days = [f"2024-{month:02}-{day:02}" for month in range(1, 13) for day in range(1, 26)]
        rows = [[day, draw.random(), i + draw.gauss(0, 1)] for i, day in enumerate(days)]
        series = [["date", "x", "y"], *draw.sample(rows, len(rows))]
        self.assert_says(self.fit(series).stderr, "warning", "--time 'date'")
        said = self.fit(series, "--time", "date").stdout
        self.assert_says(said, "from the past to the future, on 144 rows")
        # The mean of the past is far worse than that of the rows themselves, whose deviation is 42.
        self.assertGreater(float(re.search(r"RMSE +\S+ +(\S+)", said)[1]), 100)


class Evaluating(Command):
    def test_any_models_predictions_get_the_defined_figures(self):
        draw = random.Random(0)
        rows = [[draw.gauss(0, 2), draw.gauss(0, 1), draw.uniform(1, 3)] for _ in range(300)]
        self.write("theirs.csv", [["Sigma", "target", "mean"], *([s, y, m] for y, m, s in rows), [1, "", 0]])
        figures = json.loads(self.posta("evaluate", "theirs.csv", "--json", "--report", "page.html").stdout)["target"]
        target, mean, sigma = zip(*rows, strict=True)
        figures |= {"mse": figures["rmse"] ** 2, "log_likelihood": -figures["nll"], "coverage95": figures["coverage"]}
        for key, value in score(mean, sigma, target).items():
            self.assertAlmostEqual(figures[key], value, places=9, msg=key)
        self.assertEqual((self.scratch / "page.html").read_text().count("<svg"), 4)

    def test_what_cannot_be_scored_is_named(self):
        for table, cause in (
            (b"target,mean,sigma\n1,2,1\n1,2,0\n", "line 3, column 'sigma': a sigma must be above 0"),
            (b"target,mean,sigma\n1,2,1\n1,,1\n", "line 3, column 'mean': the value is missing"),
            (b"price_mean,price_sigma\n1,2\n", "--keep price"),
        ):
            self.assertIn(cause, self.posta("evaluate", stdin=table, status=1).stderr)


class ModelsOfCppPrograms(Command):
    def train(self, *flags):
        """Its test set is the whole table, and its predictions are those of Model::predict."""
        table = DATA / "boston.csv"
        self.execute("boston", "--test", table, "--epochs", 2, "--out", ".", *flags)
        (self.scratch / "model.safetensors").rename(self.scratch / "model")
        self.rows = list(csv.reader(table.read_text().splitlines()))
        return SafeTensors(self.scratch / "predictions.safetensors")

    def test_columns_are_matched_by_name_and_the_predictions_are_the_library_s(self):
        for flags in ([], ["--precision", "double", "--members", 2], ["--method", "evidential"]):
            with self.subTest(flags):
                expected = self.train(*flags)
                found = self.predict([row[::-1] for row in self.rows], "--keep", "medv").stdout
                for part in ("mean", "sigma", "lower", "upper"):
                    self.assertEqual(tuple(column(found, f"medv_{part}")), expected.values(part))
        self.assert_says(self.predict([row[1:] for row in self.rows], status=1).stderr, "'crim'")
        self.assert_says(self.predict(self.rows, "--conformal", status=2).stderr, "needs a model of posta fit")

    def test_without_names_columns_are_matched_by_position(self):
        expected = self.train().values("mean")
        found = self.predict([row[:-1] for row in self.rows[1:]])
        self.assertEqual((tuple(column(found.stdout, "medv_mean")), found.stderr), (expected, ""))

        model = self.scratch / "model"
        model.write_bytes(model.read_bytes().replace(b".names", b".notes"))
        found = self.predict(self.rows)
        self.assertEqual(tuple(column(found.stdout, "target_mean")), expected)
        self.assert_says(found.stderr, "by position", "crim, zn", "lstat\n")
        self.assertEqual(tuple(column(self.predict(self.rows, "--keep", "rm").stdout, "target_mean")), expected)
        numbered = [[number or "id", *row[:-1]] for number, row in enumerate(self.rows)]
        self.assert_says(self.predict(numbered, status=1).stderr, "14 columns", "13 inputs")
        labelled = [[f"no{number}" if number else "id", *row[:-1]] for number, row in enumerate(self.rows)]
        self.assertEqual(tuple(column(self.predict(labelled, "--keep", "id").stdout, "target_mean")), expected)
        self.assert_says(self.predict([row[:5] for row in self.rows], status=1).stderr, "5 columns", "13 inputs")

    def test_a_network_that_takes_no_rows_is_refused_with_the_way_to_apply_it(self):
        models = DATA.parent / "tests/fixtures/format/models"
        for name, advice in (("unet", "mri --model"), ("all_layers", "not a built-in one")):
            result = self.posta("predict", models / f"{name}.safetensors", DATA / "boston.csv", status=1)
            self.assert_says(result.stderr, advice)


if __name__ == "__main__":
    unittest.main()
