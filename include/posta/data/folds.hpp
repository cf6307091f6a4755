#pragma once

#include <algorithm>
#include <vector>

#include "posta/data/dependence.hpp"

namespace posta::detail {

/// Rows to train on, and rows to judge that training by. Held-out rows that depend on each other come in a
/// row.
struct Fold {
  std::vector<Index> train{};
  std::vector<Index> held_out{};
};

/// Deals whole groups of `rows`, each to the pile that has the fewest rows so far.
inline std::vector<std::vector<Index>> deal_groups(const std::vector<Index>& rows,
                                                   const std::vector<Index>& groups, Index count) {
  const Dependence grouped{.groups = groups};
  const RowOrder order(rows, grouped);
  std::vector<std::vector<Index>> piles(count);
  std::vector<Index>* pile = piles.data();
  for (Index i = 0; i < std::ssize(rows); ++i) {
    if (order.can_cut(i))
      pile = &*std::ranges::min_element(piles, {}, [](const std::vector<Index>& one) { return one.size(); });
    pile->push_back(order.rows()[i]);
  }
  return piles;
}

/// Stretches of time, or else piles of whole groups. Some may be empty.
inline std::vector<std::vector<Index>> independent_parts(const std::vector<Index>& rows,
                                                         const Dependence& dependence, Index count) {
  if (dependence.times.empty()) return deal_groups(rows, dependence.groups, count);
  const RowOrder order(rows, dependence);
  std::vector<std::vector<Index>> parts(count);
  for (Index i = 0, part = 0; i < std::ssize(rows); ++i) {
    if (order.can_cut(i)) part = i * count / std::ssize(rows);
    parts[part].push_back(order.rows()[i]);
  }
  return parts;
}

/// Each fold holds out some groups, and trains on all the others. With few groups, some hold out none.
inline std::vector<Fold> group_folds(const std::vector<Index>& rows, const std::vector<Index>& groups,
                                     Index count) {
  const auto piles = deal_groups(rows, groups, count);
  std::vector<Fold> folds(count);
  for (Index fold = 0; fold < count; ++fold) {
    folds[fold].held_out = piles[fold];
    for (Index other = 0; other < count; ++other) {
      if (other != fold)
        folds[fold].train.insert(folds[fold].train.end(), piles[other].begin(), piles[other].end());
    }
  }
  return folds;
}

/// The first two fifths always train, as does the first `period` of time within three quarters of the rows.
/// Each fold holds out a stretch of the rest, and trains on all before it.
/// With groups, it holds out all that comes later of some groups, and trains only on the others' past.
/// There are fewer folds if there are too few times.
inline std::vector<Fold> time_folds(const std::vector<Index>& rows, const Dependence& dependence, Index count,
                                    double period = 0) {
  const Dependence timed{.times = dependence.times};
  const RowOrder order(rows, timed);
  const Index size = std::ssize(rows);
  const auto is_in_period = [&](Index row) {
    return dependence.times[row] < dependence.times[order.rows().front()] + period;
  };
  const Index fifths =
      std::clamp<Index>(5 * std::ranges::count_if(rows, is_in_period), 2 * size, 15 * size / 4);
  std::vector<Index> cuts{0};
  for (Index fold = 0; fold < count; ++fold) {
    const Index wanted = ((fifths * (count - fold)) + (5 * size * fold)) / (5 * count);
    const Index cut = order.cut_near(wanted, cuts.back(), size);
    if (cut > cuts.back()) cuts.push_back(cut);
  }
  cuts.push_back(size);

  const bool has_groups = !dependence.groups.empty();
  const auto piles = deal_groups(rows, dependence.groups, count);
  std::vector<Fold> folds;
  for (std::size_t k = 1; k + 1 < cuts.size(); ++k) {
    std::vector<bool> is_held(dependence.times.size());
    for (const Index row : piles[k - 1]) is_held[row] = has_groups;
    Fold fold;
    for (Index i = 0; i < (has_groups ? size : cuts[k + 1]); ++i) {
      const Index row = order.rows()[i];
      if (i < cuts[k] && !is_held[row]) fold.train.push_back(row);
      if (i >= cuts[k] && is_held[row] == has_groups) fold.held_out.push_back(row);
    }
    if (has_groups) fold.held_out = RowOrder(fold.held_out, dependence).rows();
    folds.push_back(std::move(fold));
  }
  return folds;
}

}  // namespace posta::detail
