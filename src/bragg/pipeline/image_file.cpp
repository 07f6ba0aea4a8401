#include "bragg/pipeline/image_file.hpp"

#include <atomic>

#include "core/host_threads.hpp"
#include "dekko/bragg/decoder.hpp"
#include "run/tables.hpp"

namespace dekko::bragg {
namespace {

Array images_of(const PixelType& type, const Shape& shape) {
  return {"images", {type.is_signed ? 'i' : 'u', type.bytes}, lengths_of(shape)};
}

Arrays as_arrays(const std::shared_ptr<StoredFrames>& frames) {
  Array images = images_of(frames->type, frames->shape);
  if (!frames->in_pieces) images.data = frames->bytes.data();
  Arrays arrays{images};
  if (frames->in_pieces) {
    const auto raw = [](const char* name, std::span<const std::byte> bytes) {
      return Array{name, NumberType::of<std::uint8_t>(), {std::ssize(bytes)}, bytes.data()};
    };
    arrays.add(raw("images/stored", frames->bytes));
    arrays.add(raw("images/pieces", std::as_bytes(std::span(frames->pieces))));
  }
  for (Array& array : arrays) array.owner = frames;
  return arrays;
}

std::int64_t used_bytes(const StoredView& frames) {
  std::int64_t used = frames.in_pieces ? 0 : std::ssize(frames.bytes);
  for (const Piece& piece : frames.pieces) used = std::max(used, piece.source + piece.source_bytes);
  return used;
}

Arrays sensor_arrays(const io::SensorLayer& sensor) {
  return {Array::of_texts("sensor/material", {sensor.material}),
          Array::of<double>("sensor/thickness", {sensor.thickness})};
}

}  // namespace

std::filesystem::path existing_file(const std::filesystem::path& path) {
  if (std::error_code error; !std::filesystem::is_regular_file(path, error)) {
    core::refuse(path.string(), error ? ": cannot be read: " + error.message() : ": is not a file");
  }
  return path;
}

std::shared_ptr<StoredFrames> FramePool::take() {
  const std::lock_guard lock(mutex_);
  const auto unused = std::ranges::find(all_, 1, &std::shared_ptr<StoredFrames>::use_count);
  std::atomic_thread_fence(std::memory_order_acquire);
  return unused != all_.end() ? *unused : all_.emplace_back(std::make_shared<StoredFrames>());
}

void FramePool::page_lock(const Arrays& frames) {
  const auto own = [&]() -> std::shared_ptr<StoredFrames> {
    const std::lock_guard lock(mutex_);
    const auto found = std::find(all_.begin(), all_.end(), frames.at("images").owner);
    return found != all_.end() ? *found : nullptr;
  }();
  if (own) bragg::page_lock(*own);
}

void FramePool::clear() {
  const std::lock_guard lock(mutex_);
  all_.clear();
}

StoredView stored_view(const Arrays& frames, int first_frame) {
  const Array& images = frames.at("images");
  const Array* const pieces = frames.find("images/pieces");
  const Array& stored = pieces != nullptr ? frames.at("images/stored") : images;
  StoredView view;
  view.type = {images.type.bytes, images.type.kind == 'i'};
  view.shape = images.stack();
  view.first_frame = first_frame;
  view.bytes = {static_cast<const std::byte*>(stored.data),
                static_cast<std::size_t>(stored.bytes())};
  view.in_pieces = pieces != nullptr;
  if (pieces != nullptr)
    view.pieces = {static_cast<const Piece*>(pieces->data), pieces->bytes() / sizeof(Piece)};
  return view;
}

Arrays joined_frames(const std::vector<Arrays>& parts, FramePool& pool) {
  if (parts.size() == 1) return parts[0];
  const std::shared_ptr<StoredFrames> all = pool.take();
  const StoredView first = stored_view(parts[0], 0);
  all->type = first.type;
  all->shape = {0, first.shape.rows, first.shape.columns};
  all->in_pieces = false;
  all->pieces.clear();
  std::int64_t size = 0;
  for (const Arrays& part : parts) {
    const StoredView view = stored_view(part, 0);
    if (view.type != first.type || view.shape.rows != first.shape.rows ||
        view.shape.columns != first.shape.columns) {
      core::refuse("the frames of one block must have one type and size");
    }
    all->in_pieces |= view.in_pieces;
    size += used_bytes(view);
  }
  if (std::ssize(all->bytes) < size) {
    all->lock.reset();
    all->bytes = std::vector<std::byte>(size);
  }
  size = 0;
  for (const Arrays& part : parts) {
    const Arrays host = run::on_host(part);
    const StoredView view = stored_view(host, 0);
    const auto before = static_cast<std::int32_t>(all->shape.frames);
    for (Piece piece : view.pieces) {
      piece.source += size;
      piece.frame += before;
      all->pieces.push_back(piece);
    }
    for (int i = 0; all->in_pieces && !view.in_pieces && i < view.shape.frames; ++i) {
      const std::vector<Piece> plain =
          all->pieces_of_plain(before + i, size + i * view.frame_bytes());
      all->pieces.insert(all->pieces.end(), plain.begin(), plain.end());
    }
    std::copy_n(view.bytes.begin(), used_bytes(view), all->bytes.begin() + size);
    size += used_bytes(view);
    all->shape.frames += view.shape.frames;
  }
  return as_arrays(all);
}

ImageFile::ImageFile(const std::filesystem::path& path, GeometrySource geometry, FramePool& pool,
                     int threads)
    : name_(path.string()),
      file_(existing_file(path)),
      geometry_(geometry),
      lists_predictions_(geometry == GeometrySource::predictions && file_.has_predictions()),
      pool_(pool),
      threads_(threads) {}

Arrays ImageFile::schema() {
  Arrays schema{images_of(file_.type(), file_.shape())};
  if (lists_predictions_) schema.add(Array{"predictions"});
  return schema;
}

Arrays ImageFile::fixed() {
  Detector detector = file_.detector();
  Arrays fixed{Array::of<std::int64_t>("detector/min_valid", {detector.min_valid}),
               Array::of<std::int64_t>("detector/max_valid", {detector.max_valid}),
               Array::of<double>("detector/gain", {detector.gain}),
               Array::of<std::int64_t>("highest_count", {file_.highest_count()})};
  if (file_.has_floats()) fixed.add(Array::of<std::uint8_t>("has_floats", {1}));
  if (geometry_ == GeometrySource::xparm) fixed.add(sensor_arrays(file_.sensor()));
  if (geometry_ == GeometrySource::experiments) {
    std::vector<std::string> names;
    std::vector<std::int64_t> boxes;
    for (const io::DetectorModule& module : file_.modules()) {
      names.push_back(module.name);
      boxes.insert(boxes.end(), {module.left, module.top, module.columns, module.rows});
    }
    if (!names.empty())
      fixed.add({Array::of_texts("modules/name", names), Array::of("modules/box", boxes)});
  }
  if (detector.mask.empty()) return fixed;
  fixed.add(Array::of("mask", std::move(detector.mask), {{detector.rows, detector.columns}}));
  return fixed;
}

std::array<std::int64_t, 2> ImageFile::rows_of(std::int64_t frame) {
  const std::int64_t decoded = file_.in_pieces() ? file_.shape().sites() * file_.type().bytes : 0;
  // Stored frames are held for the batch being read, for this one, and on a GPU.
  return {lists_predictions_ ? file_.predictions_on(static_cast<int>(frame)) : 0,
          decoded + 3 * file_.stored_frame_bytes()};
}

Arrays ImageFile::read(const run::Selection& selection) {
  const auto first = static_cast<int>(selection.items.first);
  if (selection.only == "predictions") {
    HostTable<Predictions> predictions;
    HostTable<Setups> setups;
    file_.read_predictions(first, static_cast<int>(selection.items.count), predictions, setups);
    Arrays targets;
    targets.add_table(std::move(predictions));
    targets.add_table(std::move(setups));
    return targets;
  }
  std::vector<bool> wanted = selection.wanted;
  wanted.resize(selection.items.count, true);
  const std::shared_ptr<StoredFrames> frames = pool_.take();
  file_.read(first, wanted, *frames, threads_);
  return as_arrays(frames);
}

CbfFiles::CbfFiles(std::vector<std::filesystem::path> paths, FramePool& pool, int threads)
    : paths_(std::move(paths)),
      first_(io::read_cbf_header(existing_file(paths_.at(0)))),
      pool_(pool),
      threads_(threads) {
  for (const std::filesystem::path& path : paths_) existing_file(path);
}

run::Origin CbfFiles::origin(std::int64_t /*frame*/) const {
  return {paths_[0].string() + (items() > 1 ? " to " + paths_.back().filename().string() : "")};
}

Arrays CbfFiles::schema() {
  return {images_of(first_.type, {items(), first_.shape.rows, first_.shape.columns}),
          Array{"format/cbf"}};
}

Arrays CbfFiles::fixed() {
  Arrays fixed = sensor_arrays(first_.sensor);
  // The cutoff itself is what an overloaded pixel reads.
  if (first_.count_cutoff > 0)
    fixed.add(Array::of<std::int64_t>("detector/max_valid", {first_.count_cutoff.value_or(1) - 1}));
  return fixed;
}

std::array<std::int64_t, 2> CbfFiles::rows_of(std::int64_t /*frame*/) {
  return {0, 3 * first_.shape.sites() * first_.type.bytes};
}

Arrays CbfFiles::read(const run::Selection& selection) {
  const Shape shape{selection.items.count, first_.shape.rows, first_.shape.columns};
  const std::int64_t each = shape.sites() * first_.type.bytes;
  Array images = images_of(first_.type, shape);
  std::byte* pixels = nullptr;
  if (shape.frames == items()) {
    // Memory that serves once need not be cleared and kept.
    pixels = run::allocate(images);
  } else {
    const std::shared_ptr<StoredFrames> frames = pool_.take();
    if (std::ssize(frames->bytes) < images.bytes()) {
      frames->lock.reset();
      frames->bytes = std::vector<std::byte>();
      frames->bytes.resize(images.bytes());
    }
    images.data = pixels = frames->bytes.data();
    images.owner = frames;
  }
  core::on_threads(shape.frames, threads_, [&](std::int64_t i) {
    if (selection.wanted.empty() || selection.wanted[i])
      io::read_cbf(paths_.at(selection.items.first + i), first_, pixels + i * each);
  });
  return {images};
}

}  // namespace dekko::bragg
