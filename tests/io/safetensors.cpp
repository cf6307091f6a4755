#include "posta/io/safetensors.hpp"

#include <limits>
#include <string>
#include <vector>

#include "support/checks.hpp"
#include "support/files.hpp"

namespace {

using posta::FileError;
using posta::Index;
using posta::SafeTensors;
using posta::Shape;
using posta::Tensor;
using posta::detail::read_file;
using test::to_vector;

/// Saved from PyTorch tensors by `save_file` of the Python package safetensors 0.8.0.
std::filesystem::path python_file() { return test::fixture("io/python.safetensors"); }

std::string framed(const std::string& header, const std::string& data = "") {
  std::string length;
  for (unsigned byte = 0; byte < 8; ++byte) length += static_cast<char>(header.size() >> (8 * byte));
  return length + header + data;
}

SafeTensors from_bytes(const std::string& bytes) {
  const test::Scratch scratch;
  return SafeTensors::load(scratch.write("weights", bytes));
}

std::string to_bytes(const SafeTensors& file) {
  const test::Scratch scratch;
  file.save(scratch / "weights");
  return read_file(scratch / "weights");
}

void check_bad_file(const std::string& bytes, const std::string& cause) {
  INFO(bytes);
  CHECK(
      test::throws<FileError>([&] { from_bytes(bytes); }, {"weights: not a valid safetensors file", cause}));
}

std::string entry(const std::string& name, const std::string& shape, const std::string& offsets) {
  return '"' + name + R"(":{"dtype":"U8","shape":[)" + shape + R"(],"data_offsets":[)" + offsets + "]}";
}

void check_entries_refused(const std::string& entries, const std::string& cause) {
  check_bad_file(framed('{' + entries + '}', "1234"), cause);
}

void check_python_tensors(const SafeTensors& file) {
  CHECK(file.names().size() == 13);
  CHECK(file.metadata.at("format") == "pt");
  for (const char* name : {"f64", "f16", "bf16"}) {
    INFO(std::string(name));
    CHECK(to_vector(file.get<float>(name)) == std::vector{1.5F, -2.0F, 0.25F});
  }
  for (const char* name : {"i64", "i32", "i16", "i8"}) {
    INFO(std::string(name));
    CHECK(to_vector(file.get<Index>(name)) == std::vector<Index>{7, -3, 100});
  }
  CHECK(to_vector(file.get<Index>("u8")) == std::vector<Index>{0, 200});
  CHECK(to_vector(file.get<Index>("bool")) == std::vector<Index>{1, 0});
  CHECK(test::gap(file.get<double>("f32"), Tensor<double>({2, 3}, {0, 1, 2, 3, 4, 5})) == 0);
  CHECK(test::gap(file.get<float>("scalar"), Tensor<float>({}, {4.5F})) == 0);
  CHECK(file.get<float>("empty").shape() == Shape{0, 3});
  CHECK(file.get<float>("a\"b\\c\né😀").item() == 9);
}

}  // namespace

TEST_CASE("a file from Python is read, and survives being saved again") {
  const SafeTensors file = SafeTensors::load(python_file());
  check_python_tensors(file);
  check_python_tensors(from_bytes(to_bytes(file)));
}

TEST_CASE("tensors come back exactly") {
  const std::vector floats{0.1F, -1e-45F, 3e38F, std::numeric_limits<float>::infinity()};
  const std::vector doubles{0.1, 5e-324};
  const std::vector<Index> counts{(Index{1} << 53) + 1, -1};
  SafeTensors file;
  file.put("floats", Tensor<float>({2, 1, 2}, floats));
  file.put("doubles", Tensor<double>({2}, doubles));
  file.put("counts", Tensor<Index>({2}, counts));
  file.put("none", Tensor<float>::zeros({0}));
  const SafeTensors loaded = from_bytes(to_bytes(file));
  CHECK(loaded.get<float>("floats").shape() == Shape{2, 1, 2});
  CHECK(to_vector(loaded.get<float>("floats")) == floats);
  CHECK(to_vector(loaded.get<double>("doubles")) == doubles);
  CHECK(to_vector(loaded.get<Index>("counts")) == counts);
  CHECK(loaded.get<float>("none").shape() == Shape{0});
  CHECK(from_bytes(to_bytes({})).names().empty());
}

TEST_CASE("the header is padded and wide types go first, so that every tensor is aligned") {
  SafeTensors file;
  file.put("a", Tensor<float>({}, {1}));
  file.put("b", Tensor<Index>({1}, {2}));
  const std::string header = R"({"b":{"dtype":"I64","shape":[1],"data_offsets":[0,8]},)"
                             R"("a":{"dtype":"F32","shape":[],"data_offsets":[8,12]}}     )";
  CHECK(to_bytes(file) == framed(header, std::string("\2\0\0\0\0\0\0\0\0\0\x80\x3f", 12)));
}

