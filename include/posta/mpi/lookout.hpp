#pragma once

#include <chrono>
#include <exception>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "posta/mpi/status.hpp"

namespace posta::detail::mpi {

/// An operation under way, with the memory that it uses.
struct Pending {
  MPI_Request request = MPI_REQUEST_NULL;
  std::shared_ptr<void> memory;

  explicit Pending(std::shared_ptr<void> used = nullptr) : memory(std::move(used)) {}
  Pending(const Pending&) = delete;
  Pending& operator=(const Pending&) = delete;

  /// A collective cannot be cancelled, and may still write. Its memory is then never freed.
  ~Pending() {
    // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): ending is better than freeing it
    static thread_local auto* const abandoned = new std::vector<std::shared_ptr<void>>;
    if (request != MPI_REQUEST_NULL) abandoned->push_back(memory);
  }

  bool is_done() {
    int done = 0;
    check(MPI_Test(&request, &done, MPI_STATUS_IGNORE), "MPI_Test");
    return done != 0;
  }
};

/// Keeps a rank from waiting for one that has failed or left. Work is done in rounds. A rank that throws
/// tells the next one in a ring, which passes it on and throws too; a rank that leaves tells the next its
/// last round.
class Lookout {
 public:
  explicit Lookout(MPI_Comm all) {
    check(MPI_Comm_dup(all, &ring_), "MPI_Comm_dup");
    check(MPI_Comm_set_errhandler(ring_, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
    rank_ = rank_in(ring_);
    size_ = size_of(ring_);
    // A program may end MPI while this lives. MPI then first deletes the attributes of MPI_COMM_SELF.
    const auto on_delete = [](MPI_Comm /*self*/, int /*key*/, void* lookout, void* /*state*/) {
      static_cast<Lookout*>(lookout)->leave();
      return MPI_SUCCESS;
    };
    check(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &key_, nullptr), "MPI_Comm_create_keyval");
    check(MPI_Comm_set_attr(MPI_COMM_SELF, key_, this), "MPI_Comm_set_attr");
  }
  Lookout(const Lookout&) = delete;
  Lookout& operator=(const Lookout&) = delete;

  ~Lookout() {
    if (has_ended()) return;
    MPI_Comm_delete_attr(MPI_COMM_SELF, key_);
    MPI_Comm_free_keyval(&key_);
  }

  /// Returns a communicator for this round alone, so that what a failure leaves unfinished harms no later
  /// one.
  MPI_Comm begin_round() {
    ++round_;
    notice_.clear();
    const auto fresh = std::make_shared<MPI_Comm>(MPI_COMM_NULL);
    Pending copying(fresh);
    check(MPI_Comm_idup(ring_, fresh.get(), &copying.request), "MPI_Comm_idup");
    wait(copying, Patience::some);
    return *fresh;
  }

  /// Tells the others of the exception being handled, unless it came from one of them.
  void announce_failure() noexcept {
    if (notice_.empty()) pass_on(describe_exception());
  }

  /// With `some`, a rank that hears of a failure waits a second more, in case all have joined the operation.
  enum class Patience : std::uint8_t { none, some };

  void wait(Pending& pending, Patience patience = Patience::none) {
    const auto start = Clock::now();
    auto last_without_news = start;
    while (!pending.is_done()) {
      const auto now = Clock::now();
      if (notice_.empty()) {
        listen();
        last_without_news = now;
      } else if (patience == Patience::none || now - last_without_news > std::chrono::seconds(1)) {
        throw_notice();
      }
      pause(now - start);
    }
  }

  /// For a wait that is not MPI's.
  void look() {
    if (notice_.empty()) listen();
    require_no_failure();
  }

  /// Call this before starting an operation.
  void require_no_failure() const {
    if (!notice_.empty()) throw_notice();
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr int farewell_tag = 0;
  /// A notice starts with a letter for its exception's class.
  static constexpr char plain_error = 'E';
  /// Short enough to be sent without waiting for the receiver.
  static constexpr std::size_t longest_notice = 2000;

  /// Spinning is quickest, but takes a core that another rank may need.
  static void pause(Clock::duration waited) {
    if (waited < std::chrono::milliseconds(200)) return std::this_thread::yield();
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }

  void leave() noexcept {
    send(text(round_), farewell_tag);
    // After a failure the others may be anywhere, so nothing is waited for and nothing freed.
    if (has_failed_ || std::uncaught_exceptions() > 0) return;
    while (!previous_has_left()) pause(std::chrono::seconds(1));
    if (last_round_of_previous_ == round_) MPI_Comm_free(&ring_);
  }

  int tag_of_round() const { return 1 + (round_ % 32'000); }
  int previous() const { return (rank_ + size_ - 1) % size_; }

  void listen() {
    if (std::string heard = receive(tag_of_round()); !heard.empty()) return pass_on(std::move(heard));
    if (previous_has_left() && last_round_of_previous_ < round_)
      pass_on(text(plain_error, "rank ", previous(),
                   " has left without joining this call; every rank must make it"));
  }

  bool previous_has_left() {
    if (const auto round = parse_number<int>(receive(farewell_tag))) last_round_of_previous_ = *round;
    return last_round_of_previous_ >= 0;
  }

  /// Empty if nothing has come.
  std::string receive(int tag) {
    int waiting = 0;
    MPI_Status status;
    if (MPI_Iprobe(previous(), tag, ring_, &waiting, &status) != MPI_SUCCESS || waiting == 0) return {};
    int length = 0;
    MPI_Get_count(&status, MPI_CHAR, &length);
    std::string words(length, ' ');
    MPI_Recv(words.data(), length, MPI_CHAR, previous(), tag, ring_, MPI_STATUS_IGNORE);
    return words;
  }

  void send(std::string words, int tag) noexcept {
    const auto kept = std::make_shared<std::string>(std::move(words));
    Pending sending(kept);
    MPI_Isend(kept->data(), static_cast<int>(kept->size()), MPI_CHAR, (rank_ + 1) % size_, tag, ring_,
              &sending.request);
    // The first message to a rank may have to make a connection, and this process may be about to end.
    int done = 0;
    for (const auto start = Clock::now(); done == 0 && Clock::now() - start < std::chrono::seconds(1);)
      MPI_Test(&sending.request, &done, MPI_STATUS_IGNORE);
  }

  void pass_on(std::string notice) noexcept {
    has_failed_ = true;
    notice_ = std::move(notice);
    notice_.resize(std::min(notice_.size(), longest_notice));
    send(notice_, tag_of_round());
  }

  std::string describe_exception() const {
    const auto describe = [&](char kind, const char* message) {
      return text(kind, "rank ", rank_, ": ", message);
    };
    try {
      throw;
    } catch (const ShapeError& error) {
      return describe('S', error.what());
    } catch (const FileError& error) {
      return describe('F', error.what());
    } catch (const DataError& error) {
      return describe('D', error.what());
    } catch (const DivergenceError& error) {
      return describe('V', error.what());
    } catch (const std::exception& error) {
      return describe(plain_error, error.what());
    } catch (...) {
      return describe(plain_error, "an exception that is no std::exception");
    }
  }

  [[noreturn]] void throw_notice() const {
    const std::string message = notice_.substr(1);
    switch (notice_.front()) {
      case 'S': throw ShapeError(message);
      case 'F': throw FileError(message);
      case 'D': throw DataError(message);
      case 'V': throw DivergenceError(message);
      default: throw Error(message);
    }
  }

  MPI_Comm ring_ = MPI_COMM_NULL;
  int key_ = MPI_KEYVAL_INVALID;
  int rank_ = 0;
  int size_ = 1;
  int round_ = 0;
  int last_round_of_previous_ = -1;
  /// The notice of this round's failure, once it has been passed on.
  std::string notice_;
  bool has_failed_ = false;
};

}  // namespace posta::detail::mpi
