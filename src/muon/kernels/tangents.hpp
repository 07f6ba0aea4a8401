/// Stage 3: keeps the tangents that may touch hits in enough layers. Each lane takes a pair of
/// anchors, and tests its four tangents in float32 with a safe margin. Rounds only ever take hits
/// away, so a tangent that fails here fails in all of them, and this stage runs once.
#pragma once

#include "kernel/lanes.hpp"
#include "muon/kernels/subwarps.hpp"

namespace dekko::muon {

/// The search of one wave, for some of a bucket's first anchors.
class TangentSearch {
  using Ints = kernel::Ints;
  using Floats = kernel::Floats;
  using Doubles = kernel::Doubles;
  using Mask = kernel::Mask;
  static constexpr int width = kernel::wave_width;
  static constexpr int sides = 4;
  static constexpr int kept_room = sides * width + 64;

 public:
  static constexpr int scratch_words = 2 * width + 2 * kept_room;

  DEKKO_INLINE TangentSearch(const Batch& batch, int index, Span<int> scratch)
      : batch_(batch),
        index_(index),
        view_(batch.view(index)),
        pairs_(kernel::subspan(scratch, 0, 2 * width)),
        kept_anchors_(kernel::subspan(scratch, 2 * width, kept_room)),
        kept_variants_(kernel::subspan(scratch, 2 * width + kept_room, kept_room)) {}

  DEKKO_INLINE void run(int part, int parts) {
    const Bucket& bucket = view_.bucket;
    if (bucket.ranks < bucket.need) return;
    const kernel::Subwarp wave(kernel::for_each_workers);
    kernel::await(touch_some<1>(wave, view_.ranks, bucket.precision_end) |
                  touch_some<1>(wave, view_.plane, bucket.precision_end) |
                  touch_some<1>(wave, view_.layers, bucket.layers) |
                  touch_some<1>(wave, view_.rough, bucket.eta_end));
    const int end = bucket.precision_end * (part + 1) / parts;
    DEKKO_ROLLED
    for (int hypothesis = 0; hypothesis < batch_.cuts.hypotheses; ++hypothesis) {
      Cursor cursor{bucket.precision_end * part / parts, 0, 0};
      DEKKO_ROLLED
      while (collect_pairs(hypothesis, end, cursor)) {
        test_pairs(hypothesis, core::min(cursor.waiting, +width));
        cursor.waiting = core::max(cursor.waiting - width, 0);
        const Mask left = kernel::lane_index() < cursor.waiting;
        kernel::store_front(pairs_, kernel::load(pairs_ + width, left), left);
        kernel::sync_wave();
        if (kept_ > kept_room - sides * width) flush();
      }
      if (kept_ > 0) flush();
    }
  }

 private:
  struct Cursor {
    int first, second;
    int waiting;
  };

  /// A hit's distance from the line is y cos - z sin + offset.
  struct RoughLine {
    Floats cos, sin, offset;
    Ints spare;  ///< How many more layers it may miss; negative once it is out.
  };

  /// Goes on until a wave of pairs waits. False if none is left.
  DEKKO_INLINE bool collect_pairs(int hypothesis, int end, Cursor& at) const {
    using namespace kernel;
    const Bucket& bucket = view_.bucket;
    DEKKO_ROLLED
    while (at.waiting < width && at.first < end) {
      const int rank = view_.ranks[at.first], least = rank + bucket.need - 1;
      const bool has_partners = rank >= 0 && least < bucket.ranks;
      if (has_partners) {
        const Ints second = at.second + lane_index();
        Mask paired = load(view_.ranks + at.second, second < bucket.precision_end) >= least;
        if (bucket.is_large() && any(paired)) {
          paired &= !too_steep(hypothesis, at.first, select(paired, second, splat(0)));
        }
        const Compaction packed(paired);
        packed.store(pairs_ + at.waiting, (at.first << 16) + second);
        at.waiting += packed.count();
        at.second += width;
      }
      if (!has_partners || at.second >= bucket.precision_end) at = {at.first + 1, 0, at.waiting};
    }
    sync_wave();
    return at.waiting > 0;
  }

