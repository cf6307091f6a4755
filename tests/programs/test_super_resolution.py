"""The super_resolution program."""

import math
import unittest

from image_files import png_size, read_npy, write_png
from support import ProgramTest
from task_contract import TaskContract


def waves(phase):
    return lambda y, x: [128 + 100 * math.sin(x / (2 + c) + phase) * math.cos(y / 3 - phase) for c in range(3)]


class SuperResolution(TaskContract, ProgramTest):
    program = "super_resolution"
    tolerance = 1e-4

    def small_run(self):
        folder = self.scratch / "DIV2K"
        if not folder.exists():
            for i in range(3):
                write_png(folder / f"DIV2K_train_HR/{i}.png", (98, 101), waves(i))
            write_png(folder / "DIV2K_valid_HR/8.png", (30, 41), waves(8))
            write_png(folder / "DIV2K_valid_HR/9.png", (24, 24), lambda y, x: waves(9)(y, x)[:1])
            (folder / "DIV2K_train_HR/README").write_text("Not an image.")
        return ["--data", folder, "--epochs", 2, "--threads", 1]

    def test_the_files_that_are_left_out_are_named(self):
        flags = self.small_run()
        write_png(flags[1] / "DIV2K_train_LR_bicubic/X4/0x4.png", (20, 21), waves(0))
        (flags[1] / "DIV2K_train_HR/4.bmp").write_text("BM")
        said = self.execute(self.program, *flags).stderr
        self.assertIn("left out DIV2K_train_HR/4.bmp and DIV2K_train_LR_bicubic/", said)

    def test_div2k_s_validation_folder_is_scored_on_luma_without_the_border(self):
        run = self.train()
        self.assertEqual(run.predictions.values("shapes"), (28, 40, 3, 24, 24, 3))
        mean, target = run.predictions.values("mean"), run.predictions.values("target")

        def luma(image, at):
            levels = [round(255 * min(max(value, 0), 1)) for value in image[at : at + 3]]
            return (65.481 * levels[0] + 128.553 * levels[1] + 24.966 * levels[2]) / 255

        def psnr(start, height, width):
            inner = [start + 3 * (y * width + x) for y in range(4, height - 4) for x in range(4, width - 4)]
            return 10 * math.log10(255**2 * len(inner) / sum((luma(mean, i) - luma(target, i)) ** 2 for i in inner))

        self.assertAlmostEqual(run.metrics["psnr"], (psnr(0, 28, 40) + psnr(28 * 40 * 3, 24, 24)) / 2, delta=0.01)
        self.assertIn(f"{run.metrics['psnr_bicubic']:#.4g}", run.stdout)
        self.assertGreater(png_size(run.folder / "panel.png")[1], 5 * 192)

    def test_test_images_do_not_touch_the_model(self):
        tests = [write_png(self.scratch / f"test{i}/a.png", (24, 24), waves(i)).parent for i in range(2)]
        first, second = (self.train("--test", test) for test in tests)
        self.assertTrue(first.model.bytes == second.model.bytes)
        self.assertNotEqual(first.metrics["psnr"], second.metrics["psnr"])

    def test_no_test_image_is_trained_on_and_named_folders_are_the_splits(self):
        self.assertIn("1 images train, 2 validate, 2 test", self.train("--test", self.copies(2)).stdout)
        write_png(self.scratch / "DIV2K/test/a.png", (24, 24), waves(1))
        self.assertIn("3 images train, 2 validate, 1 test", self.train().stdout)
        self.assert_fails(1, "absent: cannot open", "--data", "absent")

    def copies(self, count):
        """A folder of links to training images."""
        self.small_run()
        (self.scratch / "links").mkdir()
        for i in range(count):
            (self.scratch / f"links/{i}.png").symlink_to(self.scratch / f"DIV2K/DIV2K_train_HR/{i}.png")
        return "links"

    def test_a_saved_model_enlarges_any_image_and_is_scored_again(self):
        run = self.train()
        model = ["--model", run.folder / "model.safetensors"]
        image = write_png(self.scratch / "clear.png", (3, 131), lambda y, x: [x, 255 - y])
        out = self.run_task(*model, "--predict", image).folder
        self.assertEqual([png_size(out / f"clear_{part}.png") for part in ("mean", "sigma")], [(12, 524)] * 2)
        sigma = read_npy(out / "clear_sigma.npy")
        self.assertEqual((len(sigma), min(sigma) > 0), (12 * 524 * 3, True))
        self.assertEqual(self.run_task(*model, "--data", self.scratch / "DIV2K").metrics["mae"], run.metrics["mae"])
        self.assertIn("needs --model", self.execute(self.program, "--predict", image, status=2).stderr)

    def test_a_small_image_is_skipped_and_a_broken_one_named(self):
        flags = self.small_run()
        for name in ("a", "b"):
            small = write_png(self.scratch / f"DIV2K/DIV2K_train_HR/small_{name}.png", (40, 90), waves(0))
        self.assertRegex(self.execute(self.program, *flags).stderr, r"small_.\.png is smaller than a patch")
        small.write_bytes(small.read_bytes()[:100])
        self.assertRegex(self.execute(self.program, *flags, status=1).stderr, r"small_b\.png: .*truncated")

    def test_with_no_data_it_uses_the_bundled_photographs(self):
        metrics = self.run_task("--epochs", 1).metrics
        self.assertAlmostEqual(metrics["psnr"], metrics["psnr_bicubic"], delta=2)


if __name__ == "__main__":
    unittest.main()
