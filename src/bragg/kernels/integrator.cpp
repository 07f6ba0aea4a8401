#include "dekko/bragg/integrator.hpp"

#include <cstring>

#include "bragg/kernels/combine.hpp"
#include "bragg/kernels/learning.hpp"
#include "bragg/kernels/passes.hpp"
#include "bragg/kernels/regions.hpp"
#include "kernel/kokkos_compat.hpp"

namespace dekko::bragg {

using namespace kernel;

namespace {

/// By how much the widths may differ between the parts of a survey, and between it and a block.
constexpr double surveyed_spread = 0.01, block_spread = 0.06;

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
          o.profile == Profile::learned,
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
  const Span<const BlockState> blocks = batch.blocks;
  const double gain = batch.rules.gain;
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
        out.halo[row] = shapes[shape].halo;
        // Noise that reaches below zero is the readout's, and says nothing of the gain.
        const BlockState& state = blocks[shape / shells];
        const bool is_photons = state.slices > 4 * state.signed_slices && state.slices >= 20;
        out.gain[row] = is_photons ? gain * state.dispersion : not_obtained();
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

  /// About one for each pixel from the middle to a corner.
  int ring_bins() const {
    return clamp(static_cast<int>(core::sqrt(0.5 * extent.right * extent.bottom)), 16, 4096);
  }

  /// Points the batch to arrays for its slices.
  void reserve_arrays(const ExecutionSpace& exec, SliceBatch& batch, int n_blocks) {
    const std::int64_t n = batch.slices, n_shapes = std::int64_t{n_blocks} * rules.shells;
    const std::int64_t n_bins = std::int64_t{n_blocks} * ring_bins();
    if (max(n_shapes * table_cells, n_bins) > INT_MAX)
      throw MemoryLimitError("has too many blocks");
    batch.stencils = stencils.reserve(exec, n);
    const Span<int> columns = places.reserve(exec, 7 * n);
    int used = 0;
    for (Span<int>* column : {&batch.lefts, &batch.tops, &batch.rights, &batch.bottoms,
                              &batch.learners, &batch.uneven, &batch.crowded}) {
      *column = subspan(columns, n * used++, n);
    }
    batch.summed = summed.reserve(exec, n);
    batch.radial = radial.reserve(exec, n);
    batch.blocks = blocks.reserve(exec, n_blocks);
    batch.bins = bins.reserve(exec, n_bins);
    batch.is_on_ring = is_on_ring.reserve(exec, n_bins);
    batch.shapes = shapes.reserve(exec, n_shapes);
    batch.tables = tables.reserve(exec, n_shapes * table_cells);
    batch.residuals = residuals.reserve(exec, n_shapes);
    learner.reserve(exec, n_shapes);
    prior_shapes.reserve(exec, rules.shells);
    prior_tables.reserve(exec, std::int64_t{rules.shells} * table_cells);
  }

  SliceBatch lay_out(const ExecutionSpace& exec, const Frames& frames, const FrameWindow& window,
                     const Targets& targets, Table<Slices>& slices) {
    prepare(exec);
    const ScopedRegion region("dekko::integrate::layout");
    SliceBatch batch{};
    batch.pixels = pixels_of(frames);
    batch.rules = rules;
    batch.bands = bands();
    batch.ring_bins = ring_bins();
    batch.status = status.span();
    const TargetSpans spans(targets);
    batch.slices = layout.count(exec, spans, window, batch.status);
    reserve_arrays(exec, batch, window.n_blocks);
    slices.resize(exec, spans.rows, batch.slices);
    layout.place(exec, spans, window, batch, span_of(slices.offsets));
    return batch;
  }

