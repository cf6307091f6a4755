"""That the benchmark runs and reports. No check depends on how fast."""

import json
import math
import unittest

from support import ProgramTest

WORKLOADS = ["mlp", "cnn1d", "gnn", "sr", "unet"]
SMALL = ["--seconds", 0, "--channels", 5, "--side", 19, "--batch", 2]


class Bench(ProgramTest):
    def assert_reports(self, names, *arguments):
        figures = json.loads(self.execute("bench", "--json", *arguments).stdout)
        self.assertEqual(list(figures), names)
        self.assertTrue(all(0 < figure < math.inf for figure in figures.values()), figures)

    def test_it_times_every_workload_or_those_named(self):
        self.assert_reports(WORKLOADS, *SMALL)
        self.assert_reports(["unet", "mlp"], "unet", "mlp", "--measure", "forward", *SMALL)

    def test_it_times_each_kind_of_layer(self):
        layers = ["gru", "lstm", "attention", "grouped", "depthwise", "conv3d"]
        self.assert_reports(layers, *layers, *SMALL)

    def test_its_other_measures(self):
        self.assert_reports(["cnn1d"], "cnn1d", "--measure", "memory", "--steps", 1)
        for measure in ("row", "novelty", "peak"):
            self.assert_reports([measure], "--measure", measure, "--seconds", 0)

    def test_bad_usage_is_named(self):
        self.assertIn("unknown workload 'vit'", self.execute("bench", "vit", status=2).stderr)
        self.assertIn("name one workload", self.execute("bench", "--measure", "memory", status=2).stderr)


if __name__ == "__main__":
    unittest.main()
