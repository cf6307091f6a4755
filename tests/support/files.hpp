#pragma once

#include <filesystem>
#include <string>

#include "support/scratch.hpp"

namespace test {

inline std::filesystem::path fixture(const std::string& name) {
  return std::filesystem::path(POSTA_FIXTURES_DIR) / name;
}

inline std::filesystem::path image_fixture(const std::string& name) { return fixture("images/" + name); }

}  // namespace test
