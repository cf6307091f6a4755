"""Input past a limit, or that claims an absurd size, is refused for that reason within 1 GB."""

import json
import resource
import struct
import subprocess
import unittest
import zlib
from pathlib import Path

from support import PATIENCE_SECONDS, ProgramTest, SafeTensors, command

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"


def table(columns, rows):
    """`columns` are functions of the row."""
    lines = [[f"c{number}" for number in range(len(columns))]]
    lines += [[column(row) for column in columns] for row in range(rows)]
    return "".join(",".join(map(str, line)) + "\n" for line in lines).encode()


def with_setting(model, key, value):
    file = SafeTensors(FIXTURES / "format" / model)
    header = json.dumps(file.header | {"__metadata__": file.metadata | {key: value}}).encode()
    return struct.pack("<Q", len(header)) + header + file.bytes[file.data_start :]


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))


class Limits(ProgramTest):
    def assert_refused(self, cause, *words, **files):
        for name, content in files.items():
            (self.scratch / name.replace("_", ".")).write_bytes(content)
        result = subprocess.run(
            command(*words), cwd=self.scratch, capture_output=True, timeout=PATIENCE_SECONDS, preexec_fn=cap_memory
        )
        self.assertEqual(result.returncode, 1, result.stderr[-300:])
        self.assertIn(cause.encode(), result.stderr[-300:])

    def test_a_line_of_two_gigabytes(self):
        with (self.scratch / "a.csv").open("wb") as file:
            file.write(b"1" * (4 << 20))
            file.truncate(2 << 30)
        self.assert_refused("limit of 1 MiB", "posta", "fit", "a.csv")

    def test_too_many_columns(self):
        self.assert_refused("limit is 10000", "posta", "fit", "a.csv", a_csv=table([float] * 10_001, 20))

    def test_too_many_categories(self):
        many = table([lambda row: f"k{row}", float], 200_001)
        self.assert_refused("limit of 200000", "posta", "fit", "a.csv", "--categorical", "c0", a_csv=many)

    def test_too_many_inputs(self):
        wide = table([lambda row: f"k{row % 32}"] * 630 + [float], 128)
        self.assert_refused("limit is 20000", "posta", "fit", "a.csv", a_csv=wide)

    def test_an_array_that_claims_terabytes(self):
        header = b"{'descr': '<f8', 'fortran_order': False, 'shape': (1000000, 1000000), }\n"
        array = b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header + bytes(64)
        self.assert_refused("a.npy: ", "posta", "fit", "a.npy", a_npy=array)

    def test_a_molecule_that_claims_billions_of_atoms(self):
        self.assert_refused("a.xyz: line", "molecules", "--data", "a.xyz", a_xyz=b"2000000000\nmu=1\nH 0 0 0\n")

    def test_a_picture_that_claims_too_many_pixels(self):
        picture = bytearray((FIXTURES / "images/channels3.png").read_bytes())
        picture[16:24] = struct.pack(">II", 30_000, 30_000)
        picture[29:33] = struct.pack(">I", zlib.crc32(picture[12:29]))
        model = FIXTURES / "format/models/upscaler.safetensors"
        self.assert_refused("absurd size", "super_resolution", "--model", model, "--predict", "a.png", a_png=picture)

    def test_a_scan_that_claims_too_many_voxels(self):
        scan = bytearray((FIXTURES / "images/big_endian.nii").read_bytes())
        scan[42:48] = struct.pack(">hhh", 30_000, 30_000, 30_000)
        model = FIXTURES / "format/models/unet.safetensors"
        self.assert_refused("absurd size", "mri", "--model", model, "--predict", "a.nii", a_nii=scan)

    def test_a_model_that_claims_more_weights_than_it_holds(self):
        for hidden in ("30000,30000", ",".join("1" * 200_000)):
            damaged = with_setting("table.safetensors", "posta.architecture.hidden", hidden)
            self.assert_refused("far more weights", "posta", "predict", "m", "a.csv", m=damaged, a_csv=b"x\n1\n")
        damaged = with_setting("models/unet.safetensors", "posta.architecture.channels", "4000,4000,4000")
        scan = FIXTURES / "images/big_endian.nii"
        self.assert_refused("far more weights", "mri", "--model", "m", "--predict", scan, m=damaged)


if __name__ == "__main__":
    unittest.main()
