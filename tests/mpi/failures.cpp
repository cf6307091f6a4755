// What goes wrong on one rank is thrown on all, and leaves none waiting.

#include "support/files.hpp"
#include "support/ranks.hpp"
#include "support/tasks.hpp"

using namespace posta;
using test::is_last_rank;
using test::throws;

namespace {

TensorDataset line(Index rows = 24) {
  Random random(2);
  const auto x = Tensor<double>::normal({rows, 2}, random);
  return {x, sum(x, 1)};
}

/// On the last rank, it fails once it has given so many samples.
class Fragile : public Dataset {
 public:
  explicit Fragile(Index samples) : left_(samples) {}
  Index size() const override { return data_.size(); }
  Sample sample(Index row, Random& random) const override {
    if (is_last_rank() && left_-- == 0) throw FileError("the disk has gone");
    return data_.sample(row, random);
  }

 private:
  TensorDataset data_ = line();
  mutable Index left_;
};

std::string from_last_rank(const std::string& message) {
  return is_last_rank() ? message : detail::text("rank ", test::ranks() - 1, ": ", message);
}

}  // namespace

TEST_CASE("an error at any moment reaches every rank with its class and message, and the next fit works") {
  const Mpi mpi;
  for (const Index members : {1, 2}) {
    for (Index samples = 0; samples < 60; samples += 7) {
      INFO(members, " members, after ", samples, " samples");
      const Fragile data(samples);
      CHECK(throws<FileError>(
          [&] { fit(Mlp{}, data, data, {.epochs = 4, .batch_size = 6, .members = members}); },
          {from_last_rank("the disk has gone")}));
    }
  }
  CHECK(fit(Mlp{}, line(), {.epochs = 2}).history().epochs.size() == 2);
}

TEST_CASE("so does one from a callback in the last epoch, and the first rank's failure to write") {
  const Mpi mpi;
  const auto on_epoch = [](const Epoch& /*epoch*/) {
    if (is_last_rank()) throw Error("enough");
  };
  CHECK(throws([&] { fit(Mlp{}, line(), {.epochs = 1, .on_epoch = on_epoch}); }, {from_last_rank("enough")}));
  const test::Scratch scratch;
  CHECK(throws<FileError>([&] { fit(Mlp{}, line(), {.epochs = 1, .checkpoint = scratch / "no/folder"}); },
                          {"no/folder"}));
}

TEST_CASE("divergence is every rank's") {
  const Mpi mpi;
  for (const Index members : {1, 2}) {
    const FitOptions wild{
        .epochs = 50, .lr = 1e30, .optimizer = OptimizerKind::sgd, .max_grad_norm = 0, .members = members};
    CHECK(throws<DivergenceError>([&] { fit(Mlp{}, line(), wild); }, {"learning rate"}));
  }
}

TEST_CASE("ranks that disagree are refused before any step") {
  const Mpi mpi;
  const bool odd = is_last_rank();
  const auto refuses = [](const std::function<void()>& train, const char* what) {
    return throws(train, {"the ranks disagree", what});
  };
  FitOptions options{.epochs = 1, .on_epoch = [](const Epoch& /*epoch*/) { FAIL("it trained"); }};
  const TensorDataset data = line();

  CHECK(refuses([&] { fit(Mlp{.hidden = {odd ? 5 : 4}}, data, options); },
                "architecture.hidden is 5 and rank 0's is 4"));
  CHECK(refuses([&] { fit(Mlp{}, data, options, method_named(odd ? "nll" : "posta")); }, "method"));
  CHECK(refuses([&] { odd ? void(fit<double>(Mlp{}, data, options)) : void(fit(Mlp{}, data, options)); },
                "precision"));
  CHECK(refuses([&] { fit(Mlp{}, line(odd ? 25 : 24), data, options); }, "number of training rows is 25"));
  Random random(odd ? 1 : 0);
  CHECK(refuses(
      [&] { fit(TrunkAndHead(Sequential<float>(), GaussianHead<float>(2, 1, random)), data, options); },
      "initial weights"));
  const TensorDataset edited = line();
  if (odd) edited.inputs()(13, 1) += 0.001;
  CHECK(refuses([&] { fit(Mlp{}, edited, data, options); }, "training data"));
  CHECK(refuses([&] { fit(Mlp{}, data, edited, options); }, "validation data"));
  CHECK(refuses([&] { fit(Mlp{}, edited, options); }, "data's checksum"));
  if (odd) options.lr *= 2;
  CHECK(refuses([&] { fit(Mlp{}, data, options); }, "options.lr is 0.01"));

  const Table table = read_table(POSTA_DATA_DIR "/boston.csv");
  CHECK(refuses([&] { fit_table(table, {.members = odd ? 2 : 3}); }, "members"));
  CHECK(refuses([&] { fit_table(table, {.targets = odd ? "rm" : "medv"}); }, "rank 0's"));
}

TEST_CASE("ranks in different calls are told so, as is one whose data cannot be used") {
  const Mpi mpi;
  for (const bool trains : {is_last_rank(), !is_last_rank()})
    CHECK(throws([&] { trains ? void(fit(Mlp{}, line())) : mpi.barrier(); }, {"call is", "fit", "barrier"}));
  CHECK(throws<DataError>([&] { fit(Mlp{}, line(is_last_rank() ? 2 : 24)); }, {"split"}));
  const Table table = read_table(POSTA_DATA_DIR "/boston.csv");
  CHECK(throws<FileError>([&] { fit_table(table, {.targets = is_last_rank() ? "price" : "medv"}); },
                          {"'price'"}));
}

TEST_CASE("a barrier waits in a callback too") {
  const Mpi mpi;
  const auto wait_for_first = [&](const Epoch& /*epoch*/) {
    // Rank 0 never comes, so no other may pass.
    if (mpi.rank() == 0) throw Error("absent");
    mpi.barrier();
    FAIL("it passed");
  };
  CHECK(throws([&] { fit(Mlp{}, line(), {.epochs = 1, .on_epoch = wait_for_first}); }, {"absent"}));
}

TEST_CASE("a rank that leaves is missed") {
  const Mpi mpi;
  mpi.barrier();
  if (!is_last_rank())
    CHECK(throws([&] { fit(Mlp{}, line()); }, {detail::text("rank ", mpi.size() - 1, " has left")}));
}

TEST_CASE("there must be a communicator") {
  CHECK(throws([] { Mpi{MPI_COMM_NULL}; }, {"MPI_COMM_NULL"}));
}
