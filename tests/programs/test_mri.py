"""The mri program."""

import math
import unittest

from image_files import AFFINE, png_size, read_nifti, read_npy, write_nifti, write_npy, write_png
from reference_metrics import score
from support import ProgramTest
from task_contract import TaskContract

EXTENTS = (24, 28, 3)


def head(subject, gain=1, inverted=False):
    def voxel(i, j, k):
        tissue = 0.6 + 0.3 * math.sin(i / 2 + j / 3 + k + subject)
        return gain * (1.2 - tissue if inverted else tissue) * (math.hypot(i - 12, j - 14) < 9)

    return voxel


class Mri(TaskContract, ProgramTest):
    program = "mri"
    tolerance = 1e-3

    def ixi(self, name, subjects):
        for subject in subjects:
            for contrast in ("T1", "T2"):
                path = self.scratch / name / f"IXI-{contrast}/IXI00{subject}-Guys-0828-{contrast}.nii.gz"
                write_nifti(path, EXTENTS, head(subject, 700, contrast == "T2"))
        return self.scratch / name

    def small_run(self):
        folder = self.scratch / "ixi"
        return ["--data", folder if folder.exists() else self.ixi("ixi", range(4)), "--epochs", 2, "--threads", 1]

    def test_each_metric_is_also_of_the_head_alone(self):
        run = self.train()
        mask = run.predictions.values("mask")
        self.assertAlmostEqual(sum(mask) / len(mask), math.pi * 81 / (24 * 28), delta=0.05)
        parts = (run.predictions.values(name) for name in ("mean", "sigma", "target"))
        inside = ([value for value, kept in zip(part, mask, strict=True) if kept] for part in parts)
        for key, value in score(*inside).items():
            self.assertAlmostEqual(run.metrics[key + "_foreground"], value, delta=2e-3, msg=key)
        self.assertLessEqual({"psnr", "ssim", "psnr_foreground", "coverage95_raw_foreground"}, set(run.metrics))

    def test_test_subjects_and_noise_do_not_touch_the_model(self):
        first = self.train("--test", self.ixi("first", [7]))
        other = self.train("--test", self.ixi("other", [8]))
        noisy = self.train("--test", self.scratch / "first", "--noise", 0.1)
        self.assertEqual(len({run.model.bytes for run in (first, other, noisy)}), 1)
        self.assertEqual(len({run.metrics["mae"] for run in (first, other, noisy)}), 3)
        self.assertTrue(noisy.predictions.values("mask") == first.predictions.values("mask"))

    def test_a_volume_keeps_its_geometry_and_its_scale_does_not_matter(self):
        model = self.train().folder / "model.safetensors"
        results = []
        for gain in (1, 1000):
            scan = write_nifti(self.scratch / "new-T1.nii.gz", (21, 30, 2), head(9, gain))
            out = self.run_task("--model", model, "--predict", scan).folder
            for part in ("mean", "sigma"):
                extents, affine, voxels = read_nifti(out / f"new-T1_{part}.nii.gz")
                self.assertEqual((extents, affine), ((21, 30, 2), AFFINE))
                results.append(voxels)
        for plain, scaled in zip(results[0] + results[1], results[2] + results[3], strict=True):
            self.assertAlmostEqual(plain, scaled, delta=1e-5)

    def test_own_pairs_of_mixed_sizes_keep_their_units_and_masks(self):
        for i in range(10):
            height, width = 17 + i, 30 - i
            hole = [pixel < width for pixel in range(height * width)]
            write_npy(
                self.scratch / f"own/input/{i}.npy", (height, width, 2), [math.sin(v) for v in range(2 * len(hole))]
            )
            targets = [math.nan if missing else 500 + math.cos(v) for v, missing in enumerate(hole)]
            write_npy(self.scratch / f"own/target/{i}.npy", (height, width), targets)
            write_png(self.scratch / f"own/mask/{i}.png", (height, width), lambda y, x: [255 * (y > 0)])
        run = self.train("--data", "own")
        self.assertLess(run.metrics["mae"], 2)
        noisy = self.train("--data", "own", "--noise", 1e-5)
        self.assertAlmostEqual(noisy.metrics["mae"], run.metrics["mae"], delta=1e-5)
        self.assertFalse(self.train("--data", "own", "--any-way-up").model.bytes == run.model.bytes)
        self.assertNotIn("psnr", run.metrics)
        out = self.run_task("--model", run.folder / "model.safetensors", "--predict", "own/input/0.npy").folder
        self.assertAlmostEqual(read_npy(out / "0_mean.npy")[100], 500, delta=3)
        self.assertEqual(png_size(out / "0_sigma.png"), (17, 30))

    def test_a_saved_model_is_scored_on_the_subjects_that_its_own_seed_held_out(self):
        run = self.train("--seed", 3)
        model = ["--model", run.folder / "model.safetensors"]
        self.assertEqual(self.run_task(*model, "--data", "ixi").metrics["mae"], run.metrics["mae"])
        tested = self.run_task(*model, "--test", self.ixi("new", [7, 8]))
        self.assertEqual(len(tested.predictions.values("shapes")), 2 * EXTENTS[2] * 3)
        other = self.train("--test", "new").folder / "model.safetensors"
        self.assertIn("needs --test", self.execute(self.program, "--model", other, "--data", "ixi", status=2).stderr)

    def test_test_subjects_inside_the_data_are_not_trained_on(self):
        alone = self.train("--test", self.ixi("apart", [7]))
        self.assertTrue(self.train("--test", self.ixi("ixi/held", [7])).model.bytes == alone.model.bytes)
        self.assert_fails(1, "nothing is left", "--test", "ixi")

    def test_slices_in_scanner_units_are_scaled_and_kept_with_their_subject(self):
        for subject in range(5):
            for k in range(2):
                for contrast in ("T1", "T2"):
                    values = [head(subject, 900)(i, j, k) for j in range(28) for i in range(24)]
                    write_npy(self.scratch / f"flat/{contrast}/p{subject}_slice{k}.npy", (28, 24), values)
        run = self.train("--data", "flat")
        self.assertIn("training 6 (3)", run.stdout)
        self.assertEqual(max(run.predictions.values("target")), 1)

    def test_an_unpaired_subject_and_a_broken_file_are_named(self):
        flags = self.small_run()
        (self.scratch / "ixi/IXI-T2/IXI003-Guys-0828-T2.nii.gz").unlink()
        self.assertIn("IXI003", self.execute(self.program, *flags).stderr)
        broken = self.scratch / "ixi/IXI-T1/IXI001-Guys-0828-T1.nii.gz"
        broken.write_bytes(broken.read_bytes()[:400])
        self.assertRegex(self.execute(self.program, *flags, status=1).stderr, "IXI001.*truncated")

    def test_with_no_data_it_splits_the_bundled_head_into_slabs(self):
        self.assertIn("slabs", self.run_task("--epochs", 1).stdout)


if __name__ == "__main__":
    unittest.main()
