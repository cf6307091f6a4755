#pragma once

#include <doctest/doctest.h>

#include <filesystem>
#include <iostream>
#include <posta/chemistry/xyz.hpp>
#include <posta/images.hpp>
#include <posta/posta.hpp>

#include "support/scratch.hpp"

namespace test {

/// While it lives, the working folder is a new one with the files that the docs' blocks read.
class DocFiles {
 public:
  DocFiles();
  ~DocFiles();
  DocFiles(const DocFiles&) = delete;
  DocFiles& operator=(const DocFiles&) = delete;

 private:
  Scratch scratch_;
  std::filesystem::path before_ = std::filesystem::current_path();
};

/// The names that a block may use without making them.
struct DocContext : DocFiles {
  posta::Splits<posta::TensorDataset> splits =
      posta::split(posta::read_table("data/boston.csv").dataset("medv"));
  const posta::TensorDataset& train = splits.train;
  const posta::TensorDataset& validation = splits.validation;
  const posta::TensorDataset& calibration = splits.validation;
  const posta::TensorDataset& test = splits.test;
  posta::Model<> model = posta::fit(posta::Mlp{}, train, validation, {.epochs = 2});
};

}  // namespace test
