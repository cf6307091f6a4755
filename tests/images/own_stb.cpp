// A user's own stb_image, which must link beside the copy that the other tests use.

#include "support/checks.hpp"
#include "support/files.hpp"

#define STB_IMAGE_IMPLEMENTATION
#include <stb_image.h>

TEST_CASE("a user's own stb_image links beside posta's") {
  int width = 0;
  int height = 0;
  int channels = 0;
  CHECK(stbi_info(test::fixture("images/channels3.png").string().c_str(), &width, &height, &channels) == 1);
  CHECK(width == 3);
}