  /// The survey's shapes, or else `spot-sigma`, which is then known to a factor of e or so.
  Prior prior_of(const ExecutionSpace& exec, const Survey& survey, double spread) {
    const int shells = rules.shells;
    if (survey.shapes_.empty()) {
      const double variance = options.spot_sigma * options.spot_sigma;
      SpotShape unknown{};
      unknown.radial = unknown.tangential = variance;
      unknown.precision[0][0] = unknown.precision[1][1] = 1;
      unknown.halo_precision = 1;
      fill("dekko::integrate::first_widths", exec, prior_shapes.span(), shells, unknown);
      fill("dekko::integrate::first_tables", exec, prior_tables.span(), shells * table_cells, 0.F);
    } else if (std::ssize(survey.tables_) != std::int64_t{shells} * table_cells) {
      refuse("the survey was made with another number of shells");
    } else {
      detail::copy_in(
          exec, view_of(span_cast<std::byte>(prior_shapes.span()), std::ssize(survey.shapes_)),
          survey.shapes_);
      detail::copy_in(exec, view_of(prior_tables.span(), std::ssize(survey.tables_)),
                      survey.tables_);
    }
    return {prior_shapes.span(), prior_tables.span(), spread, !survey.shapes_.empty()};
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

  void run_pass(const ExecutionSpace& exec, SliceBatch batch, const FrameWindow& window,
                const MeasureStatus& found, const Slices<Spans>& out) {
    batch.reach = found.needs.reach;
    const auto stage = [&](const char* name) {
      return ScopedRegion(batch.is_learning ? "dekko::integrate::learn" : name);
    };
    {
      const ScopedRegion region = stage("dekko::integrate::sum");
      Learner::open_pass(exec, batch, window);
      sum_slices(exec, batch, scratch, found.needs.sum_words);
    }
    {
      const ScopedRegion region = stage("dekko::integrate::background");
      judge_backgrounds(exec, batch, window.n_blocks);
      model_backgrounds(exec, batch, scratch, found.needs.background_words);
    }
    const ScopedRegion region = stage("dekko::integrate::fit");
    fit_slices(exec, batch, scratch, found.needs.fit_words, out);
    fit_crowded_slices(exec, batch, scratch, found.needs.joint_words, out);
  }

  /// Passes over samples of the slices, until all blocks have settled.
  void learn(const ExecutionSpace& exec, SliceBatch batch, const FrameWindow& window,
             const Prior& prior) {
    constexpr int most_passes = 12;
    batch.is_learning = true;
    Learner::start(exec, batch, window.n_blocks, layout.ranges(), prior);
    for (int pass = 0; pass < most_passes; ++pass) {
      const MeasureStatus found = restencil(exec, batch);
      if (pass > 0 && found.queues.learning_blocks == 0) return;
      run_pass(exec, batch, window, found, {});
      const ScopedRegion region("dekko::integrate::learn");
      learner.step(exec, batch, window, prior, pass == 0);
    }
  }

  IntegrateOptions options;
  Rules rules;
  Box extent;
  std::int64_t min_valid, max_valid;
  std::vector<int> host_bad_bits;  ///< Until the first call.

  Workspace workspace;
  SliceLayout layout{workspace};
  Learner learner{workspace};
  Combiner combiner{workspace, rules, options.fit_rocking};
  Buffer<MeasureStatus> status{workspace, "dekko::integrate::status"};
  Buffer<int> bad_bits{workspace, "dekko::integrate::bad_bits"};
  Buffer<Stencil> stencils{workspace, "dekko::integrate::stencils"};
  Buffer<int> places{workspace, "dekko::integrate::places"};
  Buffer<Summed> summed{workspace, "dekko::integrate::summed"};
  Buffer<RadialBackground> radial{workspace, "dekko::integrate::radial"};
  Buffer<BlockState> blocks{workspace, "dekko::integrate::blocks"};
  Buffer<RingBin> bins{workspace, "dekko::integrate::bins"};
  Buffer<int> is_on_ring{workspace, "dekko::integrate::is_on_ring"};
  Buffer<SpotShape> shapes{workspace, "dekko::integrate::shapes"};
  Buffer<float> tables{workspace, "dekko::integrate::tables"};
  Buffer<Residuals> residuals{workspace, "dekko::integrate::residuals"};
  Buffer<SpotShape> prior_shapes{workspace, "dekko::integrate::prior_shapes"};
  Buffer<float> prior_tables{workspace, "dekko::integrate::prior_tables"};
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
  s.combiner.reserve(exec, experiments, slices);
  s.own_slices.resize(exec, slices, slices);
  const int side = 2 * static_cast<int>(s.rules.max_radius + s.rules.ring_end) + 3;
  // No stage has more waves than a fit, or more lists than a joint one.
  FitScratch::reserve(exec, s.scratch, scratch_words({0, 0, side, side}, joint_lists),
                      resident_waves(exec, fitting));
}

void Integrator::survey(const ExecutionSpace& exec, const Frames& frames, const Targets& targets,
                        Survey& survey) {
  Stages& s = *stages_;
  const int first = survey.first_frame(), count = survey.frames();
  if (count == 0) return;
  if (first < frames.first_frame || first + count > frames.first_frame + frames.shape.frames)
    refuse("the survey needs frames ", first, " up to ", first + count);
  const FrameWindow window = window_of({first, count, 1}, first, count);
  const SliceBatch batch =
      s.lay_out(exec, frames.part(first, count), window, targets, s.own_slices);
  if (batch.slices == 0) return survey.advance(false, false);
  s.learn(exec, batch, window, s.prior_of(exec, survey, surveyed_spread));

  const auto fetch = [&]<class T>(std::vector<T>& to, Span<T> from, std::int64_t n) {
    to.resize(n);
    Kokkos::deep_copy(exec, detail::HostSpan<T>(to.data(), n), view_of<const T>(from, n));
  };
  const std::int64_t shells = s.rules.shells;
  fetch(survey.shapes_, span_cast<std::byte>(batch.shapes),
        shells * std::int64_t{sizeof(SpotShape)});
  fetch(survey.tables_, batch.tables, shells * table_cells);
  survey.advance(true, read_back(exec, batch.shapes).information >= 15 * s.rules.enough());
}

void Integrator::measure(const ExecutionSpace& exec, const Frames& frames, const Blocks& blocks,
                         const Targets& targets, Table<Slices>& slices, Table<Profiles>& profiles,
                         const Survey& survey) {
  Stages& s = *stages_;
  const FrameWindow window = window_of(blocks, frames.first_frame, frames.shape.frames);
  const SliceBatch batch = s.lay_out(exec, frames, window, targets, slices);
  if (batch.slices == 0) return profiles.resize(exec, 0, 0);
  s.learn(exec, batch, window, s.prior_of(exec, survey, block_spread));
  const MeasureStatus found = s.restencil(exec, batch);
  s.run_pass(exec, batch, window, found, spans_of(slices));
  const int rows = found.filled_blocks * s.rules.shells;
  profiles.resize(exec, rows, rows);
  write_profiles(exec, batch, window, s.layout.block_ranks(), spans_of(profiles));
}

void Integrator::combine(const ExecutionSpace& exec, const Targets& targets,
                         const TableView<Slices>& slices, Table<Intensities>& intensities,
                         Table<Rocking>& rocking) {
  stages_->combiner.run(exec, TargetSpans(targets), slices, stages_->status.reserve(exec, 1),
                        intensities, rocking);
}

void Integrator::run(const ExecutionSpace& exec, const Frames& frames, const Blocks& blocks,
                     const Targets& targets, Integrated& out) {
  const FrameWindow window = window_of(blocks, frames.first_frame, frames.shape.frames);
  Survey found =
      window.frames > 0 ? Survey({window.first_frame, window.frames, window.n_blocks}) : Survey();
  while (found.frames() > 0) survey(exec, frames, targets, found);
  measure(exec, frames, blocks, targets, stages_->own_slices, out.profiles, found);
  combine(exec, targets, stages_->own_slices, out.intensities, out.rocking);
}

}  // namespace dekko::bragg
