#pragma once

#include <algorithm>
#include <array>
#include <posta/posta.hpp>
#include <string_view>
#include <vector>

// Pictures of an image task's results.
namespace task {

using Colour = std::array<float, 3>;

/// From black through purple and orange to pale yellow, brighter all the way.
inline Colour heat(double share) {
  constexpr std::array<Colour, 5> stops{
      {{0, 0, 0}, {0.33F, 0.07F, 0.45F}, {0.75F, 0.22F, 0.33F}, {0.98F, 0.56F, 0.05F}, {1, 1, 0.7F}}};
  const double position = (share > 0 ? std::min(share, 1.0) : 0) * (stops.size() - 1);
  const std::size_t below = std::min(static_cast<std::size_t>(position), stops.size() - 2);
  Colour colour{};
  for (std::size_t i = 0; i < colour.size(); ++i) {
    colour[i] = std::lerp(stops[below][i], stops[below + 1][i],
                          static_cast<float>(position) - static_cast<float>(below));
  }
  return colour;
}

/// The mean of a pixel's channels.
template <class T>
double level_at(const posta::Tensor<T>& image, posta::Index pixel) {
  const std::span<T> channels = image.values().subspan(pixel * image.shape(2), image.shape(2));
  return std::accumulate(channels.begin(), channels.end(), 0.0) / static_cast<double>(channels.size());
}

/// Input, prediction, truth, absolute error and sigma side by side, a row for each image. In a row, error and
/// sigma share one scale.
class Panel {
 public:
  static constexpr posta::Index cell = 192;

  /// Small images are enlarged and large ones cropped to their middle.
  void add(const posta::Sample& sample, const posta::Prediction& prediction, bool standard_range) {
    const posta::Index height = std::min(sample.target.shape(0), cell);
    const posta::Index width = std::min(sample.target.shape(1), cell);
    const posta::Window window{(sample.target.shape(0) - height) / 2, (sample.target.shape(1) - width) / 2,
                               height, width};
    const auto middle = [&](const Image& image) { return posta::detail::crop(image, window); };
    const Image truth = middle(sample.target);
    const Image mean = middle(prediction.mean);
    const Image sigma = middle(prediction.sigma);
    const Image input = enlarged_middle(sample.input, sample.target.shape(0) / sample.input.shape(0), window);

    rows_.push_back(posta::Tensor<float>::zeros({cell + gap, titles.size() * (cell + gap), 3}));
    const Range of_truth = standard_range ? Range{} : range_of(truth);
    draw(0, input, standard_range ? Range{} : range_of(input), false);
    draw(1, mean, of_truth, false);
    draw(2, truth, of_truth, false);
    const Range of_error{0, 1.5 * range_of(sigma).high};
    draw(3, abs(mean - truth), of_error, true);
    draw(4, sigma, of_error, true);
  }

  posta::Tensor<float> picture() const {
    std::vector<posta::Tensor<float>> parts{heading()};
    parts.insert(parts.end(), rows_.begin(), rows_.end());
    return concat(parts, 0);
  }

 private:
  using Image = posta::Tensor<double>;
  struct Range {
    double low = 0;
    double high = 1;
  };
  static constexpr posta::Index gap = 4;
  static constexpr std::array<std::string_view, 5> titles{"INPUT", "PREDICTION", "TRUTH", "ERROR", "SIGMA"};

  static Range range_of(const Image& image) {
    Range range{std::numeric_limits<double>::max(), std::numeric_limits<double>::lowest()};
    for (const double value : image.values()) {
      if (std::isfinite(value)) range = {std::min(range.low, value), std::max(range.high, value)};
    }
    return range;
  }

  static Image enlarged_middle(const Image& input, posta::Index scale, const posta::Window& window) {
    const auto sources = [&](posta::Index first, posta::Index count) {
      auto indices = posta::Tensor<posta::Index>::empty({count});
      for (posta::Index& index : indices.values()) index = first++ / scale;
      return indices;
    };
    return index_select(index_select(input, 0, sources(window.top, window.height)), 1,
                        sources(window.left, window.width));
  }

  void draw(posta::Index column, const Image& image, Range range, bool as_heat) const {
    const posta::Index zoom = cell / std::max(image.shape(0), image.shape(1));
    const auto share = [&](double value) {
      return static_cast<float>((value - range.low) / (range.high - range.low));
    };
    for (posta::Index y = 0; y < image.shape(0) * zoom; ++y) {
      for (posta::Index x = 0; x < image.shape(1) * zoom; ++x) {
        const posta::Index pixel = (y / zoom * image.shape(1)) + (x / zoom);
        const float level = share(level_at(image, pixel));
        Colour colour = as_heat ? heat(level) : Colour{level, level, level};
        if (!as_heat && image.shape(2) == 3)
          std::transform(image.data() + (3 * pixel), image.data() + (3 * (pixel + 1)), colour.begin(), share);
        std::ranges::copy(colour, &rows_.back()(y, (column * (cell + gap)) + x, 0));
      }
    }
  }

  static posta::Tensor<float> heading() {
    // Each letter is five rows of three dots, a row an octal digit.
    constexpr std::string_view letters = "ACDEGHIMNOPRSTU";
    constexpr std::array<unsigned, 15> dots{025755, 034443, 065556, 074647, 034553, 055755, 072227, 057755,
                                            065555, 025552, 065644, 065655, 034216, 072222, 055557};
    constexpr posta::Index dot = 2;
    auto strip = posta::Tensor<float>::zeros({9 * dot, titles.size() * (cell + gap), 3});
    for (posta::Index column = 0; column < std::ssize(titles); ++column) {
      for (posta::Index left = (column * (cell + gap)) + dot; const char letter : titles[column]) {
        for (posta::Index pixel = 0; pixel < 15 * dot * dot; ++pixel) {
          const posta::Index y = pixel / (3 * dot);
          const posta::Index x = pixel % (3 * dot);
          const unsigned lit = (dots[letters.find(letter)] >> (14 - (y / dot * 3) - (x / dot))) & 1U;
          std::fill_n(&strip((2 * dot) + y, left + x, 0), 3, static_cast<float>(lit));
        }
        left += 4 * dot;
      }
    }
    return strip;
  }

  std::vector<posta::Tensor<float>> rows_;
};

}  // namespace task
