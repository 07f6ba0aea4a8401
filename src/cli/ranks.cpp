#include "cli/ranks.hpp"

#include <cstdlib>

#include "core/text.hpp"
#include "io/numbers.hpp"

namespace dekko::cli {
namespace {

/// By Open MPI, the MPICH family and Slurm's srun.
int launched_processes() {
  const auto number = [](const char* variable) {
    const char* const text = std::getenv(variable);
    return io::parse_integer(text != nullptr ? text : "");
  };
  if (number("DEKKO_ALONE").value_or(0) != 0) return 1;
  for (const char* variable :
       {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const auto processes = number(variable)) return static_cast<int>(*processes);
  }
  return 1;
}

}  // namespace

void Ranks::join() {
  const int processes = launched_processes();
  if (processes <= 1) return;
  const Mpi* const mpi = load_mpi();
  if (mpi == nullptr) {
    core::refuse("started as ", processes, " ranks, but built without MPI; build with ",
                 "-DDEKKO_MPI=ON, or set DEKKO_ALONE=1 if each has a job of its own");
  }
  network_ = mpi->connect(processes);
  size_ = processes;
}

std::optional<Ranks::Message> Ranks::take(int tag) {
  // Two threads may look for the same message.
  const std::lock_guard lock(taking_);
  const std::optional<Network::Envelope> envelope = network_->probe(tag);
  if (!envelope) return std::nullopt;
  Message message{envelope->from, static_cast<Tag>(envelope->tag), Bytes(envelope->size)};
  network_->receive(envelope->from, envelope->tag, message.bytes);
  return message;
}

bool Ranks::others_ended() {
  for (Outcome outcome; poll(Tag::ended, outcome);) {
    ++ended_;
    if (outcome.status == Outcome::bad_input) throw InputError(outcome.message);
    if (outcome.status != 0) throw std::runtime_error(outcome.message);
  }
  return ended_ == size_ - 1;
}

void Ranks::stop() {
  if (stopped_.exchange(true)) return;
  for (int other = 1; other < size_; ++other) send(other, Tag::stop);
}

Outcome Ranks::conclude(Outcome own) {
  if (!network_) return own;
  const bool first = is_first();
  if (first) {
    stop();
  } else {
    send(0, Tag::ended, own);
    own = {};
  }
  // MPI wants every message received, and a sender's messages come in order.
  for (Backoff backoff;;) {
    const std::optional<Message> message = take(Network::any_tag);
    if (!message) {
      if (first ? ended_ == size_ - 1 : stopped_.load()) break;
      backoff.sleep();
    } else if (message->tag == Tag::stop) {
      stopped_ = true;
    } else if (message->tag == Tag::ended) {
      ++ended_;
      if (own.status == 0) unpack(message->bytes, own);
    }
  }
  network_.reset();
  return own;
}

}  // namespace dekko::cli
