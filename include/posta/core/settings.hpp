#pragma once

#include <concepts>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "posta/core/shape.hpp"

// Option structs as text, for files. A struct lists its fields once, for writing and for reading.

namespace posta::detail {

using Settings = std::map<std::string, std::string>;

template <class Value>
concept NumberList = std::same_as<Value, Shape> || std::same_as<Value, std::vector<Index>> ||
                     std::same_as<Value, std::vector<double>>;

/// Written as a count, and each item under its position.
template <class Value>
concept ItemList = !NumberList<Value> && std::same_as<Value, std::vector<typename Value::value_type>>;

/// Specialised for each struct that is saved: `each(self, visit)` calls `visit(name, field)`, or for a field
/// that release 1.0 lacked, `visit(name, field, IfAbsent{value})`.
template <class Struct>
struct Fields;

/// The value of a field that a file leaves out: the one that behaves as 1.0 did. Never give the struct's
/// default, which may change.
template <class Value>
struct IfAbsent {
  Value value;
};
template <class Value>
IfAbsent(Value) -> IfAbsent<Value>;

inline constexpr const char* version_key = "posta.format_version";
inline constexpr int latest_version = 2;

/// Release 1.0 passes over keys that it does not know, so a file that depends on one must say so.
inline void require_latest_version(Settings& settings) { settings[version_key] = text(latest_version); }

/// Specialised for each enum that is saved: its names, in the enumerators' order.
template <class Enum>
inline constexpr auto enum_names = nullptr;

template <class Value>
concept HasFields = requires { sizeof(Fields<Value>); };

template <class Value>
std::string to_text(const Value& value) {
  if constexpr (std::is_enum_v<Value>) {
    return enum_names<Value>.at(static_cast<std::size_t>(value));
  } else if constexpr (std::same_as<Value, bool>) {
    return value ? "true" : "false";
  } else if constexpr (std::same_as<Value, std::string>) {
    return value;
  } else if constexpr (std::same_as<Value, std::optional<double>>) {
    return value ? exact_text(*value) : "unset";
  } else if constexpr (NumberList<Value>) {
    std::string list;
    for (const auto number : value) list += (list.empty() ? "" : ",") + exact_text(number);
    return list;
  } else {
    return exact_text(value);
  }
}

template <class Value>
std::optional<Value> from_text(std::string_view words) {
  if constexpr (std::is_enum_v<Value>) {
    const auto& names = enum_names<Value>;
    const auto found = std::find(names.begin(), names.end(), words);
    return found == names.end() ? std::nullopt : std::optional(static_cast<Value>(found - names.begin()));
  } else if constexpr (std::same_as<Value, bool>) {
    return words == "true" || words == "false" ? std::optional(words == "true") : std::nullopt;
  } else if constexpr (std::same_as<Value, std::string>) {
    return std::string(words);
  } else if constexpr (std::same_as<Value, std::optional<double>>) {
    const Value number = parse_number<double>(words);
    return number || words == "unset" ? std::make_optional(number) : std::nullopt;
  } else if constexpr (NumberList<Value>) {
    Value list;
    while (!words.empty()) {
      const std::size_t comma = std::min(words.find(','), words.size());
      const auto item = parse_number<std::remove_cvref_t<decltype(*list.begin())>>(words.substr(0, comma));
      if (!item) return std::nullopt;
      list.push_back(*item);
      words.remove_prefix(std::min(comma + 1, words.size()));
    }
    return list;
  } else {
    return parse_number<Value>(words);
  }
}

[[gnu::noinline]] inline std::string key_of(const std::string& owner, const char* field) {
  return owner + '.' + field;
}

/// Files leave out a field that has its `IfAbsent` value, and so stay readable by earlier releases.
enum class Listing : std::uint8_t { as_in_files, every_field };

template <class Value>
[[gnu::noinline]] void write_setting(Settings& settings, const std::string& key, const Value& value,
                                     Listing listing = Listing::as_in_files);

template <class Value>
Settings settings_of(const Value& value, const std::string& key, Listing listing = Listing::as_in_files) {
  Settings settings;
  write_setting(settings, key, value, listing);
  return settings;
}

template <class Value, class Old>
void write_setting(Settings& settings, const std::string& key, const Value& value, Listing listing,
                   const IfAbsent<Old>& if_absent) {
  if (listing == Listing::as_in_files) {
    if (settings_of(value, key) == settings_of<Value>(if_absent.value, key)) return;
    require_latest_version(settings);
  }
  write_setting(settings, key, value, listing);
}

template <class Value>
void write_setting(Settings& settings, const std::string& key, const Value& value, Listing listing) {
  if constexpr (HasFields<Value>) {
    Fields<Value>::each(value, [&](const char* name, const auto& field, const auto&... if_absent) {
      write_setting(settings, key_of(key, name), field, listing, if_absent...);
    });
  } else if constexpr (ItemList<Value>) {
    settings[key] = to_text(value.size());
    for (std::size_t i = 0; i < value.size(); ++i)
      write_setting(settings, text(key, '.', i), value[i], listing);
  } else {
    settings[key] = to_text(value);
  }
}

/// The settings at `key` and below it.
[[gnu::noinline]] inline Settings settings_under(const Settings& settings, const std::string& key) {
  // '/' is the letter after '.'.
  Settings found(settings.lower_bound(key + '.'), settings.lower_bound(key + '/'));
  if (const auto own = settings.find(key); own != settings.end()) found.insert(*own);
  return found;
}

/// The settings whose keys start with `prefix`, without it.
inline Settings settings_below(const Settings& settings, std::string_view prefix) {
  Settings found;
  for (const auto& [key, value] : settings) {
    if (key.starts_with(prefix)) found[key.substr(prefix.size())] = value;
  }
  return found;
}

[[gnu::noinline]] inline void overlay(Settings& settings, const Settings& newer) {
  for (const auto& [key, value] : newer) settings[key] = value;
}

[[gnu::noinline]] inline std::optional<std::string> find_setting(const Settings& settings,
                                                                 const std::string& key) {
  const auto found = settings.find(key);
  return found == settings.end() ? std::nullopt : std::optional(found->second);
}

[[gnu::noinline]] inline const std::string& setting_text(const Settings& settings, const std::string& key) {
  const auto found = settings.find(key);
  if (found == settings.end()) fail("the setting '", key, "' is missing");
  return found->second;
}

template <class Value>
[[gnu::noinline]] Value read_setting(const Settings& settings, const std::string& key);

template <class Value, class Old>
Value read_setting(const Settings& settings, const std::string& key, const IfAbsent<Old>& if_absent) {
  if (settings_under(settings, key).empty()) return if_absent.value;
  return read_setting<Value>(settings, key);
}

template <class Value>
void read_fields(const Settings& settings, const std::string& key, Value& value) {
  Fields<Value>::each(value, [&]<class Field>(const char* name, Field& field, const auto&... if_absent) {
    field = read_setting<Field>(settings, key_of(key, name), if_absent...);
  });
}

template <class Value>
Value read_setting(const Settings& settings, const std::string& key) {
  if constexpr (HasFields<Value>) {
    Value value;
    read_fields(settings, key, value);
    return value;
  } else if constexpr (ItemList<Value>) {
    Value items;
    for (auto count = read_setting<std::size_t>(settings, key); items.size() < count;)
      items.push_back(read_setting<typename Value::value_type>(settings, text(key, '.', items.size())));
    return items;
  } else {
    const std::string& words = setting_text(settings, key);
    const auto value = from_text<Value>(words);
    if (!value) fail("the setting '", key, "' has the unknown value '", words, "'");
    return *value;
  }
}

/// `value` with some fields changed by text. `key` names it in an error.
template <class Value>
Value with_fields(Value value, const Settings& fields, const std::string& key) {
  Settings settings = settings_of(value, key, Listing::every_field);
  std::vector<std::string> known;
  for (const auto& [name, words] : settings) known.push_back(name.substr(key.size() + 1));
  for (const auto& [field, words] : fields) {
    const auto found = settings.find(text(key, '.', field));
    if (found == settings.end())
      fail(key, " has no setting '", field, "'; it has ", known.empty() ? "none" : join(known, ", "));
    found->second = words;
  }
  read_fields(settings, key, value);
  return value;
}

}  // namespace posta::detail
