#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>

#include "support/scratch.hpp"

// Each target includes this once, and defines these two. A `posta::Error` is the only way to refuse a file.

/// The name that the input is given.
const char* file_name();
void read(const std::filesystem::path& file);

// NOLINTNEXTLINE(readability-identifier-naming, misc-definitions-in-headers): libFuzzer's entry
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const test::Scratch scratch;
  const std::filesystem::path file = scratch / file_name();
  std::ofstream(file, std::ios::binary)
      .write(reinterpret_cast<const char*>(data), static_cast<std::streamsize>(size));
  try {
    read(file);
  } catch (const posta::Error&) {
    return 0;
  }
  return 0;
}
