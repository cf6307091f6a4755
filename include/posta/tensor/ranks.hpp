#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "posta/core/function_ref.hpp"
#include "posta/core/settings.hpp"
#include "posta/tensor/tensor.hpp"

namespace posta::detail {

/// The processes that train one model. This class is a process alone; mpi/ implements the rest, so that no
/// other program compiles it. Every rank must make the same calls in the same order, within `together`.
class Ranks {
 public:
  virtual ~Ranks() = default;

  virtual int rank() const { return 0; }
  virtual int size() const { return 1; }

  /// If `work` throws on one rank, or the ranks are in different calls, it throws on all. Within another such
  /// call it only does the work.
  virtual void together(const char* /*call*/, FunctionRef<void()> work) { work(); }
  /// Throws, naming the key, unless every rank's settings are rank 0's.
  virtual void require_same(const Settings& /*settings*/) {}
  virtual void broadcast(std::span<char> /*bytes*/, int /*root*/) {}

  /// These replace each value by its sum over the ranks.
  virtual void sum(std::span<double> /*values*/) {}
  virtual void sum(const Tensor<float>& /*values*/) {}
  virtual void sum(const Tensor<double>& /*values*/) {}

  /// Leaves in each parameter the gradient of the sum of the ranks' losses. Only for several ranks.
  virtual void backward(const Tensor<float>& /*loss*/, const std::vector<Tensor<float>>& /*parameters*/) {}
  virtual void backward(const Tensor<double>& /*loss*/, const std::vector<Tensor<double>>& /*parameters*/) {}

  /// Those whose rank leaves this one's remainder when divided by `teams`.
  virtual std::unique_ptr<Ranks> team(int /*teams*/) { return std::make_unique<Ranks>(); }
};

inline Ranks& alone() {
  static Ranks one;
  return one;
}

/// Set while a `posta::Mpi` lives on this thread.
inline thread_local Ranks* joined_ranks = nullptr;

inline Ranks& current_ranks() { return joined_ranks != nullptr ? *joined_ranks : alone(); }

/// What `work` returns, within `together`.
template <class Work>
auto made_together(const char* call, const Work& work) {
  std::optional<decltype(work())> made;
  current_ranks().together(call, [&] { made.emplace(work()); });
  return std::move(*made);  // NOLINT(bugprone-unchecked-optional-access): otherwise it has thrown
}

inline double sum_over(Ranks& ranks, double value) {
  ranks.sum({&value, 1});
  return value;
}

template <class Plain>
  requires std::is_trivially_copyable_v<Plain>
Plain broadcast_from(Ranks& ranks, int root, Plain value) {
  ranks.broadcast({reinterpret_cast<char*>(&value), sizeof value}, root);
  return value;
}

inline std::string broadcast_from(Ranks& ranks, int root, std::string bytes) {
  bytes.resize(broadcast_from(ranks, root, bytes.size()));
  ranks.broadcast(bytes, root);
  return bytes;
}

/// Replaces each tensor by the root's, on the CPU. It takes two messages, however many they are.
template <class T>
void broadcast_all(Ranks& ranks, int root, const std::vector<Tensor<T>*>& tensors) {
  std::vector<std::optional<Shape>> shapes(tensors.size());
  std::vector<T> values;
  for (std::size_t i = 0; ranks.rank() == root && i < tensors.size(); ++i) {
    if (!tensors[i]->defined()) continue;
    const Tensor<T> host = tensors[i]->to(Device::cpu);
    shapes[i] = host.shape();
    values.insert(values.end(), host.data(), host.data() + host.size());
  }
  ranks.broadcast({reinterpret_cast<char*>(shapes.data()), std::span(shapes).size_bytes()}, root);
  Index count = 0;
  for (const auto& shape : shapes) count += shape ? shape->size() : 0;
  values.resize(count);
  ranks.broadcast({reinterpret_cast<char*>(values.data()), std::span(values).size_bytes()}, root);
  const T* next = values.data();
  for (std::size_t i = 0; const auto& shape : shapes) {
    Tensor<T>& tensor = *tensors[i++];
    tensor = shape ? Tensor<T>::empty(*shape) : Tensor<T>();
    if (!shape) continue;
    std::copy_n(next, tensor.size(), tensor.data());
    next += tensor.size();
  }
}

/// The root's tensor, on the CPU. The others' are not read.
template <class T>
Tensor<T> broadcast_from(Ranks& ranks, int root, Tensor<T> tensor) {
  broadcast_all<T>(ranks, root, {&tensor});
  return tensor;
}

template <class T>
void copy_from_rank(Ranks& ranks, int root, const Tensor<T>& tensor) {
  tensor.copy_from(broadcast_from(ranks, root, tensor));
}

/// This rank's part of a batch.
struct Share {
  /// Those that divide the batch among them, in the order of its rows. Null if this is all of it.
  Ranks* ranks = nullptr;
  /// A rank that gets no row still has to join the others' sums. It borrows a row, which must not count.
  bool is_borrowed = false;

  double total(Index count) const {
    const auto own = static_cast<double>(is_borrowed ? 0 : count);
    return ranks == nullptr ? own : sum_over(*ranks, own);
  }

  /// The sum of the earlier ranks' counts.
  Index before(Index count) const {
    if (ranks == nullptr) return 0;
    std::vector<double> starts(ranks->size());
    if (!is_borrowed) std::fill(starts.begin() + ranks->rank() + 1, starts.end(), static_cast<double>(count));
    ranks->sum(starts);
    return static_cast<Index>(starts[ranks->rank()]);
  }

  /// Replaces sums over this share's rows by those over the batch's.
  template <class T>
  void add_others(const Tensor<T>& sums) const {
    if (ranks == nullptr) return;
    if (is_borrowed) sums.fill(0);
    ranks->sum(sums);
  }
};

}  // namespace posta::detail

namespace posta {

/// This process's number among the ranks, while a `posta::Mpi` lives on this thread; otherwise 0.
inline int current_rank() { return detail::current_ranks().rank(); }

}  // namespace posta
