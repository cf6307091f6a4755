// An interatomic potential from energies, forces and stress, with a sigma on each.
#include <posta/potential.hpp>

#include "../tools/tasks/potential/apply.hpp"
#include "../tools/tasks/potential/copper.hpp"

namespace {

using posta::Index;

struct NetworkFlags {
  std::optional<double> cutoff;
  std::optional<Index> channels;
  std::optional<Index> degree;
};

/// Structures differ a thousandfold in cost, so a preset's budget is of atoms, weighted by their neighbours.
posta::FitOptions options_for(const task::Structures& train, double cutoff, double budget) {
  double atoms = 0;
  double pairs = 0;
  for (const posta::Structure& structure : train) {
    const auto positions = posta::Tensor<double>::empty({std::ssize(structure.positions), 3});
    for (Index i = 0; i < positions.size(); ++i) positions.data()[i] = structure.positions[i / 3][i % 3];
    atoms += static_cast<double>(structure.positions.size());
    pairs += static_cast<double>(periodic_radius_graph(positions, cutoff, structure.cell).graph.edges());
  }
  return {.epochs = std::clamp<Index>(std::lround(budget / (atoms + (pairs / 12))), 2, 3000),
          .batch_size = std::clamp<Index>(std::lround(48 * static_cast<double>(train.size()) / atoms), 1, 8),
          .lr = 0.008,
          .warmup_steps = 200,
          .weight_decay = 0.001,
          .keep_best = false};
}

template <class T>
void train(const task::Program& program, const NetworkFlags& flags,
           const posta::Splits<task::Structures>& splits) {
  const posta::Equivariant network{.channels = flags.channels.value_or(32),
                                   .degree = flags.degree.value_or(program.by_preset(2, 3, 3)),
                                   .cutoff = flags.cutoff.value_or(5)};
  task::introduce(splits);
  const posta::FitOptions usual =
      options_for(splits.train, network.cutoff, program.by_preset(1.4e6, 5e6, 5e6));
  auto model =
      program.fit_by<T>(network, usual, {}, [&](const auto& chosen, const auto& options, const auto& method) {
        return std::move(
            posta::fit_potential<T>(chosen, splits.train, splits.validation, options, method).model());
      });
  task::report(program, posta::Potential<T>(std::move(model)), splits.test);
}

}  // namespace

int main(int argc, char** argv) {
  task::Program program(
      "potential",
      "Learns atoms' energy, forces and stress, each with a sigma. --data takes extended XYZ: one file,\n"
      "or a folder with train and test files, gzipped or not. Without it, the data is generated copper.",
      "an XYZ file or a folder of them");
  NetworkFlags network;
  posta::LabelKeys keys;
  cli::Flags& all = program.flags();
  all.value("--cutoff", "Å", "how far an atom sees in each of two layers (default 5)",
            cli::number(network.cutoff, 1.0, 20.0));
  all.value("--channels", "N", "the network's width (default 32)",
            cli::number<Index>(network.channels, 1, 1024));
  all.value("--degree", "L", "of its spherical harmonics (quick 2, full 3)",
            cli::number<Index>(network.degree, 1, 3));
  all.value("--energy-key", "NAME", "the energy's name in the files, if it is not a usual one",
            cli::word(keys.energy));
  all.value("--forces-key", "NAME", "the same for the forces", cli::word(keys.forces));
  all.value("--stress-key", "NAME", "the same for the stress or the virial", cli::word(keys.stress));

  return program.run(argc, argv, [&]<class T>() {
    const task::Options& flags = program.options();
    if (flags.writes_batches)
      throw cli::UsageError("--write-batches is for the tasks whose batches are plain arrays");
    const auto read_splits = [&] {
      if (!flags.data.empty())
        return task::with_missing_held_out(task::read_structure_splits(flags.data, flags.test, keys),
                                           flags.seed);
      const task::Structures test =
          flags.test.empty() ? task::Structures() : task::read_labelled(flags.test, keys);
      return task::with_missing_held_out({task::generated_copper(200, posta::Random(0)), {}, test},
                                         flags.seed);
    };
    if (flags.model.empty()) return train<T>(program, network, read_splits());
    if (network.cutoff || network.channels || network.degree)
      throw cli::UsageError("--model has its own --cutoff, --channels and --degree");
    auto potential = posta::load_potential<T>(flags.model);
    potential.to(flags.chosen_device());
    if (!flags.predict.empty()) return task::predict_file(program, potential, keys);
    task::report(program, potential,
                 flags.test.empty() ? read_splits().test : task::read_labelled(flags.test, keys));
  });
}
