#pragma once

#include <memory>
#include <utility>

#include "posta/mpi/buckets.hpp"
#include "posta/tensor/ranks.hpp"

namespace posta::detail::mpi {

class MpiRanks final : public Ranks {
 public:
  MpiRanks(Lookout& lookout, int rank, int size, std::unique_ptr<Channel> channel = nullptr)
      : lookout_(lookout), rank_(rank), size_(size), channel_(std::move(channel)) {}

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void together(const char* call, FunctionRef<void()> work) override {
    if (channel_) return work();
    try {
      const Round round(*this);
      require_same({{"call", call}});
      work();
      // So that no rank goes on from a round that fails.
      channel_->meet();
    } catch (...) {
      lookout_.announce_failure();
      throw;
    }
  }

  void barrier() {
    together("barrier", [&] { channel_->meet(); });
  }

  void require_same(const Settings& settings) override {
    std::string listed;
    for (const auto& [key, value] : settings) listed += text(key, '\0', value, '\0');
    std::istringstream first(broadcast_from(*this, 0, listed));
    Settings both;
    for (std::string key; std::getline(first, key, '\0');) std::getline(first, both[key], '\0');
    for (const auto& entry : settings) both.emplace(entry.first, "not given");
    for (const auto& [key, expected] : both) {
      const std::string own = settings.contains(key) ? settings.at(key) : "not given";
      if (own != expected)
        fail("the ranks disagree: this rank's ", key, " is ", own, " and rank 0's is ", expected);
    }
    channel_->meet();
  }

  void broadcast(std::span<char> bytes, int root) override { channel_->broadcast(bytes, root); }

  void sum(std::span<double> values) override {
    const Tensor<double> copy({std::ssize(values)}, values);
    sum(copy);
    std::ranges::copy(copy.values(), values.begin());
  }
  void sum(const Tensor<float>& values) override { add(values); }
  void sum(const Tensor<double>& values) override { add(values); }

  void backward(const Tensor<float>& loss, const std::vector<Tensor<float>>& parameters) override {
    backward_and_sum(*channel_, loss, parameters);
  }
  void backward(const Tensor<double>& loss, const std::vector<Tensor<double>>& parameters) override {
    backward_and_sum(*channel_, loss, parameters);
  }

  std::unique_ptr<Ranks> team(int teams) override {
    std::unique_ptr<Channel> own = channel_->split(rank_ % teams);
    const int rank = own->rank();
    const int size = own->size();
    return std::make_unique<MpiRanks>(lookout_, rank, size, std::move(own));
  }

 private:
  class Round {
   public:
    explicit Round(MpiRanks& ranks) : ranks_(ranks) {
      ranks.channel_ = std::make_unique<Channel>(ranks.lookout_, ranks.lookout_.begin_round());
    }
    ~Round() { ranks_.channel_.reset(); }
    Round(const Round&) = delete;
    Round& operator=(const Round&) = delete;

   private:
    MpiRanks& ranks_;
  };

  template <class T>
  void add(const Tensor<T>& values) {
    channel_->start_sum(values);
    channel_->finish_sums();
  }

  Lookout& lookout_;
  int rank_;
  int size_;
  /// Null between rounds.
  std::unique_ptr<Channel> channel_;
};

}  // namespace posta::detail::mpi
