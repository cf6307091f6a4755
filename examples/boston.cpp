// House prices from 13 features, by a multilayer perceptron.

#include <iostream>
#include <posta/posta.hpp>

#include "../tools/tasks/task.hpp"

namespace {

using Names = std::vector<std::string>;

/// The seed picks the split. A test file's columns are matched by name. With no `inputs`, every column but
/// the targets is one.
posta::Splits<posta::TensorDataset> read_houses(const task::Program& program, Names targets,
                                                Names inputs = {}) {
  const task::Options& flags = program.options();
  const auto table = posta::read_table(flags.data.empty() ? task::bundled("boston.csv") : flags.data);
  if (targets.empty()) targets = {table.contains("medv") ? "medv" : table.names().back()};
  if (inputs.empty()) inputs = table.names_except(targets);
  auto houses = posta::split(table.dataset(targets, inputs),
                             {.validation = 0.1,
                              .test = flags.test.empty() ? 0.1 : 0,
                              .seed = flags.seed,
                              .keep_repeats_together = program.keeps_repeats_together()});
  if (!flags.test.empty()) houses.test = posta::read_table(flags.test).dataset(targets, inputs);
  std::cout << "Predicting '" << targets.front() << "' from " << inputs.size()
            << " columns: " << houses.train.size() << " rows train, " << houses.validation.size()
            << " validate, " << houses.test.size() << " test" << std::endl;
  return houses;
}

template <class T>
void apply_saved_model(const task::Program& program, Names targets) {
  const task::Options& flags = program.options();
  const auto model = program.saved_model<T, posta::Mlp>();
  if (!flags.predict.empty()) {
    const auto table = posta::read_table(flags.predict);
    const auto inputs = cli::inputs_for(model, table, cli::input_columns(model, table));
    return program.write_predictions(model.predict(inputs),
                                     cli::output_names(model.target_names(), model.target_shape().size()));
  }
  if (targets.empty()) targets = model.target_names();
  if (model.input_names().empty())
    std::cerr << "note: the model has no names for its inputs, so they are taken by position\n";
  const auto test = flags.test.empty() ? read_houses(program, targets, model.input_names()).test
                                       : posta::read_table(flags.test).dataset(targets, model.input_names());
  program.report(model, model.predict(test.inputs()), test.targets());
}

}  // namespace

int main(int argc, char** argv) {
  task::Program program("boston",
                        "Predicts Boston house prices, each with a sigma. --data takes any table of numbers.",
                        "a table of new rows");
  std::string target;
  program.flags().value("--target", "NAME", "the column to predict (default medv, or else the last)",
                        cli::word(target));

  return program.run(argc, argv, [&]<class T>() {
    const Names targets = target.empty() ? Names() : Names{target};
    if (!program.options().model.empty()) return apply_saved_model<T>(program, targets);
    const auto [train, validation, test] = read_houses(program, targets);

    const posta::Mlp network{.hidden = {64, 64}, .dropout = program.by_preset(0.1, 0.1, 0.0)};
    const posta::FitOptions options{.epochs = program.by_preset(400, 1000, 3000), .lr = 0.005};
    const auto model = program.fit<T>(network, train, validation, options);

    program.report(model, model.predict(test.inputs()), test.targets());
  });
}
