#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "posta/methods/annealing.hpp"
#include "posta/models/mlp.hpp"
#include "posta/tabular/training_table.hpp"
#include "posta/train/options.hpp"

namespace posta::detail {

/// The paper's schedule. The checkpoints then run from squared error to the NLL, and held-out rows choose.
inline constexpr Annealing table_annealing{.t2 = {.start = 100, .end = 1e-3},
                                           .t3 = {.start = 100, .end = 1e-3}};

/// One way to train the members.
struct Candidate {
  Mlp network;
  Index steps;
  Clock clock = Clock::held;
  /// Added to its held-out loss for each target, where it does much harm if it is chosen by chance.
  double handicap = 0;
};

struct Recipe {
  /// Held-out rows choose one of these, and one of its checkpoints.
  std::vector<Candidate> candidates;
  /// An epoch is the stretch between two checkpoints.
  FitOptions options;
};

inline Recipe recipe_for(const TrainingTable& table, Index rows, std::optional<Index> given_steps,
                         bool method_sets_dropout) {
  const double thousands = static_cast<double>(rows) / 1000;
  const double growth = std::pow(thousands, thousands < 1 ? 0.5 : 0.15);
  const Index steps = given_steps.value_or(std::min<Index>(std::lround(20'000 * growth), 50'000));
  const Index width = rows < 20'000 ? 64 : 128;
  const Mlp deep{.hidden = {width, width, width}};
  const Mlp regularised{.hidden = {width, width}, .dropout = method_sets_dropout ? 0 : 0.1};
  // The candidates suit tables with little noise, with some, and with much. The shortest comes last, to fill
  // idle threads.
  Recipe recipe{.candidates = {{deep, steps}},
                .options = {.epochs = 10,
                            .batch_size = std::clamp<Index>(32 * std::lround(std::sqrt(thousands)), 32, 256),
                            .lr = 0.01,
                            .optimizer = OptimizerKind::adamw}};
  if (rows < 50'000) recipe.candidates.push_back({regularised, steps});
  recipe.candidates.push_back({regularised, ceil_div(steps, 20)});
  if (!table.has_named_dependence()) return recipe;

  // Rows that depend on each other tell less than their number suggests, and a straight line is hard to beat.
  // Only a straight line may follow a clock into the future.
  const Candidate line{{.hidden = {}}, ceil_div(steps, 2), Clock::ignored};
  if (!method_sets_dropout) recipe.candidates.push_back(line);
  if (!table.has_clock()) return recipe;
  recipe.candidates.front().clock = Clock::ignored;
  recipe.candidates.push_back({regularised, ceil_div(steps, 20), Clock::ignored});
  // A random walk often seems to have a trend, so following one must cut the error by about 7%.
  if (!method_sets_dropout) recipe.candidates.push_back({line.network, line.steps, Clock::followed, 0.15});
  return recipe;
}

}  // namespace posta::detail
