#pragma once

#include <map>
#include <memory>
#include <optional>
#include <posta/potential/potential.hpp>
#include <variant>

#include "guard.hpp"

namespace capi {

using Names = std::vector<std::string>;
using AnyModel =
    std::variant<posta::Model<float>, posta::Model<double>, posta::TableModel<>, posta::Potential<>>;

/// Its calls may be anything, and go to the first that fits best.
template <class... Calls>
struct Cases : Calls... {
  using Calls::operator()...;
};
template <class... Calls>
Cases(Calls...) -> Cases<Calls...>;

}  // namespace capi

// NOLINTBEGIN(readability-identifier-naming): these are C's names

struct posta_model : capi::Handle {
  explicit posta_model(capi::AnyModel made, const std::string& account = "");

  /// A prediction may outlive the handle.
  std::shared_ptr<const capi::AnyModel> any;
  std::map<std::string, capi::Names, std::less<>> description;
  capi::Index columns = 0;
  capi::Index outputs = 0;
};

struct posta_table : capi::Handle {
  explicit posta_table(std::optional<posta::Table> from_file) : read(std::move(from_file)) {}

  auto use(const auto& function) const {
    return read ? function(*read) : function(posta::Table::of_columns(columns));
  }

  std::optional<posta::Table> read;
  std::vector<posta::TableColumn> columns;
};

struct posta_prediction : capi::Handle {
  posta_prediction(const posta_model& by, posta::Prediction made)
      : model(by.any), prediction(std::move(made)) {}

  std::shared_ptr<const capi::AnyModel> model;
  posta::Prediction prediction;
};

// NOLINTEND(readability-identifier-naming)
