// Several ranks train the model that one does.

#include "support/files.hpp"
#include "support/own_parts.hpp"
#include "support/ranks.hpp"
#include "support/tasks.hpp"

using namespace posta;
using test::gap_between;
using test::shared;

namespace {

/// The ranks add in another order, and the optimiser magnifies the difference where a gradient is nearly 0.
constexpr double reordering = 1e-5;

void check_same(const TensorDataset& data, const std::function<Model<double>()>& train) {
  const Model<double> alone = train();
  const Model<double> together = shared(train);
  CHECK(gap_between(together, alone, data) < reordering);
  CHECK(together.history().best_epoch == alone.history().best_epoch);
  REQUIRE(together.history().epochs.size() == alone.history().epochs.size());
  for (const auto& [name, figure] : detail::epoch_figures) {
    INFO(std::string(name));
    CHECK(together.history().epochs.back().*figure ==
          doctest::Approx(alone.history().epochs.back().*figure).epsilon(reordering));
  }
}

/// With batch norm, a weight that no row reaches, and one that only some do, which fills a bucket.
class Branching : public Network<double> {
 public:
  explicit Branching(NetworkSpec spec)
      : rare_(add_parameter("rare", Tensor<double>::uniform({3, 6000}, spec.random))),
        trunk_(add_module("trunk",
                          Sequential<double>(BatchNorm<double>(3), Linear<double>(3, 5, spec.random),
                                             Activation::relu, BatchNorm<double>(5), Dropout<double>(0.3)))),
        head_(add_module("head", GaussianHead<double>(5, 1, spec.random))) {
    add_parameter("unused", Tensor<double>::ones({2}));
  }

  Gaussian<double> forward(const Tensor<double>& x, const Context& context) const override {
    const Tensor<double> is_large = x > 1.2;
    return head_(trunk_(sum(is_large).item() > 0 ? where(is_large, x * mean(rare_, 1), x) : x, context));
  }

 private:
  const Tensor<double>& rare_;
  const Sequential<double>& trunk_;
  const GaussianHead<double>& head_;
};

/// Makes its rows on demand, and counts them.
class Counted : public Dataset {
 public:
  mutable Index loaded = 0;

  Index size() const override { return 1200; }
  Sample sample(Index /*row*/, Random& random) const override {
    ++loaded;
    const double x = random.normal();
    return {.input = {{1}, {x}}, .target = {{1}, {random.normal(x, 0.1)}}};
  }
};

}  // namespace

TEST_CASE("each task's network, by each method, in uneven shares") {
  for (const auto& task : test::five_tasks<double>()) {
    for (const std::string& name : method_names()) {
      if ((name == "quantile" || name == "collaborating") && task.data.targets().rank() > 1) continue;
      INFO(name, " on ", task.name);
      check_same(task.data,
                 [&] { return task.trained(test::brief_run(Device::cpu), method_named<double>(name)); });
    }
  }
}

TEST_CASE("a user's loss, method and optimiser, alone and as ensembles, with empty shares and masks") {
  const auto tasks = test::five_tasks<double>();
  for (const auto& task : {tasks.front(), tasks.back()}) {
    for (const Index members : {1, 2}) {
      INFO(task.name, " with ", members);
      FitOptions options{.epochs = 2, .batch_size = 2, .lr = 1e-3, .max_grad_norm = 0, .members = members};
      check_same(task.data,
                 [&] { return task.trained(options, test::with_own_sgd(test::widening<double>())); });
      const auto rebuilt = shared([&] {
        CHECK(current_rank() == test::rank());
        return task.trained(options, test::with_own_sgd<double>(test::beta_nll));
      });
      options.optimizer = OptimizerKind::sgd;
      CHECK(gap_between(rebuilt, task.trained(options, BetaNll{.beta = 0.25}), task.data) < reordering);
    }
  }
}

TEST_CASE("empty shares, with a prior that must count once; SGD would show a gradient of the wrong size") {
  for (const auto& task : test::five_tasks<double>()) {
    for (const Index batch_size : {1, 2, 5}) {
      INFO(task.name, " in batches of ", batch_size);
      check_same(task.data, [&] {
        return task.trained({.epochs = 2,
                             .batch_size = batch_size,
                             .lr = 1e-3,
                             .optimizer = OptimizerKind::sgd,
                             .max_grad_norm = 0});
      });
    }
  }
}

