#pragma once

#include <optional>
#include <vector>

#include "posta/core/warn.hpp"
#include "posta/onnx/ops.hpp"
#include "posta/train/fitted.hpp"

// A model's networks and method, from standardised inputs to an `Estimate`, by tracing what `predict` runs.
namespace posta::detail::onnx {

/// Undefined ones are left as the number 0.
struct NetworkOutputs {
  Value mean;
  Value sigma;
  Value epistemic_sigma;
  Value novelty_features;
};

/// The passes at several sizes of the input.
class Traces {
 public:
  explicit Traces(std::vector<Trace> traces) : traces_(std::move(traces)) {
    const auto alike = [](const Step& a, const Step& b) {
      return a.operation == b.operation && a.operands == b.operands && a.shape.rank() == b.shape.rank();
    };
    for (const Trace& trace : traces_) {
      if (trace.outputs != first().outputs || !std::ranges::equal(trace.steps, first().steps, alike))
        fail("the network runs other ops for other inputs, and a graph holds only one way");
    }
    // Whatever cannot be written shows now, while other sizes can still be tried.
    Builder trial;
    write({trial, "input", Type::float32});
    if (std::ranges::any_of(traces_, &Trace::reads_values))
      fail("the network reads a tensor's values in C++, by values(), item() or an index");
  }

  /// In the first trace.
  const Shape& input_shape() const { return first().steps.front().shape; }
  const Shape& output_shape() const { return first().steps[first().outputs.front()].shape; }

  std::vector<Extent> input_extents() const { return extents_of(0); }
  std::vector<Extent> output_extents() const { return extents_of(first().outputs.front()); }

  NetworkOutputs write(const Value& input) const {
    const std::vector<Step>& steps = first().steps;
    std::vector<Value> values(steps.size(), input);
    Sizes sizes;
    for (const Index position : needed_steps()) {
      const Call call(traces_, position, values, sizes);
      const Step& step = call.step();
      if (position > 0)
        values[position] =
            call.is_constant() ? input.beside(step.values, step.shape, step.type) : translated(call);
      for (int axis = 0; axis < step.shape.rank(); ++axis)
        sizes.add(call.extents(axis), values[position], axis);
    }
    const auto output = [&](std::size_t i) {
      return first().outputs[i] == Step::absent ? Value() : values[first().outputs[i]];
    };
    return {output(0), output(1), output(2), output(3)};
  }

 private:
  const Trace& first() const { return traces_.front(); }

  Signature signature(Index position, int axis) const {
    return Call(traces_, position, {}, {}).extents(axis);
  }

  std::vector<Extent> extents_of(Index position) const {
    const int rank = first().steps[position].shape.rank();
    std::vector<Extent> extents;
    for (int axis = 0; axis < rank; ++axis) {
      const Signature sizes = signature(position, axis);
      std::string name = axis == 0 ? "rows" : "length";
      if (axis > 0 && rank > 3)
        name = std::array{"width", "height", "depth", "time"}.at(std::max(rank - 2 - axis, 0));
      if (axis >= input_shape().rank() || sizes != signature(0, axis)) name.insert(0, "output_");
      extents.push_back({sizes.front(), is_uniform(sizes) ? "" : name});
    }
    return extents;
  }

  /// In order, from the input on.
  std::vector<Index> needed_steps() const {
    std::set<Index> needed(first().outputs.begin(), first().outputs.end());
    for (Index position = std::ssize(first().steps) - 1; position > 0; --position) {
      const std::vector<Index>& operands = first().steps[position].operands;
      if (needed.contains(position) && !Call(traces_, position, {}, {}).is_constant())
        needed.insert(operands.begin(), operands.end());
    }
    needed.insert(0);
    needed.erase(Step::absent);
    return {needed.begin(), needed.end()};
  }

