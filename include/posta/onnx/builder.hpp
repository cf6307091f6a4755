#pragma once

#include <concepts>
#include <map>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "posta/core/function_ref.hpp"
#include "posta/core/settings.hpp"
#include "posta/onnx/protobuf.hpp"
#include "posta/version.hpp"

// ONNX's messages. The fields' numbers are those of onnx.proto.
namespace posta::detail::onnx {

enum class Type : std::uint8_t { float32 = 1, int64 = 7, string = 8, float64 = 11 };

using Names = std::vector<std::string>;
using Wholes = std::vector<Index>;

class Attribute {
 public:
  Attribute(const char* name, std::integral auto value) : Attribute(name, Kind::whole) {
    message.whole(3, value);
  }
  Attribute(const char* name, const char* value) : Attribute(name, Kind::text) { message.text(4, value); }
  Attribute(const char* name, const Message& graph) : Attribute(name, Kind::graph) { message.part(6, graph); }
  Attribute(const char* name, const Wholes& values) : Attribute(name, Kind::wholes) {
    for (const Index value : values) message.whole(8, value);
  }
  Attribute(const char* name, const Names& values) : Attribute(name, Kind::texts) {
    for (const std::string& value : values) message.text(9, value);
  }

  Message message;

 private:
  enum class Kind : std::uint8_t { whole = 2, text = 3, graph = 5, wholes = 7, texts = 8 };

  Attribute(const char* name, Kind kind) { message.text(1, name).whole(20, static_cast<int>(kind)); }
};

using Attributes = std::vector<Attribute>;

/// An axis of an input or output: a size, or the name of one that is free.
struct Extent {
  Index size = 0;
  std::string name{};
};

/// Writes a graph, in which equal constants and equal nodes stand once.
class Builder {
 public:
  /// Inputs come before all else, so that nothing takes their names.
  void input(const std::string& name, Type type, const std::vector<Extent>& extents) {
    taken_.insert(name);
    scope_.graph.part(11, described(name, type, extents));
  }

  void output(const std::string& name, const std::string& value, Type type,
              const std::vector<Extent>& extents) {
    scope_.graph.part(1, Message().text(1, value).text(2, name).text(4, "Identity"));
    scope_.graph.part(12, described(name, type, extents));
  }

  /// Returns the names of its results. A runtime shows the `label` if the node fails.
  Names node(const std::string& op, const Names& inputs, const Attributes& attributes, int results = 1,
             const std::string& label = "") {
    Message node;
    for (const std::string& input : inputs) node.text(1, input);
    node.text(4, op);
    for (const Attribute& attribute : attributes) node.part(5, attribute.message);
    if (op == "LabelEncoder") node.text(7, ml_domain);
    has_lookups_ = has_lookups_ || op == "LabelEncoder";
    // Older runtimes can then still read the other models.
    if (op == "StringSplit" || op == "RegexFullMatch") opset_ = 20;
    Names& names = scope_.nodes[node.bytes()];
    if (!names.empty()) return names;
    while (std::ssize(names) < results) node.text(2, names.emplace_back(fresh_name()));
    scope_.graph.part(1, node.text(3, label.empty() ? op + names.front() : label + ' ' + names.front()));
    return names;
  }

  std::string constant(Type type, const Shape& shape, std::span<const double> values) {
    if (type == Type::int64) return initializer(type, shape, raw<std::int64_t>(values));
    return initializer(type, shape, type == Type::float32 ? raw<float>(values) : raw<double>(values));
  }

  std::string constant(const Shape& shape, const std::string& words) {
    return initializer(Type::string, shape, Message().text(6, words));
  }

  /// The graph of a loop's body, from the names of so many floats to those of its results.
  Message body(std::size_t inputs, FunctionRef<Names(const Names&)> build) {
    Scope outer = std::exchange(scope_, {});
    Names names(inputs);
    for (std::string& name : names) input(name = fresh_name(), Type::float32, {});
    for (const std::string& result : build(names)) output(fresh_name(), result, Type::float32, {});
    return std::exchange(scope_, std::move(outer)).graph.text(2, fresh_name());
  }

  std::string file(const Settings& metadata) const {
    Message model;
    model.whole(1, opset_ < 20 ? 8 : 9).text(2, "posta");
    model.text(3, text(POSTA_VERSION_MAJOR, '.', POSTA_VERSION_MINOR, '.', POSTA_VERSION_PATCH));
    model.part(7, Message(scope_.graph).merge(initializers_).text(2, "posta"));
    model.part(8, Message().text(1, "").whole(2, opset_));
    if (has_lookups_) model.part(8, Message().text(1, ml_domain).whole(2, 2));
    for (const auto& [key, value] : metadata) model.part(14, Message().text(1, key).text(2, value));
    if (model.bytes().size() >= std::size_t{1} << 31U) fail("the model passes ONNX's limit of 2 GB");
    return model.bytes();
  }

 private:
  static constexpr const char* ml_domain = "ai.onnx.ml";

  struct Scope {
    Message graph;
    std::map<std::string, Names> nodes;
  };

  /// Without extents, the shape is left unknown.
  static Message described(const std::string& name, Type type, const std::vector<Extent>& extents) {
    Message shape;
    for (const auto& [size, free] : extents)
      shape.part(1, free.empty() ? Message().whole(1, size) : Message().text(2, free));
    Message tensor;
    tensor.whole(1, static_cast<int>(type));
    if (!extents.empty()) tensor.part(2, shape);
    return Message().text(1, name).part(2, Message().part(1, tensor));
  }

  template <class Number>
  static Message raw(std::span<const double> values) {
    static_assert(std::endian::native == std::endian::little);
    const std::vector<Number> numbers(values.begin(), values.end());
    return Message().text(9, {reinterpret_cast<const char*>(numbers.data()), values.size() * sizeof(Number)});
  }

  std::string initializer(Type type, const Shape& shape, Message tensor) {
    for (const Index extent : shape) tensor.whole(1, extent);
    std::string& name = constants_[tensor.whole(2, static_cast<int>(type)).bytes()];
    if (name.empty()) initializers_.part(5, tensor.text(8, name = fresh_name()));
    return name;
  }

  std::string fresh_name() {
    while (taken_.contains(text('/', count_))) ++count_;
    return text('/', count_++);
  }

  Scope scope_;
  Message initializers_;
  std::map<std::string, std::string> constants_;
  std::set<std::string> taken_;
  Index count_ = 0;
  int opset_ = 18;
  bool has_lookups_ = false;
};

}  // namespace posta::detail::onnx
