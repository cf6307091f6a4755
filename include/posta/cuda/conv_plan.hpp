#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "posta/cuda/conv_graph.hpp"
#include "posta/cuda/launch.hpp"
#include "posta/cuda/trace.hpp"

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

  void execute(const ConvOperands& operands) const {
    const auto workspace = scratch<std::byte>(workspace_bytes);
    const Descriptor pointers =
        Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
            .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, {input_id, weight_id, output_id})
            .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS,
                 {const_cast<void*>(operands.input), const_cast<void*>(operands.weight),
                  const_cast<void*>(operands.output)})
            .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, {static_cast<void*>(workspace.get())})
            .finalize();
    check(cudnnBackendExecute(dnn(), plan.raw(), pointers.raw()), "cudnnBackendExecute");
  }
};

/// Whether an engine repeats its results, and keeps the precision that was asked for.
inline bool is_trustworthy(const ConvProblem& problem, const Descriptor& engine) {
  const auto notes = engine.get<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                             CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  return std::ranges::none_of(notes, [&](cudnnBackendNumericalNote_t note) {
    if (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE) return problem.type == CUDNN_DATA_FLOAT && !problem.tf32;
    return note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC || note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS;
  });
}

inline std::string describe(const ConvGeometry& geometry) {
  const auto& [batch, in, out, y, x] = geometry;
  return text("a convolution of ", Shape{batch, y.input, x.input, in}, " with ",
              Shape{y.taps, x.taps, in, out});
}

inline std::vector<Descriptor> ranked_engines(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  const Descriptor ranking = Descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                                 .set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
                                 .set(CUDNN_ATTR_ENGINEHEUR_MODE, {mode})
                                 .finalize();
  return ranking.get_descriptors(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                                 ranking.count_descriptors(CUDNN_ATTR_ENGINEHEUR_RESULTS));
}

/// Empty for an engine that posta does not want. One that cannot do the work throws.
inline std::optional<ConvPlan> try_engine(const ConvProblem& problem, const Descriptor& configuration,
                                          const ConvOperands& operands) {
  const Descriptor engine =
      configuration.get_descriptors(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
  if (!is_trustworthy(problem, engine)) return std::nullopt;
  const Descriptor plan = Descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
                              .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, {dnn()})
                              .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration)
                              .finalize();
  ConvPlan found{plan, plan.get<std::int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, 1).at(0)};
  // Some engines want many times the tensors' memory.
  const ConvGeometry& geometry = problem.geometry;
  if (found.workspace_bytes > (Index{1} << 28) + (32 * (geometry.input_size() + geometry.output_size())))
    return std::nullopt;
  found.execute(operands);
  if (gpu().is_traced) {
    constexpr std::array passes{"forward", "the input's gradient", "the weight's gradient"};
    trace("engine: ", engine.get<std::int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, 1).at(0), " with ",
          found.workspace_bytes, " bytes of workspace, for ", describe(geometry), ", ",
          passes.at(static_cast<std::size_t>(problem.direction)), problem.tf32 ? ", TF32" : "");
  }
  return found;
}

/// Runs the first trustworthy engine that can, in cuDNN's order of likely speed, and returns its plan.
/// Timing them instead would make the choice, and so the last bits, differ between runs.
inline ConvPlan execute_first_plan(const ConvProblem& problem, const ConvOperands& operands) {
  std::string last_refusal;
  // Engines refuse with statuses of many kinds, or find no room for their workspace.
  const auto attempt = [&](const auto& work) -> decltype(work()) {
    try {
      return work();
    } catch (const Error& error) {
      last_refusal = text(" (the last said: ", error.what(), ')');
    }
    static_cast<void>(cudaGetLastError());
    // This throws if the context is broken, which no other engine could survive.
    if (!gpu().is_recording()) gpu().await();
    return {};
  };
  const Descriptor graph = describe_graph(problem);
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    for (const Descriptor& configuration : attempt([&] { return ranked_engines(graph, mode); })) {
      if (auto found = attempt([&] { return try_engine(problem, configuration, operands); })) return *found;
    }
  }
  fail("CUDA: cuDNN has no deterministic engine for ", describe(problem.geometry), last_refusal,
       "; use a smaller batch, or the CPU");
}

inline void execute(const ConvProblem& problem, const ConvOperands& operands) {
  static auto* const plans = new std::map<ConvProblem, std::shared_ptr<const ConvPlan>>;
  auto found = plans->find(problem);
  if (found != plans->end()) {
    found->second->execute(operands);
  } else {
    // Images of ever new sizes would fill the map without end. Queued work may still need its plan.
    if (plans->size() >= 1024 && !gpu().is_recording()) {
      gpu().wait();
      plans->clear();
    }
    found = plans->emplace(problem, std::make_shared<const ConvPlan>(execute_first_plan(problem, operands)))
                .first;
  }
  if (gpu().is_recording()) gpu().kept_by_recording->push_back(found->second);
}

}  // namespace posta::detail::cuda
