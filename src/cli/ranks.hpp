/// The processes that share a job, what they tell each other, and how they end together.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "cli/network.hpp"
#include "cli/packing.hpp"

namespace dekko::cli {

/// Every message goes to the first rank or comes from it.
enum class Tag {
  start,    ///< From it: the job that it has opened, and how to cut it into batches.
  ask,      ///< To it: for a batch.
  ticket,   ///< From it: that batch's number.
  offer,    ///< To it: the items of a finished batch, and the size of its results.
  go,       ///< From it: their turn has come.
  results,  ///< To it.
  ended,    ///< To it: a rank's Outcome, and its last word.
  stop      ///< From it: its last word.
};

struct Outcome {
  static constexpr int bad_input = 2;

  int status = 0;
  std::string message;

  void list_results(Archive& archive) { archive(status, message); }
};

/// Unwinds a rank's work after the first rank has ended the job, for a cause that it will report.
struct Stopped {};

/// Sleeps between looks for a message: briefly at first, and then up to half a millisecond.
class Backoff {
 public:
  void sleep() {
    std::this_thread::sleep_for(pause_);
    pause_ = std::min(2 * pause_, std::chrono::microseconds(500));
  }

 private:
  std::chrono::microseconds pause_{20};
};

class Ranks {
 public:
  /// Starts MPI only if a launcher may have started several processes. This one may run on `cpus`.
  void join(const std::vector<int>& cpus);

  int rank() const { return network_ ? network_->rank() : 0; }
  int size() const { return size_; }
  bool is_first() const { return rank() == 0; }
  /// Only if there are several ranks.
  Network& network() { return *network_; }

  template <class... Members>
  void send(int to, Tag tag, Members&... members) {
    network_->send(to, static_cast<int>(tag), pack(members...));
  }

  /// If such a message has come, loads it and returns its sender.
  template <class... Members>
  std::optional<int> poll(Tag tag, Members&... members) {
    const std::optional<Message> message = take(static_cast<int>(tag));
    if (!message) return std::nullopt;
    unpack(message->bytes, members...);
    return message->from;
  }

  /// Throws Stopped if the job ends first.
  template <class... Members>
  void wait(Tag tag, Members&... members) {
    for (Backoff backoff; !poll(tag, members...); backoff.sleep()) {
      if (poll(Tag::stop)) stopped_ = true;
      if (stopped_) throw Stopped();
    }
  }

  /// For the first rank: whether all others are done. Throws the error of one that has failed.
  bool others_ended();
  /// For the first rank: ends every rank's waiting.
  void stop();

  /// Each rank's last call. The first rank gets back its own failure, or else another's; the others
  /// get success, so that no launcher kills the first before it has cleaned up and spoken.
  Outcome conclude(Outcome own);

 private:
  struct Message {
    int from;
    Tag tag;
    Bytes bytes;
  };

  std::optional<Message> take(int tag);

  std::unique_ptr<Network> network_;
  int size_ = 1;
  int ended_ = 0;
  std::atomic<bool> stopped_ = false;
  std::mutex taking_;
};

}  // namespace dekko::cli
