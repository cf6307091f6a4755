// Measures posta alone. bench_torch.py compares it with PyTorch.

#include <algorithm>
#include <iostream>
#include <string>
#include <vector>

#include "../cli/flags.hpp"
#include "layers.hpp"
#include "measure.hpp"

namespace {

using posta::Index;

struct Options {
  std::vector<std::string> workloads;
  std::string measure = "step";
  bench::Sizes sizes;
  int threads = 0;
  double seconds = 2;
  Index steps = 5;
  bool novelty = false;
  bool json = false;
  std::string device = "cpu";
  bool tf32 = false;
  bool no_replay = false;
};

const bench::Recipe& find_recipe(const std::string& name) {
  using Recipes = std::span<const bench::Recipe>;
  for (const Recipes some : {Recipes(bench::recipes), Recipes(bench::layer_recipes)}) {
    if (const auto found = std::ranges::find(some, name, &bench::Recipe::name); found != some.end())
      return *found;
  }
  throw cli::UsageError("unknown workload '" + name + '\'');
}

double measure(const bench::Recipe& recipe, const Options& options) {
  const double idle = options.measure == "memory" ? bench::peak_megabytes() : 0;
  posta::Random random;
  const posta::Device device = options.sizes.device;
  if (options.measure == "forward") {
    bench::Predictor predictor(recipe.make(options.sizes, random), device, options.novelty);
    return bench::milliseconds_a_call([&] { predictor.predict(); }, options.seconds, device);
  }
  bench::Runner runner(recipe.make(options.sizes, random), device);
  if (options.measure == "memory") {
    for (Index step = 0; step < options.steps; ++step) runner.step();
    return bench::peak_megabytes() - idle;
  }
  const bool replayed =
      device == posta::Device::cuda && !options.no_replay && cli::current_ranks().size() == 1;
  const double milliseconds = bench::milliseconds_a_call(
      [&] { replayed ? runner.replayed_step() : runner.step(); }, options.seconds, device);
  if (runner.diverged()) throw posta::Error(cli::text(recipe.name, " diverged, so its time means nothing"));
  return milliseconds;
}

void check(const Options& options) {
  if (options.device == "cuda" && options.measure != "step" && options.measure != "forward")
    throw cli::UsageError("--device cuda measures a step or a forward pass");
  if (cli::current_ranks().size() > 1 && options.measure != "step")
    throw cli::UsageError("several ranks measure a step");
  cli::current_ranks().require_same({{"list of workloads", posta::detail::join(options.workloads, " ")}});
  if (options.measure == "memory" && options.workloads.size() != 1)
    throw cli::UsageError("a process has one peak of memory, so name one workload");
  for (const std::string& name : options.workloads) find_recipe(name);
}

void run(Options options) {
  check(options);
  posta::set_num_threads(options.threads);
  posta::set_allow_tf32(options.tf32);
  if (options.device == "cuda") options.sizes.device = posta::Device::cuda;
  std::vector<std::string> members;
  const auto report = [&](const std::string& name, double value, const char* unit) {
    members.push_back(cli::text('"', name, "\": ", value));
    if (!options.json) std::cout << name << ": " << value << ' ' << unit << std::endl;
  };

  if (options.measure == "peak") {
    report("peak", bench::peak_gflops(options.seconds), "GFLOP/s on one core");
  } else if (options.measure == "row" || options.measure == "novelty") {
    report(options.measure, bench::milliseconds_a_row(options.seconds, options.measure == "novelty"),
           "ms for one row through a saved mlp");
  } else {
    if (options.workloads.empty()) {
      for (const auto& recipe : bench::recipes) options.workloads.emplace_back(recipe.name);
    }
    const char* unit = options.measure == "step" ? "ms a step" : "ms a pass";
    if (options.measure == "memory") unit = "MB";
    for (const std::string& name : options.workloads) report(name, measure(find_recipe(name), options), unit);
  }
  if (options.json) std::cout << '{' << posta::detail::join(members, ", ") << "}\n";
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  cli::Flags flags(
      "bench", "[WORKLOAD...] [FLAGS]",
      "Prints the milliseconds that a training step takes. Workloads: mlp, cnn1d, gnn, sr, unet,\n"
      "and only if they are named: gru, lstm, attention, grouped, depthwise, conv3d.\n"
      "It also measures a model's prediction, the peak memory of training above the idle process's,\n"
      "one row through a saved model, without novelty and with it, and the core's peak of arithmetic.\n"
      "Under mpirun, ranks share the batch.");
  flags.positionals(options.workloads);
  flags.choice("--measure", {"step", "forward", "memory", "row", "novelty", "peak"}, "what to print",
               options.measure);
  flags.value("--threads", "N", "default: every core", cli::number(options.threads, 1, 1024));
  flags.value("--seconds", "S", "how long to time each workload (default 2)",
              cli::number(options.seconds, 0.0, 3600.0));
  flags.value("--steps", "N", "how many to take when measuring memory (default 5)",
              cli::number<Index>(options.steps, 1, 1'000'000'000));
  flags.value("--channels", "N", "the width of the first hidden layer",
              cli::number<Index>(options.sizes.channels, 1, 4096));
  flags.value("--side", "N", "a series' length, an image's side or a molecule's atoms",
              cli::number<Index>(options.sizes.side, 1, 4096));
  flags.value("--batch", "N", "samples in the batch", cli::number<Index>(options.sizes.batch, 1, 1'000'000));
  flags.toggle("--novelty", "let a forward pass measure novelty too", options.novelty);
  flags.choice("--device", {"cpu", "cuda"}, "where to compute", options.device);
  flags.toggle("--tf32", "let a GPU round the factors of products to 10 bits", options.tf32);
  flags.toggle("--no-replay", "start each of a GPU's kernels, instead of replaying the step",
               options.no_replay);
  flags.toggle("--json", "print one JSON object", options.json);
  return flags.run(argc, argv, [&] { run(options); });
}
