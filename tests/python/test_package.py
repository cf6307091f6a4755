"""The Python package."""

import datetime
import pickle
import re
import sys
import unittest
import uuid

import ase.io
import numpy as np
import pandas as pd
import posta
from ase.optimize import BFGS
from common import BIN, FIXTURES, ROOT, Case, sales
from safetensors.numpy import load_file
from sklearn.utils.estimator_checks import check_estimator

TARGETS = ["price", "damage"]


def brief(**options):
    return posta.Regressor(steps=100, members=2, effort="low", **options)


class Package(Case):
    def python(self, code):
        return self.call(sys.executable, "-c", code, OMP_NUM_THREADS="2")

    def test_it_passes_scikit_learns_checks(self):
        results = check_estimator(brief(), on_fail=None)
        self.assertGreater(len(results), 40)
        self.assertEqual(
            [f"{one['check_name']}: {one['exception']}" for one in results if one["status"] == "failed"], []
        )

    def test_only_the_documented_names_are_public(self):
        self.assertEqual({name for name in dir(posta) if not name.startswith("_")}, set(posta.__all__))

    def test_it_gives_the_commands_numbers(self):
        frame, new = sales(300).dropna(subset="sold"), sales(50, seed=1)
        frame["shop"], frame["w"] = np.arange(len(frame)) // 7, 1 + np.arange(len(frame)) % 3
        frame.to_csv(self.scratch / "table.csv", index=False)
        new.to_csv(self.scratch / "new.csv", index=False)
        inputs = frame.drop(columns=[*TARGETS, "shop", "w"])
        for flags, options, extras in (
            ("--ignore shop,w --conformal --seed 3", {"conformal": True, "random_state": 3}, {}),
            ("--group shop --weight w", {}, {"groups": frame.shop, "weights": frame.w}),
            ("--ignore shop,w --time sold", {}, {"times": "sold"}),
            ("--ignore shop,w --time shop", {}, {"times": frame.shop}),
        ):
            with self.subTest(flags):
                self.command(
                    "fit",
                    "table.csv",
                    *f"--target price,damage --steps 100 --members 2 --effort low --out model {flags}".split(),
                )
                said = self.predicted_by_command("model", "new.csv", "--quantiles", 0.1, "--above", 1, "--novelty")
                fitted = brief(**options).fit(inputs, frame[TARGETS], **extras)
                for model in (fitted, pickle.loads(pickle.dumps(fitted)), posta.load(self.scratch / "model")):
                    found = [
                        *model.predict(new, return_std=True),
                        *model.predict_interval(new, 0.95),
                        model.predict_quantiles(new, [0.1, 0.5])[..., 0],
                        model.predict_probability_above(new, 1),
                    ]
                    for part, values in zip(["mean", "sigma", "lower", "upper", "q0.1", "above_1"], found, strict=True):
                        np.testing.assert_array_equal(values.T, [said[f"{target}_{part}"] for target in TARGETS])
                    np.testing.assert_array_equal(model.predict_novelty(new)[:, 0], said["novelty"])

    def test_each_form_of_a_column_is_read_alike(self):
        frame = sales(200)
        inputs = frame.drop(columns=TARGETS)
        model = brief().fit(inputs, frame.price)
        self.assertRegex(model.account_, r"sold +date")
        expected = model.predict(inputs)
        self.assertEqual(expected.shape, (200,))
        east = datetime.timezone(datetime.timedelta(hours=2))
        for other in (
            inputs.convert_dtypes(),
            inputs[inputs.columns[::-1]],
            inputs.assign(
                colour=inputs.colour.astype("category"), sold=inputs.sold.dt.tz_localize("UTC").dt.tz_convert(east)
            ),
            inputs.assign(garden=inputs.garden.astype(float), unused=[[1, uuid.UUID(int=2)]] * 200),
            inputs.to_dict("list"),
            inputs.to_numpy(),
            inputs.to_numpy().tolist(),
        ):
            np.testing.assert_allclose(model.predict(other), expected, rtol=1e-5)

    def test_numbered_columns_masks_flags_and_gaps_mean_what_they_do_elsewhere(self):
        random = np.random.default_rng(0)
        numbered = pd.DataFrame(random.normal(size=(100, 3)))
        y = pd.DataFrame({"value": numbered[0], "flag": numbered[1] > 0})
        model = brief(ignore=[False, False, True]).fit(numbered, y, weights=numbered[2] > -1)
        self.assertEqual(model.model_.input_names, ["x0", "x1"])
        model.save(self.scratch / "model")
        for predictor in (model, posta.load(self.scratch / "model")):
            for other in (numbered[[2, 1, 0]], numbered[[1, 0]], numbered.add_prefix("x").iloc[:, ::-1]):
                np.testing.assert_array_equal(predictor.predict(other), model.predict(numbered.to_numpy()))
        self.assertRaisesRegex(ValueError, "3 unnamed columns", model.model_.predict, numbered.to_numpy())

        regions = pd.DataFrame({"region": np.resize(np.array(["NA", "EU", "None", np.nan], object), 100)})
        model = brief(random_state=None).fit(regions, np.arange(100) % 4)
        self.assertIn("3 categories", model.account_)
        self.assertEqual(model.predict({"region": [None]}), model.predict({"region": [np.nan]}))

    def test_bad_input_and_odd_input_get_postas_words(self):
        frame = sales(100)
        inputs = frame.drop(columns=TARGETS)
        model = brief().fit(inputs, frame.price)
        with self.assertWarnsRegex(UserWarning, "'colour' has a category that no training row had") as caught:
            model.predict(inputs.assign(colour="mauve"))
        self.assertEqual(caught.filename, __file__)
        with self.assertWarnsRegex(UserWarning, "want of a target"):
            brief().fit(inputs, frame.price.where(frame.garden))
        with self.assertWarnsRegex(UserWarning, "X has the target 'price'"):
            brief().fit(frame, frame.price)
        for cause, action in {
            "no column is named 'area'": lambda: model.predict(inputs.drop(columns="area")),
            "'big' is not a finite number": lambda: model.predict(inputs.assign(area="big")),
            "between 0 and 1": lambda: model.predict_interval(inputs, 95),
            "has 99 rows": lambda: brief().fit(inputs, frame.price[1:]),
            "low, normal or high, not 'most'": lambda: posta.Regressor(effort="most").fit(inputs, frame.price),
            "more than one column": lambda: model.predict(inputs[["area", "area"]]),
        }.items():
            with self.assertRaisesRegex(ValueError, cause):
                action()
        self.assertRaises(FileNotFoundError, posta.load, self.scratch / "absent")
        self.assertRaisesRegex(OSError, "boston.csv", posta.load, ROOT / "data/boston.csv")

    def test_it_opens_every_saved_model(self):
        for folder, models in ((FIXTURES, FIXTURES / "models"), (FIXTURES / "2", FIXTURES / "2")):
            answers = load_file(folder / "predictions.safetensors")
            for name in {key.partition(".")[0] for key in answers} - {"all_layers"}:
                with self.subTest(name):
                    found = posta.load(models / f"{name}.safetensors").predict(
                        answers[f"{name}.inputs"], return_std=True
                    )
                    for values, part in zip(found, ("mean", "sigma"), strict=True):
                        np.testing.assert_allclose(values.ravel(), answers[f"{name}.{part}"].ravel(), 1e-4, 1e-5)

    def test_a_potential_is_a_calculator(self):
        path = FIXTURES / "2/potential.safetensors"
        calculator = pickle.loads(pickle.dumps(posta.load(path)))
        atoms = ase.Atoms(
            calculator.elements[:1] * 2, [[0, 0, 0], [1.2, 0.3, 0.1]], cell=[[3, 0, 0], [1, 3, 0], [0, 0, 4]], pbc=True
        )
        ase.io.write(self.scratch / "new.xyz", atoms)
        self.call(BIN / "potential", "--model", path, "--predict", "new.xyz", "--out", ".")
        expected = ase.io.read(self.scratch / "new_predictions.xyz")
        atoms.calc = calculator
        self.assertAlmostEqual(atoms.get_potential_energy(), expected.get_potential_energy(), 5)
        np.testing.assert_allclose(atoms.get_forces(), expected.get_forces(), atol=1e-6)
        np.testing.assert_allclose(calculator.results["forces_sigma"], expected.arrays["forces_sigma"], 1e-4)
        self.assertAlmostEqual(calculator.results["novelty"], expected.info["novelty"], 5)

        def energy_at(strain):
            strained = atoms.copy()
            strained.set_cell(atoms.cell @ [[1, strain / 2, 0], [strain / 2, 1, 0], [0, 0, 1]], scale_atoms=True)
            return calculator.get_potential_energy(strained)

        slope = (energy_at(0.01) - energy_at(-0.01)) / 0.02
        np.testing.assert_allclose(atoms.get_stress()[5] * atoms.get_volume(), slope, 0.02)
        before = atoms.get_potential_energy()
        BFGS(atoms, logfile=None).run(fmax=0, steps=3)
        self.assertLess(atoms.get_potential_energy(), before)
        self.assertRaisesRegex(ValueError, r"\bU\b", calculator.get_potential_energy, ase.Atoms("U"))

    def test_a_long_fit_shows_progress_lets_threads_run_and_stops_at_ctrl_c(self):
        said = self.python("""if True:
            import io, os, signal, sys, threading, time, numpy as np, posta
            signal.signal(signal.SIGINT, signal.default_int_handler)
            x = np.random.default_rng(0).normal(size=(20_000, 8))
            log = sys.stderr = io.StringIO()
            def interrupt():
                while "%" not in log.getvalue():
                    time.sleep(0.01)
                os.kill(os.getpid(), signal.SIGINT)
            threading.Thread(target=interrupt, daemon=True).start()
            try:
                posta.Regressor(steps=100_000, members=100).fit(x, np.sin(x).sum(1))
            except KeyboardInterrupt:
                print("stopped", posta.Regressor(steps=20).fit(x[:50], x[:50, 0]).predict(x).shape)""")
        self.assertEqual(said.stdout, "stopped (20000,)\n")

    def test_it_forks_after_its_own_and_scikit_learns_threads(self):
        said = self.python("""if True:
            import multiprocessing, numpy as np, posta, sklearn.cluster
            x = np.random.default_rng(0).normal(size=(5000, 3))
            sklearn.cluster.KMeans(2).fit(x)
            model = posta.Regressor(steps=20).fit(x, x[:, 0])
            expected = model.predict(x)
            with multiprocessing.get_context("fork").Pool(2) as pool:
                print(np.allclose(pool.map(model.predict, [x, x]), expected))""")
        self.assertEqual(said.stdout, "True\n")

    def test_it_needs_only_numpy_and_has_the_command(self):
        said = self.python("""if True:
            import sys
            sys.modules.update(dict.fromkeys(["sklearn", "pandas", "scipy", "ase"]))
            import posta
            print(posta.Regressor(steps=20).fit([[i % 7, i] for i in range(30)], range(30)).predict([[1, 2]]).shape)""")
        self.assertEqual(said.stdout, "(1,)\n")
        self.assertEqual(self.call(sys.executable, "-m", "posta", "--version").stdout, f"posta {posta.__version__}\n")

    def test_the_manuals_blocks_run(self):
        (self.scratch / "data").symlink_to(ROOT / "data")
        blocks = [
            block
            for page in ("python", "onnx")
            for block in re.findall(r"```python\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL)
            if "ase.io" not in block
        ]
        self.assertGreaterEqual(len(blocks), 2)
        self.python("\n".join(blocks))


if __name__ == "__main__":
    unittest.main()
