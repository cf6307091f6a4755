// House prices from 13 features, by a multilayer perceptron.

#include <iostream>
#include <posta/posta.hpp>

#include "../tools/tasks/task.hpp"

namespace {

/// The seed picks the split. Columns of a test file are matched by name.
posta::Splits<posta::TensorDataset> read_houses(const task::Options& flags, std::string target) {
  const auto table = posta::read_table(flags.data.empty() ? task::bundled("boston.csv") : flags.data);
  if (target.empty()) target = table.contains("medv") ? "medv" : table.names().back();
  auto houses = posta::split(table.dataset(target),
                             {.validation = 0.1, .test = flags.test.empty() ? 0.1 : 0, .seed = flags.seed});
  if (!flags.test.empty())
    houses.test = posta::read_table(flags.test).dataset(target, table.names_except(target));
  std::cout << "Predicting '" << target << "' from " << houses.train.inputs().shape(1)
            << " columns: " << houses.train.size() << " rows train, " << houses.validation.size()
            << " validate, " << houses.test.size() << " test" << std::endl;
  return houses;
}

}  // namespace

int main(int argc, char** argv) {
  task::Program program(
      "boston", "Predicts Boston house prices, each with a sigma. --data takes any table of numbers.");
  std::string target;
  program.flags().value("--target", "NAME", "the column to predict (default medv, or else the last)",
                        cli::word(target));

  return program.run(argc, argv, [&]<class T>() {
    const auto [train, validation, test] = read_houses(program.options(), target);

    const posta::Mlp network{.hidden = {64, 64}, .dropout = program.by_preset(0.1, 0.1, 0.0)};
    const posta::FitOptions options{.epochs = program.by_preset(400, 1000, 3000), .lr = 0.005};
    const auto model =
        posta::fit<T>(network, train, validation, program.fit_options(options), program.method<T>());

    program.report(model, model.predict(test.inputs()), test.targets());
  });
}
