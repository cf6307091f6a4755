#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <map>
#include <numeric>
#include <vector>

#include "posta/mpi/channel.hpp"
#include "posta/tensor/autograd.hpp"

// Sums gradients over the ranks in flat buckets, each as soon as backward has filled it.

namespace posta::detail::mpi {

inline constexpr std::uint64_t never_used = std::numeric_limits<std::uint64_t>::max();

/// For each leaf, the birth of the earliest node that uses it. The leaf's gradient is complete once backward
/// has passed that node.
template <class T>
std::vector<std::uint64_t> first_uses(const Tensor<T>& loss, const std::vector<Tensor<T>>& leaves) {
  std::map<const Node<T>*, std::uint64_t> first_use;
  std::vector<const Node<T>*> waiting;
  if (loss.requires_grad()) waiting.push_back(TensorAccess::node(loss).get());
  while (!waiting.empty()) {
    const Node<T>* node = waiting.back();
    waiting.pop_back();
    for (const auto& input : node->inputs) {
      if (!input) continue;
      const auto [entry, is_new] = first_use.emplace(input.get(), node->birth);
      entry->second = std::min(entry->second, node->birth);
      if (is_new) waiting.push_back(input.get());
    }
  }
  std::vector<std::uint64_t> births;
  births.reserve(leaves.size());
  for (const Tensor<T>& leaf : leaves) {
    const auto found = first_use.find(TensorAccess::node(leaf).get());
    births.push_back(found == first_use.end() ? never_used : found->second);
  }
  return births;
}

/// A number below 2^20 that differs, most likely, between graphs that use their leaves at different moments.
inline double graph_fingerprint(std::uint64_t last_birth, const std::vector<std::uint64_t>& first_use) {
  std::uint64_t hash = 0;
  for (const std::uint64_t birth : first_use)
    hash = random_bits(hash, birth == never_used ? birth : last_birth - birth);
  return static_cast<double>(hash >> 44U);
}

struct Agreement {
  /// The leaves that any rank uses, in about the order in which their gradients will be whole.
  std::vector<Index> order;
  bool graphs_are_alike;
};

/// The ranks' graphs may differ, so they vote.
inline Agreement agree(Channel& channel, const std::vector<std::uint64_t>& first_use, double fingerprint) {
  const Index count = std::ssize(first_use);
  std::vector<Index> order(first_use.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](Index leaf) { return std::pair(first_use[leaf], -leaf); });
  // A vote for each leaf's place, and two more slots to compare the fingerprints.
  const Index sum_slot = count;
  const Index squares_slot = count + 1;
  const auto votes = Tensor<double>::zeros({count + 2});
  votes(sum_slot) = fingerprint;
  votes(squares_slot) = fingerprint * fingerprint;
  for (double place = 1; const Index leaf : order) {
    if (first_use[leaf] != never_used) votes(leaf) = place++;
  }
  channel.start_sum(votes);
  channel.finish_sums();
  std::erase_if(order, [&](Index leaf) { return votes(leaf) == 0; });
  std::ranges::sort(order, {}, [&](Index leaf) { return std::pair(votes(leaf), leaf); });
  // Both sums match only if every rank has this fingerprint.
  const bool alike = votes(sum_slot) == channel.size() * fingerprint &&
                     votes(squares_slot) == channel.size() * fingerprint * fingerprint;
  return {order, alike};
}

template <class T>
class Bucket {
 public:
  Index size() const { return size_; }
  bool is_ready_after(std::uint64_t passed) const { return passed <= first_use_; }

  void add(const Tensor<T>& leaf, std::uint64_t first_use) {
    leaves_.emplace_back(leaf, size_);
    // Each gradient starts as aligned as a tensor of its own.
    size_ += ceil_div(leaf.size(), 16) * 16;
    first_use_ = std::min(first_use_, first_use);
  }

  /// Moves the gradients into one tensor, of which they become views.
  Tensor<T> pack() const {
    auto flat = Tensor<T>::zeros({size_}, leaves_.front().first.device());
    for (const auto& [leaf, offset] : leaves_) {
      const Tensor<T> place = view(flat, leaf.shape(), offset);
      if (leaf.grad().defined()) place.copy_from(leaf.grad());
      TensorAccess::node(leaf)->leaf_gradient = place;
    }
    return flat;
  }

 private:
  std::vector<std::pair<Tensor<T>, Index>> leaves_;
  Index size_ = 0;
  std::uint64_t first_use_ = never_used;
};

template <class T>
std::vector<Bucket<T>> plan_buckets(Channel& channel, const Tensor<T>& loss,
                                    const std::vector<Tensor<T>>& leaves) {
  const std::vector<std::uint64_t> first_use = first_uses(loss, leaves);
  Index total = 0;
  for (const Tensor<T>& leaf : leaves) total += leaf.size();
  // The last bucket's sum cannot overlap with backward, so buckets should be small. But each sum has a fixed
  // cost, so not tiny.
  const Index bucket_size = std::clamp<Index>(total / 8, Index{1} << 14, Index{1} << 22);
  std::vector<Bucket<T>> buckets;
  const std::uint64_t last_birth = loss.requires_grad() ? TensorAccess::node(loss)->birth : 0;
  const Agreement agreed = agree(channel, first_use, graph_fingerprint(last_birth, first_use));
  for (const Index leaf : agreed.order) {
    if (buckets.empty() || buckets.back().size() >= bucket_size) buckets.emplace_back();
    // Every rank must start its sums in one order, and batch norm sums within backward too. So where the
    // graphs differ, the buckets wait until backward has ended.
    buckets.back().add(leaves[leaf], agreed.graphs_are_alike ? first_use[leaf] : 0);
  }
  return buckets;
}

template <class T>
void backward_and_sum(Channel& channel, const Tensor<T>& loss, const std::vector<Tensor<T>>& leaves) {
  const std::vector<Bucket<T>> buckets = plan_buckets(channel, loss, leaves);
  auto next = buckets.begin();
  const auto send_ready = [&](std::uint64_t passed) {
    for (; next != buckets.end() && next->is_ready_after(passed); ++next) channel.start_sum(next->pack());
    channel.advance_sums();
  };
  BackwardPass<T>().run(loss, {}, send_ready);
  send_ready(0);
  channel.finish_sums();
}

}  // namespace posta::detail::mpi
