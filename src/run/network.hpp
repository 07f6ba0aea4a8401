/// Messages between the processes of one launch.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace dekko::run {

/// A rank's part of its node.
struct NodeShare {
  int local_rank;
  int cpus;        ///< Its share of those that it may run on.
  bool contested;  ///< Other ranks may run on them too.
};

/// Any thread may call any function.
class Network {
 public:
  static constexpr int any_tag = -1;

  struct Envelope {
    int from;
    int tag;
    std::size_t size;
  };

  /// Waits for the other ranks.
  virtual ~Network() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  virtual NodeShare node_share() const = 0;

  virtual void send(int to, int tag, std::span<const char> bytes) = 0;
  /// A message of under 1 GiB that has arrived. Does not wait.
  virtual std::optional<Envelope> probe(int tag) = 0;
  /// `bytes` must be as long as the message.
  virtual void receive(int from, int tag, std::span<char> bytes) = 0;
};

/// The entry of the module that network_mpi.cpp becomes.
struct Mpi {
  /// Joins the processes that a launcher has started. This one may run on `cpus`.
  std::unique_ptr<Network> (*connect)(const std::vector<int>& cpus);
  /// The library's name and version.
  std::string (*library)();
};

}  // namespace dekko::run
