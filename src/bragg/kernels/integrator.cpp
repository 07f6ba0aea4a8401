#include "dekko/bragg/integrator.hpp"

#include "bragg/kernels/combine.hpp"
#include "bragg/kernels/passes.hpp"
#include "bragg/kernels/regions.hpp"
#include "kernel/kokkos_compat.hpp"

namespace dekko::bragg {

using namespace kernel;

namespace {

Rules rules_of(const IntegrateOptions& o, const Detector& detector) {
  validate(o);
  check_format({}, {1, detector.rows, detector.columns});
  const std::size_t pixels = static_cast<std::size_t>(detector.rows) * detector.columns;
  if (!detector.mask.empty() && detector.mask.size() != pixels) {
    refuse("the mask has ", detector.mask.size(), " pixels, but the detector has ", pixels);
  }
  if (!(detector.gain >= valid_gain.low && detector.gain <= valid_gain.high)) {
    refuse("gain must be from ", valid_gain.low, " to ", valid_gain.high, ", got ", detector.gain);
  }
  return {o.r1,
          o.r2 - o.r1,
          o.r3 - o.r1,
          o.max_radius,
          o.footprint_sigmas,
          o.bandwidth,
          detector.gain,
          o.strong,
          o.min_mass,
          o.clip_sigma,
          o.shells,
          o.min_references,
          o.footprint == Footprint::measured,
          o.overlap};
}

int bad_words_of(int columns) { return columns / 32 + 3; }

/// As Pixels describes them.
std::vector<int> bad_bits_of(const Detector& detector) {
  const std::size_t words = bad_words_of(detector.columns);
  std::vector<int> bits(words * (detector.rows + 1), ~0);
  for (std::size_t row = 0; row < static_cast<std::size_t>(detector.rows); ++row) {
    for (int first = 0; first < detector.columns; first += 32) {
      const int n = min(32, detector.columns - first);
      std::uint32_t word = n < 32 ? ~0U << n : 0;
      if (!detector.mask.empty()) {
        const std::uint8_t* const mask = &detector.mask[row * detector.columns + first];
        for (int i = 0; i < n; ++i) word |= (mask[i] != 0 ? 1U : 0U) << i;
      }
      bits[row * words + first / 32 + 1] = static_cast<int>(word);
    }
  }
  return bits;
}

FrameWindow window_of(const Blocks& blocks, int first_frame, std::int64_t frames) {
  check_blocks(blocks);
  const std::int64_t end = first_frame + frames;
  const bool inside = first_frame >= blocks.first_frame && end <= blocks.start(blocks.count);
  const int first_block = inside ? blocks.holding(first_frame) : 0;
  const int end_block = inside ? blocks.holding(static_cast<int>(end)) : 0;
  if (!inside || blocks.start(first_block) != first_frame || blocks.start(end_block) != end) {
    refuse("frames ", first_frame, " up to ", end, " are not whole blocks");
  }
  return {blocks, first_frame, static_cast<int>(frames), first_block, end_block - first_block};
}

}  // namespace

void write_profiles(const ExecutionSpace& exec, const SliceBatch& batch, const FrameWindow& window,
                    Span<const int> block_ranks, const Profiles<Spans>& out) {
  const int shells = batch.rules.shells, first_block = window.first_block;
  const Span<const SpotShape> shapes = batch.shapes;
  Kokkos::parallel_for(
      "dekko::integrate::profiles", range_policy(exec, window.n_blocks * shells),
      KOKKOS_LAMBDA(int shape) {
        if (block_ranks[shape / shells] < 0) return;
        const int row = block_ranks[shape / shells] * shells + shape % shells;
        out.block[row] = first_block + shape / shells;
        out.shell[row] = shape % shells;
        out.n_references[row] = shapes[shape].references;
        out.sigma_radial[row] = core::sqrt(shapes[shape].radial);
        out.sigma_tangential[row] = core::sqrt(shapes[shape].tangential);
      });
}

struct Integrator::Stages {
  Stages(const IntegrateOptions& options, const Detector& detector, std::int64_t memory_limit)
      : options(options),
        rules(rules_of(options, detector)),
        extent{0, 0, detector.columns, detector.rows},
        min_valid(detector.min_valid),
        max_valid(detector.max_valid),
        host_bad_bits(bad_bits_of(detector)),
        workspace(memory_limit) {}

