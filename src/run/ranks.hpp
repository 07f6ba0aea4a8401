/// The processes that share a job, what they tell each other, and how they end together.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "run/network.hpp"
#include "run/record.hpp"

namespace dekko::run {

/// Every message goes to the first rank or comes from it.
enum class Tag {
  start,    ///< From it: the job that it has opened, and how to cut it into batches.
  ask,      ///< To it: for a batch.
  ticket,   ///< From it: that batch's number.
  ready,    ///< To it: the items of a finished batch, and the size of its results.
  go,       ///< From it: their turn has come.
  results,  ///< To it.
  ended,    ///< To it: a rank's Outcome, and its last word.
  stop      ///< From it: its last word.
};

struct Outcome {
  static constexpr int bad_input = 2;

  int status = 0;
  std::string message;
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
  struct Message {
    int from;
    Tag tag;
    Arrays content;
  };

  void join(std::unique_ptr<Network> network) {
    size_ = network->size();
    network_ = std::move(network);
  }

  int rank() const { return network_ ? network_->rank() : 0; }
  int size() const { return size_; }
  bool is_first() const { return rank() == 0; }
  /// Only if there are several ranks.
  Network& network() { return *network_; }

  void send(int to, Tag tag, const Arrays& content = {}) {
    network_->send(to, static_cast<int>(tag), pack(content));
  }
  /// Such a message, if one has come.
  std::optional<Message> poll(Tag tag) { return take(static_cast<int>(tag)); }
  /// Throws Stopped if the job ends first.
  Arrays wait(Tag tag);

  /// For the first rank: whether all others are done. Throws the error of one that has failed.
  bool others_ended();
  /// For the first rank: ends every rank's waiting.
  void stop();

  /// Each rank's last call. The first rank gets back its own failure, or else another's; the others
  /// get success, so that no launcher kills the first before it has cleaned up and spoken.
  Outcome conclude(Outcome own);

 private:
  std::optional<Message> take(int tag);

  std::unique_ptr<Network> network_;
  int size_ = 1;
  int ended_ = 0;
  std::atomic<bool> stopped_ = false;
  std::mutex taking_;
};

}  // namespace dekko::run
