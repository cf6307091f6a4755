#pragma once

#include <algorithm>
#include <map>
#include <memory>

#include "posta/cuda/conv_graph.hpp"
#include "posta/cuda/launch.hpp"

// Chooses, keeps and runs cuDNN's plans.

namespace posta::detail::cuda {

/// The three tensors or their gradients. The problem's direction says which is written.
struct ConvOperands {
  const void* input;
  const void* weight;
  const void* output;
};

struct ConvPlan {
  Descriptor plan;
  std::int64_t workspace_bytes;

  cudnnStatus_t execute(const ConvOperands& operands) const {
    const auto workspace = scratch<std::byte>(workspace_bytes);
    const Descriptor pointers =
        Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
            .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, {input_id, weight_id, output_id})
            .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS,
                 {const_cast<void*>(operands.input), const_cast<void*>(operands.weight),
                  const_cast<void*>(operands.output)})
            .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, {static_cast<void*>(workspace.get())})
            .finalize();
    return cudnnBackendExecute(dnn(), plan.raw(), pointers.raw());
  }
};

/// Whether an engine repeats its results, and keeps the precision that was asked for.
inline bool is_trustworthy(const ConvProblem& problem, const Descriptor& configuration) {
  const Descriptor engine =
      configuration.get_descriptors(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
  const auto notes = engine.get<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                             CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  return std::ranges::none_of(notes, [&](cudnnBackendNumericalNote_t note) {
    if (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE) return problem.type == CUDNN_DATA_FLOAT && !problem.tf32;
    return note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC || note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS;
  });
}

/// Throws unless the status is success, or only says that another engine is needed.
inline bool is_supported(cudnnStatus_t status, const char* call) {
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) return false;
  check(status, call);
  return true;
}

/// Runs the first trustworthy engine that can, in cuDNN's order of likely speed, and returns its plan.
/// Timing them instead would make the choice, and so the last bits, differ between runs.
inline ConvPlan execute_first_plan(const ConvProblem& problem, const ConvOperands& operands) {
  const ConvGeometry& geometry = problem.geometry;
  // Some engines want many times the tensors' memory.
  const Index most_workspace = (Index{1} << 28) + (32 * (geometry.input_size() + geometry.output_size()));
  const Descriptor graph = describe_graph(problem);
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    Descriptor ranking(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    ranking.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph).set(CUDNN_ATTR_ENGINEHEUR_MODE, {mode});
    if (!is_supported(cudnnBackendFinalize(ranking.raw()), "ranking cuDNN's engines")) continue;
    for (const Descriptor& configuration :
         ranking.get_descriptors(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                                 ranking.count_descriptors(CUDNN_ATTR_ENGINEHEUR_RESULTS))) {
      if (!is_trustworthy(problem, configuration)) continue;
      Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, {dnn()})
          .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
      // Engines refuse a problem with statuses of several kinds.
      if (cudnnBackendFinalize(plan.raw()) != CUDNN_STATUS_SUCCESS) continue;
      ConvPlan found{plan, plan.get<std::int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, 1).at(0)};
      if (found.workspace_bytes <= most_workspace &&
          is_supported(found.execute(operands), "cudnnBackendExecute"))
        return found;
    }
  }
  const auto& [batch, in, out, y, x] = geometry;
  fail("CUDA: cuDNN has no deterministic engine for a convolution of ", Shape{batch, y.input, x.input, in},
       " with ", Shape{y.taps, x.taps, in, out}, "; use a smaller batch, or the CPU");
}

inline void execute(const ConvProblem& problem, const ConvOperands& operands) {
  static auto* const plans = new std::map<ConvProblem, std::shared_ptr<const ConvPlan>>;
  auto found = plans->find(problem);
  if (found != plans->end()) {
    check(found->second->execute(operands), "cudnnBackendExecute");
  } else {
    // Images of ever new sizes would fill the map without end. Queued work may still need its plan.
    if (plans->size() >= 1024 && gpu().kept_by_recording == nullptr) {
      gpu().wait();
      plans->clear();
    }
    found = plans->emplace(problem, std::make_shared<const ConvPlan>(execute_first_plan(problem, operands)))
                .first;
  }
  if (gpu().kept_by_recording != nullptr) gpu().kept_by_recording->push_back(found->second);
}

}  // namespace posta::detail::cuda
