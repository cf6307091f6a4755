"""The molecules program."""

import csv
import unittest

from support import ProgramTest
from task_contract import TaskContract


def water(i, shift=0, name=None, centre="O"):
    bond = 0.9 + i % 17 / 100
    comment = f'name="{name or i}" mu={2 * bond + shift} gap={bond}'
    return f"3\n{comment}\n{centre} 0 0 0\nH {bond} 0 0\nH -0.2 {bond} {i % 5 / 10}\n"


class Molecules(TaskContract, ProgramTest):
    program = "molecules"
    weight = "head.0.weight"

    def xyz(self, name, records):
        (self.scratch / name).write_text("".join(records))
        return name

    def small_run(self):
        return ["--data", self.xyz("waters.xyz", map(water, range(100))), "--epochs", 2, "--threads", 1]

    def test_test_targets_do_not_touch_the_model(self):
        first, second = (self.train("--test", self.xyz("test.xyz", [water(0, shift)])) for shift in (0, 5))
        self.assertTrue(first.model.bytes == second.model.bytes)
        self.assertEqual(second.predictions.values("target"), (6.8,))

    def test_a_saved_model_writes_its_own_target_as_csv(self):
        run = self.train("--target", "gap", "--test", self.xyz("new.xyz", [water(3, name="=1+1, a"), water(4)]))
        out = self.run_task("--model", run.folder / "model.safetensors", "--predict", "new.xyz").folder
        with (out / "new_predictions.csv").open() as file:
            rows = list(csv.DictReader(file))
        self.assertEqual([row["name"] for row in rows], ["'=1+1, a", "4"])
        self.assertEqual(tuple(float(row["gap_mean"]) for row in rows), run.predictions.values("mean"))
        half_width = float(rows[0]["gap_upper"]) - float(rows[0]["gap_mean"])
        self.assertAlmostEqual(half_width / float(rows[0]["gap_sigma"]), 1.959964, places=5)

    def test_unknown_elements_and_properties_are_named(self):
        self.assert_fails(1, "'Xx'", "--data", self.xyz("bad.xyz", [water(0, centre="Xx")]))
        self.assert_fails(1, "'sulfane' has the element S", "--test", self.xyz("s.xyz", [water(0, 0, "sulfane", "S")]))
        self.assert_fails(1, "'homo' is missing; it has gap, mu", "--target", "homo")

    def test_what_the_network_cannot_see_is_refused_and_a_far_larger_molecule_is_named(self):
        model = ["--model", self.train().folder / "model.safetensors", "--predict"]
        for comment, cause in (("charge=1", "(charge=1)"), ('Lattice="3 0 0 0 3 0 0 0 3"', "periodic")):
            new = self.xyz("new.xyz", [water(0).replace("gap", comment + " gap")])
            self.assertIn(cause, self.execute(self.program, *model, new, status=1).stderr)
        chain = "40\n\n" + "".join(f"H {i} 0 0\n" for i in range(40))
        said = self.execute(self.program, *model, self.xyz("chain.xyz", [chain])).stderr
        self.assertIn("'chain' has 40 atoms, and no training molecule had more than 3", said)

    def test_dipole_vectors_are_scored_in_the_model_s_unit(self):
        model = self.train().folder / "model.safetensors"
        vector = self.xyz("ase.xyz", [water(0).replace("mu=1.8", 'dipole="0.3 0 0.4"')])
        (target,) = self.run_task("--model", model, "--test", vector).predictions.values("target")
        self.assertAlmostEqual(target, 2.4016, places=4)

    def test_a_total_energy_is_learned_on_top_of_each_element_s_share(self):
        # The energies spread over 40 hartree, and counting atoms leaves 0.03.
        self.assertLess(self.run_task("--target", "U0", "--epochs", 2).metrics["mae"], 0.025)

    def test_with_no_data_it_learns_the_bundled_dipoles(self):
        # A constant is off by 1.2 Debye.
        self.assertLess(self.run_task("--epochs", 2).metrics["mae"], 0.6)


if __name__ == "__main__":
    unittest.main()
