// A molecule's dipole moment from its atoms' elements and positions, by a message-passing network.
#include <posta/chemistry/xyz.hpp>
#include <posta/posta.hpp>

#include "../tools/tasks/molecules/apply.hpp"

namespace {

template <class T>
void train(const task::Program& program, const posta::Splits<std::vector<posta::Molecule>>& molecules,
           const std::string& target) {
  // All three splits are checked first, so that an hour is not lost to one molecule.
  const task::TrainingSet known(molecules, target);
  const posta::MoleculeDataset training = known.dataset(molecules.train);
  const posta::MoleculeDataset validation = known.dataset(molecules.validation);
  const posta::MoleculeDataset test = known.dataset(molecules.test);
  std::cout << "Predicting '" << target << "': " << training.size() << " molecules train, "
            << validation.size() << " validate, " << test.size() << " test" << std::endl;

  posta::MessagePassing network{.readout = task::readout_for(target),
                                .elements = known.elements(),
                                .cutoff = program.by_preset(5.0, 5.0, 4.0),
                                .self_interaction = program.by_preset(true, true, false)};
  task::fit_references(network, training);
  // One network overfits before the full budget is spent, so three share it.
  const posta::FitOptions options{.epochs = program.by_preset(25, 18, 300),
                                  .lr = 0.0025,
                                  .warmup_steps = 200,
                                  .momentum = 0.95,
                                  .beta2 = 0.95,
                                  .members = program.by_preset<std::optional<posta::Index>>({}, 3, {})};
  auto model = program.fit<T>(network, training, validation, options);
  model.metadata().insert(known.notes().begin(), known.notes().end());
  task::report(program, model, test);
}

}  // namespace

int main(int argc, char** argv) {
  task::Program program(
      "molecules",
      "Predicts molecules' dipole moments, each with a sigma. --data takes QM9's files or extended XYZ:\n"
      "one file or a folder, gzipped or not.",
      "an XYZ file or a folder of them");
  std::string target;
  program.flags().value("--target", "NAME", "the property to predict (default mu, the dipole moment)",
                        cli::word(target));

  return program.run(argc, argv, [&]<class T>() {
    const task::Options& flags = program.options();
    const auto read_splits = [&] {
      return task::read_molecule_splits(flags.data.empty() ? task::bundled("molecules") : flags.data,
                                        flags.test, flags.seed, program.keeps_repeats_together());
    };
    if (flags.model.empty()) return train<T>(program, read_splits(), target.empty() ? "mu" : target);
    if (!target.empty()) throw cli::UsageError("--model has its own --target");
    const auto model = program.saved_model<T, posta::MessagePassing>();
    if (!flags.predict.empty()) return task::predict_file(program, model);
    const auto test = flags.test.empty() ? read_splits().test : task::read_molecules(flags.test);
    task::report(program, model, task::TrainingSet(model.metadata()).dataset(test));
  });
}
