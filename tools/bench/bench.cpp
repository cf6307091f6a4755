// Times a training step of each workload.

#include <algorithm>
#include <chrono>
#include <iostream>
#include <string>
#include <vector>

#include "../../examples/support/flags.hpp"
#include "workloads.hpp"

namespace {

struct Workload {
  std::string name;
  bench::Step (*make)();
};

/// The median over the steps that fit in `seconds`, and at least five.
double milliseconds_a_step(const bench::Step& step, double seconds) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> times;
  for (double spent = 0; spent < seconds * 1e3 || times.size() < 5; spent += times.back()) {
    const auto start = Clock::now();
    step();
    times.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

std::vector<Workload> choose(const std::vector<std::string>& names) {
  const std::vector<Workload> known{{"mlp", bench::mlp}, {"cnn1d", bench::cnn1d}};
  std::vector<Workload> chosen;
  for (const std::string& name : names) {
    const auto found =
        std::find_if(known.begin(), known.end(), [&](const Workload& one) { return one.name == name; });
    if (found == known.end()) throw cli::UsageError("unknown workload '" + name + '\'');
    chosen.push_back(*found);
  }
  return names.empty() ? known : chosen;
}

}  // namespace

int main(int argc, char** argv) {
  std::vector<std::string> names;
  int threads = 0;
  double seconds = 2;
  bool json = false;
  cli::Flags flags("bench", "[WORKLOAD...] [FLAGS]",
                   "Prints the milliseconds that a training step takes. Workloads: mlp, cnn1d.");
  flags.positionals(names);
  flags.value("--threads", "N", "default: every core", cli::number(threads, 1, 1024));
  flags.value("--seconds", "S", "how long to time each workload (default 2)",
              cli::number(seconds, 0.0, 3600.0));
  flags.toggle("--json", "print one JSON object", json);

  return flags.run(argc, argv, [&] {
    posta::set_num_threads(threads);
    std::vector<std::string> members;
    for (const auto& [name, make] : choose(names)) {
      const bench::Step step = make();
      milliseconds_a_step(step, seconds / 8);  // Warms the caches.
      const double milliseconds = milliseconds_a_step(step, seconds);
      members.push_back(cli::text('"', name, "\": ", milliseconds));
      if (!json) std::cout << name << ": " << milliseconds << " ms a step\n";
    }
    if (json) std::cout << '{' << posta::detail::join(members, ", ") << "}\n";
  });
}
