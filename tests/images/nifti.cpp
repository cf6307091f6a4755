#include <numeric>
#include <posta/imaging/nifti.hpp>

#include "support/checks.hpp"
#include "support/files.hpp"

using namespace posta;
using detail::read_file;

namespace {

Tensor<float> counting() {
  auto voxels = Tensor<float>::empty({5, 4, 3, 1});
  std::iota(voxels.values().begin(), voxels.values().end(), 0);
  return voxels;
}

const Eigen::Matrix4d flipped{{-2, 0, 0, 10}, {0, 3, 0, -20}, {0, 0, 4, 30}, {0, 0, 0, 1}};
const Eigen::Matrix4d oblique{{1.6, -1.8, 0, 1}, {1.2, 2.4, 0, 2}, {0, 0, -4, 3}, {0, 0, 0, 1}};

}  // namespace

TEST_CASE("read_nifti reads each kind of file that NiBabel writes") {
  const Eigen::Matrix4d centred{{-2, 0, 0, 2}, {0, 3, 0, -4.5}, {0, 0, 4, -8}, {0, 0, 0, 1}};
  const auto reads_as = [](const char* name, const Eigen::Matrix4d& affine) {
    const Volume volume = read_nifti(test::image_fixture(name));
    return test::gap(volume.voxels, counting()) == 0 && volume.affine().isApprox(affine, 1e-6);
  };
  CHECK(reads_as("big_endian.nii", flipped));
  CHECK(reads_as("scaled_qform.nii.gz", oblique));
  CHECK(reads_as("version2.nii.gz", flipped));
  CHECK(reads_as("pair.hdr", flipped));
  CHECK(reads_as("pair.img", flipped));
  CHECK(reads_as("analyze.hdr", centred));

  const Tensor<float> series = read_nifti(test::image_fixture("series.nii.gz")).voxels;
  REQUIRE(series.shape() == Shape{5, 4, 3, 2});
  CHECK(series(1, 2, 1, 0) == 19);
  CHECK(series(1, 2, 1, 1) == -19);
}

TEST_CASE("write_nifti keeps the voxels, both transforms, their codes and the units") {
  const test::Scratch scratch;
  for (const char* name : {"plain.nii", "packed.nii.gz"}) {
    write_nifti(scratch / name, read_nifti(test::image_fixture("big_endian.nii")));
    Volume copy = read_nifti(scratch / name);
    CHECK(test::gap(copy.voxels, counting()) == 0);
    CHECK(copy.sform_code == 4);
    CHECK(copy.qform_code == 1);
    CHECK(copy.units == 10);
    CHECK(copy.affine() == flipped);
    copy.sform_code = 0;
    CHECK(copy.affine().isApprox(oblique, 1e-6));
  }
  CHECK(read_file(scratch / "plain.nii").size() == 352 + (60 * 4));
  CHECK(read_file(scratch / "packed.nii.gz").starts_with("\x1f\x8b"));

  Random random;
  const Volume long_series{.voxels = Tensor<float>::normal({1, 2, 40'000, 2}, random)};
  write_nifti(scratch / "long.nii.gz", long_series);
  CHECK(test::gap(read_nifti(scratch / "long.nii.gz").voxels, long_series.voxels) == 0);
  CHECK(test::throws<FileError>([&] { write_nifti(scratch / "a.hdr", long_series); }, {"a.hdr", ".nii"}));
  CHECK(test::throws<ShapeError>([&] { write_nifti(scratch / "a.nii", {}); }, {"[k, j, i, channels]"}));
}

TEST_CASE("a damaged NIfTI file is named with the cause") {
  const test::Scratch scratch;
  const auto refused = [&](const std::string& bytes, const std::string& cause) {
    return test::throws<FileError>([&] { read_nifti(scratch.write("bad.nii", bytes)); }, {"bad.nii", cause});
  };
  const std::string whole = read_file(test::image_fixture("big_endian.nii"));
  const auto with = [&](std::size_t at, const std::string& bytes) {
    return std::string(whole).replace(at, bytes.size(), bytes);
  };
  CHECK(refused("not a scan", "not a NIfTI"));
  CHECK(refused(whole.substr(0, 100), "truncated"));
  CHECK(refused(whole.substr(0, whole.size() - 1), "truncated"));
  CHECK(refused(with(42, "pppppp"), "absurd size"));
  CHECK(refused(with(71, " "), "datatype, 32"));
  CHECK(refused(with(280, std::string(48, '\0')), "singular"));
  CHECK(refused(read_file(test::image_fixture("pair.hdr")), "bad.img"));

  std::string packed = read_file(test::image_fixture("series.nii.gz"));
  CHECK(refused(packed.substr(0, packed.size() - 4), "truncated"));
  ++packed[packed.size() - 6];
  CHECK(refused(packed, "corrupt"));
}

TEST_CASE("axial slices do not depend on the stored order") {
  const Volume axial = read_nifti(test::image_fixture("big_endian.nii"));
  const Volume sagittal = read_nifti(test::image_fixture("sagittal.nii.gz"));
  REQUIRE(sagittal.voxels.shape() != axial.voxels.shape());
  const Tensor<float> slices = axial_slices(axial);
  // The lowest, frontmost, leftmost voxel comes first.
  CHECK(slices(0, 0, 0, 0) == axial.voxels(0, 3, 2, 0));
  CHECK(slices(4, 1, 2, 0) == axial.voxels(4, 2, 0, 0));
  CHECK(test::gap(axial_slices(sagittal), slices) == 0);

  const Volume restored = from_axial_slices(slices, sagittal);
  CHECK(test::gap(restored.voxels, sagittal.voxels) == 0);
  CHECK(restored.affine() == sagittal.affine());
  const Volume series = read_nifti(test::image_fixture("series.nii.gz"));
  CHECK(test::gap(from_axial_slices(axial_slices(series), axial).voxels, series.voxels) == 0);
  CHECK(test::throws<ShapeError>([&] { from_axial_slices(sagittal.voxels, axial); }, {"[5, 4, 3]"}));
}

TEST_CASE("resample follows the affines") {
  const Volume source = read_nifti(test::image_fixture("big_endian.nii"));
  CHECK(test::gap(resample(read_nifti(test::image_fixture("sagittal.nii.gz")), source).voxels,
                  source.voxels) == 0);

  // The voxels are i + 3 j + 12 k, which trilinear interpolation reproduces.
  Volume grid = source;
  grid.sform = {{{-2, 0, 0, 9.5}, {0, 1.5, 0, -20}, {0, 0, 4, 33}}};
  const Volume shifted = resample(source, grid);
  CHECK(shifted.affine() == grid.affine());
  CHECK(shifted.voxels(2, 3, 1, 0) == doctest::Approx(1.25 + (3 * 1.5) + (12 * 2.75)));
  CHECK(shifted.voxels(4, 3, 1, 0) == 0);

  Volume in_metres = source;
  in_metres.units = 1;
  for (auto& row : in_metres.sform) {
    for (double& entry : row) entry /= 1000;
  }
  CHECK(test::gap(resample(in_metres, source).voxels, source.voxels) == 0);
}
