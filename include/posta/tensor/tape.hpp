#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <set>
#include <utility>

#include "posta/tensor/tensor.hpp"

// Recording: what an op leaves behind for backward.

namespace posta {
namespace detail {

inline thread_local bool recording = true;

class RecordingScope {
 public:
  explicit RecordingScope(bool record) : before_(std::exchange(recording, record)) {}
  ~RecordingScope() { recording = before_; }
  RecordingScope(const RecordingScope&) = delete;
  RecordingScope& operator=(const RecordingScope&) = delete;

 private:
  bool before_;
};

/// Whether `grad` is to record its own work. Ops then run unfused, since a fused one keeps too little.
inline thread_local bool second_order = false;

template <class T>
class InputGradients;

/// Turns the gradient of an op's result into those of its inputs.
template <class T>
struct GradientRule : Recycled {
  virtual ~GradientRule() = default;
  virtual void operator()(const Tensor<T>& gradient, InputGradients<T>& inputs) const = 0;
};

inline std::atomic<std::uint64_t> nodes_made{0};

/// A tensor's place on the tape. A node holds no values but those that its rule saved.
template <class T>
struct Node : Recycled {
  /// Null for a leaf.
  const char* operation = nullptr;
  Shape shape;
  /// The node's sequence number. Inputs are made before results, so this is a topological order.
  std::uint64_t birth = nodes_made.fetch_add(1, std::memory_order_relaxed);
  /// Null where an input needs no gradient.
  Scratch<std::shared_ptr<Node>> inputs;
  std::unique_ptr<GradientRule<T>> rule;
  Tensor<T> leaf_gradient;
  /// Set on a parameter that its module has replaced with a copy on another device.
  bool superseded = false;
  /// It depends only on leaves that were made for `grad`, so `backward` passes over it.
  bool is_probe = false;
  Node* next_to_free = nullptr;
};

/// The leaves whose gradients a `Replay`'s step has cleared, while that step runs.
template <class T>
class ClearedLeaves {
 public:
  static inline thread_local ClearedLeaves* current = nullptr;

  ClearedLeaves() { current = this; }
  ~ClearedLeaves() { current = nullptr; }
  ClearedLeaves(const ClearedLeaves&) = delete;
  ClearedLeaves& operator=(const ClearedLeaves&) = delete;

  /// A replay cannot know whether there is an earlier gradient to add to.
  void require_cleared(const std::shared_ptr<Node<T>>& leaf) const {
    if (leaf->birth < first_birth_ && !leaves.contains(leaf))
      fail("Replay: the step must call zero_grad before backward");
  }

  std::set<std::shared_ptr<Node<T>>> leaves;

 private:
  std::uint64_t first_birth_ = nodes_made;
};

/// Freeing a node frees its inputs. Those nodes wait in a list, so that a long history cannot overflow the
/// stack.
template <class T>
void free_node(Node<T>* node) {
  thread_local Node<T>* waiting = nullptr;
  thread_local bool freeing = false;
  node->next_to_free = std::exchange(waiting, node);
  if (std::exchange(freeing, true)) return;
  while (waiting != nullptr) delete std::exchange(waiting, waiting->next_to_free);
  freeing = false;
}

template <class T>
Node<T>& attach_node(Tensor<T>& tensor, const char* operation) {
  auto& node = TensorAccess::node(tensor);
  node = std::shared_ptr<Node<T>>(new Node<T>, free_node<T>, Recycler<char>());
  node->operation = operation;
  node->shape = tensor.shape();
  return *node;
}

/// The same values, as a leaf that only `grad` differentiates by.
template <class T>
Tensor<T> probe(Tensor<T> values) {
  attach_node(values, nullptr).is_probe = true;
  return values;
}

template <class... Tensors>
bool is_recorded(const Tensors&... inputs) {
  return recording && (inputs.requires_grad() || ...);
}

template <class... Tensors>
bool is_recorded_twice(const Tensors&... inputs) {
  return second_order && is_recorded(inputs...);
}

/// Whether an op that has a form in plain ops is to take it.
template <class... Tensors>
bool runs_unfused(const Tensors&... inputs) {
  return is_tracing() || is_recorded_twice(inputs...);
}

template <class T, class Inputs>
[[gnu::noinline]] Node<T>& attach_inputs(const char* operation, Tensor<T>& result, const Inputs& inputs) {
  Node<T>& node = attach_node(result, operation);
  node.inputs.reserve(inputs.size());
  for (const Tensor<T>& input : inputs) node.inputs.push_back(TensorAccess::node(input));
  node.is_probe =
      std::ranges::all_of(node.inputs, [](const auto& input) { return !input || input->is_probe; });
  return node;
}

template <class T, class Inputs, class Rule>
void attach_rule(const char* operation, Tensor<T>& result, const Inputs& inputs, Rule rule) {
  struct Stored final : GradientRule<T> {
    explicit Stored(Rule&& stored) : rule(std::move(stored)) {}
    void operator()(const Tensor<T>& gradient, InputGradients<T>& to) const override { rule(gradient, to); }
    Rule rule;
  };
  // make_unique would compile a unique_ptr for every rule.
  attach_inputs(operation, result, inputs).rule.reset(new Stored(std::move(rule)));
}

template <class Inputs>
bool any_has_history(const Inputs& inputs) {
  return std::any_of(inputs.begin(), inputs.end(),
                     [](const std::unwrap_reference_t<typename Inputs::value_type>& input) {
                       return input.requires_grad();
                     });
}

template <class T>
using Operands = std::initializer_list<std::reference_wrapper<const std::type_identity_t<Tensor<T>>>>;

/// Gives `result` its history, if an input has any. `rule(gradient, inputs)` hands each input its gradient.
template <class T, class Rule, class Inputs = Operands<T>>
Tensor<T> record(const char* operation, Tensor<T> result, const Inputs& inputs, Rule&& rule) {
  if constexpr (std::floating_point<T>) {
    if (recording && any_has_history(inputs)) {
      attach_rule(operation, result, inputs, std::forward<Rule>(rule));
    }
  }
  return result;
}

}  // namespace detail

/// While a guard lives, this thread records nothing for backward.
class NoGradGuard {
 public:
  NoGradGuard() : scope_(false) {}

 private:
  detail::RecordingScope scope_;
};

/// While a guard lives, `grad` on this thread keeps the history and gives its results one, so that they can
/// be differentiated in turn. Compute what it differentiates under the guard too.
class SecondOrderGuard {
 public:
  SecondOrderGuard() : before_(std::exchange(detail::second_order, true)) {}
  ~SecondOrderGuard() { detail::second_order = before_; }
  SecondOrderGuard(const SecondOrderGuard&) = delete;
  SecondOrderGuard& operator=(const SecondOrderGuard&) = delete;

 private:
  bool before_;
};

}  // namespace posta
