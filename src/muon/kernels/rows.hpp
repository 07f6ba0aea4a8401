/// Stage 7: puts segments and their hits in order, into the output tables.
#pragma once

#include "kernel/table_access.hpp"
#include "muon/kernels/subwarps.hpp"

namespace dekko::muon {

struct CountRows {
  Batch batch;

  KOKKOS_FUNCTION void operator()(int /*only*/) const {
    batch.status->segments = batch.first_segment[batch.buckets];
    batch.status->segment_hits = batch.first_hit[batch.buckets];
  }
};

struct WriteOffsets {
  Span<const int> first_segment;
  Span<const std::int64_t> bucket_offsets;
  Span<std::int64_t> segment_offsets;
  Span<std::int64_t> hit_offsets;

  KOKKOS_FUNCTION void operator()(int event) const {
    segment_offsets[event] = event == 0 ? 0 : first_segment[bucket_offsets[event]];
    if (event == 0) hit_offsets[0] = 0;
  }
};

struct WriteRows : EveryBucket {
  Batch batch;
  Segments<kernel::Spans> out;
  Kokkos::Array<Span<double>, 15> covariance;
  SegmentHits<kernel::Spans> out_hits;
  Span<std::int64_t> hit_offsets;

  DEKKO_INLINE void operator()(int index, const Subwarp& subwarp) const {
    const int count = batch.first_segment[index + 1] - batch.first_segment[index];
    const Span<const FittedSegment> segments = batch.segments_of(index);
    const BucketView view = batch.view(index);
    kernel::await(touch_some<2>(subwarp, segments, count) |
                  touch_some<1>(subwarp, batch.members + batch.first_member[index],
                                batch.first_hit[index + 1] - batch.first_hit[index]));
    DEKKO_ROLLED
    for (int i = 0; i < count; ++i) {
      const FittedSegment& segment = segments[i];
      int row = batch.first_segment[index], first_hit = batch.first_hit[index];
      DEKKO_ROLLED
      for (int other = 0; other < count; ++other) {
        if (segments[other].first_row >= segment.first_row) continue;
        ++row;
        first_hit += segments[other].members;
      }
      if (subwarp.leads()) {
        write_segment(segment, view.bucket.index, row);
        hit_offsets[row + 1] = first_hit + segment.members;
      }
      write_hits(subwarp, view, segment,
                 batch.members + batch.first_member[index] + segment.first_member, first_hit);
    }
  }

  DEKKO_INLINE void write_line(const Line& line, int row) const {
    out.y0[row] = line.y0;
    out.tan_beta[row] = line.b;
    out.x0[row] = line.x0;
    out.tan_alpha[row] = line.a;
    out.t0[row] = line.t0;
    out.theta[row] = core::atan2(core::sqrt(line.a * line.a + line.b * line.b), 1);
    out.phi[row] = core::atan2(line.b, line.a);
  }

  DEKKO_INLINE void write_segment(const FittedSegment& segment, int bucket, int row) const {
    out.bucket[row] = bucket;
    write_line(segment.line, row);
    out.chi2[row] = segment.chi2;
    for (int i = 0; i < 15; ++i) covariance[i][row] = segment.covariance[i];
    out.ndf[row] = segment.ndf;
    out.n_layers[row] = segment.layers;
    out.fitted[row] = segment.fitted;
    out.ambiguous[row] = segment.ambiguous;
    out.mirror_chi2[row] = segment.mirror_chi2;
  }

  DEKKO_INLINE void write_hits(const Subwarp& subwarp, const BucketView& view,
                               const FittedSegment& segment, Span<const Member> members,
                               int first_hit) const {
    const Track track(segment.line);
    const int count = segment.members;
    subwarp.for_each(0, count, [&](int i) {
      const Member member = members[i];
      kernel::await(view.touch_hit(member.slot(), member.row()));
      int row = first_hit;
      for (int other = 0; other < count; ++other) {
        row += static_cast<int>(members[other].bits < member.bits);
      }
      double residual = 0, chi2 = 0;
      bool first = true;
      const auto add = [&](const Row& measured) {
        if (first) residual = measured.residual;
        first = false;
        chi2 += measured.chi2();
      };
      const int side = view.rows_of(member.slot(), track, member.side(), add, add);
      out_hits.space_point[row] = view.bucket.start + member.row();
      out_hits.side[row] = static_cast<std::int8_t>(side);
      out_hits.residual[row] = residual;
      out_hits.chi2[row] = chi2;
    });
  }
};

}  // namespace dekko::muon
