// A molecule's dipole moment from its atoms' elements and positions, by a message-passing network.
#include <posta/chemistry/xyz.hpp>
#include <posta/posta.hpp>

#include "../tools/tasks/molecules/apply.hpp"

namespace {

template <class T>
posta::Model<T> train(const task::Program& program,
                      const posta::Splits<std::vector<posta::Molecule>>& molecules,
                      const std::string& target) {
  posta::MessagePassing network{.readout = task::readout_for(target),
                                .elements = task::elements_in(molecules.train),
                                .dropout = program.by_preset(0.2, 0.2, 0.0)};
  task::require_elements(molecules.validation, network.elements);
  task::require_elements(molecules.test, network.elements);
  const posta::MoleculeDataset training(molecules.train, target);
  task::fit_references(network, training);
  const posta::FitOptions options{.epochs = program.by_preset(25, 70, 300), .lr = 0.002, .warmup_steps = 200};
  auto model = program.fit<T>(network, training, posta::MoleculeDataset(molecules.validation, target),
                              options, {.start = 10});
  task::note_data(model, target, network.elements);
  return model;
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
                                        flags.test, flags.seed);
    };
    if (flags.model.empty()) {
      if (target.empty()) target = "mu";
      const auto molecules = read_splits();
      const posta::MoleculeDataset test(molecules.test, target);
      std::cout << "Predicting '" << target << "': " << molecules.train.size() << " molecules train, "
                << molecules.validation.size() << " validate, " << test.size() << " test" << std::endl;
      return task::report(program, train<T>(program, molecules, target), test);
    }
    if (!target.empty()) throw cli::UsageError("--model has its own --target");
    const auto model = program.saved_model<T, posta::MessagePassing>();
    if (!flags.predict.empty()) return task::predict_file(program, model);
    task::report(
        program, model,
        {flags.test.empty() ? read_splits().test : task::read_molecules(flags.test), task::target_of(model)});
  });
}
