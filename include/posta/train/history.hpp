#pragma once

#include <array>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "posta/core/shape.hpp"
#include "posta/io/file.hpp"
#include "posta/tensor/ranks.hpp"

namespace posta {

/// How one epoch ended. The validation figures are in the data's units.
struct Epoch {
  /// From 1.
  Index number = 0;
  /// Steps taken so far.
  Index step = 0;
  double lr = 0;
  double t2 = 0;
  double t3 = 0;
  /// The mean of what was minimised. It changes with the temperatures, so epochs do not compare by it.
  double train_loss = 0;
  double validation_mae = 0;
  /// After sigma scaling. The best epoch has the lowest.
  double validation_nll = 0;
  /// Before sigma scaling.
  double validation_ece = 0;
  /// The factor on sigma that the validation data asks for.
  double sigma_scale = 1;

  /// With sigma as the method gave it.
  double unscaled_validation_nll() const {
    return validation_nll - std::log(sigma_scale) + (((sigma_scale * sigma_scale) - 1) / 2);
  }
};

namespace detail {

/// All but the two counts.
inline constexpr std::array epoch_figures{std::pair("lr", &Epoch::lr),
                                          std::pair("t2", &Epoch::t2),
                                          std::pair("t3", &Epoch::t3),
                                          std::pair("train_loss", &Epoch::train_loss),
                                          std::pair("validation_mae", &Epoch::validation_mae),
                                          std::pair("validation_nll", &Epoch::validation_nll),
                                          std::pair("validation_ece", &Epoch::validation_ece),
                                          std::pair("sigma_scale", &Epoch::sigma_scale)};

}  // namespace detail

struct History {
  std::vector<Epoch> epochs{};
  /// The number of the epoch with the lowest `validation_nll`; 0 before the first has ended.
  Index best_epoch = 0;
  /// Whether the stop flag ended the run.
  bool interrupted = false;
  /// The validation figures of the model that `fit` returned, with all its passes and its chosen noise. Its
  /// `sigma_scale` is given whether or not it was applied.
  Epoch result{};

  /// As CSV, a row an epoch. Of several ranks, only the first writes.
  void save(const std::filesystem::path& path) const {
    if (detail::current_ranks().rank() > 0) return;
    std::string csv = "epoch,step";
    for (const auto& [name, figure] : detail::epoch_figures) csv += detail::text(',', name);
    for (const Epoch& epoch : epochs) {
      csv += detail::text('\n', epoch.number, ',', epoch.step);
      for (const auto& [name, figure] : detail::epoch_figures) csv += ',' + detail::exact_text(epoch.*figure);
    }
    detail::write_file(path, csv + '\n');
  }
};

}  // namespace posta
