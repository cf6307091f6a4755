#include "docs/context.hpp"

#include "support/files.hpp"

namespace fs = std::filesystem;

test::DocFiles::DocFiles() {
  fs::current_path(scratch_.folder());
  fs::create_directory_symlink(POSTA_DATA_DIR, "data");
  fs::copy_file("data/photos/rocket.jpg", "photo.jpg");
  for (const char* scan : {"T1.nii.gz", "T2.nii.gz"}) fs::copy_file(image_fixture("sagittal.nii.gz"), scan);
  scratch_.write("water.xyz", "3\nwater\nO 0 0 0.117\nH 0 0.757 -0.469\nH 0 -0.757 -0.469\n");
  scratch_.write("new.csv", "rooms\n3\n");
  std::string houses = "rooms,price\n";
  for (int row = 0; row < 30; ++row)
    houses += posta::detail::text(row % 7, ',', (50 * (row % 7)) + row, '\n');
  scratch_.write("houses.csv", houses);

  posta::Random random;
  posta::SafeTensors weights;
  weights.put("body.0.weight", posta::Tensor<float>::normal({32, 13}, random, 0, 0.1));
  weights.put("body.0.bias", posta::Tensor<float>::zeros({32}));
  weights.put("out.weight", posta::Tensor<float>::normal({1, 32}, random, 0, 0.1));
  weights.put("out.bias", posta::Tensor<float>::zeros({1}));
  weights.save("pytorch.safetensors");
}

test::DocFiles::~DocFiles() {
  std::error_code ignored;
  fs::current_path(before_, ignored);
}
