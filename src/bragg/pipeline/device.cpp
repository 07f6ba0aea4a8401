#include "bragg/pipeline/device.hpp"

#include "bragg/pipeline/image_file.hpp"

namespace dekko::bragg {
namespace {

Targets targets_in(run::Staging& staging, const Arrays& arrays) {
  return {
      staging.table<Predictions>(arrays, {"x", "y", "z", "d", "zeta", "frame_begin", "frame_end"}),
      staging.table<Setups>(arrays)};
}

}  // namespace

Device::Device(const IntegrateOptions& options, const Series& series, std::int64_t memory)
    : options_(options),
      memory_(memory),
      series_(&series),
      decoder_(memory),
      spreader_(memory),
      integrator_(integrator_for(series)) {}

Integrator Device::integrator_for(const Series& one) const {
  if (one.mosaic) return {options_, one.mosaic->detector(*one.detector), memory_};
  return {options_, *one.detector, memory_};
}

void Device::turn_to(const Series& next) {
  const bool is_alike = next.detector == series_->detector && !next.mosaic && !series_->mosaic;
  if (&next != series_ && !is_alike) integrator_ = integrator_for(next);
  series_ = &next;
}

void Device::load_frames(const Arrays& in, int first_frame) {
  StoredView stored = stored_view(in, first_frame);
  reuses_decoded_ = decoded_ && in.find("surveyed") != nullptr;
  if (reuses_decoded_) return;
  decoded_.reset();
  stored.resident = static_cast<const std::byte*>(
      in_.resident(in.at(stored.in_pieces ? "images/stored" : "images")));
  decoder_.upload(in_.exec(), stored);
}

void Device::load_targets(const Arrays& in) {
  measured_ = targets_ = targets_in(in_, in);
  out_.next();
  if (!series_->mosaic || !series_->has_panels()) return;
  auto predictions = run::host_table<HostTable<Predictions>>(in);
  auto setups = run::host_table<HostTable<Setups>>(in);
  series_->mosaic->place(predictions, setups, in.at("beam_centres").span<double>());
  placed_ = {};
  placed_.add_table(std::move(predictions));
  placed_.add_table(std::move(setups));
  measured_ = targets_in(placed_in_, placed_);
}

Frames Device::decode() {
  if (std::exchange(reuses_decoded_, false) && decoded_) return *decoded_;
  const Frames frames = decoder_.run(in_.exec());
  return decoded_.emplace(series_->mosaic ? spreader_.run(in_.exec(), frames, *series_->mosaic)
                                          : frames);
}

void Device::survey(const Frames& frames, Survey& survey) {
  integrator_.survey(in_.exec(), frames, measured_, survey);
}

void Device::measure(const Frames& frames, const Blocks& blocks, const Survey& survey) {
  integrator_.measure(in_.exec(), frames, blocks, measured_, out_->slices, out_->profiles, survey);
}

void Device::combine(const TableView<Slices>& slices) {
  integrator_.combine(in_.exec(), targets_, slices, out_->intensities, out_->rocking);
}

Arrays Device::rows(const Arrays& in) const {
  Arrays all;
  for (const Array& column : in) {
    if (column.group() != "reflections") continue;
    all.add(column.on_gpu ? out_.held(out_->predictions.copy(column)) : column);
  }
  out_.list(out_->intensities, all);
  out_.list(out_->rocking, all);
  return all;
}

Arrays decoded_frames(run::Source& source, run::ItemRange frames) {
  Array images = source.schema().at("images");
  images.shape[0] = 1;
  const std::int64_t bytes = images.bytes();
  images.shape[0] = frames.count;
  std::byte* const pixels = run::allocate(images);
  run::start_device();
  const ExecutionSpace exec;
  FrameDecoder decoder;
  for (std::int64_t i = 0; i < frames.count; ++i) {
    const Arrays stored = source.read({{frames.first + i, 1}});
    stored.at("images").require(images.type);
    decoder.upload(exec, stored_view(stored, static_cast<int>(frames.first + i)));
    Kokkos::deep_copy(exec, detail::HostSpan<std::byte>(pixels + i * bytes, bytes),
                      View<const std::byte>(decoder.run(exec).pixels, bytes));
    exec.fence();
  }
  return {images};
}

}  // namespace dekko::bragg
