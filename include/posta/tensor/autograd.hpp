#pragma once

#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "posta/core/function_ref.hpp"
#include "posta/tensor/compute.hpp"
#include "posta/tensor/tape.hpp"

namespace posta {
namespace detail {

template <class T>
void accumulate(Tensor<T>& total, Tensor<T> addition) {
  if (!total.defined()) {
    total = std::move(addition);
  } else if (TensorAccess::is_sole_owner(total)) {
    map_into(total, math::Add{}, total, addition);
  } else {
    total = map("backward", math::Add{}, total, addition);
  }
}

/// One walk back along the tape, latest node first. Gradients on their way are kept here, not in the nodes,
/// so threads can differentiate through the same parameters at once.
template <class T>
class BackwardPass {
 public:
  using NodePointer = std::shared_ptr<Node<T>>;
  using Collected = std::map<const Node<T>*, Tensor<T>>;

  /// With `collected`, the nodes listed there get their gradients there, and no leaf is touched.
  explicit BackwardPass(Collected* collected = nullptr) : collected_(collected) {}

  void run(const Tensor<T>& result, const Tensor<T>& gradient) {
    run(result, gradient, [](std::uint64_t /*birth*/) {});
  }

  /// Calls `passed(birth)` once that node and all later ones have given their gradients.
  void run(const Tensor<T>& result, const Tensor<T>& gradient, FunctionRef<void(std::uint64_t)> passed) {
    if (!result.requires_grad()) {
      fail(
          "backward: the tensor has no history: nothing in it requires a gradient, or a NoGradGuard was "
          "alive");
    }
    if (!gradient.defined() && result.size() != 1) {
      fail<ShapeError>("backward: shape ", result.shape(),
                       " is not a scalar; reduce it, or pass its gradient");
    }
    const NoGradGuard no_grad;
    deliver("backward", TensorAccess::node(result),
            gradient.defined() ? gradient.detach() : Tensor<T>::ones(result.shape(), result.device()));
    while (!pending_.empty()) {
      const auto latest = pending_.extract(std::prev(pending_.end()));
      pass_through(*latest.mapped().node, latest.mapped().gradient);
      passed(latest.key());
    }
  }

  bool wants(const NodePointer& node) const {
    if (!node) return false;
    const bool is_leaf = node->operation == nullptr;
    return !is_leaf || collected_ == nullptr || is_collected(*node);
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

  void pass_through(Node<T>& node, const Tensor<T>& gradient) {
    if (!node.rule) {
      fail("backward: an earlier backward freed the history of this ", node.operation,
           "; compute it again, or detach it");
    }
    InputGradients<T> inputs(*this, node);
    (*node.rule)(gradient, inputs);
    node.rule.reset();
    node.inputs.clear();
  }

  Collected* collected_;
  std::map<std::uint64_t, Pending> pending_;
};

/// What a gradient rule hands its results to. Inputs are numbered as they were given to `record`.
template <class T>
class InputGradients {
 public:
  InputGradients(BackwardPass<T>& pass, const Node<T>& node) : pass_(&pass), node_(&node) {}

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
    give(input, gradient.shape() == shape(input) ? std::move(gradient) : sum_to(gradient, shape(input)));
  }

 private:
  BackwardPass<T>* pass_;
  const Node<T>* node_;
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

/// The gradients of a scalar with respect to `inputs`, zero where it does not depend on one.
/// `grad` frees the history as `backward` does, but changes no tensor's `grad()`.
template <class T>
std::vector<Tensor<T>> grad(const Tensor<T>& result, const std::vector<Tensor<T>>& inputs) {
  typename detail::BackwardPass<T>::Collected collected;
  for (const Tensor<T>& input : inputs) {
    if (!input.requires_grad())
      detail::fail("grad: an input does not require a gradient; call set_requires_grad()");
    collected.try_emplace(detail::TensorAccess::node(input).get());
  }
  detail::BackwardPass<T>(&collected).run(result, {});
  std::vector<Tensor<T>> gradients;
  gradients.reserve(inputs.size());
  for (const Tensor<T>& input : inputs) {
    const Tensor<T>& found = collected[detail::TensorAccess::node(input).get()];
    gradients.push_back(found.defined() ? found.clone() : Tensor<T>::zeros(input.shape(), input.device()));
  }
  return gradients;
}

/// A differentiable function of your own: gives a history to `value`, which you computed from `inputs` in any
/// way. `backward(gradient)` must return a std::vector of one gradient for each input, where an undefined one
/// counts as zero.
template <class T, class Backward>
Tensor<T> custom_op(const Tensor<T>& value, const std::vector<Tensor<T>>& inputs, Backward backward) {
  auto rule = [backward = std::move(backward), count = inputs.size()](const Tensor<T>& gradient, auto& to) {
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
