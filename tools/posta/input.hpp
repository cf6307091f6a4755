#pragma once

#include <iostream>
#include <optional>
#include <posta/io/npy.hpp>
#include <posta/posta.hpp>
#include <string>
#include <vector>

#include "../cli/columns.hpp"

// The tables that the command reads: text or .npy, gzipped or not, from a file or standard input.
namespace command {

using cli::Names, cli::text;
using posta::Index;

inline void declare(cli::Flags& flags, posta::TableOptions& options) {
  flags.value("--header", "yes|no", "whether the first row names the columns, if that is not clear",
              [&](const std::string& word) {
                if (word != "yes" && word != "no") throw cli::UsageError("yes or no");
                options.header = word == "yes";
              });
  flags.value("--decimal", ".|,", "the decimal mark, if that is not clear", [&](const std::string& mark) {
    if (mark != "." && mark != ",") throw cli::UsageError("'.' or ','");
    options.decimal = mark.front();
  });
  flags.value("--dates", "dmy|mdy", "what 01/02/2024 means, if that is not clear",
              [&](const std::string& order) {
                if (order != "dmy" && order != "mdy") throw cli::UsageError("dmy or mdy");
                options.day_first = order == "dmy";
              });
  flags.value("--delimiter", "LETTER|tab|space", "what lies between cells, if that is not clear",
              [&](const std::string& word) {
                std::string letter = word == "space" ? " " : word;
                if (word == "tab" || word == "\\t") letter = "\t";
                if (letter.size() != 1 || letter.find_first_of("\"\r\n") == 0)
                  throw cli::UsageError("one letter, tab or space");
                options.delimiter = letter.front();
              });
}

/// For a flag that may be repeated.
inline cli::Reader collect(Names& destination) {
  return [&destination](const std::string& value) {
    if (value.empty()) throw cli::UsageError("a column's name");
    destination.push_back(value);
  };
}

/// Each value is a column's name, or else several with commas between.
inline Names split_names(const Names& values, const Names& known) {
  const posta::detail::NameIndex index(values.empty() ? Names() : known);
  Names names;
  for (const std::string& value : values) {
    const bool whole = !index.matching(value).empty();
    for (auto& name : whole ? Names{value} : posta::detail::RecordReader(value, ',').read_record().cells)
      names.push_back(std::move(name));
  }
  return names;
}

inline void tell_what_was_passed_over(const posta::Table& table) {
  posta::detail::TableAccess{table}.content().tell_what_was_passed_over();
}

class Input {
 public:
  using Seer = posta::detail::FunctionRef<void(const posta::detail::Record&)>;

  /// It must not be one of the `outputs`.
  Input(const std::string& path, const posta::TableOptions& options, const posta::detail::TableHints& hints,
        const Names& outputs = {})
      : file_(path == "-" ? posta::detail::GzipReader::of_standard_input() : posta::detail::GzipReader(path)),
        peeked_(file_.read(peek)) {
    // A pipe does not say which file it carries, but its start does.
    for (const std::string& output : outputs) {
      if ((path == "-" || !std::filesystem::is_regular_file(path)) && !peeked_.empty() && starts_as(output))
        throw cli::UsageError(output + " holds the table that is being read, and would be overwritten");
    }
    if (peeked_.starts_with(posta::detail::npy_signature)) {
      array_ = posta::detail::read_npy_header(*this, name());
      if (array_.shape.rank() < 1 || array_.shape.rank() > 2 || array_.shape.size() == 0)
        posta::detail::fail_in(name(), "its shape ", array_.shape, " is not [rows, columns]");
      if (array_.shape.size() / array_.shape[0] > static_cast<Index>(posta::detail::RecordStream::most_cells))
        posta::detail::fail_in(name(), "it has ", array_.shape[1], " columns, and the limit is ",
                               posta::detail::RecordStream::most_cells);
    } else {
      text_.emplace(name(), [this](std::size_t count) { return read(count); }, options, hints);
    }
  }
  Input(const Input&) = delete;
  Input& operator=(const Input&) = delete;

  const std::filesystem::path& name() const { return file_.path(); }
  /// Null for an array.
  const posta::detail::TableReader* text_reader() const { return text_ ? &*text_ : nullptr; }

  /// The next rows, and none at the end. `see` is shown each row of text as the file has it.
  posta::Table next(Index most_rows, Seer see) {
    return text_ ? posta::Table(text_->read(most_rows, see)) : next_of_array(array_, most_rows);
  }

  posta::Table all() {
    return next(std::numeric_limits<Index>::max(), [](const auto& /*row*/) {});
  }

  std::string read(std::size_t count) {
    const std::string start = peeked_.substr(0, count);
    peeked_.erase(0, count);
    return start + file_.read(count - start.size());
  }

 private:
  static constexpr std::size_t peek = 4096;

  bool starts_as(const std::string& other) const {
    return std::filesystem::is_regular_file(other) &&
           posta::detail::GzipReader(other).read(peeked_.size()) == peeked_;
  }

  posta::Table next_of_array(posta::detail::NpyHeader header, Index most_rows) {
    const Index left = header.shape[0] - rows_read_;
    // One that is stored by column can only be read whole.
    header.shape[0] = header.fortran_order ? left : std::min(left, most_rows);
    auto content =
        posta::detail::content_of(posta::detail::read_npy_values<double>(*this, name(), header), {});
    content.path = name();
    content.first_row = std::exchange(rows_read_, rows_read_ + header.shape[0]);
    return posta::Table(std::move(content));
  }

  posta::detail::GzipReader file_;
  std::string peeked_;
  posta::detail::NpyHeader array_{};
  Index rows_read_ = 0;
  std::optional<posta::detail::TableReader> text_;
};

}  // namespace command
