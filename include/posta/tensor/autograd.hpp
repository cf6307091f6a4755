#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "posta/core/function_ref.hpp"
#include "posta/tensor/compute.hpp"
#include "posta/tensor/tape.hpp"

namespace posta {
namespace detail {

// The three ops that the walk itself needs.

template <class T>
Tensor<T> added(const Tensor<T>& a, const Tensor<T>& b) {
  return record("add", map("add", math::Add{}, a, b), {a, b}, [](const Tensor<T>& gradient, auto& to) {
    if (to.wants(0)) to.give_summed(0, gradient);
    if (to.wants(1)) to.give_summed(1, gradient);
  });
}

template <class T>
Tensor<T> expanded_to(const Tensor<T>& x, const Shape& shape) {
  return record("broadcast_to", expand_to(x, shape), {x}, [](const Tensor<T>& gradient, auto& to) {
    if (to.wants(0)) to.give_summed(0, gradient);
  });
}

template <class T>
Tensor<T> summed_to(const Tensor<T>& x, const Shape& shape) {
  return record("sum", sum_to(x, shape), {x}, [](const Tensor<T>& gradient, auto& to) {
    if (to.wants(0)) to.give(0, expanded_to(gradient, to.shape(0)));
  });
}

template <class T>
void accumulate(Tensor<T>& total, Tensor<T> addition) {
  if (!total.defined()) {
    total = std::move(addition);
  } else if (TensorAccess::is_sole_owner(total) && !is_recorded(total, addition)) {
    map_into(total, math::Add{}, total, addition);
  } else {
    total = added(total, addition);
  }
}

/// One walk back along the tape, latest node first. Gradients on their way are kept here, not in the nodes,
/// so threads can differentiate through the same parameters at once.
template <class T>
class BackwardPass {
 public:
  using NodePointer = std::shared_ptr<Node<T>>;
  using Collected = ScratchMap<const Node<T>*, Tensor<T>>;

  /// With `collected`, the nodes listed there get their gradients there, and no leaf is touched.
  explicit BackwardPass(Collected* collected = nullptr)
      : collected_(collected), records_(collected != nullptr && second_order && recording) {
    if (collected == nullptr) return;
    first_birth_ = nodes_made;
    for (const auto& [node, gradient] : *collected) first_birth_ = std::min(first_birth_, node->birth);
  }

  /// Whether the walk goes on the tape itself. It then frees nothing, and overwrites nothing that has a
  /// history.
  bool records() const { return records_; }

  void run(const Tensor<T>& result, const Tensor<T>& gradient) {
    run(result, gradient, [](std::uint64_t /*birth*/) {});
  }

  /// Calls `passed(birth)` once that node and all later ones have given their gradients.
  void run(const Tensor<T>& result, const Tensor<T>& gradient, FunctionRef<void(std::uint64_t)> passed) {
    if (!result.requires_grad()) {
      fail(
          "backward: the tensor has no history: nothing in it requires a gradient, or a NoGradGuard was "
          "alive, or it comes from a grad with no SecondOrderGuard");
    }
    if (!gradient.defined() && result.size() != 1) {
      fail<ShapeError>("backward: shape ", result.shape(),
                       " is not a scalar; reduce it, or pass its gradient");
    }
    const RecordingScope scope(records_);
    deliver("backward", TensorAccess::node(result),
            gradient.defined() ? gradient.detach() : view(constant_like(result, 1), result.shape()));
    while (!pending_.empty()) {
      const auto latest = pending_.extract(std::prev(pending_.end()));
      pass_through(latest.mapped().node, latest.mapped().gradient);
      passed(latest.key());
    }
  }

  bool wants(const NodePointer& node) const {
    // What is older than all the collected nodes cannot depend on them.
    if (!node || node->birth < first_birth_) return false;
    if (collected_ == nullptr) return !node->is_probe;
    return node->operation != nullptr || is_collected(*node);
  }

