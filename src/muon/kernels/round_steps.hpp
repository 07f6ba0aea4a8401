/// Stage 5: the kernels that take buckets through their rounds.
///
/// The steps of a round differ in how many threads they keep busy, and together they overflow a
/// GPU's instruction cache. So while many small buckets are left, the steps have launches of their
/// own. FinishRounds takes the others, and on a CPU all.
#pragma once

#include "muon/kernels/review.hpp"
#include "muon/kernels/rounds.hpp"

namespace dekko::muon {

/// A kernel whose small buckets may join a queue when they leave it.
struct QueueingStep {
  Batch batch;

  /// Most reviews only mark segments, which is done while the bucket is in the cache.
  DEKKO_INLINE Sequel finish(int index, const Subwarp& subwarp, const Rounds& rounds,
                             const RoundState& state) const {
    const bool waits = subwarp.lead([&] { return rounds.finish(state); }) == review_next &&
                       Review(batch, index, subwarp).needs_fits();
    return waits && subwarp.leads() ? review_next : finished;
  }

  /// Wave code, so that few atomic operations meet at a counter.
  DEKKO_INLINE void conclude(int index, Sequel sequel) const {
    DEKKO_ROLLED
    for (int next = 0; next < sequels; ++next) {
      const kernel::Compaction joining(kernel::workers_where(sequel == next));
      if (joining.count() == 0) continue;
      const Span<int> places =
          batch.queue(static_cast<Sequel>(next)) + kernel::once([&] {
            return Kokkos::atomic_fetch_add(&batch.status->queued[next], joining.count());
          });
      if constexpr (kernel::for_each_workers > 1) {
        joining.store(places, kernel::splat(index));
      } else {
        *places = index;
      }
    }
  }
};

/// For the buckets that are between rounds: at first all, and then those in the queue.
struct BetweenRounds : QueueingStep {
  bool is_first;

  DEKKO_INLINE RoundState state_of(int index) const {
    return is_first || batch.bucket[index].is_large() ? RoundState{} : batch.states[index];
  }
};

struct FinishRounds : BetweenRounds {
  DEKKO_INLINE int small_bucket(int i) const { return is_first ? i : batch.queued(open_next, i); }

  DEKKO_INLINE Sequel operator()(int index, const Subwarp& subwarp) const {
    const Rounds rounds(batch, batch.cuts, index, subwarp);
    RoundState state = state_of(index);
    DEKKO_ROLLED
    while (rounds.open(state)) {
      FittedSegment& segment = rounds.segment(state);
      state.fitted =
          rounds.choice().select_and_fit(state.line, true, rounds.members(state), segment);
      const HitSet taken = rounds.hits_to_take(state);
      rounds.close(state, taken);
      rounds.rescore(taken);
    }
    return finish(index, subwarp, rounds, state);
  }
};

/// The next three take HitChoice::select_and_fit apart. Each launch reads a bucket from main memory
/// anew, so only the fit, which is one thread's work, has one to itself.
struct OpenRound : BetweenRounds {
  int n;

  DEKKO_INLINE int small_bucket(int i) const { return i < n ? batch.ordered[i] : batch.buckets; }

  DEKKO_INLINE Sequel operator()(int index, const Subwarp& subwarp) const {
    const Rounds rounds(batch, batch.cuts, index, subwarp);
    RoundState state = state_of(index);
    if (!rounds.open(state)) return subwarp.leads() ? rounds.finish(state) : finished;
    rounds.choice().select(0, state.line, true, rounds.members(state), state.choices);
    if (!subwarp.leads()) return finished;
    batch.states[index] = state;
    return fit_next;
  }
};

/// `step` is `fit_next` for the first pass, and `refit_next` for the second.
template <bool FitT0>
struct FitHits {
  Batch batch;
  Sequel step;

  DEKKO_INLINE int small_bucket(int i) const { return batch.queued(step, i); }

  DEKKO_INLINE void operator()(int index, const Subwarp& subwarp) const {
    if (!subwarp.leads()) return;
    const Cuts cuts = batch.known_cuts<FitT0>();
    const int pass = step == fit_next ? 0 : 1;
    RoundState& state = batch.states[index];
    const Rounds rounds(batch, cuts, index, subwarp);
    FittedSegment& segment = rounds.segment(state);
    const bool fitted = rounds.choice().fit(
        pass, state.choices, pass == 0 ? state.line : segment.line, rounds.members(state), segment);
    if (pass == 0) state.fitted = fitted;
  }
};

/// After the first pass, it leaves the few buckets that need a second to that.
struct CloseRound : QueueingStep {
  Sequel step;

  DEKKO_INLINE int small_bucket(int i) const { return batch.queued(step, i); }

  DEKKO_INLINE Sequel operator()(int index, const Subwarp& subwarp) const {
    RoundState state = batch.states[index];
    const Rounds rounds(batch, batch.cuts, index, subwarp);
    rounds.touch(state);
    if (step == fit_next && state.fitted &&
        rounds.choice().select(1, rounds.segment(state).line, false, rounds.members(state),
                               state.choices)) {
      if (!subwarp.leads()) return finished;
      batch.states[index].choices = state.choices;
      return refit_next;
    }
    const HitSet taken = rounds.hits_to_take(state);
    const bool goes_on = rounds.return_to_pool(taken);
    rounds.close(state, taken);
    if (!goes_on) return finish(index, subwarp, rounds, state);
    if (!subwarp.leads()) return finished;
    batch.states[index] = state;
    return open_next;
  }
};

/// Before OpenRound. Its time grows as the cube of a bucket's x hits, and a wave waits for its
/// slowest bucket, so this sorts runs of the n buckets by those. It also empties the round's
/// queues.
struct OrderBuckets {
  static constexpr int run = tuning::ordered_buckets;

  Batch batch;
  bool is_first;
  int n;

  DEKKO_INLINE void operator()(int number, const kernel::Team& team) const {
    using Keys = kernel::FixedArray<int, run>;
    Keys on_stack;
    Keys& keys = team.shared(on_stack);
    const int first = number * run, count = core::min(n - first, +run);
    const auto bucket_at = [&](int i) {
      return is_first ? first + i : batch.queue(open_next)[first + i];
    };
    team.for_each(0, count, [&](int i) {
      const Bucket& bucket = batch.bucket[bucket_at(i)];
      keys[i] = (bucket.x_begin - bucket.used_end) * run + i;
    });
    team.barrier();
    team.for_each(0, count, [&](int i) {
      int place = first;
      for (int other = 0; other < count; ++other) place += static_cast<int>(keys[other] < keys[i]);
      batch.ordered[place] = bucket_at(i);
    });
    if (number > 0 || !team.leads()) return;
    Status& status = *batch.status;
    status.queued[open_next] = status.queued[fit_next] = status.queued[refit_next] = 0;
    status.tangents = 0;
  }
};

}  // namespace dekko::muon