  Pixels pixels_of(const Frames& frames) const {
    const PixelType& type = frames.type;
    check_format(type, frames.shape);
    if (frames.shape.rows != extent.bottom || frames.shape.columns != extent.right) {
      refuse("frames have ", frames.shape.rows, " rows of ", frames.shape.columns,
             " pixels, but the detector has ", extent.bottom, " of ", extent.right);
    }
    if (frames.stride < frames.shape.sites()) refuse("frames: the stride is less than a frame");
    const std::int64_t low = max(min_valid, type.lowest()),
                       high = min(max_valid, type.highest() - 1);
    if (low > high) {
      refuse("no pixel is valid: min-valid is ", low, ", but max-valid is ", high);
    }
    // Narrow pixels are widened as unsigned, and 32-bit lanes compare as signed.
    const bool wide = type.bytes == 4;
    const std::int64_t bias = !wide ? type.lowest() : type.is_signed ? 0 : std::int64_t{1} << 31;
    const std::int64_t size = (frames.shape.frames - 1) * frames.stride + frames.shape.sites();
    const std::int64_t bytes = max<std::int64_t>(size, 0) * type.bytes;
    return {make_span(frames.pixels, bytes),
            frames.pixels + bytes,
            frames.stride,
            type.bytes,
            static_cast<int>(-bias),
            bias,
            static_cast<int>(low - bias),
            static_cast<int>(high - bias),
            extent,
            bad_bits.span(),
            bad_words_of(extent.right)};
  }

  int bands() const { return ceil_div(extent.bottom, +band_rows); }

  void prepare(const ExecutionSpace& exec) {
    status.reserve(exec, 1);
    if (host_bad_bits.empty()) return;
    upload(exec, bad_bits, host_bad_bits);
    host_bad_bits = {};
  }

  /// Points the batch to arrays for its slices.
  void reserve_arrays(const ExecutionSpace& exec, SliceBatch& batch, int blocks) {
    const std::int64_t n = batch.slices, n_shapes = std::int64_t{blocks} * rules.shells;
    if (n_shapes * table_cells > INT_MAX) throw MemoryLimitError("has too many blocks");
    batch.stencils = stencils.reserve(exec, n);
    const Span<int> sides = edges.reserve(exec, 4 * n);
    batch.lefts = subspan(sides, 0, n);
    batch.tops = subspan(sides, n, n);
    batch.rights = subspan(sides, 2 * n, n);
    batch.bottoms = subspan(sides, 3 * n, n);
    batch.summed = summed.reserve(exec, n);
    batch.reference_shells = reference_shells.reserve(exec, n);
    batch.shapes = shapes.reserve(exec, n_shapes);
    batch.tables = tables.reserve(exec, n_shapes * table_cells);
  }

  /// Draws new stencils, and reads back the scratch memory that they need.
  MeasureStatus restencil(const ExecutionSpace& exec, const SliceBatch& batch) const {
    const ScopedRegion region("dekko::integrate::stencils");
    shape_stencils(exec, batch);
    const MeasureStatus found = read_back(exec, batch.status);
    if (found.crowded_frame != INT_MAX) {
      refuse("frame ", found.crowded_frame, " has more than ",
             SliceLayout::crowd_limit(extent.right), " predictions within ", band_rows,
             " rows of pixels, which is the limit");
    }
    return found;
  }

  void run_passes(const ExecutionSpace& exec, const SliceBatch& batch, const FrameWindow& window,
                  Table<Slices>& slices, Table<Profiles>& profiles) {
    const auto learn_stage = [&](Learned learned) {
      const ScopedRegion region("dekko::integrate::learn");
      learn(exec, batch, window, reference_sums, learned);
    };
    const int updates = rules.measured ? 2 : 1;
    MeasureStatus found;
    for (int pass = 0; pass <= updates; ++pass) {
      found = restencil(exec, batch);
      // Fixed regions would give the same sums again.
      if (rules.measured || pass == 0) {
        const ScopedRegion region("dekko::integrate::sum");
        sum_slices(exec, batch, scratch, found.sum_words, pass == updates || !rules.measured);
      }
      if (pass < updates) learn_stage(Learned::widths);
    }
    learn_stage(options.profile == Profile::learned ? Learned::tables : Learned::counts);

    const ScopedRegion region("dekko::integrate::fit");
    fit_slices(exec, batch, scratch, found.fit_words, spans_of(slices));
    const int rows = found.filled_blocks * rules.shells;
    profiles.resize(exec, rows, rows);
    write_profiles(exec, batch, window, layout.block_ranks(), spans_of(profiles));
  }

  IntegrateOptions options;
  Rules rules;
  Box extent;
  std::int64_t min_valid, max_valid;
  std::vector<int> host_bad_bits;  ///< Until the first call.

