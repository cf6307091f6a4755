"""The examples that take no flags."""

import re
import shutil
import unittest
from xml.etree import ElementTree

from support import DATA, ProgramTest, SafeTensors


def numbers_in(text):
    return [float(number) for number in re.findall(r"-?\d+(?:\.\d*)?(?:e[-+]?\d+)?", text)]


class Examples(ProgramTest):
    def test_quick_start_scores_and_saves_a_model(self):
        (self.scratch / "data").mkdir()
        shutil.copy(DATA / "boston.csv", self.scratch / "data")
        result = self.execute("quick_start")
        table = dict(re.findall(r"^  (.+?) +(\S+)$", result.stdout, re.MULTILINE))
        self.assertTrue(1 < float(table["MAE"]) < 3.5, table)
        self.assertGreater(float(table["95% coverage"]), 0.8)
        self.assertEqual(result.stderr, "")
        self.assertEqual(SafeTensors(self.scratch / "houses.safetensors").metadata["posta.architecture"], "mlp")

    def test_own_loop_finds_the_curve_and_its_noise(self):
        rows = [numbers_in(line) for line in self.execute("own_loop").stdout.splitlines()[1:]]
        self.assertEqual(len(rows), 3)
        for _, mean, true_mean, sigma, true_sigma in rows:
            self.assertAlmostEqual(mean, true_mean, delta=0.05)
            self.assertAlmostEqual(sigma / true_sigma, 1, delta=0.15)

    def test_simulation_brackets_the_true_angle(self):
        angles, slopes = map(numbers_in, self.execute("simulation").stdout.splitlines())
        angle, lowest, highest, true_angle = angles[-4:]
        self.assertAlmostEqual(angle, true_angle, delta=0.03)
        self.assertTrue(lowest < true_angle < highest, angles)
        slope, true_slope = slopes[-2:]
        self.assertAlmostEqual(slope, true_slope, delta=0.03)

    def test_the_band_holds_the_curve_and_is_drawn(self):
        self.assertGreater(numbers_in(self.execute("band").stdout)[0], 0.9)
        drawing = ElementTree.parse(self.scratch / "band.svg")
        self.assertEqual(sum("fill-opacity" in part.attrib for part in drawing.iter()), 1)

    def test_active_learning_needs_fewer_runs(self):
        rounds = [numbers_in(line) for line in self.execute("active_learning").stdout.splitlines()[1:]]
        self.assertEqual(len(rounds), 10)
        self.assertLess(min(by_sigma for _, by_sigma, _ in rounds[:5]), min(at_random for _, _, at_random in rounds))

    def test_gradients_make_a_better_surrogate(self):
        plain, informed, _, coverage = numbers_in(self.execute("surrogate").stdout)
        self.assertLess(informed, plain / 2)
        self.assertGreater(coverage, 0.8)

    def test_the_residual_alone_solves_poissons_equation(self):
        self.assertLess(numbers_in(self.execute("poisson").stdout)[0], 2e-3)

    def test_dynamics_keeps_its_energy_and_is_stopped_by_sigma(self):
        lines = self.execute("dynamics").stdout.splitlines()
        (drift, kinetic), (*_, cool_error, cool_coverage), (*_, hot_error, hot_coverage) = map(numbers_in, lines)
        self.assertLess(drift, kinetic / 100)
        self.assertTrue(lines[2].startswith("Stopped by sigma"), lines)
        self.assertTrue(cool_error < hot_error < 0.2, lines)
        self.assertGreater(cool_coverage, 0.75)
        self.assertGreater(hot_coverage, 0.6)


if __name__ == "__main__":
    unittest.main()
