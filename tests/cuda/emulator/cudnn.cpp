// The real cuDNN validates descriptors, ranks engines and builds plans, for the GPU in device.json. The
// linker sends a few calls here, to swap that description for the handle and to execute the plans.
#include <cudnn.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <map>
#include <string>

#include "cuda/emulator/convolution.hpp"

// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier): the names are cuDNN's and the
// linker's
struct cudnnContext {
  cudaStream_t stream = nullptr;
};
extern "C" decltype(cudnnBackendSetAttribute) __real_cudnnBackendSetAttribute;
extern "C" decltype(cudnnBackendDestroyDescriptor) __real_cudnnBackendDestroyDescriptor;
// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)

namespace {

using namespace emulator;
using Name = cudnnBackendAttributeName_t;
using Node = cudnnBackendDescriptor_t;

void expect(cudnnStatus_t status) { require(status == CUDNN_STATUS_SUCCESS, cudnnGetErrorString(status)); }

Node create(cudnnBackendDescriptorType_t type) {
  Node node = nullptr;
  expect(cudnnBackendCreateDescriptor(type, &node));
  return node;
}

cudnnStatus_t set_device_json(Node properties) {
  std::string json;
  std::getline(std::ifstream(POSTA_EMULATED_DEVICE), json, '\0');
  return __real_cudnnBackendSetAttribute(properties, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                                         CUDNN_TYPE_CHAR, std::ssize(json), json.data());
}

cudnnStatus_t describe_device(Node node, Name name) {
  static auto* const device = [] {
    Node made = create(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
    expect(set_device_json(made));
    expect(cudnnBackendFinalize(made));
    return made;
  }();
  return __real_cudnnBackendSetAttribute(node, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                                         static_cast<const void*>(&device));
}

/// What has been set on each live descriptor.
std::map<Node, std::map<Name, std::string>>& attributes() {
  static auto* const all = new std::map<Node, std::map<Name, std::string>>;
  return *all;
}

template <class Value>
Value given(Node node, Name name) {
  const std::string& bytes = attributes()[node][name];
  std::array<Value, 1> value{};
  require(bytes.size() == sizeof(value),
          "attribute " + std::to_string(name) + " must be set, with the right type and count");
  std::memcpy(&value, bytes.data(), sizeof(value));
  return value[0];
}

/// The graph that each ranked configuration is for.
std::map<Node, Node>& graphs() {
  static auto* const all = new std::map<Node, Node>;
  return *all;
}

bool has_note(Node configuration, cudnnBackendNumericalNote_t note) {
  Node engine = create(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  std::int64_t count = 0;
  expect(cudnnBackendGetAttribute(configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                                  1, &count, static_cast<void*>(&engine)));
  std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT> notes{};
  expect(cudnnBackendGetAttribute(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                                  std::ssize(notes), &count, notes.data()));
  expect(__real_cudnnBackendDestroyDescriptor(engine));
  return std::count(notes.begin(), notes.begin() + count, note) > 0;
}

struct Direction {
  int written;
  std::array<Name, 3> operands;
  Name convolution, alpha, beta;
};

#define NAME(suffix) CUDNN_ATTR_OPERATION_CONVOLUTION_##suffix
constexpr std::array directions{Direction{2,
                                          {NAME(FORWARD_X), NAME(FORWARD_W), NAME(FORWARD_Y)},
                                          NAME(FORWARD_CONV_DESC),
                                          NAME(FORWARD_ALPHA),
                                          NAME(FORWARD_BETA)},
                                Direction{0,
                                          {NAME(BWD_DATA_DX), NAME(BWD_DATA_W), NAME(BWD_DATA_DY)},
                                          NAME(BWD_DATA_CONV_DESC),
                                          NAME(BWD_DATA_ALPHA),
                                          NAME(BWD_DATA_BETA)},
                                Direction{1,
                                          {NAME(BWD_FILTER_X), NAME(BWD_FILTER_DW), NAME(BWD_FILTER_DY)},
                                          NAME(BWD_FILTER_CONV_DESC),
                                          NAME(BWD_FILTER_ALPHA),
                                          NAME(BWD_FILTER_BETA)}};
#undef NAME

template <class T>
Operand operand_of(Node tensor, Node pack) {
  const auto ids = given<std::array<std::int64_t, 3>>(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const auto position =
      std::ranges::find(ids, given<std::int64_t>(tensor, CUDNN_ATTR_TENSOR_UNIQUE_ID)) - ids.begin();
  const Operand operand{given<std::array<void*, 3>>(pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).at(position),
                        given<Four>(tensor, CUDNN_ATTR_TENSOR_DIMENSIONS),
                        given<Four>(tensor, CUDNN_ATTR_TENSOR_STRIDES)};
  require_device_memory(operand.data, operand.span() * sizeof(T),
                        given<std::int64_t>(tensor, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT));
  return operand;
}

template <class T>
std::function<void()> work_of(Node operation, const Direction& names, Node pack, bool tensor_cores) {
  Node options = given<Node>(operation, names.convolution);
  const auto operand = [&](int which) {
    return operand_of<T>(given<Node>(operation, names.operands[which]), pack);
  };
  const Convolution convolution{
      .operands = {operand(0), operand(1), operand(2)},
      .written = names.written,
      .stride = given<Two>(options, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
      .dilation = given<Two>(options, CUDNN_ATTR_CONVOLUTION_DILATIONS),
      .padding = given<Two>(options, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS),
      .flipped =
          given<cudnnConvolutionMode_t>(options, CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CONVOLUTION,
      .tf32 = tensor_cores && sizeof(T) == sizeof(float),
      .alpha = given<T>(operation, names.alpha),
      .beta = given<T>(operation, names.beta)};
  return [convolution] { convolution.run<T>(); };
}

void use_workspace(cudaStream_t stream, Node plan, Node pack) {
  std::int64_t count = 0;
  std::int64_t bytes = 0;
  expect(cudnnBackendGetAttribute(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &count,
                                  &bytes));
  if (bytes == 0) return;
  void* workspace = given<void*>(pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
  require_device_memory(workspace, bytes, 16);
  ++counts.workspaces;
  queue(stream, [=] { std::memset(workspace, 0xff, bytes); });
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier)
extern "C" {

decltype(cudnnBackendGetAttribute) __real_cudnnBackendGetAttribute;

cudnnStatus_t __wrap_cudnnCreate(cudnnHandle_t* handle) {
  *handle = new cudnnContext;
  return Call("cudnnCreate").is_to_fail() ? CUDNN_STATUS_INTERNAL_ERROR : CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t __wrap_cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return Call("cudnnSetStream").is_to_fail() ? CUDNN_STATUS_INTERNAL_ERROR : CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t __wrap_cudnnBackendSetAttribute(Node node, Name name, cudnnBackendAttributeType_t type,
                                              std::int64_t count, const void* values) {
  const Call current("cudnnBackendSetAttribute");
  if (current.is_to_fail()) return CUDNN_STATUS_INTERNAL_ERROR;
  const bool wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_DOUBLE || type == CUDNN_TYPE_VOID_PTR ||
                    type == CUDNN_TYPE_BACKEND_DESCRIPTOR || type == CUDNN_TYPE_HANDLE;
  attributes()[node][name].assign(static_cast<const char*>(values), count * (wide ? 8 : 4));
  if (name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE) return CUDNN_STATUS_SUCCESS;
  if (name == CUDNN_ATTR_DEVICEPROP_HANDLE) return set_device_json(node);
  if (name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE) {
    ++counts.plans;
    return describe_device(node, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
  }
  if (name == CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH) {
    given<cudnnHandle_t>(given<Node>(node, name), CUDNN_ATTR_OPERATIONGRAPH_HANDLE);
    expect(describe_device(node, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP));
  }
  return __real_cudnnBackendSetAttribute(node, name, type, count, values);
}

cudnnStatus_t __wrap_cudnnBackendGetAttribute(Node node, Name name, cudnnBackendAttributeType_t type,
                                              std::int64_t most, std::int64_t* count, void* values) {
  const Call current("cudnnBackendGetAttribute");
  if (current.is_to_fail()) return CUDNN_STATUS_INTERNAL_ERROR;
  for (std::int64_t i = 0; i < most && name == CUDNN_ATTR_ENGINEHEUR_RESULTS; ++i)
    graphs()[static_cast<Node*>(values)[i]] = given<Node>(node, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
  return __real_cudnnBackendGetAttribute(node, name, type, most, count, values);
}

cudnnStatus_t __wrap_cudnnBackendDestroyDescriptor(Node node) {
  const Call current("cudnnBackendDestroyDescriptor");
  if (current.is_to_fail()) return CUDNN_STATUS_INTERNAL_ERROR;
  attributes().erase(node);
  graphs().erase(node);
  return __real_cudnnBackendDestroyDescriptor(node);
}

cudnnStatus_t __wrap_cudnnBackendExecute(cudnnHandle_t handle, Node plan, Node pack) {
  const Call current("cudnnBackendExecute");
  is_broken = is_broken || Call("context").is_to_fail();
  if (current.is_to_fail() || is_broken) return CUDNN_STATUS_EXECUTION_FAILED;
  Node configuration = given<Node>(plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
  Node operation = given<Node>(graphs().at(configuration), CUDNN_ATTR_OPERATIONGRAPH_OPS);
  const Direction& names = *std::ranges::find_if(
      directions, [&](const Direction& one) { return attributes()[operation].contains(one.convolution); });
  const bool single = given<cudnnDataType_t>(given<Node>(operation, names.operands[0]),
                                             CUDNN_ATTR_TENSOR_DATA_TYPE) == CUDNN_DATA_FLOAT;
  ++counts.convolutions;
  ++counts.launches;
  require(!has_note(configuration, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC), "an engine must be deterministic");
  use_workspace(handle->stream, plan, pack);
  queue(
      handle->stream,
      (single ? work_of<float> : work_of<double>)(operation, names, pack,
                                                  has_note(configuration, CUDNN_NUMERICAL_NOTE_TENSOR_CORE)));
  return CUDNN_STATUS_SUCCESS;
}
}
// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)
