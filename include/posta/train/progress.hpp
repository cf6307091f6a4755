#pragma once

#include <chrono>
#include <cmath>
#include <cstdio>
#include <iomanip>
#include <string>

#include "posta/core/platform.hpp"
#include "posta/train/history.hpp"

namespace posta::detail {

inline std::string duration_text(double seconds) {
  const long long whole = std::llround(seconds);
  if (whole < 60) return text(whole, 's');
  const bool hours = whole >= 3600;
  const long long small_units = hours ? whole / 60 : whole;
  return text(small_units / 60, hours ? 'h' : 'm', std::setw(2), std::setfill('0'), small_units % 60,
              hours ? 'm' : 's');
}

/// One line of at most 79 columns. `seconds` went on the steps from `first_step` to `step`.
inline std::string progress_line(Index first_step, Index step, Index steps, double seconds,
                                 const History& history) {
  constexpr Index width = 16;
  const Index filled = width * step / steps;
  std::string line = text('[', std::string(filled, '#'), std::string(width - filled, '.'), ']', std::setw(4),
                          100 * step / steps, '%');
  if (!history.epochs.empty()) {
    const Epoch& last = history.epochs.back();
    const double temperature = std::max(last.t2, last.t3);
    line +=
        text("  epoch ", last.number,
             temperature > 0 ? text(std::setprecision(2), "  T ", std::round(temperature * 1e3) / 1e3) : "",
             std::setprecision(3), "  val MAE ", last.validation_mae);
  }
  if (step == steps) return line + "  took " + duration_text(seconds);
  if (step == first_step) return line;
  const double left = seconds * static_cast<double>(steps - step) / static_cast<double>(step - first_step);
  return line + "  " + duration_text(left) + " left";
}

/// On a terminal it redraws one line; in a log it adds a line for each tenth of the run.
class ProgressBar {
 public:
  ProgressBar(bool shown, Index first_step, Index steps)
      : shown_(shown), first_step_(first_step), steps_(steps), drawn_step_(first_step) {}
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  ~ProgressBar() {
    if (terminal_ && drawn_step_ != first_step_) print("\n");
  }

  void update(Index step, const History& history) {
    if (!shown_) return;
    const double seconds = std::chrono::duration<double>(Clock::now() - start_).count();
    const bool new_tenth = 10 * step / steps_ > 10 * drawn_step_ / steps_;
    const bool stale = terminal_ && seconds - drawn_seconds_ > 0.1;
    if (!new_tenth && !stale) return;
    const std::string line = progress_line(first_step_, step, steps_, seconds, history);
    print((terminal_ ? '\r' + line + "\033[K" : line + '\n').c_str());
    drawn_step_ = step;
    drawn_seconds_ = seconds;
  }

 private:
  using Clock = std::chrono::steady_clock;

  static void print(const char* words) { static_cast<void>(std::fputs(words, stderr)); }

  bool shown_;
  bool terminal_ = is_terminal(stderr);
  Index first_step_;
  Index steps_;
  Index drawn_step_;
  double drawn_seconds_ = 0;
  Clock::time_point start_ = Clock::now();
};

}  // namespace posta::detail
