#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "posta/onnx/functions.hpp"
#include "posta/ops/volume.hpp"

namespace posta::detail::onnx {

/// An op as it ran.
struct Step {
  static constexpr Index absent = -1;

  std::string operation;
  /// Earlier steps, or `absent` for an undefined tensor.
  std::vector<Index> operands{};
  /// Its other arguments, in order.
  std::vector<double> numbers{};
  Elementwise function{};
  Shape shape{};
  Type type = Type::float32;
  bool follows_input = false;
  /// Kept unless it follows the input.
  std::vector<double> values{};
};

/// One pass through a network. Tensors are known by their memory, and are not kept alive.
class Trace final : public Tracer {
 public:
  /// The first is the input.
  std::vector<Step> steps;
  std::vector<Index> outputs;
  bool reads_values = false;

  explicit Trace(Argument input) { finish({.operation = "input", .follows_input = true}, input); }

  void add(const char* operation, Arguments arguments, Argument result) override {
    const TracingScope paused(nullptr);
    Step step{operation};
    for (const Argument& argument : arguments) {
      if (add_tensors<float>(step, argument) || add_tensors<double>(step, argument) ||
          add_tensors<Index>(step, argument) || add_numbers(step.numbers, argument))
        continue;
      step.function = elementwise(argument);
    }
    step.follows_input = std::ranges::any_of(step.operands, [&](Index operand) {
      return operand != Step::absent && steps[operand].follows_input;
    });
    finish(std::move(step), result);
  }

  void note_reading(Argument tensor) override {
    with_tensor(tensor, [&](const auto& read) {
      const auto source = known_.find(TensorAccess::storage(read));
      reads_values = reads_values || (source != known_.end() && steps[source->second.step].follows_input);
    });
  }

  /// The step that made a tensor. One that no op made is a constant, and a view is a `reshape`.
  template <class T>
  Index step_of(const Tensor<T>& tensor) {
    if (!tensor.defined()) return Step::absent;
    const auto found = known_.find(TensorAccess::storage(tensor));
    if (found == known_.end()) return push({"constant"}, tensor);
    const auto [step, checksum] = found->second;
    const bool follows_input = steps[step].follows_input;
    if (checksum != checksum_of(tensor))
      return follows_input ? push({.operation = "a write in place", .follows_input = true}, tensor)
                           : push({"constant"}, tensor);
    if (steps[step].shape == tensor.shape()) return step;
    return push({.operation = "reshape", .operands = {step}, .follows_input = follows_input}, tensor);
  }

 private:
  struct Source {
    Index step;
    std::size_t checksum;
  };

  template <class T>
  static std::size_t checksum_of(const Tensor<T>& tensor) {
    return std::hash<std::string_view>()(
        {reinterpret_cast<const char*>(tensor.data()), tensor.size() * sizeof(T)});
  }

  static void with_tensor(const Argument& argument, const auto& use) {
    if (const auto* tensor = argument.as<Tensor<float>>()) use(*tensor);
    if (const auto* tensor = argument.as<Tensor<double>>()) use(*tensor);
    if (const auto* tensor = argument.as<Tensor<Index>>()) use(*tensor);
  }

  template <class T>
  Index push(Step step, const Tensor<T>& result) {
    step.shape = result.shape();
    step.type = std::integral<T> ? Type::int64 : Type::float32;
    if (!step.follows_input) step.values.assign(result.data(), result.data() + result.size());
    steps.push_back(std::move(step));
    return std::ssize(steps) - 1;
  }

  void finish(Step step, const Argument& result) {
    with_tensor(result, [&](const auto& tensor) {
      known_[TensorAccess::storage(tensor)] = {push(step, tensor), checksum_of(tensor)};
    });
  }

  template <class T>
  bool add_tensors(Step& step, const Argument& argument) {
    const auto* one = argument.as<Tensor<T>>();
    const auto* many = argument.as<std::span<const Tensor<T>>>();
    if (one == nullptr && many == nullptr) return false;
    for (const Tensor<T>& tensor : one != nullptr ? std::span(one, 1) : *many)
      step.operands.push_back(step_of(tensor));
    return true;
  }

  static bool add_numbers(std::vector<double>& numbers, const Argument& argument) {
    const std::size_t before = numbers.size();
    const auto add = [&](const auto& list) { numbers.insert(numbers.end(), list.begin(), list.end()); };
    if (const auto* number = argument.as<int>()) add(std::span(number, 1));
    if (const auto* number = argument.as<Index>()) add(std::span(number, 1));
    if (const auto* number = argument.as<double>()) add(std::span(number, 1));
    if (const auto* list = argument.as<Scratch<int>>()) add(*list);
    if (const auto* list = argument.as<Wholes>()) add(*list);
    if (const auto* sides = argument.as<Sides>()) add(std::array{sides->height, sides->width});
    if (const auto* sides = argument.as<Sides3d>())
      add(std::array{sides->depth, sides->height, sides->width});
    return numbers.size() > before;
  }

  std::map<std::weak_ptr<const void>, Source, std::owner_less<>> known_;
};

}  // namespace posta::detail::onnx
