#include "dekko/bragg/sweep.hpp"

#include "bragg/sweep_rows.hpp"
#include "core/text.hpp"

namespace dekko::bragg {

struct Sweep::State {
  Targets targets_on(const ExecutionSpace& exec, const Frames& frames) {
    predictions.upload(exec,
                       rows.on_frames(frames.first_frame, static_cast<int>(frames.shape.frames)));
    setups.upload(exec, host_setups);
    return {predictions, setups};
  }

  void measure(const ExecutionSpace& exec, const Frames& frames) {
    integrator.measure(exec, frames, blocks, targets_on(exec, frames), slices, profiles, survey);
    Arrays part;
    part.add_table(slices.download(exec));
    rows.keep(frames.first_frame, static_cast<int>(frames.shape.frames), part);
    all_profiles.append(profiles.download(exec));
  }

  /// Copies frames to their place in the block that starts at `first_frame`.
  Frames hold(const ExecutionSpace& exec, const Frames& frames, int first_frame, int end) {
    const std::int64_t bytes = frames.shape.sites() * frames.type.bytes;
    detail::front_of(exec, waiting, (end - first_frame) * bytes, "dekko::sweep::block");
    for (int i = frames.first_frame; i < frames.first_frame + frames.shape.frames; ++i) {
      Kokkos::deep_copy(exec, View<std::byte>(waiting.data() + (i - first_frame) * bytes, bytes),
                        View<const std::byte>(frames.part(i, 1).pixels, bytes));
    }
    const Shape block{end - first_frame, frames.shape.rows, frames.shape.columns};
    return {waiting.data(), frames.type, block, block.sites(), first_frame};
  }

  /// Takes whole blocks. Until the survey is done they come one at a time, in `waiting`.
  void take(const ExecutionSpace& exec, const Frames& frames) {
    if (survey.frames() > 0) {
      const Targets targets = targets_on(exec, frames);
      while (survey.frames() > 0 && survey.first_frame() < frames.first_frame + frames.shape.frames)
        integrator.survey(exec, frames, targets, survey);
      if (survey.frames() > 0) {
        surveyed.emplace_back(frames, std::exchange(waiting, {}));
        return;
      }
      for (const auto& block : surveyed) measure(exec, block.first);
      surveyed.clear();
    }
    measure(exec, frames);
  }

  Integrator integrator;
  SweepRows rows;
  HostTable<Setups> host_setups;
  Blocks blocks;
  Shape frame;
  Survey survey{blocks};
  std::vector<std::pair<Frames, View<std::byte>>> surveyed = {};  ///< With their memory.
  int next = blocks.first_frame;
  bool is_finished = false;
  PixelType type = {};
  View<std::byte> waiting = {};
  Table<Predictions> predictions = {};
  Table<Setups> setups = {};
  Table<Slices> slices = {};
  Table<Profiles> profiles = {};
  HostTable<Profiles> all_profiles = {};
};

Sweep::Sweep(const IntegrateOptions& options, const Detector& detector, const Blocks& blocks,
             HostTable<Predictions> predictions, HostTable<Setups> setups,
             std::int64_t memory_limit)
    : state_(std::make_unique<State>(State{
          Integrator(options, detector, memory_limit), SweepRows(std::move(predictions), blocks),
          std::move(setups), blocks, Shape{1, detector.rows, detector.columns}})) {}
Sweep::Sweep(Sweep&&) noexcept = default;
Sweep& Sweep::operator=(Sweep&&) noexcept = default;
Sweep::~Sweep() = default;

int Sweep::next_frame() const { return state_->next; }
int Sweep::frames_left() const { return state_->blocks.start(state_->blocks.count) - next_frame(); }

void Sweep::add(const ExecutionSpace& exec, const Frames& frames) {
  State& s = *state_;
  check_format(frames.type, frames.shape);
  if (frames.first_frame != s.next || frames.shape.frames > frames_left()) {
    core::refuse("the sweep waits for ", frames_left(), " frames from ", s.next, " on, but got ",
                 frames.shape.frames, " from ", frames.first_frame, " on");
  }
  if (s.next == s.blocks.first_frame) s.type = frames.type;
  if (frames.type != s.type || Shape{1, frames.shape.rows, frames.shape.columns} != s.frame ||
      frames.stride < frames.shape.sites()) {
    core::refuse("the frames of a sweep must have one type, and the detector's size");
  }
  const int end = s.next + static_cast<int>(frames.shape.frames);
  while (s.next < end) {
    const int block = s.blocks.holding(s.next);
    const int begin = s.blocks.start(block), block_end = s.blocks.start(block + 1);
    // Whole blocks are measured where they lie.
    const bool is_whole = s.next == begin && block_end <= end && s.survey.frames() == 0;
    const int until = is_whole ? s.blocks.start(s.blocks.holding(end)) : std::min(end, block_end);
    Frames some = frames.part(s.next, until - s.next);
    if (!is_whole) some = s.hold(exec, some, begin, block_end);
    if (until >= block_end) s.take(exec, some);
    s.next = until;
  }
  exec.fence();
}

void Sweep::finish(const ExecutionSpace& exec, Integrated& out) {
  State& s = *state_;
  if (frames_left() > 0) core::refuse("the sweep still waits for ", frames_left(), " frames");
  if (std::exchange(s.is_finished, true)) core::refuse("the sweep has been finished");
  s.waiting = {};
  const StagedTable<Slices> slices = s.rows.take_slices();
  s.predictions.upload(exec, s.rows.predictions());
  s.slices.resize(exec, slices.events(), slices.rows());
  detail::copy_in(exec, s.slices.offsets, slices.offsets);
  slices.each_column(
      [&exec]<class T>(const ColumnInfo&, const View<T>& to, const Staged<T>& from) {
        if (!from.empty())
          Kokkos::deep_copy(exec, to, detail::HostSpan<const T>(from.data(), from.size()));
      },
      s.slices, slices);
  s.integrator.combine(exec, {s.predictions, s.setups}, s.slices, out.intensities, out.rocking);
  out.profiles.upload(exec, s.all_profiles);
  exec.fence();
}

}  // namespace dekko::bragg