  std::vector<Trace> traces_;
};

/// How the sides of a series, image or volume differ among the traces.
enum class Variety : std::uint8_t { irregular, multiples, fixed };

/// No two axes change alike. Each is long in one trace, so that it still changes after much pooling.
inline Shape batch_shape(const Shape& sample, Variety sides, int trace) {
  Shape shape{std::array{2, 3, 5, 4, 2, 3}.at(trace)};
  for (int axis = 0; axis < sample.rank() - 1; ++axis) {
    const bool is_long = trace == 2 + axis;
    const Index usual = std::min<Index>(sample[axis], sample.rank() > 3 ? 16 : 48);
    const Index irregular = usual + (((trace + 1) * (trace + (2 * axis) + 3)) % 11) + (is_long ? 130 : 0);
    const Index multiple = sample[axis] * (is_long ? 3 : 1 + ((trace >> axis) % 2));
    shape.push_back(std::array{irregular, multiple, sample[axis]}.at(static_cast<std::size_t>(sides)));
  }
  return shape + Shape{sample[-1]};
}

/// Standardised. Values from 0 to 1 are in range even if a network takes them as indices.
template <class T>
Tensor<T> some_inputs(const Fitted<T>& model, const Shape& shape, Random& random) {
  auto inputs = Tensor<T>::uniform(shape, random);
  if (model.recipe.at("posta.architecture") != "message_passing") return inputs;
  const auto element =
      static_cast<double>(read_setting<Wholes>(model.recipe, "posta.architecture.elements").at(0));
  const auto& [offset, scale] = model.input.scaler;
  for (Index atom = 0; atom < inputs.size() / 4; ++atom) {
    const bool is_padding = atom % shape[1] > 1 && random.uniform() < 0.5;
    inputs.data()[4 * atom] = static_cast<T>(((is_padding ? 0 : element) - offset[0]) / scale[0]);
  }
  return inputs;
}

template <class T>
Trace trace_of(const Fitted<T>& model, const Tensor<T>& inputs) {
  const NoGradGuard no_grad;
  Trace trace(inputs);
  const TracingScope tracing(&trace);
  const Estimate<T> estimate = model.learner->predict(inputs, Effort::full);
  if (estimate.quantiles.defined()) fail("its method predicts quantiles, which cannot be written in ONNX");
  const bool has_features = model.calibration && model.calibration->novelty.is_on() &&
                            model.calibration->novelty.summary.features == Features::network;
  const Tensor<T> features = has_features ? model.learner->network().novelty_features(inputs) : Tensor<T>();
  for (const auto& output : {estimate.mean, estimate.sigma, estimate.epistemic_sigma, features})
    trace.outputs.push_back(trace.step_of(output));
  return trace;
}

template <class T>
Traces traces_of(const Fitted<T>& model, Variety sides) {
  Random random;
  std::vector<Trace> traces;
  constexpr int count = 6;
  traces.reserve(count);
  for (int trace = 0; trace < count; ++trace)
    traces.push_back(
        trace_of(model, some_inputs(model, batch_shape(model.input.network_shape(), sides, trace), random)));
  return Traces(std::move(traces));
}

/// With the sides free, if the network lets them be.
template <class T>
Traces traces_of(const Fitted<T>& model) {
  if (model.device != Device::cpu) fail("the model is on ", model.device, "; call to(Device::cpu) first");
  if (model.recipe.at("posta.architecture") == "equivariant") fail("a potential cannot be written in ONNX");
  const std::string& method = model.recipe.at("posta.method");
  if (!model.recipe.contains(custom_key)) {
    if (method.ends_with("dropout") || method == "ttda")
      fail("the method '", method, "' predicts by random draws, which cannot be written in ONNX");
    if (method == "quantile" || method == "collaborating")
      fail("the method '", method, "' predicts quantiles, which cannot be written in ONNX");
  }
  for (const Variety sides : {Variety::irregular, Variety::multiples}) {
    if (model.input.shape.rank() < 2) break;
    try {
      return traces_of(model, sides);
    } catch (const ShapeError&) {
      continue;  // The network itself refuses these sizes.
    } catch (const Error& error) {
      Traces fixed = traces_of(model, Variety::fixed);
      warn("export_onnx: the graph takes only samples of shape ", model.input.shape, ", since ",
           error.what());
      return fixed;
    }
  }
  return traces_of(model, Variety::fixed);
}

}  // namespace posta::detail::onnx
