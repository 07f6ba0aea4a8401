#include "bragg/pipeline/image_file.hpp"

#include "core/host_threads.hpp"
#include "dekko/bragg/decoder.hpp"
#include "run/tables.hpp"

namespace dekko::bragg {
namespace {

Array images_of(const PixelType& type, const Shape& shape) {
  return {"images", {type.is_signed ? 'i' : 'u', type.bytes}, lengths_of(shape)};
}

Arrays as_arrays(const StoredView& frames, const Staged<std::byte>& bytes,
                 std::vector<Piece> pieces) {
  Array images = images_of(frames.type, frames.shape);
  images.owner = bytes.memory();
  if (!frames.in_pieces) {
    images.data = bytes.data();
    return {images};
  }
  constexpr NumberType raw = NumberType::of<std::uint8_t>();
  const auto list = std::make_shared<const std::vector<Piece>>(std::move(pieces));
  const auto list_bytes = static_cast<std::int64_t>(list->size() * sizeof(Piece));
  return {images,
          {"images/stored", raw, {std::ssize(bytes)}, bytes.data(), bytes.memory()},
          {"images/pieces", raw, {list_bytes}, list->data(), list}};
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

Arrays joined_frames(const std::vector<Arrays>& parts) {
  if (parts.size() == 1) return parts[0];
  const StoredView first = stored_view(parts[0], 0);
  StoredView all;
  all.type = first.type;
  all.shape = {0, first.shape.rows, first.shape.columns};
  std::int64_t size = 0;
  for (const Arrays& part : parts) {
    const StoredView view = stored_view(part, 0);
    if (view.type != first.type || view.shape.rows != first.shape.rows ||
        view.shape.columns != first.shape.columns) {
      core::refuse("the frames of one block must have one type and size");
    }
    all.in_pieces |= view.in_pieces;
    size += used_bytes(view);
  }
  const Staged<std::byte> bytes(size);
  std::vector<Piece> pieces;
  size = 0;
  for (const Arrays& part : parts) {
    const Arrays host = run::on_host(part);
    const StoredView view = stored_view(host, 0);
    const auto before = static_cast<std::int32_t>(all.shape.frames);
    for (Piece piece : view.pieces) {
      piece.source += size;
      piece.frame += before;
      pieces.push_back(piece);
    }
    for (int i = 0; all.in_pieces && !view.in_pieces && i < view.shape.frames; ++i) {
      const std::vector<Piece> plain =
          all.pieces_of_plain(before + i, size + i * view.frame_bytes());
      pieces.insert(pieces.end(), plain.begin(), plain.end());
    }
    std::copy_n(view.bytes.begin(), used_bytes(view), bytes.begin() + size);
    size += used_bytes(view);
    all.shape.frames += view.shape.frames;
  }
  return as_arrays(all, bytes, std::move(pieces));
}

ImageFile::ImageFile(const std::filesystem::path& path, GeometrySource geometry, int threads)
    : name_(path.string()),
      file_(existing_file(path)),
      geometry_(geometry),
      lists_predictions_(geometry == GeometrySource::predictions && file_.has_predictions()),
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
  Staged<std::byte> bytes;
  std::vector<Piece> pieces;
  const auto room = [&](std::int64_t size) { return (bytes = Staged<std::byte>(size)).data(); };
  const StoredView frames = file_.read(first, wanted, room, pieces, threads_);
  return as_arrays(frames, bytes, std::move(pieces));
}

CbfFiles::CbfFiles(std::vector<std::filesystem::path> paths, int threads)
    : paths_(std::move(paths)),
      first_(io::read_cbf_header(existing_file(paths_.at(0)))),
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
  std::byte* const pixels = run::allocate(images);
  core::on_threads(shape.frames, threads_, [&](std::int64_t i) {
    if (selection.wanted.empty() || selection.wanted[i])
      io::read_cbf(paths_.at(selection.items.first + i), first_, pixels + i * each);
  });
  return {images};
}

}  // namespace dekko::bragg
