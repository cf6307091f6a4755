"""Exported graphs pass ONNX's checker, and ONNX Runtime gives posta's numbers."""

import unittest

import numpy as np
import onnx
import onnxruntime
import pandas as pd
from common import BIN, FIXTURES, Case, sales
from safetensors.numpy import load_file

OUTPUTS = ["mean", "sigma", "lower", "upper"]
TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(string)": object}
onnxruntime.set_default_logger_severity(4)


def opened(path):
    onnx.checker.check_model(path, full_check=True)
    return onnxruntime.InferenceSession(path)


def run_on_array(session, values):
    return session.run(OUTPUTS, {"input": values.astype(TYPES[session.get_inputs()[0].type])})


def run_on_table(session, cells):
    """`cells` is a frame of text."""
    columns = {given.name: cells[[given.name.removesuffix("_input")]] for given in session.get_inputs()}
    for given in session.get_inputs():
        if given.type != "tensor(string)":
            columns[given.name] = columns[given.name].replace("", "nan")
        columns[given.name] = columns[given.name].to_numpy(object).astype(TYPES[given.type])
    return session.run(OUTPUTS, columns)


class Graphs(Case):
    def assert_agree(self, found, expected):
        """To a thousandth of a sigma."""
        for name, ours, theirs in zip(OUTPUTS, found, expected, strict=True):
            self.assertEqual(ours.shape, theirs.shape, name)
            allowed = expected[1] + (ours.dtype == np.float32 or name != "sigma") * abs(theirs - expected[0])
            self.assertLess(np.max(abs(ours - theirs) / allowed), 1e-3, name)

    def test_every_network(self):
        self.call(BIN / "test_onnx", POSTA_ONNX_DIR=str(self.scratch))
        paths = sorted(self.scratch.glob("*.onnx"))
        self.assertGreaterEqual(len(paths), 30)
        for path in paths:
            with self.subTest(path.stem):
                session, answers = opened(path), load_file(path.with_suffix(".safetensors"))
                for key in [key.removesuffix("input") for key in answers if key.endswith("input")]:
                    self.assert_agree(
                        run_on_array(session, answers[key + "input"]), [answers[key + name] for name in OUTPUTS]
                    )

        def signature(name):
            session = opened(self.scratch / f"{name}.onnx")
            return session.get_inputs()[0].type, session.get_inputs()[0].shape, session.get_outputs()[0].shape

        self.assertEqual(
            signature("upscaler"),
            ("tensor(float)", ["rows", "height", "width", 3], ["rows", "output_height", "output_width", 3]),
        )
        self.assertEqual(signature("bounds"), ("tensor(double)", ["rows", 2], ["rows", 5]))
        self.assertEqual(signature("fixed_length")[1], ["rows", 6, 2])
        for name, values, cause in (
            ("mlp", [[0, np.nan, 0]], "NaN"),
            ("molecules_sum", [[[26, 0, 0, 0]]], "only the elements"),
            ("molecules_sum", [[[1, 0, 0, 0]], [[0, 0, 0, 0]]], "no atoms"),
        ):
            with self.assertRaisesRegex(Exception, cause):
                run_on_array(opened(self.scratch / f"{name}.onnx"), np.array(values))

    def compare_table(self, model, new, *level):
        new.to_csv(self.scratch / "new.csv", index=False)
        self.command("export", model, "--onnx", "model.onnx", *level)
        session = opened(self.scratch / "model.onnx")
        self.assertEqual({tuple(given.shape) for given in session.get_inputs()}, {("rows", 1)})
        columns = self.predicted_by_command(model, "new.csv", *level)
        expected = [np.stack([values for key, values in columns.items() if key.endswith(name)], 1) for name in OUTPUTS]
        cells = pd.read_csv(self.scratch / "new.csv", dtype=str, keep_default_na=False)
        self.assert_agree(run_on_table(session, cells), expected)
        self.assert_agree(run_on_table(session, cells[:1]), [values[:1] for values in expected])
        return session, cells

    def fit(self, frame, *flags):
        frame.to_csv(self.scratch / "table.csv", index=False)
        return self.command("fit", "table.csv", "--out", "model", "--steps", 200, "--members", 2, *flags)

    def test_a_table_with_text_dates_gaps_a_logarithm_and_a_pile(self):
        self.fit(sales(2500), "--target", "price,damage")
        new = sales(300, seed=1)
        new.loc[:40, "area"] *= 1000
        new.loc[30:60, "colour"] = np.resize(["RED", "red", "Dark Blue", "mauve", "NA"], 31)
        new.loc[100:120, "colour"] = np.resize([" red", "Dark Blue   ", "  "], 21)
        new["garden"] = new.garden.astype(int)
        new.loc[50:70, "zip"] = 99999
        new.loc[60:90, "sold"] -= pd.Timedelta(days=45000)
        session, cells = self.compare_table("model", new, "--level", 0.8)
        types = {given.name: TYPES[given.type] for given in session.get_inputs()}
        self.assertEqual(
            {name for name, kind in types.items() if kind is object}, {"colour", "street", "sold", "garden"}
        )
        self.assertEqual(run_on_table(session, cells[:0])[0].shape, (0, 2))
        for column, cell in (
            ("sold", "yesterday"),
            ("sold", "2021-02-30"),
            ("sold", "01/02/2021"),
            ("sold", "2021-02-03 10:00:69"),
            ("area", "inf"),
        ):
            with self.assertRaisesRegex(Exception, f"column '{column}'"):
                run_on_table(session, cells.assign(**{column: cell}))

    def test_forms_of_dates_and_codes_and_a_column_named_as_an_output(self):
        random = np.random.default_rng(0)
        days = pd.Timestamp("1995-01-01") + pd.to_timedelta(random.integers(0, 9000 * 1440, 600), unit="min")
        forms = ["%d/%m/%Y", "%d.%m.%y", "%Y%m%d", "%Y-%m", "%H:%M", "%Y-%m-%dT%H:%M:%S.25+02:30", "%m/%d/%Y %H:%MZ"]
        forms += [" %Y-%m-%d %H:%M-0330", "%Y-%m-%d %H:%M+11"]
        frame = pd.DataFrame({f"date{i}": days[random.permutation(600)].strftime(form) for i, form in enumerate(forms)})
        frame["mean"] = np.where(random.random(600) < 0.2, random.choice([-999, np.nan], 600), random.normal(size=600))
        frame["code"] = random.choice(["007", "02134", "1.5", "4+", "Zürich", "Ёлка"], 600)
        frame["y"] = frame["mean"].clip(-3).fillna(2) + (frame.code == "007") + random.normal(size=600)
        self.fit(frame, "--categorical", "code", "--conformal", "--level", 0.9)
        session, _ = self.compare_table("model", frame[:200].assign(code=frame.code.str.upper()))
        self.assertEqual([given.name for given in session.get_inputs()], [*frame.columns[:9], "mean_input", "code"])

    def test_a_model_of_a_series_follows_its_clock(self):
        frame = sales(400).dropna(subset="sold").drop(columns="damage")
        self.fit(frame, "--time", "sold")
        self.compare_table("model", frame.assign(sold=frame.sold + pd.Timedelta(days=600)))

    def test_what_cannot_be_exported_is_named(self):
        frame = sales(100).drop(columns="damage")
        self.fit(frame.assign(area=[f"{sign}{area}" for sign, area in zip("$€" * 50, frame.area, strict=True)]))
        for model, cause in (
            ("model", "column 'area' mixes currencies"),
            (FIXTURES / "2/potential.safetensors", "a potential"),
            (FIXTURES / "models/ttda.safetensors", "the method 'ttda'"),
            (FIXTURES / "models/all_layers.safetensors", "export_onnx in a program"),
        ):
            self.assertIn(cause, self.command("export", model, "--onnx", "model.onnx", status=1).stderr)
        self.assertFalse((self.scratch / "model.onnx").exists())
        self.assertIn("overwritten", self.command("export", "model", "--onnx", "./model", status=2).stderr)


if __name__ == "__main__":
    unittest.main()