TEST_CASE("batch norm has the whole batch's statistics, and the ranks' graphs may differ") {
  const auto data = test::five_tasks<double>().front().data;
  const auto even = TensorDataset(slice(data.inputs(), 0, 0, 10), slice(data.targets(), 0, 0, 10));
  for (const Index batch_size : {2, 4, 10}) {
    CAPTURE(batch_size);
    check_same(data, [&] {
      return fit([](const NetworkSpec& spec) { return Branching(spec); }, even, data,
                 {.epochs = 3, .batch_size = batch_size, .optimizer = OptimizerKind::sgd});
    });
  }
  check_same(data, [&] {
    return fit([](const NetworkSpec& spec) { return Branching(spec); }, even, data,
               {.epochs = 3, .batch_size = 2, .freeze = {"trunk.0"}});
  });
}

TEST_CASE("a network of many buckets, early stopping, and training further") {
  const auto data = test::five_tasks<double>().front().data;
  const TensorDataset contrary(data.inputs(), -data.targets());
  check_same(data, [&] {
    auto model = fit<double>(Mlp{.hidden = {130, 130, 130, 130}}, data, contrary,
                             {.epochs = 50, .batch_size = 6, .patience = 2});
    CHECK(model.history().epochs.size() < 50);
    model.fit(data, data, {.epochs = 2});
    return model;
  });
}

TEST_CASE("fewer members than ranks, as many, and more") {
  const auto task = test::five_tasks<double>().front();
  for (const Index members : {2, 3, 4}) {
    CAPTURE(members);
    for (const OptimizerKind kind : {OptimizerKind::adamw, OptimizerKind::soap, OptimizerKind::muon}) {
      check_same(task.data, [&] {
        return task.trained(
            {.epochs = 2, .batch_size = 4, .optimizer = kind, .members = members, .average_decay = 0.9});
      });
    }
  }
}

TEST_CASE("a rank loads its share of the rows, and trains its share of the members") {
  const auto rows_loaded = [](Index members) {
    const Counted data;
    fit<double>(Mlp{.hidden = {2}}, data, data,
                {.epochs = 4, .batch_size = 60, .members = members, .calibrate = false});
    return static_cast<double>(data.loaded);
  };
  CHECK(shared([&] { return rows_loaded(1); }) < 1.1 * rows_loaded(1) / test::ranks());

  struct Watched : TrunkAndHead<double> {
    Watched(NetworkSpec spec, int& passes)
        : TrunkAndHead(Sequential<double>(), GaussianHead<double>(1, 1, spec.random)), passes(passes) {}
    Gaussian<double> forward(const Tensor<double>& x, const Context& context) const override {
      passes += static_cast<int>(context.mode() == Mode::train);
      return TrunkAndHead::forward(x, context);
    }
    int& passes;
  };
  int passes = 0;
  shared([&] {
    return fit([&](const NetworkSpec& spec) { return Watched(spec, passes); }, Counted(), Counted(),
               {.epochs = 1, .batch_size = 120, .members = 6});
  });
  CHECK(passes == 10 * 6 / test::ranks());
}

TEST_CASE("one rank's wish to stop is everyone's, and the checkpoint resumes under another number of ranks") {
  const auto task = test::five_tasks<double>().front();
  const Method<double> own = test::with_own_sgd(test::widening<double>());
  for (const auto& run :
       {std::pair(1, Method<double>()), std::pair(3, Method<double>()), std::pair(3, own)}) {
    const test::Scratch scratch;
    const Method<double>& method = run.second;
    FitOptions options{.epochs = 4, .batch_size = 4, .members = run.first};
    const auto whole = task.trained(options, method);
    std::atomic<bool> stop = false;
    options.checkpoint = scratch / "checkpoint";
    options.stop = &stop;
    options.on_epoch = [&](const Epoch& epoch) { stop = epoch.number == 2 && test::is_last_rank(); };
    const auto half = shared([&] {
      auto model = task.trained(options, method);
      model.save(scratch / "model");
      return model;
    });
    CHECK(half.history().epochs.size() == 2);
    CHECK(std::filesystem::is_empty(scratch.folder()) == (test::rank() > 0));

    MPI_Comm fewer = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, test::is_last_rank() ? MPI_UNDEFINED : 0, 0, &fewer);
    if (test::is_last_rank()) continue;
    const Mpi mpi(fewer);
    MPI_Comm_free(&fewer);
    CHECK(mpi.size() == test::ranks() - 1);
    CHECK(gap_between(task.trained({.checkpoint = options.checkpoint, .resume = true}, method), whole,
                      task.data) < reordering);
  }
}

TEST_CASE("a table's members") {
  const Table table = read_table(POSTA_DATA_DIR "/boston.csv");
  const auto predict = [&] { return fit_table(table, {.members = 2, .steps = 30}).predict(table); };
  CHECK(gap_between(shared(predict), predict()) == 0);
}