  void deliver(const char* operation, const NodePointer& node, Tensor<T> gradient) {
    require_same_shape(operation, "a gradient", gradient.shape(), "its tensor", node->shape);
    if (is_collected(*node)) accumulate(collected_->at(node.get()), gradient);
    if (node->operation != nullptr) {
      Pending& pending = pending_[node->birth];
      pending.node = node;
      accumulate(pending.gradient, std::move(gradient));
    } else if (collected_ == nullptr) {
      if (const auto* cleared = ClearedLeaves<T>::current) cleared->require_cleared(node);
      // Users clip and edit a leaf's gradient in place, so the leaf must not share it.
      accumulate(node->leaf_gradient, std::move(gradient));
      if (!TensorAccess::is_sole_owner(node->leaf_gradient))
        node->leaf_gradient = node->leaf_gradient.clone();
    }
  }

  Tensor<T> take_back(const Node<T>& node) {
    const auto found = pending_.find(node.birth);
    // A collected node's gradient is in `collected_` already, and would be counted twice.
    if (found == pending_.end() || is_collected(node)) return {};
    return std::exchange(found->second.gradient, {});
  }

 private:
  struct Pending {
    NodePointer node;
    Tensor<T> gradient;
  };

  bool is_collected(const Node<T>& node) const {
    return collected_ != nullptr && collected_->contains(&node);
  }

  void pass_through(const NodePointer& node, const Tensor<T>& gradient) {
    if (!node->rule) {
      fail("backward: an earlier backward freed the history of this ", node->operation,
           "; compute it again, or detach it. To train on what grad gives, make a SecondOrderGuard first");
    }
    InputGradients<T> inputs(*this, node);
    (*node->rule)(gradient, inputs);
    if (records_) return;
    node->rule.reset();
    node->inputs.clear();
  }

  Collected* collected_;
  bool records_;
  std::uint64_t first_birth_ = 0;
  ScratchMap<std::uint64_t, Pending> pending_;
};

/// What a gradient rule hands its results to. Inputs are numbered as they were given to `record`.
template <class T>
class InputGradients {
 public:
  InputGradients(BackwardPass<T>& pass, const std::shared_ptr<Node<T>>& node) : pass_(&pass), node_(node) {}

  /// If so, the rule must compute by recorded ops, on saved values that `input` or `output` has passed.
  bool records() const { return pass_->records(); }
  Tensor<T> input(std::size_t input, const Tensor<T>& saved) const {
    return with_history(saved, node_->inputs[input]);
  }
  Tensor<T> output(const Tensor<T>& saved) const { return with_history(saved, node_); }

  /// For a rule that cannot be recorded.
  void refuse_to_record(const char* reason = "was fused; compute it while the SecondOrderGuard lives") const {
    if (records()) fail("grad: no second derivative passes this ", node_->operation, ", which ", reason);
  }

  bool wants(std::size_t input) const { return pass_->wants(node_->inputs[input]); }
  const Shape& shape(std::size_t input) const { return node_->inputs[input]->shape; }

  void give(std::size_t input, Tensor<T> gradient) {
    if (wants(input)) pass_->deliver(node_->operation, node_->inputs[input], std::move(gradient));
  }

  /// Removes and returns the gradient that an input has been given so far, or an undefined tensor. The input
  /// must want a gradient, and the caller must add this one to its own: a kernel's epilogue does that more
  /// cheaply than a separate pass.
  Tensor<T> take_back(std::size_t input) { return pass_->take_back(*node_->inputs[input]); }

  /// `give` for an input that was broadcast. Call this only if the input `wants` a gradient.
  void give_summed(std::size_t input, Tensor<T> gradient) {
    give(input, gradient.shape() == shape(input) ? std::move(gradient) : summed_to(gradient, shape(input)));
  }

 private:
  /// A rule cannot hold its own node, which would then never be freed.
  Tensor<T> with_history(Tensor<T> value, const std::shared_ptr<Node<T>>& node) const {
    if (records()) TensorAccess::node(value) = node;
    return value;
  }

