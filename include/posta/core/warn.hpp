#pragma once

#include <atomic>
#include <iostream>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "posta/core/text.hpp"

// What a user should know of their data, where it is no reason to stop.
namespace posta {

using WarningHandler = void (*)(const char* line);

namespace detail {
inline std::atomic<WarningHandler> warning_handler{nullptr};
}  // namespace detail

/// Sends warnings and notes to `handler`, from any thread, in place of standard error. Null undoes that.
inline void set_warning_handler(WarningHandler handler) { detail::warning_handler = handler; }

}  // namespace posta

namespace posta::detail {

/// Writes a line to standard error, once, however often a loop comes upon its cause.
[[gnu::cold, gnu::noinline]] inline void tell(const std::string& line) {
  if (const WarningHandler handler = warning_handler) return handler(printable(line).c_str());
  static std::mutex mutex;
  static std::set<std::string> told;
  const std::lock_guard lock(mutex);
  if (told.size() > 10'000) told.clear();
  if (told.insert(line).second) std::cerr << printable(line) + '\n';
}

template <class... Parts>
void warn(const Parts&... parts) {
  tell(text("warning: ", parts...));
}

/// How many lines, files or names a message lists.
inline constexpr std::size_t most_listed = 20;

/// "a, b, c and 5 more", from the first items of `count`.
[[gnu::cold]] inline std::string listing(std::vector<std::string> items, std::size_t count = 0) {
  count = std::max(count, items.size());
  items.resize(std::min(items.size(), most_listed));
  if (count > items.size()) items.push_back(text(count - items.size(), " more"));
  std::string all;
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (i > 0) all += i + 1 == items.size() ? " and " : ", ";
    all += items[i];
  }
  return all;
}

}  // namespace posta::detail
