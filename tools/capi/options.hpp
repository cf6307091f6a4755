#pragma once

#include <cctype>
#include <iomanip>
#include <map>
#include <sstream>

#include "handles.hpp"

namespace capi {

/// Text such as: target="sale price" effort=low. A name may be repeated to make a list.
class Options {
 public:
  explicit Options(const char* text) {
    std::istringstream words(text != nullptr ? text : "");
    for (std::string name, value; std::getline(words >> std::ws, name, '='); values_[name].push_back(value)) {
      if (std::isspace(words.peek()) != 0 || !(words >> std::quoted(value)))
        throw posta::Error("the option '" + name + "' needs '=' and a value");
    }
  }

  Names take(const std::string& name) {
    known_ += (known_.empty() ? "" : ", ") + name;
    auto found = values_.extract(name);
    return found ? std::move(found.mapped()) : Names();
  }

  /// Leaves the destination alone unless the option is given.
  template <class Value>
  void read(const std::string& name, Value& destination) {
    for (const std::string& value : take(name)) {
      if (!parse(value, destination))
        throw posta::Error("the option '" + name + "' cannot be '" += value + '\'');
    }
  }

  void read(const std::string& name, posta::Columns& destination) { destination = take(name); }

  posta::Method<float> method() {
    std::string name = "posta";
    read("method", name);
    return posta::method_named(name);
  }

  void refuse_others() const {
    if (!values_.empty())
      throw posta::Error("there is no option '" + values_.begin()->first + "'; there are " + known_);
  }

 private:
  template <class Number>
  static bool parse(const std::string& value, Number& number) {
    // A stream would wrap it around.
    if (std::is_unsigned_v<Number> && value.starts_with('-')) return false;
    std::istringstream stream(value);
    stream.imbue(std::locale::classic());
    return stream >> std::boolalpha >> number && stream.peek() == EOF;
  }

  static bool parse(const std::string& value, std::string& words) {
    words = value;
    return true;
  }

  static bool parse(const std::string& value, std::optional<Index>& number) {
    return parse(value, number.emplace());
  }

  static bool parse(const std::string& value, std::vector<Index>& numbers) {
    numbers.clear();
    std::istringstream list(value);
    for (std::string item; std::getline(list, item, ',');) {
      if (!parse(item, numbers.emplace_back())) return false;
    }
    return true;
  }

  static bool parse(const std::string& value, posta::TableEffort& effort) {
    const Names levels{"low", "normal", "high"};
    const auto found = std::ranges::find(levels, value);
    if (found == levels.end())
      throw posta::Error("the option 'effort' is low, normal or high, not '" + value + '\'');
    effort = static_cast<posta::TableEffort>(found - levels.begin());
    return true;
  }

  std::map<std::string, Names> values_;
  std::string known_;
};

}  // namespace capi
