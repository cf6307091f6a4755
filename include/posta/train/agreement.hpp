#pragma once

#include <bit>
#include <cstdint>

#include "posta/train/fitted.hpp"

// Ranks that differ in model, data or options would train nonsense, or wait for each other for ever.

namespace posta::detail {

/// A checksum. It rounds to floats, since processors may compute the last bits of doubles differently.
class Fingerprint {
 public:
  void add(std::uint64_t word) { bits_ = random_bits(bits_, word); }

  template <class T>
  void add(const Tensor<T>& tensor) {
    if (!tensor.defined()) return;
    for (const Index extent : tensor.shape()) add(extent);
    const Tensor<T> host = tensor.to(Device::cpu);
    for (const T value : host.values()) add(std::bit_cast<std::uint32_t>(static_cast<float>(value)));
  }

  std::string hex() const { return text(std::hex, bits_); }

 private:
  std::uint64_t bits_ = 0;
};

/// Of all the rows if they are at hand, and otherwise of a sample, since a rank should not load them all.
inline std::string fingerprint_of(const Dataset& data, bool is_at_hand) {
  Fingerprint fingerprint;
  const Index stride = is_at_hand ? 1 : std::max<Index>(data.size() / 256, 16);
  for_each_batch(data, is_at_hand ? 256 : 1, 0, {.stride = stride},
                 [&](const Batch& batch, std::span<const Index> /*rows*/) {
                   for (const auto* part : {&batch.inputs, &batch.targets, &batch.mask})
                     fingerprint.add(*part);
                 });
  return fingerprint.hex();
}

inline void require_same_task(Ranks& ranks, const Dataset& train, const Dataset& validation,
                              const FitOptions& options) {
  if (ranks.size() == 1) return;
  Settings own;
  write_setting(own, "options", options);
  const auto note = [&](const char* name, Index value) { own[text("options.", name)] = text(value); };
  note("epochs", options.epochs.value_or(-1));
  note("members", options.members.value_or(0));
  note("patience", options.patience);
  own["options.freeze"] = join(options.freeze, ", ");
  const auto units_text = [](const Units& units) {
    return text('[', to_text(units.offset), "], [", to_text(units.scale), ']');
  };
  own["options.input_units"] = units_text(options.input_units);
  own["options.target_units"] = units_text(options.target_units);
  own["options.keep_best"] = to_text(options.keep_best);
  own["options.calibrate"] = to_text(options.calibrate);
  own["options.novelty"] = to_text(options.novelty);
  own["options.calibrate_shape"] = to_text(options.calibrate_shape);
  own["options.resume"] = to_text(options.resume);
  own["options.device"] = text(options.device);
  own["number of training rows"] = text(train.size());
  own["number of validation rows"] = text(validation.size());
  ranks.require_same(own);
  ranks.require_same({{"training data's checksum", fingerprint_of(train, train.is_fixed())},
                      {"validation data's checksum", fingerprint_of(validation, validation.is_fixed())}});
}

template <class T>
void require_same_model(Ranks& ranks, const Fitted<T>& model) {
  if (ranks.size() == 1) return;
  Settings own{{"precision", precision_name<T>},
               {"use of a custom optimiser", to_text(model.learner->has_own_optimizer())}};
  for (const auto& [key, value] : model.recipe) own[key.substr(key.find('.') + 1)] = value;
  // It follows from the rest, which name a difference better.
  own.erase("format_version");

  ranks.require_same(own);
  Fingerprint weights;
  for (const auto& weight : model.learner->weights()) weights.add(weight.tensor);
  ranks.require_same({{"initial weights' checksum", weights.hex()}});
}

}  // namespace posta::detail
