#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "posta/train/mixture.hpp"

namespace posta::detail {

/// An ensemble of any method. Its members see the same batches, and each has its own weights, optimiser and
/// draws. The first is what the method would train alone.
template <class T>
class Members : public Learner<T> {
 public:
  Members(Index count, const Method<T>& method, const NetworkFactory<T>& factory, const NetworkSpec& spec) {
    for (Index member = 0; member < count; ++member) {
      NetworkSpec own = spec;
      if (member > 0) own.random = spec.random.fork(member);
      members_.push_back(MethodAccess::learner(method, factory, own));
    }
  }

  const Network<T>& network() const override { return members_.front()->network(); }
  bool is_differentiable() const override { return members_.front()->is_differentiable(); }
  bool predicts_rows_apart() const override { return members_.front()->predicts_rows_apart(); }
  bool is_replayable() const override { return members_.front()->is_replayable(); }

  void use_optimizer(const OptimizerFactory<T>& factory) override {
    for (const auto& member : members_) member->use_optimizer(factory);
  }
  bool has_own_optimizer() const override { return members_.front()->has_own_optimizer(); }

  std::vector<NamedTensor<T>> weights() const override {
    std::vector<NamedTensor<T>> all;
    for (std::size_t member = 0; member < members_.size(); ++member) {
      for (const auto& [name, tensor, file_axes] : members_[member]->weights())
        all.push_back({text(title_, '.', member, '.', name), tensor, file_axes});
    }
    return all;
  }

  void to(Device device) override {
    const Device before = weights().front().tensor.device();
    try {
      for (const auto& member : members_) member->to(device);
    } catch (...) {
      for (const auto& member : members_) member->to(before);
      throw;
    }
  }

  Estimate<T> predict(const Tensor<T>& inputs, Effort effort) const override {
    Mixture<T> mixture;
    for (const auto& member : members_) mixture.add(member->predict(inputs, effort));
    return mixture.result();
  }

  void start(const FitOptions& options, const Budget& budget) override {
    require_different_weights();
    FitOptions own = options;
    for (const auto& member : members_) {
      member->start(own, budget);
      own.seed = Random(own.seed).bits();
    }
  }

  void check(const std::function<Tensor<T>()>& example) const override { members_.front()->check(example); }

  std::vector<Optimizer<T>*> optimizers() override {
    std::vector<Optimizer<T>*> all;
    for (const auto& member : members_) std::ranges::copy(member->optimizers(), std::back_inserter(all));
    return all;
  }

  void schedule(Index step, Epoch& epoch) override {
    for (const auto& member : members_) member->schedule(step, epoch);
  }

  Tensor<T> step(const ReadyBatch<T>& batch) override {
    Tensor<T> total = constant_like(batch.targets, 0);
    for (std::size_t member = team_; member < members_.size(); member += teams_)
      total = total + members_[member]->step(batch).detach();
    return total / static_cast<double>(members_.size());
  }

  int spread(int rank, int ranks) override {
    teams_ = std::min(ranks, static_cast<int>(members_.size()));
    team_ = rank % teams_;
    return teams_;
  }

  void collect(Ranks& ranks) override {
    if (teams_ == 1) return;
    for (int member = 0; member < std::ssize(members_); ++member) {
      const int root = member % teams_;
      for (const auto& weight : members_[member]->weights()) copy_from_rank(ranks, root, weight.tensor);
      for (const auto* optimizer : members_[member]->optimizers())
        OptimizerAccess::follow(*optimizer, ranks, root);
    }
  }

  std::vector<Tensor<T>> open_noise_levels() const override {
    std::vector<Tensor<T>> all;
    for (const auto& member : members_)
      std::ranges::copy(member->open_noise_levels(), std::back_inserter(all));
    return all;
  }

  bool noise_is_in_inputs() const override { return members_.front()->noise_is_in_inputs(); }

  NoiseSearch<T> noise_search() const override { return members_.front()->noise_search(); }

  void finish() override {
    for (const auto& member : members_) member->finish();
  }

 protected:
  /// `title` starts the names of their weights.
  Members(const char* title, std::vector<std::unique_ptr<Learner<T>>> members)
      : title_(title), members_(std::move(members)) {}

  const std::vector<std::unique_ptr<Learner<T>>>& members() const { return members_; }

 private:
  /// Twins would stay twins, and claim that nothing is unknown.
  void require_different_weights() const {
    const auto same = [](const NamedTensor<T>& a, const NamedTensor<T>& b) {
      return std::ranges::equal(a.tensor.to(Device::cpu).values(), b.tensor.to(Device::cpu).values());
    };
    if (std::ranges::equal(members_[0]->network().state_dict(), members_[1]->network().state_dict(), same))
      fail("fit: the members start with the same weights; draw them from the NetworkSpec's random");
  }

  const char* title_ = "members";
  std::vector<std::unique_ptr<Learner<T>>> members_;
  int team_ = 0;
  int teams_ = 1;
};

}  // namespace posta::detail
