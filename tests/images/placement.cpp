// Volumes are paired by where their voxels lie.

#include <posta/imaging/paired_images.hpp>

#include "support/checks.hpp"
#include "support/files.hpp"
#include "support/told.hpp"

namespace {

/// A row of six voxels, `step` apart from x = `origin`. Each holds `slope` times its x, plus 100.
posta::Volume ruler(double origin, double step = 1, double slope = 1) {
  posta::Volume volume{.voxels = posta::Tensor<float>::empty({1, 1, 6, 1}),
                       .sform_code = 1,
                       .sform = {{{step, 0, 0, origin}, {0, 1, 0, 0}, {0, 0, 1, 0}}}};
  for (int i = 0; i < 6; ++i)
    volume.voxels.data()[i] = static_cast<float>(100 + (slope * (origin + (i * step))));
  return volume;
}

posta::Sample paired_with(const posta::Volume& target) {
  const test::Scratch folder;
  write_nifti(folder.write("input/a.nii", ""), ruler(0));
  write_nifti(folder.write("target/a.nii", ""), target);
  return posta::PairedImages(folder.folder()).crop(0, {0, 0, 1, 6});
}

}  // namespace

TEST_CASE("a target with another origin or spacing is resampled, and what it misses is masked") {
  using Values = std::vector<double>;
  const test::Told told;
  const posta::Sample shifted = paired_with(ruler(2));
  CHECK(test::to_vector(shifted.target) == Values{0, 0, 102, 103, 104, 105});
  CHECK(test::to_vector(shifted.mask) == Values{0, 0, 1, 1, 1, 1});
  CHECK(test::to_vector(paired_with(ruler(0, 2)).target) == Values{100, 101, 102, 103, 104, 105});
  CHECK(told.says("resampled by their affines"));
}

TEST_CASE("a target that is only stored in another order needs no mask and no word") {
  const test::Told told;
  const posta::Sample reversed = paired_with(ruler(5, -1));
  CHECK(test::gap(reversed.target, reversed.input) == 0);
  CHECK_FALSE(reversed.mask.defined());
  CHECK(told.all().empty());
}

TEST_CASE("a target that lies elsewhere is paired by index, with a warning") {
  const test::Told told;
  CHECK(test::to_vector(paired_with(ruler(90, 1, 0)).target) == std::vector<double>(6, 100));
  CHECK(told.says("its affine puts it mostly outside"));
}
