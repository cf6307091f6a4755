// Linked into a program, this lets mpirun share its work among ranks.

#include <posta/mpi.hpp>

#include "job.hpp"

namespace {

[[gnu::constructor]] void offer_mpi() {
  cli::start_mpi = []() -> std::shared_ptr<void> { return std::make_shared<posta::Mpi>(); };
}

}  // namespace
