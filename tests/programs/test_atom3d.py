"""The converter from Atom3D's items to extended XYZ."""

import gzip
import json
import sys
import tempfile
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tools/data"))

from atom3d_to_xyz import convert, item_to_xyz

ATOMS = {
    "columns": ["x", "y", "z", "charge", "element"],
    "index": [0, 1],
    "data": [[0.0, 1e-06, -0.5, -0.4, "F"], [0.25, 0.0, 0.5, 0.4, "H"]],
}
RECORD = '2\nProperties=species:S:1:pos:R:3 name="hf"\nF 0.0 1e-06 -0.5\nH 0.25 0.0 0.5\n'


def comment_of(**item):
    return item_to_xyz({"atoms": ATOMS, **item}).splitlines()[1].removeprefix("Properties=species:S:1:pos:R:3 ")


def packed(**item):
    return gzip.compress(json.dumps(item).encode())


class Items(unittest.TestCase):
    def test_columns_are_found_by_name_and_charges_are_dropped(self):
        self.assertEqual(item_to_xyz({"id": "hf", "atoms": ATOMS}), RECORD)

    def test_smp_labels_get_their_names(self):
        labels = dict(pair.split("=") for pair in comment_of(labels=list(range(20))).split())
        self.assertEqual(len(labels), 20)
        self.assertEqual([labels[name] for name in ("A", "mu", "Cv", "U0_atom")], ["0.0", "3.0", "14.0", "15.0"])

    def test_other_labels_are_kept_if_they_are_numbers(self):
        self.assertEqual(comment_of(labels=[1.5, None, 2]), "label0=1.5 label2=2.0")
        self.assertEqual(comment_of(scores={"gdt ts": 0.5, "kind": "decoy"}), "gdt_ts=0.5")
        self.assertEqual(comment_of(label=7), "label=7.0")

    def test_qm9_ids_are_spelt_as_in_the_split_lists(self):
        for spelling in ("gdb_5", "gdb 5", "('gdb_5', 0)", ["gdb_5", 0], "dsgdb9nsd_000005.xyz"):
            self.assertEqual(comment_of(id=spelling), 'name="gdb_5"')

    def test_a_name_stays_one_value_on_one_line(self):
        self.assertEqual(comment_of(id='a "b"\nc'), r'name="a \"b\" c"')

    def test_a_missing_column_is_named(self):
        with self.assertRaisesRegex(ValueError, "no column element, z"):
            item_to_xyz({"atoms": {"columns": ["x", "y"], "data": []}})


class Files(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def test_the_output_is_gzipped_if_its_name_says_so(self):
        items = [packed(id="hf", atoms=ATOMS)] * 2
        self.assertEqual(convert(items, self.folder / "new/train.xyz.gz"), 2)
        self.assertEqual(gzip.decompress((self.folder / "new/train.xyz.gz").read_bytes()).decode(), RECORD * 2)
        convert(items, self.folder / "train.xyz")
        self.assertEqual((self.folder / "train.xyz").read_text(), RECORD * 2)

    def test_a_bad_item_is_named_and_leaves_no_file(self):
        for bad in (packed(id="hf"), packed(atoms=ATOMS)[:-10], b"not gzip"):
            with self.assertRaisesRegex(ValueError, "item 1: "):
                convert([packed(atoms=ATOMS), bad], self.folder / "train.xyz")
            self.assertEqual(list(self.folder.iterdir()), [])


if __name__ == "__main__":
    unittest.main()
