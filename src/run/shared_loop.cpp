#include "run/shared_loop.hpp"

#include <future>
#include <map>

#include "run/stopwatch.hpp"

namespace dekko::run {
namespace {

struct Finished {
  int rank;
  ItemRange items;
  std::int64_t bytes;
};

void take_part(Ranks& ranks, const Job& job, Batches& batches) {
  std::int64_t passed = 0;
  const auto next = [&] {
    // The first tickets are the ranks' own numbers, so that none takes two while another starts.
    std::int64_t ticket = ranks.rank();
    if (passed > 0) {
      ranks.send(0, Tag::ask);
      ticket = numbers_in(ranks.wait(Tag::ticket))[0];
    }
    std::optional<ItemRange> items;
    for (; passed <= ticket; ++passed) items = batches.next();
    return items;
  };
  const auto hand_in = [&](ItemRange items, Arrays batch) {
    const Bytes results = pack(std::exchange(batch, {}));
    ranks.send(0, Tag::ready, {numbers({items.first, items.count, std::ssize(results)})});
    ranks.wait(Tag::go);
    ranks.network().send(0, static_cast<int>(Tag::results), results);
  };
  run_batches(job, next, hand_in);
}

class Collector {
 public:
  enum class OwnPart { running, done, failed };

  Collector(Ranks& ranks, std::int64_t first_item, const StoreBatch& store)
      : ranks_(ranks), store_(store), next_item_(first_item), tickets_(ranks.size()) {}

  /// Returns the seconds that it spent on results.
  double run(const std::atomic<OwnPart>& own_part) {
    double seconds = 0;
    for (Backoff backoff; own_part != OwnPart::failed;) {
      if (ranks_.others_ended() && own_part == OwnPart::done) break;
      listen();
      if (!finished_.contains(next_item_)) {
        backoff.sleep();
        continue;
      }
      const Stopwatch stopwatch;
      collect();
      seconds += stopwatch.seconds();
      backoff = {};
    }
    return seconds;
  }

 private:
  void listen() {
    while (const auto message = ranks_.poll(Tag::ask)) {
      ranks_.send(message->from, Tag::ticket, {numbers({tickets_++})});
    }
    while (const auto message = ranks_.poll(Tag::ready)) {
      const std::span<const std::int64_t> told = numbers_in(message->content);
      finished_[told[0]] = {message->from, {told[0], told[1]}, told[2]};
    }
  }

  void collect() {
    const Finished batch = finished_.extract(next_item_).mapped();
    Bytes results(batch.bytes);
    ranks_.send(batch.rank, Tag::go);
    ranks_.network().receive(batch.rank, static_cast<int>(Tag::results), results);
    store_(batch.items, unpack(std::move(results)));
    next_item_ = batch.items.end();
  }

  Ranks& ranks_;
  const StoreBatch& store_;
  std::int64_t next_item_;
  std::int64_t tickets_;
  std::map<std::int64_t, Finished> finished_;  ///< By first item; one a rank at most.
};

}  // namespace

void share_batches(Ranks& ranks, const Job& job, Batches batches, const StoreBatch& store) {
  if (!ranks.is_first()) return take_part(ranks, job, batches);

  using OwnPart = Collector::OwnPart;
  std::atomic<OwnPart> own_part = OwnPart::running;
  Collector collector(ranks, batches.planned(), store);
  std::future<double> collecting = std::async(std::launch::async, [&] {
    try {
      return collector.run(own_part);
    } catch (...) {
      ranks.stop();
      throw;
    }
  });
  try {
    take_part(ranks, job, batches);
  } catch (...) {
    // If the collector stopped this rank's part, its error is the cause.
    own_part = OwnPart::failed;
    collecting.get();
    throw;
  }
  own_part = OwnPart::done;
  job.times.write = collecting.get();
}

}  // namespace dekko::run