  Workspace workspace;
  SliceLayout layout{workspace};
  Combiner combiner{workspace, rules, options.fit_rocking};
  Buffer<MeasureStatus> status{workspace, "dekko::integrate::status"};
  Buffer<int> bad_bits{workspace, "dekko::integrate::bad_bits"};
  Buffer<Stencil> stencils{workspace, "dekko::integrate::stencils"};
  Buffer<int> edges{workspace, "dekko::integrate::edges"};
  Buffer<Summed> summed{workspace, "dekko::integrate::summed"};
  Buffer<int> reference_shells{workspace, "dekko::integrate::reference_shells"};
  Buffer<SpotShape> shapes{workspace, "dekko::integrate::shapes"};
  Buffer<float> tables{workspace, "dekko::integrate::tables"};
  Buffer<std::int64_t> reference_sums{workspace, "dekko::integrate::reference_sums"};
  Buffer<int> scratch{workspace, "dekko::integrate::scratch"};
  Table<Slices> own_slices;
};

Integrator::Integrator(const IntegrateOptions& options, const Detector& detector,
                       std::int64_t memory_limit)
    : stages_(std::make_unique<Stages>(options, detector, memory_limit)) {}
Integrator::Integrator(Integrator&&) noexcept = default;
Integrator& Integrator::operator=(Integrator&&) noexcept = default;
Integrator::~Integrator() = default;

void Integrator::reserve(const ExecutionSpace& exec, const Blocks& blocks, std::int64_t experiments,
                         std::int64_t slices) {
  if (min(experiments, slices) < 0 || slices > max_batch_size) {
    refuse("cannot reserve for ", experiments, " experiments and ", slices, " slices");
  }
  Stages& s = *stages_;
  s.prepare(exec);
  s.layout.reserve(exec, window_of(blocks, blocks.first_frame, blocks.frames), s.bands(), slices,
                   slices);
  SliceBatch batch{};
  batch.slices = static_cast<int>(slices);
  s.reserve_arrays(exec, batch, blocks.count);
  s.reference_sums.reserve(exec, learning_words(exec, blocks.count * s.rules.shells));
  s.combiner.reserve(exec, experiments, slices);
  s.own_slices.resize(exec, slices, slices);
  const int side = 2 * static_cast<int>(s.rules.max_radius + s.rules.ring_end) + 3;
  FitScratch::reserve(exec, s.scratch, fit_words({0, 0, side, side}),
                      resident_waves(exec, fitting));
}

void Integrator::measure(const ExecutionSpace& exec, const Frames& frames, const Blocks& blocks,
                         const Targets& targets, Table<Slices>& slices, Table<Profiles>& profiles) {
  Stages& s = *stages_;
  s.prepare(exec);
  SliceBatch batch{};
  batch.pixels = s.pixels_of(frames);
  batch.rules = s.rules;
  batch.bands = s.bands();
  batch.status = s.status.span();
  const FrameWindow window = window_of(blocks, frames.first_frame, frames.shape.frames);
  const TargetSpans spans(targets);
  {
    const ScopedRegion region("dekko::integrate::layout");
    batch.slices = s.layout.count(exec, spans, window, batch.status);
    s.reserve_arrays(exec, batch, window.n_blocks);
    slices.resize(exec, spans.rows, batch.slices);
    s.layout.place(exec, spans, window, batch, span_of(slices.offsets));
    const double variance = s.options.spot_sigma * s.options.spot_sigma;
    fill("dekko::integrate::first_widths", exec, batch.shapes, window.n_blocks * s.rules.shells,
         SpotShape{variance, variance, 0, 0});
  }
  if (batch.slices == 0) return profiles.resize(exec, 0, 0);
  s.run_passes(exec, batch, window, slices, profiles);
}

void Integrator::combine(const ExecutionSpace& exec, const Targets& targets,
                         const TableView<Slices>& slices, Table<Intensities>& intensities,
                         Table<Rocking>& rocking) {
  stages_->combiner.run(exec, TargetSpans(targets), slices, stages_->status.reserve(exec, 1),
                        intensities, rocking);
}

void Integrator::run(const ExecutionSpace& exec, const Frames& frames, const Blocks& blocks,
                     const Targets& targets, Integrated& out) {
  measure(exec, frames, blocks, targets, stages_->own_slices, out.profiles);
  combine(exec, targets, stages_->own_slices, out.intensities, out.rocking);
}

}  // namespace dekko::bragg
