#include "run/ranks.hpp"

#include "core/text.hpp"

namespace dekko::run {

namespace {

Outcome outcome_in(const Arrays& content) {
  return {static_cast<int>(numbers_in(content)[0]), core::join(content.at("message").texts(), " ")};
}

}  // namespace

Arrays Ranks::wait(Tag tag) {
  for (Backoff backoff;; backoff.sleep()) {
    if (std::optional<Message> message = poll(tag)) return std::move(message->content);
    if (poll(Tag::stop)) stopped_ = true;
    if (stopped_) throw Stopped();
  }
}

std::optional<Ranks::Message> Ranks::take(int tag) {
  // Two threads may look for the same message.
  const std::lock_guard lock(taking_);
  const std::optional<Network::Envelope> envelope = network_->probe(tag);
  if (!envelope) return std::nullopt;
  Bytes bytes(envelope->size);
  network_->receive(envelope->from, envelope->tag, bytes);
  return Message{envelope->from, static_cast<Tag>(envelope->tag), unpack(std::move(bytes))};
}

bool Ranks::others_ended() {
  while (const std::optional<Message> message = poll(Tag::ended)) {
    const Outcome outcome = outcome_in(message->content);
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
    send(0, Tag::ended, {numbers({own.status}), Array::of_texts("message", {own.message})});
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
      if (own.status == 0) own = outcome_in(message->content);
    }
  }
  network_.reset();
  return own;
}

}  // namespace dekko::run
