#include "cli/ranks.hpp"

#include "cli/launcher.hpp"
#include "cli/report.hpp"
#include "core/text.hpp"

namespace dekko::cli {

void Ranks::join(const std::vector<int>& cpus) {
  const std::optional<Launch> launch = find_launch();
  if (!launch) return;
  const std::string started = launch->processes
                                  ? core::concat("started as ", *launch->processes, " processes")
                                  : core::concat("started by a launcher as rank ", launch->rank);
  const char* const or_alone = ", or set DEKKO_ALONE=1 if each has a job of its own";
  // With no size, the first rank may be the only one. Any other will refuse.
  const bool may_be_alone = !launch->processes && launch->rank == 0;
  const Mpi* const mpi = load_mpi();
  if (mpi == nullptr) {
    if (may_be_alone) return;
    core::refuse(started, ", but built without MPI; build with -DDEKKO_MPI=ON", or_alone);
  }
  // Beforehand, as Open MPI ends the process with no word of --mpi.
  if (!launch->offers_pmi && launch->rank == 0) {
    print_message(core::concat("warning: srun offers no PMI; if ", mpi->library(),
                               " does not start, give srun --mpi=pmix or --mpi=pmi2", or_alone));
  }
  std::unique_ptr<Network> network = mpi->connect(cpus);
  const int size = network->size();
  if (size != launch->processes.value_or(size) || size <= launch->rank) {
    core::refuse(started, ", but ", mpi->library(), " joins ", size, "; use its own launcher",
                 or_alone);
  }
  network_ = std::move(network);
  size_ = size;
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
