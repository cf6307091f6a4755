#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "posta/onnx/columns.hpp"
#include "posta/onnx/prediction.hpp"
#include "posta/tabular/table_model.hpp"

namespace posta {

struct OnnxOptions {
  /// Of the interval from `lower` to `upper`. By default a table's model's own, or 0.95.
  std::optional<double> level{};
};

namespace detail::onnx {

/// A float could not tell the values of such a channel apart.
inline bool needs_doubles(const Scaler& scaler) {
  return !std::ranges::equal(scaler.offset, scaler.scale, [](double offset, double scale) {
    return std::abs(offset) < 1000 * scale && scale > 1e-25 && scale < 1e25;
  });
}

inline Settings metadata_of(double level, const std::vector<std::string>& inputs,
                            const std::vector<std::string>& targets) {
  Settings metadata{{"level", plain_text(level)}};
  if (!inputs.empty()) write_setting(metadata, "inputs", inputs);
  if (!targets.empty()) write_setting(metadata, "targets", targets);
  return metadata;
}

template <class T>
std::string file_of(const Fitted<T>& model, double level) {
  const Traces traces = traces_of(model);
  const Side& target = model.given_target();
  const bool is_double =
      std::same_as<T, double> || needs_doubles(model.input.scaler) || needs_doubles(target.scaler);
  const Type type = is_double ? Type::float64 : Type::float32;
  Builder graph;
  std::vector<Extent> extents = traces.input_extents();
  extents.resize(model.input.shape.rank() + 1);
  graph.input("input", type, extents);
  Value inputs = cast({graph, "input", type}, Type::float64);
  inputs = checked(inputs, abs(inputs) < infinity, "the inputs hold NaN or an infinity");
  if (model.input.shape.rank() == 0) inputs = with_axes(inputs, {1});

  const std::vector<double> scores(model.target.scaler.channels(), central_half_width(level));
  extents = traces.output_extents();
  extents.back().size = target.scaler.channels();
  extents.resize(target.shape.rank() == 0 ? 1 : extents.size());
  for (std::size_t i = 0; Value output : predicted(model, traces, inputs, scores)) {
    if (model.values) output = slice(output, 1, 0, target.shape.size());
    if (target.shape.rank() == 0) output = pick(output, 1, 0);
    graph.output(output_names.at(i++), cast(output, type).name, type, extents);
  }
  return graph.file(metadata_of(level, model.input.names, target.names));
}

/// Each column as [rows], by its name. Inputs and outputs share one set of names.
inline std::map<std::string, Value> declare_columns(Builder& graph, const Schema& schema) {
  std::map<std::string, Value> columns;
  for (const std::string& column : schema.inputs()) {
    const Feature& feature = *std::ranges::find(schema.features, column, &Feature::name);
    std::string name = feature.name;
    const auto is_taken = [&] {
      return name.empty() || std::ranges::count(output_names, name) > 0 ||
             (name != feature.name && std::ranges::count(schema.columns, name) > 0);
    };
    while (is_taken()) name += "_input";
    if (name != feature.name) warn("export_onnx: the column '", feature.name, "' is the input '", name, '\'');
    const Type type = feature.kind == Feature::Kind::number ? Type::float64 : Type::string;
    graph.input(name, type, {{.name = "rows"}, {1}});
    columns[feature.name] = {graph, name, type};
  }
  for (auto& [name, cells] : columns)
    cells = cells.type == Type::string ? trimmed(pick(cells, 1, 0)) : pick(cells, 1, 0);
  return columns;
}

template <class T>
std::string file_of(const Fitted<T>& ensemble, const TableParts& parts, double level) {
  const Traces traces = traces_of(ensemble);
  const Schema& schema = parts.schema;
  Builder graph;
  const std::map<std::string, Value> columns = declare_columns(graph, schema);
  std::vector<Value> inputs;
  inputs.reserve(schema.features.size());
  std::optional<Value> unseen;
  for (const Feature& feature : schema.features) {
    inputs.push_back(ColumnInputs(columns.at(feature.name)).of(feature));
    if (feature.distance_if_new == 0) continue;
    const Value own = feature.distance_if_new * (1 - sum(inputs.back(), {1}, true));
    unseen = unseen ? hypot(*unseen, own) : own;
  }
  std::vector<double> scores;
  scores.reserve(parts.scores.size());
  for (const auto& held_out : parts.scores)
    scores.push_back(parts.conformal ? conformal_bound(held_out, level) : central_half_width(level));
  for (std::size_t i = 0;
       const Value& output : predicted(ensemble, traces, concat(inputs, 1), scores, schema.warps, unseen))
    graph.output(output_names.at(i++), output.name, Type::float64, traces.output_extents());
  return graph.file(metadata_of(level, {}, schema.targets));
}

inline void write(const Path& path, double level, FunctionRef<std::string()> make) {
  require_level("export_onnx", level);
  std::string bytes;
  try {
    bytes = make();
  } catch (const Error& error) {
    fail("export_onnx: ", error.what());
  }
  if (current_rank() == 0) write_file(path, bytes);
}

}  // namespace detail::onnx

/// Writes a graph from `input`, in the data's units, to `mean`, `sigma`, `lower` and `upper`. It traces the
/// network, which may be your own, and throws the name of whatever cannot be exported.
template <class T>
void export_onnx(const Model<T>& model, const std::filesystem::path& path, const OnnxOptions& options = {}) {
  const double level = options.level.value_or(0.95);
  detail::onnx::write(path, level,
                      [&] { return detail::onnx::file_of(detail::ModelAccess::fitted(model), level); });
}

/// The same, with an input [rows, 1] for each column.
template <class T>
void export_onnx(const TableModel<T>& model, const std::filesystem::path& path,
                 const OnnxOptions& options = {}) {
  using Access = detail::TableModelAccess;
  const double level = options.level.value_or(model.level());
  detail::onnx::write(path, level, [&] {
    return detail::onnx::file_of(Access::ensemble(model), Access::parts(model), level);
  });
}

}  // namespace posta
