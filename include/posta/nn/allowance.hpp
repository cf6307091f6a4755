#pragma once

#include <algorithm>
#include <utility>

#include "posta/core/shape.hpp"

namespace posta::detail {

/// While an allowance lives, this thread's new layers may have only so many weights, so that the sizes in a
/// damaged file cannot ask for all the memory there is.
class WeightAllowance {
 public:
  /// Enough for a file's tensors, with room for a small mismatch to get its own, clearer error.
  WeightAllowance(Index tensors, Index values)
      : left_(values + (tensors * least_charge) + (Index{1} << 22)), outer_(std::exchange(current, this)) {}
  WeightAllowance(const WeightAllowance&) = delete;
  WeightAllowance& operator=(const WeightAllowance&) = delete;
  ~WeightAllowance() { current = outer_; }

  static void charge(const char* layer, const Shape& weight) {
    if (current == nullptr) return;
    current->left_ -= std::max(checked_size(weight), least_charge);
    if (current->left_ < 0)
      fail("its architecture needs far more weights than it holds, by the time of a ", layer, " of ", weight);
  }

 private:
  /// Each layer costs at least this, so that millions of tiny layers are refused too.
  static constexpr Index least_charge = 4096;
  static inline thread_local WeightAllowance* current = nullptr;

  Index left_;
  WeightAllowance* outer_;
};

}  // namespace posta::detail
