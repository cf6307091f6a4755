#pragma once

#include <algorithm>
#include <filesystem>
#include <numeric>
#include <posta/posta.hpp>
#include <string>
#include <vector>

#include "../cli/flags.hpp"

// A run's data as its network gets it, so that another framework can train on the same.
namespace task {

/// Writes N.inputs, N.targets and any N.mask for each batch N of the rows.
inline void write_batches(const std::filesystem::path& path, const posta::Dataset& data,
                          const std::vector<posta::Index>& rows, posta::Index batch_size,
                          const posta::Random& random) {
  posta::SafeTensors file;
  const posta::Index count = (std::ssize(rows) + batch_size - 1) / batch_size;
  for (posta::Index i = 0; i < count; ++i) {
    const auto boundary = [&](posta::Index batch) {
      return rows.begin() + (batch * std::ssize(rows) / count);
    };
    const auto [inputs, targets, mask] = data.batch({boundary(i), boundary(i + 1)}, random);
    file.put(cli::text(i, ".inputs"), inputs.to<float>());
    file.put(cli::text(i, ".targets"), targets.to<float>());
    if (mask.defined()) file.put(cli::text(i, ".mask"), mask.to<float>());
  }
  file.save(path);
}

/// A file for each epoch, since one may hold fresh noise or patches, and one for validation.
inline void write_epochs(const std::filesystem::path& folder, const posta::Dataset& train,
                         const posta::Dataset& validation, const posta::FitOptions& options) {
  for (posta::Index epoch = 1; epoch <= options.epochs.value_or(1); ++epoch) {
    posta::Random random = posta::Random(options.seed).fork(epoch);
    const std::vector<posta::Index> rows = random.permutation(train.size());
    write_batches(folder / cli::text("epoch", epoch, ".safetensors"), train, rows, options.batch_size,
                  random);
  }
  std::vector<posta::Index> rows(validation.size());
  std::iota(rows.begin(), rows.end(), 0);
  write_batches(folder / "validation.safetensors", validation, rows,
                std::min(options.batch_size, validation.batch_limit()), posta::Random(options.seed));
}

}  // namespace task
