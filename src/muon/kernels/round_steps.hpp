/// Stage 5: the kernels that take buckets through their rounds.
///
/// The steps of a round differ in how many threads they keep busy, and together they overflow a
/// GPU's instruction cache. So while many small buckets are left, each step has a launch of its
/// own. FinishRounds takes the others, and on a CPU all.
#pragma once

#include "muon/kernels/rounds.hpp"

namespace dekko::muon {

/// Small buckets that are between rounds. Without a list, it is all of them before their first.
struct Unfinished {
  Span<const int> list;
  int count;

  DEKKO_INLINE int bucket(const Batch& batch, int i) const {
    return i >= count ? batch.buckets : list != nullptr ? list[i] : i;
  }
  DEKKO_INLINE RoundState state_of(const Batch& batch, int index) const {
    return list == nullptr || batch.bucket[index].is_large() ? RoundState{} : batch.states[index];
  }
};

/// The lists that a bucket may join when it leaves a kernel.
struct BucketLists {
  Batch batch;
  Unfinished unfinished;
  Span<int> opened;

  DEKKO_INLINE int small_bucket(int i) const { return unfinished.bucket(batch, i); }

  /// Wave code, so that few atomic operations meet at a counter.
  DEKKO_INLINE void conclude(int index, Sequel sequel) const {
    const auto append = [&](Sequel wanted, Span<int> list, int* length) {
      const kernel::Compaction joining(kernel::workers_where(sequel == wanted));
      if (joining.count() == 0) return;
      const int first =
          kernel::once([&] { return Kokkos::atomic_fetch_add(length, joining.count()); });
      if constexpr (kernel::for_each_workers > 1) {
        joining.store(list + first, kernel::splat(index));
      } else {
        list[first] = index;
      }
    };
    append(Sequel::fit, opened, &batch.status->opened);
    append(Sequel::review, batch.reviews, &batch.status->reviews);
  }
};

struct FinishRounds : BucketLists {
  DEKKO_INLINE Sequel operator()(int index, const Subwarp& subwarp) const {
    const Rounds rounds(batch, batch.cuts, index, subwarp);
    RoundState state = unfinished.state_of(batch, index);
    DEKKO_ROLLED
    while (rounds.open(state)) {
      FittedSegment& segment = rounds.segment(state);
      state.fitted =
          rounds.choice().select_and_fit(state.line, true, rounds.members(state), segment);
      rounds.close(state);
      rounds.rescore(state.taken);
    }
    return subwarp.leads() ? rounds.finish(state) : Sequel::none;
  }
};

struct OpenRound : BucketLists {
  DEKKO_INLINE Sequel operator()(int index, const Subwarp& subwarp) const {
    const Rounds rounds(batch, batch.cuts, index, subwarp);
    RoundState state = unfinished.state_of(batch, index);
    const bool is_open = rounds.open(state);
    if (!subwarp.leads()) return Sequel::none;
    batch.states[index] = state;
    return is_open ? Sequel::fit : rounds.finish(state);
  }
};

/// A step for the buckets that OpenRound has listed.
struct RoundStep {
  Batch batch;
  Span<const int> opened;

  DEKKO_INLINE int small_bucket(int i) const {
    return i < batch.status->opened ? opened[i] : batch.buckets;
  }
};

/// These two are the passes of HitChoice::select_and_fit.
struct WeighHits : RoundStep {
  int pass;

  DEKKO_INLINE void operator()(int index, const Subwarp& subwarp) const {
    const RoundState& state = batch.states[index];
    if (pass > 0 && !state.fitted) return;
    const Rounds rounds(batch, batch.cuts, index, subwarp);
    rounds.choice().weigh(Track(pass == 0 ? state.line : rounds.segment(state).line), pass == 0);
  }
};

template <bool FitT0>
struct FitHits : RoundStep {
  int pass;

  DEKKO_INLINE void operator()(int index, const Subwarp& alone) const {
    const Cuts cuts = batch.known_cuts<FitT0>();
    RoundState& state = batch.states[index];
    if (pass > 0 && !state.fitted) return;
    const Rounds rounds(batch, cuts, index, alone);
    FittedSegment& segment = rounds.segment(state);
    const bool fitted =
        rounds.choice().fit(pass, state.first_choices, pass == 0 ? state.line : segment.line,
                            rounds.members(state), segment);
    if (pass == 0) state.fitted = fitted;
  }
};

struct CloseRound : RoundStep {
  DEKKO_INLINE void operator()(int index, const Subwarp& subwarp) const {
    RoundState state = batch.states[index];
    Rounds(batch, batch.cuts, index, subwarp).close(state);
    if (subwarp.leads()) batch.states[index] = state;
  }
};

/// A wave goes through a run of the pool of tangents, and packs those that may have lost a hit.
template <bool FitT0>
struct RescoreTangents {
  Batch batch;

  DEKKO_INLINE void operator()(int first, int n) const {
    using namespace kernel;
    const Cuts cuts = batch.known_cuts<FitT0>();
    LocalWords<WaveList::words(tuning::rescored_per_wave)> scratch;
    const WaveList listed(scratch.span());
    const Span<const TangentBlock> pool = batch.tangents + first;
    for_each(n, [&](int i) {
      const int index = pool[i].bucket;
      if (batch.bucket[index].is_large()) return;
      const YRange taken = batch.states[index].taken;
      if (taken.low <= taken.high && may_have_lost(batch.candidates_of(pool[i]), taken,
                                                   batch.slots + batch.first_slot[index])) {
        listed.add(i);
      }
    });
    for_each(listed.size(), [&](int i) {
      const TangentBlock& pooled = pool[listed[i]];
      refine(batch.view(pooled.bucket, cuts), batch.candidates_of(pooled));
    });
  }
};

}  // namespace dekko::muon
