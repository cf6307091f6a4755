"""The potential program."""

import math
import shlex
import unittest

from support import ProgramTest
from task_contract import TaskContract

COLUMNS = "Properties=species:S:1:pos:R:3:REF_forces:R:3"


def dimer(i, second="O", energy_key="REF_energy"):
    length = 1 + i % 37 / 50
    comment = f'{COLUMNS} {energy_key}={(length - 1.2) ** 2 - 3000} config_type="a dimer"'
    return f"2\n{comment}\nC 0 0 0 {2 * (length - 1.2)} 0 0\n{second} {length} 0 0 {2 * (1.2 - length)} 0 0\n"


class Potential(TaskContract, ProgramTest):
    program = "potential"
    # The forces and the energy each have a plot.
    plots = 10
    keeps_best = False

    def xyz(self, name, records):
        (self.scratch / name).parent.mkdir(exist_ok=True)
        (self.scratch / name).write_text("".join(records))
        return name

    def small_run(self):
        data = self.xyz("dimers.xyz", map(dimer, range(200)))
        return ["--data", data, "--epochs", 2, "--threads", 1, "--channels", 4, "--degree", 1]

    def test_it_writes_a_batch_for_each_step_and_changes_nothing(self):
        self.assert_fails(2, "--write-batches", "--write-batches")

    def test_a_folder_names_its_splits_and_lone_atoms_are_left_out(self):
        self.xyz(
            "set/train.xyz",
            [f"1\n{COLUMNS} REF_energy=-1000 config_type=IsolatedAtom\nC 0 0 0 0 0 0\n", *map(dimer, range(20))],
        )
        self.xyz("set/test.xyz", map(dimer, range(3)))
        run = self.train("--data", "set")
        self.assertIn("18 structures train, 2 validate, 3 test", run.stdout)
        self.assertLess(run.metrics["energy_mae"], 1)

    def test_a_saved_model_writes_extended_xyz(self):
        run = self.train("--test", self.xyz("new.xyz", [dimer(3), dimer(4)]))
        out = self.run_task("--model", run.folder / "model.safetensors", "--predict", "new.xyz").folder
        _, comment, atom, *_ = (out / "new_predictions.xyz").read_text().splitlines()
        pairs = dict(word.split("=") for word in shlex.split(comment))
        self.assertEqual(pairs["Properties"], "species:S:1:pos:R:3:forces:R:3:REF_forces:R:3:forces_sigma:R:3")
        self.assertEqual(float(pairs["REF_energy"]), run.predictions.values("energy.target")[0])
        self.assertEqual(pairs["config_type"], "a dimer")
        self.assertEqual(float(pairs["energy"]), run.predictions.values("energy.mean")[0])
        self.assertEqual(float(pairs["energy_sigma"]), run.predictions.values("energy.sigma")[0])
        self.assertTrue(0 <= float(pairs["novelty"]) <= 1)
        values = tuple(map(float, atom.split()[4:7] + atom.split()[10:]))
        self.assertEqual(values, run.predictions.values("mean")[:3] + run.predictions.values("sigma")[:3])

    def test_a_prediction_keeps_every_column_and_is_not_quietly_taken_for_a_label(self):
        model = self.train().folder / "model.safetensors"
        columns = "Properties=species:S:1:pos:R:3:move_mask:L:3:masses:R:1"
        self.xyz("new.xyz", [f"2\n{columns}\nC 0 0 0 T F T 13.003\nO 1.2 0 0 F F F 16\n"])
        self.execute(self.program, "--model", model, "--predict", "new.xyz", "--out", ".")
        _, comment, atom, _ = (self.scratch / "new_predictions.xyz").read_text().splitlines()
        self.assertIn("forces_sigma:R:3:masses:R:1:move_mask:L:3", comment)
        self.assertTrue(atom.endswith(" 13.003 T F T"), atom)
        again = self.execute(self.program, "--model", model, "--predict", "new_predictions.xyz", "--out", ".")
        self.assertIn("may be a prediction", again.stderr)

    def test_joined_files_whose_labels_differ_in_name_are_told_of(self):
        data = self.xyz("both.xyz", [dimer(i, energy_key="energy" if i < 5 else "REF_energy") for i in range(30)])
        told = self.execute(self.program, *self.small_run(), "--data", data).stderr
        self.assertIn("5 of 30 frames have 'energy', which is not read", told)

    def test_its_own_data_has_a_stress(self):
        run = self.run_task("--epochs", 1, "--channels", 4, "--degree", 1, "--threads", 1)
        self.assertTrue(math.isfinite(run.metrics["stress_mae"]))

    def test_unknown_elements_and_keys_are_named(self):
        self.assert_fails(1, "the element S", "--test", self.xyz("s.xyz", [dimer(0, "S")]))
        self.assert_fails(1, "no frame has 'E'", "--energy-key", "E")
        self.assert_fails(1, "no frame has an energy", "--data", self.xyz("bare.xyz", ["2\n\nC 0 0 0\nO 1 0 0\n"]))
        odd = self.xyz("odd.xyz", [dimer(i, energy_key="E") for i in range(20)])
        self.assertIn("16 have an energy", self.train("--data", odd, "--energy-key", "E").stdout)


if __name__ == "__main__":
    unittest.main()