  DEKKO_INLINE Mask too_steep(int hypothesis, int first, Ints second) const {
    using namespace kernel;
    const Span<const Quad<float>> rough = view_.rough + hypothesis * view_.bucket.size;
    const Quad<float> one = rough[first];
    const Quad<Floats> other = gather(rough, second);
    const auto slope = static_cast<float>(batch_.cuts.max_slope * 1.001);
    return abs(other.a - one.a) > slope * abs(other.b - one.b) +
                                      (1 + slope) * (abs(other.c) + other.d + (abs(one.c) + one.d));
  }

  DEKKO_INLINE void test_pairs(int hypothesis, int count) {
    using namespace kernel;
    const Bucket& bucket = view_.bucket;
    const Mask live = lane_index() < count;
    // Idle lanes repeat a pair, as a GPU is slow to divide by their zeros.
    const Ints pair = select(live, load(pairs_, live), splat(pairs_[0]));
    RoughLine lines[sides];  // NOLINT(modernize-avoid-c-arrays)
    draw_tangents(hypothesis, pair, live, lines);

    const Span<const Quad<float>> rough = view_.rough + hypothesis * bucket.size;
    DEKKO_ROLLED
    for (int i = 0; i < bucket.layers; ++i) {
      const Layer& layer = view_.layers[i];
      if (layer.precision_hits == 0) continue;
      SlotRange range{layer.begin, layer.end};
      if (bucket.is_large()) {
        if (!any((lines[0].spare & lines[1].spare & lines[2].spare & lines[3].spare) >= 0)) return;
        range = window(layer, lines);
      }
      Mask missed[sides] = {live, live, live, live};  // NOLINT(modernize-avoid-c-arrays)
      DEKKO_ROLLED
      for (int slot = range.begin; slot < range.end; ++slot) {
        const Quad<float> hit = rough[slot];
        for (int k = 0; k < sides; ++k) {
          const Floats distance = approx_fma(
              splat(hit.a), lines[k].cos, approx_fma(splat(hit.b), -lines[k].sin, lines[k].offset));
          missed[k] &= abs(abs(distance) - hit.c) > hit.d;  // An overflow does not miss.
        }
      }
      for (int k = 0; k < sides; ++k) lines[k].spare -= one_if(missed[k]);
    }
    for (int k = 0; k < sides; ++k) {
      const Compaction packed(lines[k].spare >= 0);
      packed.store(kept_anchors_ + kept_, pair);
      packed.store(kept_variants_ + kept_, splat(hypothesis << 2 | k));
      kept_ += packed.count();
    }
  }

  /// In float64, as a short lever would magnify the rounding of the anchors.
  DEKKO_INLINE void draw_tangents(int hypothesis, Ints pair, Mask live, RoughLine* lines) const {
    using namespace kernel;
    const Bucket& bucket = view_.bucket;
    const Ints first = pair >> 16, second = pair & 0xFFFF;
    const DoublePair one = view_.positions_of(first), other = view_.positions_of(second);
    const Doubles y = one.first, z = one.second, dy = other.first - y, dz = other.second - z;
    const Doubles r1 = view_.radii_of(hypothesis, first), r2 = view_.radii_of(hypothesis, second);
    const Doubles square = dy * dy + dz * dz, inverse = 1. / square;
    const Doubles uy = dy * inverse, uz = dz * inverse;
    const auto slope = static_cast<float>(batch_.cuts.max_slope * 1.001);
    // Tangents k and 3 - k mirror each other, and share their length.
    for (int k = 0; k < 2; ++k) {
      const Doubles step = (k == 0 ? r2 : 0. - r2) - r1;
      const Doubles length = sqrt(square - step * step);
      const auto draw = [&](int variant, Doubles cos, Doubles sin, Doubles radius) {
        RoughLine& line = lines[variant];
        line.cos = to_float(cos);
        line.sin = to_float(sin);
        line.offset = to_float(radius - (y * cos - z * sin));
        Mask valid = live & (abs(line.sin) <= slope * (line.cos + 1e-9F) + 1e-9F);
        if ((variant & 2) != 0) valid &= first < bucket.straws_end;
        if ((variant & 1) != 0) valid &= second < bucket.straws_end;
        line.spare = select(valid, splat(bucket.ranks - bucket.need), splat(-1));
      };
      draw(k, length * uz + step * uy, length * uy - step * uz, r1);
      draw(3 - k, length * uz - step * uy, length * uy + step * uz, 0. - r1);
    }
  }

