#include "support/tasks.hpp"

using namespace posta;

template <class T>
std::vector<test::Task<T>> test::five_tasks() {
  constexpr Index rows = 11;
  Random random(1);
  const auto normal = [&](const Shape& sample) {
    return Tensor<double>::normal(Shape{rows} + sample, random, 1, 2);
  };
  const auto with = [](const auto& architecture) {
    return [architecture](const Dataset& train, const Dataset& validation, const FitOptions& options,
                          const Method<T>& method) {
      return fit<T>(architecture, train, validation, options, method);
    };
  };
  const auto molecules = normal({5, 4});
  for (Index atom = 0; atom < rows * 5; ++atom)
    molecules.data()[4 * atom] = std::array{1, 6, 8, 1, 7, 0}[atom % 6];
  return {{"table", {normal({3}), normal({})}, with(Mlp{.hidden = {8, 8}, .dropout = 0.2})},
          {"series",
           {normal({12, 2}), normal({12, 2})},
           with(DilatedCnn{.channels = 4, .dilations = {1, 2}, .dropout = 0.2})},
          {"molecules",
           {molecules, abs(normal({}))},
           with(MessagePassing{
               .channels = 6, .layers = 2, .basis = 4, .dropout = 0.2, .self_interaction = true})},
          {"photos",
           {normal({4, 5, 3}), normal({8, 10, 3})},
           with(Upscaler{.channels = 4, .blocks = 1, .dropout = 0.2, .attention = true})},
          {"scans",
           {normal({7, 6, 1}), normal({7, 6, 1}), normal({7, 6, 1}) > 0},
           with(UNet{.channels = {3, 4}, .dropout = 0.2, .mirror = UNet::Mirror::horizontal})}};
}

template std::vector<test::Task<float>> test::five_tasks();
template std::vector<test::Task<double>> test::five_tasks();
