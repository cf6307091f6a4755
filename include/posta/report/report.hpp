#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "posta/report/plot.hpp"

namespace posta {

/// One HTML page that needs no other file, no network and no script. Parts appear in the order they are
/// added.
class Report {
 public:
  explicit Report(std::string title) : title_(std::move(title)) {}

  Report& heading(std::string_view words) { return append("<h2>" + detail::escaped(words) + "</h2>"); }
  Report& paragraph(std::string_view words) { return append("<p>" + detail::escaped(words) + "</p>"); }
  /// Lines that keep their blanks.
  Report& listing(std::string_view lines) {
    std::string safe;
    for (std::size_t start = 0, end = 0; start < lines.size(); start = end + 1) {
      end = std::min(lines.find('\n', start), lines.size());
      safe += detail::escaped(lines.substr(start, end - start)) + '\n';
    }
    return append("<pre>" + safe + "</pre>");
  }
  Report& plot(const Plot& chart) { return append("<figure>" + chart.svg() + "</figure>"); }

  Report& figures(const std::vector<std::pair<std::string, double>>& named) {
    std::string list;
    for (const auto& [name, value] : named)
      list += detail::text("<div><dt>", detail::escaped(name), "</dt><dd>", detail::short_number(value),
                           "</dd></div>");
    return append("<dl>" + list + "</dl>");
  }

  /// A copy of a PNG file.
  Report& picture(const std::filesystem::path& png, std::string_view caption) {
    const std::string bytes = detail::read_file(png);
    if (!bytes.starts_with("\x89PNG")) detail::fail_in(png, "this is not a PNG file");
    return append(detail::text(R"(<figure class="wide"><img alt=")", detail::escaped(caption),
                               R"(" src="data:image/png;base64,)", detail::base64(bytes), R"("><figcaption>)",
                               detail::escaped(caption), "</figcaption></figure>"));
  }

  std::string html() const {
    return detail::text(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>)",
                        detail::escaped(title_), R"(</title>
<style>
body { font: 15px/1.5 sans-serif; color: #222; background: #fff; max-width: 66rem; margin: 2rem auto; padding: 0 1rem;
  display: grid; grid-template-columns: repeat(auto-fill, minmax(min(24rem, 100%), 1fr)); gap: 1rem 2rem }
body > * { margin: 0 }
h1, h2, p, dl, pre, .wide { grid-column: 1 / -1 }
h2 { margin-top: 1rem; border-bottom: 1px solid #ddd }
dl { columns: 19rem; column-gap: 2rem }
dl div { display: flex; justify-content: space-between; gap: 1rem; border-bottom: 1px solid #f0f0f0; break-inside: avoid }
dt { overflow-wrap: anywhere }
dd { margin: 0; font-variant-numeric: tabular-nums }
pre { overflow-x: auto }
img { max-width: 100% }
</style></head><body>
<h1>)",
                        detail::escaped(title_), "</h1>\n", body_, "</body></html>\n");
  }

  void save(const std::filesystem::path& path) const { detail::write_file(path, html()); }

 private:
  Report& append(const std::string& part) {
    body_ += part + '\n';
    return *this;
  }

  std::string title_;
  std::string body_;
};

}  // namespace posta