TEST_CASE("names and metadata are escaped as JSON") {
  const std::string awkward = "\"\\/\n\t\x01é";
  SafeTensors file;
  file.put(awkward, Tensor<float>({}, {3}));
  file.metadata[awkward] = awkward;
  const std::string bytes = to_bytes(file);
  CHECK(bytes.find(R"("\"\\/\u000a\u0009\u0001é")") != std::string::npos);
  CHECK(from_bytes(bytes).metadata == file.metadata);
  CHECK(from_bytes(bytes).get<float>(awkward).item() == 3);

  const std::string escaped = R"({ "__metadata__" : { "k" : "\u00e9\ud83d\ude00\/\b\f\r\t" } })";
  CHECK(from_bytes(framed(escaped)).metadata.at("k") == "é😀/\b\f\r\t");
  CHECK(from_bytes(framed(R"({"__metadata__":null})")).metadata.empty());
}

TEST_CASE("what other readers would refuse is not written") {
  SafeTensors file;
  CHECK(test::throws([&] { file.put("__metadata__", Tensor<float>({}, {1})); }, {"cannot be named"}));
  file.metadata["unit"] = "\xb5m";
  CHECK(test::throws([&] { to_bytes(file); }, {"must be UTF-8"}));
}

TEST_CASE("a tensor that is missing or of the wrong kind is named") {
  const SafeTensors file = SafeTensors::load(python_file());
  CHECK(test::throws<FileError>([&] { file.get<float>("w"); }, {"python.safetensors", "'w' is missing"}));
  CHECK(test::throws<FileError>([&] { file.get<Index>("bf16"); }, {"'bf16' holds BF16, not whole numbers"}));
}

TEST_CASE("unsigned numbers are read, and a type that is not spoils only its own tensor") {
  const std::string header = R"({"u64":{"dtype":"U64","shape":[1],"data_offsets":[0,8]},)"
                             R"("u32":{"dtype":"U32","shape":[1],"data_offsets":[8,12]},)"
                             R"("u16":{"dtype":"U16","shape":[1],"data_offsets":[12,14]},)"
                             R"("f8":{"dtype":"F8_E4M3","shape":[2],"data_offsets":[14,16]}})";
  const SafeTensors file = from_bytes(to_bytes(from_bytes(framed(header, std::string(16, '\xff')))));
  CHECK(file.get<Index>("u16").item() == 65'535);
  CHECK(file.get<Index>("u32").item() == 4'294'967'295);
  CHECK(file.get<double>("u64").item() == 0x1p64);
  CHECK(test::throws<FileError>([&] { file.get<Index>("u64"); }, {"'u64'", "too large"}));
  CHECK(test::throws<FileError>([&] { file.get<float>("f8"); }, {"'f8' holds F8_E4M3"}));
}

TEST_CASE("a file cut at any length is refused") {
  const test::Scratch scratch;
  const std::string bytes = read_file(python_file());
  const auto path = scratch.write("cut", bytes);
  for (std::size_t length = bytes.size(); length-- > 0;) {
    INFO(length);
    std::filesystem::resize_file(path, length);
    CHECK(test::throws<FileError>([&] { SafeTensors::load(path); }, {length > 8 ? "truncated" : "it has"}));
  }
}

TEST_CASE("a header that is not the expected JSON is refused") {
  const std::string header = R"({"__metadata__":{"k":"\u00e9\n"},)" + entry("a", "4", "0,4") + '}';
  CHECK(from_bytes(framed(header, "1234")).contains("a"));
  for (std::size_t length = 1; length < header.size(); ++length)
    check_bad_file(framed(header.substr(0, length), "1234"), "expected");
  check_bad_file(framed(header + 'x', "1234"), "expected the end");
  check_bad_file(std::string(8, '\xff') + "{}", "truncated within its header");
  check_bad_file("crim,zn,indus\n1,2,3\n", "it has no header");
  check_bad_file(framed(R"({"a":)" + std::string(100000, '[')), "expected '{'");
  check_bad_file(framed(R"({"\q":{}})"), "expected an escape");
  check_entries_refused(R"("a":{"dtype":"F31"})", "the element type 'F31'");
  check_entries_refused(R"("a":{"stride":[1]})", "unknown field 'stride'");
  check_entries_refused(R"("a":{"dtype":"F32","data_offsets":[0,4]})", "'a' lacks");
}

TEST_CASE("shapes and offsets must account for each byte once") {
  check_entries_refused(entry("a", "-4", "0,4"), "expected a count");
  check_entries_refused(entry("a", "99999999999999999999", "0,4"), "expected a count");
  check_entries_refused(entry("a", "4294967296,4294967296", "0,0"), "too large");
  check_entries_refused(entry("a", "1,1,1,1,1,1,4", "0,4"), "at most 6 axes");
  check_entries_refused(entry("a", "1000000000000", "0,1000000000000"), "truncated within 'a'");
  check_entries_refused(entry("a", "3", "0,4"), "do not fit its shape");
  check_entries_refused(entry("a", "4", "4,0"), "do not fit its shape");
  check_entries_refused(entry("a", "4", "0"), "'a' lacks");
  check_entries_refused(entry("a", "1", "0,1"), "3 bytes belong to no tensor");
  check_entries_refused(entry("a", "2", "0,2") + ',' + entry("b", "2", "1,3"), "'b' overlaps");
  check_entries_refused(entry("a", "2", "1,3") + ',' + entry("b", "2", "0,2"), "'b' overlaps");
  check_entries_refused(entry("a", "2", "0,2") + ',' + entry("a", "2", "2,4"), "two tensors are named 'a'");
}
