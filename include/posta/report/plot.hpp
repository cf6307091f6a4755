#pragma once

#include <array>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "posta/io/file.hpp"
#include "posta/report/markup.hpp"
#include "posta/report/scale.hpp"
#include "posta/tensor/eigen.hpp"

namespace posta {

struct PlotAxis {
  std::string label{};
  bool logarithmic = false;
  /// Named places, such as categories, in rising order. They take the place of round numbers on an x axis.
  std::vector<std::pair<double, std::string>> ticks{};
};

/// A chart, written as SVG. Each series has the next colour, and a place in the legend if it has a name.
/// Values that an axis cannot show, such as NaN, are left out.
class Plot {
 public:
  Plot(std::string title, PlotAxis x, PlotAxis y)
      : title_(std::move(title)),
        x_label_(std::move(x.label)),
        y_label_(std::move(y.label)),
        x_ticks_(std::move(x.ticks)),
        x_(x.logarithmic),
        y_(y.logarithmic) {}

  Plot& line(const Values& x, const Values& y, const std::string& name = "") {
    return add(Kind::line, x, y, y, name);
  }
  Plot& points(const Values& x, const Values& y, const std::string& name = "") {
    return add(Kind::points, x, y, y, name);
  }
  /// A vertical bar at each x.
  Plot& intervals(const Values& x, const Values& lower, const Values& upper, const std::string& name = "") {
    return add(Kind::intervals, x, lower, upper, name);
  }
  /// The area between two lines, through the points in their order.
  Plot& band(const Values& x, const Values& lower, const Values& upper, const std::string& name = "") {
    return add(Kind::band, x, lower, upper, name);
  }
  /// A dashed line where y = x.
  Plot& diagonal() {
    diagonal_ = true;
    return *this;
  }

  std::string svg() const { return draw_all(); }

  void save(const std::filesystem::path& path) const { detail::write_file(path, svg()); }

 private:
  enum class Kind : std::uint8_t { line, points, intervals, band };

  struct Series {
    Kind kind;
    std::string name;
    /// x, and the lower and upper y.
    std::vector<std::array<double, 3>> values;
  };

  static constexpr int width = 480;
  static constexpr int left = 72;
  static constexpr int right = width - 18;
  static constexpr int top = 32;
  static constexpr int bottom = 292;

  POSTA_COMPILED_ONCE std::string draw_all() const {
    using detail::text;
    std::string legend;
    const int legend_height = draw_legend(legend);
    std::string body = draw_axes();
    if (diagonal_) body += draw_diagonal();
    for (std::size_t i = 0; i < series_.size(); ++i) body += draw(series_[i], i);
    return text(
        R"(<svg xmlns="http://www.w3.org/2000/svg" role="img" font-family="sans-serif" font-size="12" viewBox="0 0 )",
        width, ' ', foot() + 48 + legend_height, R"("><title>)", detail::escaped(title_),
        R"(</title><rect width="100%" height="100%" fill="#fff"/>)",
        label(left, 20, title_, R"(font-size="14" font-weight="bold")"), body, legend, "</svg>\n");
  }

  POSTA_COMPILED_ONCE Plot& add(Kind kind, const Values& x, const Values& lower, const Values& upper,
                                const std::string& name) {
    const Index count = x.tensor().size();
    for (const Values* y : {&lower, &upper}) {
      if (y->tensor().size() != count)
        detail::fail<ShapeError>("plot: ", count, " values of x but ", y->tensor().size(), " of y");
    }
    Series series{kind, name, {}};
    for (Index i = 0; i < count; ++i)
      series.values.push_back({x.tensor().data()[i], lower.tensor().data()[i], upper.tensor().data()[i]});
    for (const auto& [at, low, high] : series.values) {
      x_.include(at);
      y_.include(low);
      y_.include(high);
    }
    series_.push_back(std::move(series));
    return *this;
  }

  /// Named ticks slant down, and push what is below them.
  int foot() const {
    std::size_t longest = 0;
    for (const auto& [x, name] : x_ticks_)
      longest = std::max(longest, std::min<std::size_t>(name.size(), 30));
    return bottom + std::max((5 * static_cast<int>(longest)) - (x_label_.empty() ? 24 : 6), 0);
  }

  double pixel_x(double x) const { return std::round(10 * std::lerp(left, right, x_.place(x))) / 10; }
  double pixel_y(double y) const { return std::round(10 * std::lerp(bottom, top, y_.place(y))) / 10; }

  static std::string label(double x, double y, std::string_view words, std::string_view attributes) {
    return detail::text("<text x=\"", x, "\" y=\"", y, "\" ", attributes, '>', detail::escaped(words),
                        "</text>");
  }