  BackwardPass<T>* pass_;
  const std::shared_ptr<Node<T>>& node_;
};

}  // namespace detail

template <class T>
Tensor<T>& Tensor<T>::set_requires_grad(bool wanted) {
  static_assert(std::floating_point<T>, "only float and double tensors have gradients");
  if (!wanted) {
    node_.reset();
  } else if (!node_ || node_->operation != nullptr) {
    detail::attach_node(*this, nullptr);
  }
  return *this;
}

template <class T>
Tensor<T> Tensor<T>::grad() const {
  return node_ ? node_->leaf_gradient : Tensor();
}

template <class T>
void Tensor<T>::zero_grad() const {
  if (!node_) return;
  node_->leaf_gradient = {};
  if (auto* cleared = detail::ClearedLeaves<T>::current) cleared->leaves.insert(node_);
}

template <class T>
void Tensor<T>::backward(const Tensor& gradient) const {
  detail::BackwardPass<T>().run(*this, gradient);
}

namespace detail {

template <class T>
Scratch<Tensor<T>> gradients_of(const Tensor<T>& result, std::span<const Tensor<T>> inputs) {
  typename BackwardPass<T>::Collected collected;
  for (const Tensor<T>& input : inputs) {
    if (!input.requires_grad()) fail("grad: an input does not require a gradient; call set_requires_grad()");
    collected.try_emplace(TensorAccess::node(input).get());
  }
  BackwardPass<T>(&collected).run(result, {});
  Scratch<Tensor<T>> gradients;
  gradients.reserve(inputs.size());
  for (const Tensor<T>& input : inputs) {
    const Tensor<T>& found = collected[TensorAccess::node(input).get()];
    gradients.push_back(found.defined() ? found.clone() : Tensor<T>::zeros(input.shape(), input.device()));
    TensorAccess::node(gradients.back()) = TensorAccess::node(found);
    // A constant gradient must still have a derivative, of 0.
    if (!found.requires_grad() && is_recorded_twice(input))
      attach_rule("grad", gradients.back(), std::array{input},
                  [](const Tensor<T>& /*gradient*/, auto& /*to*/) {});
  }
  return gradients;
}

}  // namespace detail

/// The gradients of a scalar with respect to `inputs`, zero where it does not depend on one.
/// It changes no tensor's `grad()`. Unless a `SecondOrderGuard` lives, it frees the history as `backward`
/// does, and its results have none.
template <class T>
std::vector<Tensor<T>> grad(const Tensor<T>& result, const std::vector<Tensor<T>>& inputs) {
  if (detail::is_tracing()) detail::fail("the network uses 'grad', which cannot be traced");
  const auto gradients = detail::gradients_of<T>(result, inputs);
  return {gradients.begin(), gradients.end()};
}

/// A differentiable function of your own: gives a history to `value`, which you computed from `inputs` in any
/// way. `backward(gradient)` must return a std::vector of one gradient for each input, where an undefined one
/// counts as zero.
template <class T, class Backward>
Tensor<T> custom_op(const Tensor<T>& value, const std::vector<Tensor<T>>& inputs, Backward backward) {
  if (detail::is_tracing()) return detail::traced<T>("custom_op", {std::span(inputs)}, [&] { return value; });
  auto rule = [backward = std::move(backward), count = inputs.size()](const Tensor<T>& gradient, auto& to) {
    to.refuse_to_record("has only the first that you gave it");
    // The user may write into the gradient, so no other op may share it.
    const std::vector<Tensor<T>> gradients =
        backward(detail::TensorAccess::is_sole_owner(gradient) ? gradient : gradient.clone());
    if (gradients.size() != count) {
      detail::fail("custom_op: backward returned ", gradients.size(), " gradients for ", count, " inputs");
    }
    for (std::size_t i = 0; i < count; ++i) {
      if (gradients[i].defined()) to.give(i, gradients[i].detach());
    }
  };
  return detail::record("custom_op", value.detach(), inputs, std::move(rule));
}

}  // namespace posta
