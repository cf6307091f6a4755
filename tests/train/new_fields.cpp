// A later release may save more. `Grown` stands for one in which `Mlp` has gained a field, and changed its
// defaults.

#include "support/checks.hpp"
#include "support/files.hpp"
#include "support/tasks.hpp"

namespace {

struct Grown {
  posta::Mlp old{.hidden = {7, 7, 7}};
  /// Release 1.0 behaved as with 0.
  posta::Index extra_layers = 1;

  template <class T>
  auto build(const posta::NetworkSpec& spec) const {
    posta::Mlp deeper = old;
    deeper.hidden.resize(old.hidden.size() + extra_layers, 2);
    return deeper.build<T>(spec);
  }
};

}  // namespace

template <>
struct posta::detail::Fields<Grown> {
  static constexpr const char* name = "mlp";

  static void each(auto& self, const auto& visit) {
    Fields<Mlp>::each(self.old, visit);
    visit("extra_layers", self.extra_layers, IfAbsent{0});
  }
};

TEST_CASE("with a field added, the files of 1.0 load and resume") {
  const test::Scratch scratch;
  const auto runs = posta::SafeTensors::load(test::fixture("format/resumed.safetensors"));
  const posta::TensorDataset data(runs.get<double>("data.table.inputs"),
                                  runs.get<double>("data.table.targets"));
  const auto old = test::fixture("format/checkpoints/posta.safetensors");
  CHECK(test::gap_between(posta::load<float, Grown>(old), posta::load<float, posta::Mlp>(old), data) == 0);

  const posta::FitOptions options{.checkpoint = scratch / "checkpoint", .resume = true};
  std::filesystem::copy_file(old, options.checkpoint);
  CHECK(test::throws<posta::FileError>([&] { posta::fit(Grown{.extra_layers = 2}, data, data, options); },
                                       {"extra_layers is not set and this run's is 2"}));
  CHECK(test::gap(posta::fit(Grown{}, data, data, options).predict(data.inputs()).mean,
                  runs.get<double>("posta.mean")) < 1e-3);
  CHECK(posta::SafeTensors::load(options.checkpoint).metadata.at("posta.format_version") == "1");
}

TEST_CASE("a file that depends on a new field says version 2, and only new fields may be absent") {
  const test::Scratch scratch;
  const posta::TensorDataset data = test::five_tasks<float>().front().data;
  const auto model = posta::fit(Grown{}, data, data, {.epochs = 1});
  model.save(scratch / "model");
  CHECK(test::gap_between(posta::load<float, Grown>(scratch / "model"), model, data) == 0);
  auto file = posta::SafeTensors::load(scratch / "model");
  CHECK(file.metadata.at("posta.format_version") == "2");
  for (const char* key : {"posta.method.divide_loss", "posta.architecture.dropout"}) {
    file.metadata.erase(key);
    file.save(scratch / "model");
    CHECK(test::throws<posta::FileError>([&] { posta::load<float, Grown>(scratch / "model"); },
                                         {key, "is missing"}));
  }
  CHECK(posta::detail::with_fields(Grown{.extra_layers = 0}, {{"extra_layers", "3"}}, "mlp").extra_layers ==
        3);
}

TEST_CASE("a saved table may lack later columns, but not released ones") {
  using Table = posta::Tensor<double>;
  posta::SafeTensors file;
  file.put("table", Table({2, 2}, {1, 2, 3, 4}));
  const auto read = [&](posta::Index released, const posta::Shape& today) {
    return posta::detail::get_columns(file, "table", released, Table::full(today, 9));
  };
  CHECK(test::gap(read(2, {2, 3}), Table({2, 3}, {1, 2, 9, 3, 4, 9})) == 0);
  CHECK(test::throws<posta::FileError>([&] { read(3, {2, 4}); }, {"[2, 3] is needed"}));
  CHECK(test::throws<posta::FileError>([&] { read(2, {3, 3}); }, {"[3, 2] is needed"}));
  CHECK(test::throws<posta::FileError>([&] { read(1, {2, 1}); }, {"[2, 1] is needed"}));
}