  static std::string path(std::string_view steps, std::string_view style) {
    return detail::text(R"(<path fill="none" d=")", steps, "\" ", style, "/>\n");
  }

  /// Okabe and Ito's colours, which stay apart for colour-blind eyes. Later lines repeat them, dashed.
  static constexpr std::array colours{"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                      "#e69f00", "#56b4e9", "#000"};

  static std::string style_of(Kind kind, std::size_t index) {
    constexpr std::array looks{R"(stroke-width="1.6" stroke-linejoin="round")",
                               R"(stroke-width="4.5" stroke-linecap="round" stroke-opacity=".8")",
                               R"(stroke-width="2" stroke-opacity=".4")",
                               R"(stroke-width="9" stroke-opacity=".25")"};
    return detail::text("stroke=\"", colours[index % colours.size()], "\" ", looks[static_cast<int>(kind)],
                        kind == Kind::line && index >= colours.size() ? R"( stroke-dasharray="5 3")" : "");
  }

  std::string draw_band(const Series& series, std::size_t index) const {
    std::string out;
    std::string back;
    for (const auto& [x, low, high] : series.values) {
      if (!x_.can_show(x) || !y_.can_show(low) || !y_.can_show(high)) continue;
      out += detail::text(out.empty() ? 'M' : 'L', pixel_x(x), ' ', pixel_y(low));
      back.insert(0, detail::text('L', pixel_x(x), ' ', pixel_y(high)));
    }
    return detail::text(R"(<path fill=")", colours[index % colours.size()], R"(" fill-opacity=".25" d=")",
                        out, back, "\"/>\n");
  }

  std::string draw(const Series& series, std::size_t index) const {
    if (series.kind == Kind::band) return draw_band(series, index);
    std::string steps;
    bool joined = false;
    for (const auto& [x, low, high] : series.values) {
      const bool shown = x_.can_show(x) && y_.can_show(low) && y_.can_show(high);
      if (shown) steps += detail::text(joined ? 'L' : 'M', pixel_x(x), ' ', pixel_y(low));
      if (shown && series.kind == Kind::points) steps += "h0";
      if (shown && series.kind == Kind::intervals) steps += detail::text('V', pixel_y(high));
      joined = shown && series.kind == Kind::line;
    }
    // A line through one point would be invisible.
    if (series.kind == Kind::line && series.values.size() == 1 && joined)
      return path(steps + "h0", style_of(Kind::points, index));
    return path(steps, style_of(series.kind, index));
  }

  std::string draw_diagonal() const {
    std::string steps;
    for (int i = 0; i <= 100; ++i) {
      const double value = x_.value_at(i / 100.0);
      if (y_.can_show(value) && y_.spans(value))
        steps += detail::text(steps.empty() ? 'M' : 'L', pixel_x(value), ' ', pixel_y(value));
    }
    return path(steps, R"(stroke="#777" stroke-dasharray="4 4")");
  }

  std::string draw_axes() const {
    using detail::text;
    constexpr std::string_view centred = R"(text-anchor="middle")";
    std::string grid;
    std::string labels =
        label((left + right) / 2.0, foot() + 36, x_label_, centred) +
        label(-(top + bottom) / 2.0, 15, y_label_, text(centred, R"tag( transform="rotate(-90)")tag"));
    for (const double x : x_ticks_.empty() ? x_.ticks() : std::vector<double>()) {
      grid += text('M', pixel_x(x), ' ', top, 'V', bottom);
      labels += label(pixel_x(x), bottom + 16, detail::short_number(x, 10), centred);
    }
    for (double free_from = 0; const auto& [x, name] : x_ticks_) {
      if (!x_.can_show(x) || !x_.spans(x) || pixel_x(x) < free_from) continue;
      free_from = pixel_x(x) + 20;
      grid += text('M', pixel_x(x), ' ', top, 'V', bottom);
      labels += label(0, 0, name,
                      text(R"tag(text-anchor="end" transform="translate()tag", pixel_x(x) + 4, ' ',
                           bottom + 12, R"tag() rotate(-45)")tag"));
    }
    for (const double y : y_.ticks()) {
      grid += text('M', left, ' ', pixel_y(y), 'H', right);
      labels += label(left - 6, pixel_y(y) + 4, detail::short_number(y, 10), R"(text-anchor="end")");
    }
    return path(grid, R"(stroke="#e6e6e6")") +
           path(text('M', left, ' ', top, 'V', bottom, 'H', right), R"(stroke="#555")") + labels;
  }

  /// Draws the legend below the chart, where it hides nothing, and returns its height.
  int draw_legend(std::string& legend) const {
    int lines = 0;
    double x = width;
    for (std::size_t i = 0; i < series_.size(); ++i) {
      const auto& [kind, name, values] = series_[i];
      if (name.empty()) continue;
      const double length = 36 + (6.5 * static_cast<double>(name.size()));
      if (x + length > width) {
        x = left;
        ++lines;
      }
      const int y = foot() + 38 + (18 * lines);
      const auto sample = kind == Kind::points ? detail::text('M', x + 8, ' ', y - 4, "h0")
                                               : detail::text('M', x, ' ', y - 4, "h16");
      legend += path(sample, style_of(kind, i)) + label(x + 21, y, name, "");
      x += length;
    }
    return 18 * lines;
  }

  std::string title_;
  std::string x_label_;
  std::string y_label_;
  std::vector<std::pair<double, std::string>> x_ticks_;
  detail::Scale x_;
  detail::Scale y_;
  bool diagonal_ = false;
  std::vector<Series> series_;
};

}  // namespace posta
