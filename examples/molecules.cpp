// A molecule's dipole moment from its atoms' elements and positions, by a message-passing network.
#include <posta/io/xyz.hpp>
#include <posta/posta.hpp>

#include "support/molecule_task.hpp"

namespace {

template <class T>
posta::Model<T> train(const task::Program& program,
                      const posta::Splits<std::vector<posta::Molecule>>& molecules,
                      const std::string& target) {
  const posta::MessagePassing network{.readout = task::readout_for(target),
                                      .elements = task::elements_in(molecules.train),
                                      .dropout = program.by_preset(0.2, 0.2, 0.0)};
  task::require_elements(molecules.validation, network.elements);
  task::require_elements(molecules.test, network.elements);
  const posta::FitOptions options{.epochs = program.by_preset(25, 70, 300), .lr = 0.002, .warmup_steps = 200};
  auto model = posta::fit<T>(network, posta::MoleculeDataset(molecules.train, target),
                             posta::MoleculeDataset(molecules.validation, target),
                             program.fit_options(options), program.method<T>({.start = 10}));
  model.metadata() = {{"target", target}, {"elements", posta::detail::to_text(network.elements)}};
  return model;
}

}  // namespace

int main(int argc, char** argv) {
  task::Program program(
      "molecules",
      "Predicts molecules' dipole moments, each with a sigma. --data takes QM9's files or extended XYZ:\n"
      "one file or a folder, gzipped or not.");
  program.allow_saved_models("an XYZ file or a folder of them");
  std::string target = "mu";
  program.flags().value("--target", "NAME", "the property to predict (default mu, the dipole moment)",
                        cli::word(target));

  return program.run(argc, argv, [&]<class T>() {
    const task::Options& flags = program.options();
    std::optional<posta::Model<T>> model;
    if (!flags.model.empty())
      target = task::target_of(model.emplace(posta::load<T, posta::MessagePassing>(flags.model)));
    if (model && !flags.predict.empty()) return task::predict_file(program, *model);

    const auto molecules = task::read_molecule_splits(
        flags.data.empty() ? task::bundled("molecules") : flags.data, flags.test, flags.seed);
    const posta::MoleculeDataset test(molecules.test, target);
    std::cout << "Predicting '" << target << "': " << molecules.train.size() << " molecules train, "
              << molecules.validation.size() << " validate, " << test.size() << " test" << std::endl;
    if (!model) model.emplace(train<T>(program, molecules, target));
    program.report(*model, task::predict_molecules(*model, test.molecules()), test.targets());
  });
}