  /// Covers what any line that is still in can reach. Neighbouring lanes have neighbouring
  /// anchors, so the window's size does not grow with the bucket.
  DEKKO_INLINE SlotRange window(const Layer& layer, const RoughLine* lines) const {
    using namespace kernel;
    const Floats far = splat(float_infinity);
    Floats low = far, high = -far;
    for (int k = 0; k < sides; ++k) {
      const RoughLine& line = lines[k];
      const Floats centre = line.sin * layer.z - line.offset;
      const Floats half = layer.reach + layer.spread + 1e-5F * abs(centre);
      const Floats stretch = approx_quotient(splat(1.F), line.cos);
      const Mask bounded = (line.cos > 1e-4F) & (half < far), in = line.spare >= 0;
      low = min(low, select(in, select(bounded, (centre - half) * stretch, -far), far));
      high = max(high, select(in, select(bounded, (centre + half) * stretch, far), -far));
    }
    return view_.window(layer, reduce_min(low), reduce_max(high));
  }

  DEKKO_INLINE void flush() {
    kernel::sync_wave();
    const int blocks = core::ceil_div(kept_, +kernel::block_width);
    const auto first = static_cast<std::int64_t>(
        kernel::once([&] { return kernel::add_pair(&batch_.status->tangents, blocks); }));
    if (first + blocks <= batch_.tangent_capacity) {
      const int place = kernel::once(
          [&] { return Kokkos::atomic_fetch_add(&batch_.first_candidate[index_], blocks); });
      kernel::for_each(blocks, [&](int i) {
        const Ints kept =
            core::min(i * kernel::block_width + kernel::lane_in_block(), kernel::splat(kept_ - 1));
        batch_.tangents[first + i] = {
            {kernel::gather(kept_anchors_, kept), kernel::gather(kept_variants_, kept)},
            index_,
            place + i};
      });
    }
    kept_ = 0;
  }

  const Batch& batch_;
  int index_;
  BucketView view_;
  Span<int> pairs_;
  Span<int> kept_anchors_;
  Span<int> kept_variants_;
  int kept_ = 0;
};

/// The first waves share out the large buckets, so that those do not finish last.
struct FindTangents {
  static constexpr int max_parts = tuning::waves_per_large_bucket;

  Batch batch;

  int waves() const { return batch.large_buckets * max_parts + batch.buckets; }

  DEKKO_FLAT_KERNEL void operator()(int wave) const {
    kernel::LocalWords<TangentSearch::scratch_words> scratch;
    const int shared = batch.large_buckets * max_parts;
    const int index = wave < shared ? batch.large[wave / max_parts] : wave - shared;
    const int size = batch.bucket[index].size;
    if (wave >= shared && size > small_bucket_size) return;
    const int part = wave < shared ? wave % max_parts : 0;
    const int parts = wave < shared ? core::min(size * size / 1024, +max_parts) : 1;
    if (part >= parts) return;
    TangentSearch(batch, index, scratch.span()).run(part, parts);
  }
};

}  // namespace dekko::muon
