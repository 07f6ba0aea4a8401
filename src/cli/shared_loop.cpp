#include "cli/shared_loop.hpp"

#include <future>
#include <map>

namespace dekko::cli {
namespace {

struct Offer {
  ItemRange items;
  std::size_t bytes;
};

LoopTimes take_part(Ranks& ranks, Job& job, BatchPlan& plan, const std::string& input_name) {
  std::int64_t passed = 0;
  const auto next = [&] {
    // The first tickets are the ranks' own numbers, so that none takes two while another starts.
    std::int64_t ticket = ranks.rank();
    if (passed > 0) {
      ranks.send(0, Tag::ask);
      ranks.wait(Tag::ticket, ticket);
    }
    std::optional<ItemRange> items;
    for (; passed <= ticket; ++passed) items = plan.next();
    return items;
  };
  const auto hand_in = [&](ItemRange items, std::unique_ptr<Batch> batch) {
    const Bytes results = pack(*batch);
    batch.reset();
    Offer offer{items, results.size()};
    ranks.send(0, Tag::offer, offer);
    ranks.wait(Tag::go);
    ranks.network().send(0, static_cast<int>(Tag::results), results);
  };
  return run_batches(job, next, input_name, hand_in);
}

class Collector {
 public:
  enum class OwnPart { running, done, failed };

  Collector(Ranks& ranks, Job& job, std::int64_t first_item, const StoreBatch& store)
      : ranks_(ranks), job_(job), store_(store), next_item_(first_item), tickets_(ranks.size()) {}

  /// Returns the seconds that it spent on results.
  double run(const std::atomic<OwnPart>& own_part) {
    double seconds = 0;
    for (Backoff backoff; own_part != OwnPart::failed;) {
      if (ranks_.others_ended() && own_part == OwnPart::done) break;
      listen();
      if (!offers_.contains(next_item_)) {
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
    for (; const std::optional<int> from = ranks_.poll(Tag::ask); ++tickets_) {
      ranks_.send(*from, Tag::ticket, tickets_);
    }
    for (Offer offer{}; const std::optional<int> from = ranks_.poll(Tag::offer, offer);) {
      offers_[offer.items.first] = {*from, offer};
    }
  }

  void collect() {
    const auto [from, offer] = offers_.extract(next_item_).mapped();
    results_.resize(offer.bytes);
    ranks_.send(from, Tag::go);
    ranks_.network().receive(from, static_cast<int>(Tag::results), results_);
    std::unique_ptr<Batch> batch = job_.batch(offer.items);
    unpack(results_, *batch);
    store_(offer.items, std::move(batch));
    next_item_ += offer.items.count;
  }

  Ranks& ranks_;
  Job& job_;
  const StoreBatch& store_;
  std::int64_t next_item_;
  std::int64_t tickets_;
  std::map<std::int64_t, std::pair<int, Offer>> offers_;  ///< By first item; one a rank at most.
  Bytes results_;
};

}  // namespace

LoopTimes share_batches(Ranks& ranks, Job& job, BatchPlan plan, const std::string& input_name,
                        const StoreBatch& store) {
  if (!ranks.is_first()) return take_part(ranks, job, plan, input_name);

  using OwnPart = Collector::OwnPart;
  std::atomic<OwnPart> own_part = OwnPart::running;
  Collector collector(ranks, job, plan.planned(), store);
  std::future<double> collecting = std::async(std::launch::async, [&] {
    try {
      return collector.run(own_part);
    } catch (...) {
      ranks.stop();
      throw;
    }
  });
  LoopTimes times;
  try {
    times = take_part(ranks, job, plan, input_name);
  } catch (...) {
    // If the collector stopped this rank's part, its error is the cause.
    own_part = OwnPart::failed;
    collecting.get();
    throw;
  }
  own_part = OwnPart::done;
  times.write = collecting.get();
  return times;
}

}  // namespace dekko::cli
