#include "dekko/io/bragg_frames.hpp"

#include <climits>
#include <cmath>
#include <cstring>
#include <fstream>

#include "bragg/files/frame_sources.hpp"
#include "bragg/files/hdf5_masks.hpp"
#include "bragg/files/nexus_layout.hpp"
#include "core/host_threads.hpp"
#include "dekko/io/hdf5_reader.hpp"
#include "formats/text/numbers.hpp"

namespace dekko::io {

// clang-format off
#define DEKKO_LISTED_COLUMNS(COLUMN) \
  COLUMN(double, x, required, "pixel", "") COLUMN(double, y, required, "pixel", "") \
  COLUMN(double, d, required, "angstrom", "") COLUMN(std::int32_t, h, optional, "", "") \
  COLUMN(std::int32_t, k, optional, "", "") COLUMN(std::int32_t, l, optional, "", "")
// clang-format on
DEKKO_DECLARE_COLUMNS(ListedSpots, "predictions", many_per_event, DEKKO_LISTED_COLUMNS);

namespace {

/// The higher bits of NXmx's pixel_mask are only advice.
constexpr std::uint64_t nexus_bad_bits = 0xFFFF;

/// Where a frame's bytes come from.
struct FramePlan {
  int frame;
  std::optional<FrameSources::Location> packed;
  std::int64_t place, size;
  haddr_t address = HADDR_UNDEF;  ///< In its file, if it can be read without HDF5.
  bool is_packed = false;
};

struct ChunkPlace {
  haddr_t address = HADDR_UNDEF;
  hsize_t size = 0;
  unsigned skipped_filters = 0;
};

/// Of the chunk that holds a frame, or a channel of one.
std::array<hsize_t, 4> corner_of(const Dataset& source, std::int64_t frame) {
  const std::int64_t channels = source.extents.size() == 4 ? source.extents[1] : 1;
  return {static_cast<hsize_t>(frame / channels), static_cast<hsize_t>(frame % channels), 0, 0};
}

std::int64_t frames_in(const Dataset& source) {
  return source.extents[0] * (source.extents.size() == 4 ? source.extents[1] : 1);
}

std::optional<double> number_attribute(const ObjectPlace& place, hid_t object, const char* name) {
  if (H5Aexists(object, name) <= 0) return std::nullopt;
  const Handle attribute(H5Aopen(object, name, H5P_DEFAULT));
  double value = 0;
  if (H5Sget_simple_extent_npoints(Handle(H5Aget_space(attribute))) != 1 ||
      H5Aread(attribute, H5T_NATIVE_DOUBLE, &value) < 0 || !std::isfinite(value)) {
    place.refuse("the attribute ", name, " must be one finite number");
  }
  return value;
}

}  // namespace

struct FrameFile::State {
  explicit State(const std::filesystem::path& path)
      : path(path),
        reader(path),
        images(links.find({path, "/images"})),
        nexus(images ? NexusLayout{{*images}} : nexus_layout(links, path)),
        frame_masks(masks_for_each_frame()),
        sources(datasets, path, nexus.frames, nexus.channel, !frame_masks.empty()) {}

  std::optional<ObjectPlace> find(std::string_view name) {
    return links.find({path, std::string(name)});
  }

  /// The first of these that the detector's channel has, or else the detector.
  std::optional<ObjectPlace> field(std::initializer_list<std::string_view> names) {
    for (const ObjectPlace& group : nexus.detector) {
      for (const std::string_view name : names) {
        if (auto found = links.find({group.file, core::concat(group.name, "/", name)}))
          return found;
      }
    }
    return std::nullopt;
  }

  bool is_for_each_frame(const ObjectPlace& mask) {
    const Extents& extents = datasets.at(mask).extents;
    return extents.size() == 3 && extents[0] > 1;
  }

  std::vector<ObjectPlace> masks_for_each_frame() {
    std::vector<ObjectPlace> found;
    for (const ObjectPlace& mask : nexus.masks) {
      if (is_for_each_frame(mask)) found.push_back(mask);
    }
    return found;
  }

  /// Gives the pixels that are bad on this frame alone a value below any valid range.
  void apply_frame_masks(int frame, std::byte* pixels) {
    bragg::Detector own{static_cast<int>(sources.shape().rows),
                        static_cast<int>(sources.shape().columns)};
    {
      const Hdf5Lock lock;
      for (const ObjectPlace& mask : frame_masks) {
        if (const std::int64_t n = datasets.at(mask).extents[0]; n != sources.shape().frames)
          mask.refuse("has ", n, " masks, but there are ", sources.shape().frames, " frames");
        io::add_mask(datasets, mask, nexus_bad_bits, own, frame);
      }
    }
    const std::int32_t bad = INT_MIN;
    for (std::size_t i = 0; i < own.mask.size(); ++i) {
      if (own.mask[i] != 0) std::memcpy(pixels + i * sizeof bad, &bad, sizeof bad);
    }
  }

  std::vector<std::int64_t> integers(const std::optional<ObjectPlace>& place, std::int64_t n) {
    if (!place || datasets.at(*place).size != n) return {};
    std::vector<std::int64_t> values(n);
    DatasetReader(datasets, datasets.at(*place)).read({{0, n, 0}}, H5T_NATIVE_INT64, values.data());
    return values;
  }

  std::optional<double> number(const std::optional<ObjectPlace>& place) {
    if (!place) return std::nullopt;
    const Dataset& dataset = datasets.at(*place);
    double value = 0;
    if (dataset.size == 1)
      DatasetReader(datasets, dataset).read({{0, 1, 0}}, H5T_NATIVE_DOUBLE, &value);
    if (dataset.size != 1 || std::isnan(value)) place->refuse("must be one number");
    return value;
  }

  std::optional<double> saturation() {
    return number(
        field({"saturation_value", "detectorSpecific/countrate_correction_count_cutoff"}));
  }

  hid_t dataset_of(const Dataset& source) {
    const hid_t open_dataset = datasets.open(source);
    if (&source != open_source) {
      open_source = &source;
      // HDF5 finds an address by walking all chunks, and some versions leave a user block out of
      // it.
      hsize_t user_block = 0;
      H5Pget_userblock(Handle(H5Fget_create_plist(Handle(H5Iget_file_id(open_dataset)))),
                       &user_block);
      // HDF5 1.10 gives wrong ones if an axis other than the first is unlimited.
      std::array<hsize_t, 4> most{};
      H5Sget_simple_extent_dims(Handle(H5Dget_space(open_dataset)), nullptr, most.data());
      open_has_addresses = user_block == 0 && frames_in(source) <= 4096 &&
                           std::find(most.begin() + 1, most.end(), H5S_UNLIMITED) == most.end();
    }
    return open_dataset;
  }

  /// Looks up many frames at a time, as a writer holds the lock for long.
  const ChunkPlace& chunk_at(FrameSources::Location at) {
    constexpr std::int64_t ahead = 256;
    const std::int64_t known = at.frame - first_chunk.frame;
    if (at.source == first_chunk.source && known >= 0 && known < std::ssize(chunks)) {
      return chunks[known];
    }
    const Hdf5Lock lock;
    const hid_t dataset = dataset_of(*at.source);
    // Frames that alternate between sources would look up much in vain.
    const bool in_order =
        at.source == first_chunk.source ? known == std::ssize(chunks) : at.frame == 0;
    chunks.assign(in_order ? std::min(ahead, frames_in(*at.source) - at.frame) : 1, {});
    first_chunk = at;
    for (ChunkPlace& chunk : chunks) {
      const auto corner = corner_of(*at.source, at.frame++);
      if (open_has_addresses) {
        H5Dget_chunk_info_by_coord(dataset, corner.data(), &chunk.skipped_filters, &chunk.address,
                                   &chunk.size);
      } else if (H5Dget_chunk_storage_size(dataset, corner.data(), &chunk.size) < 0) {
        chunk.size = 0;
      }
    }
    return chunks.front();
  }

  void size_up(FramePlan& plan, int frame, std::int64_t frame_bytes) {
    plan.size = frame_bytes;
    if (!plan.packed) return;
    const Dataset& source = *plan.packed->source;
    const auto [address, size, skipped_filters] = chunk_at(*plan.packed);
    plan.address = address;
    if (size == 0) source.place.refuse("frame ", frame, " is missing: its chunk was never written");
    if (size > 2 * static_cast<hsize_t>(frame_bytes) + 1024) {
      source.place.refuse("frame ", frame, " is corrupt: its chunk has ", size, " bytes");
    }
    plan.size = static_cast<std::int64_t>(size);
    plan.is_packed = skipped_filters == 0;
  }

  void read_chunk(FramePlan& plan, FrameSources::Location at, int frame, std::byte* to) {
    const ObjectPlace& place = at.source->place;
    if (plan.address != HADDR_UNDEF) {
      std::ifstream file(place.file, std::ios::binary);
      if (file.seekg(static_cast<std::streamoff>(plan.address))
              .read(reinterpret_cast<char*>(to), plan.size))
        return;
      place.refuse("frame ", frame, " cannot be read: the file ends early");
    }
    const Hdf5Lock lock;
    const auto corner = corner_of(*at.source, at.frame);
    const auto skipped = read_stored_chunk(datasets.open(*at.source), corner.data(), to, plan.size);
    if (!skipped) place.refuse("frame ", frame, " cannot be read: ", hdf5_cause());
    plan.is_packed = skipped == 0U;
  }

  TableReader<ListedSpots>& table() {
    if (listed) return *listed;
    const Hdf5Lock lock;
    const std::optional<ObjectPlace> place = find("/predictions");
    if (!place) reader.refuse("/predictions", "is missing");
    const Handle group = links.open(*place);
    const auto x = number_attribute(*place, group, "beam_x"),
               y = number_attribute(*place, group, "beam_y");
    if (!x || !y) place->refuse("needs the attributes beam_x and beam_y");
    beam = {*x, *y};
    const std::int64_t events = listed.emplace(reader).events();
    if (events != sources.shape().frames) {
      listed.reset();
      place->refuse("offsets delimit ", events, " frames, but the file has ",
                    sources.shape().frames);
    }
    return *listed;
  }

  std::filesystem::path path;
  Hdf5Reader reader;
  LinkedFiles links{false};
  Datasets datasets{links};
  std::optional<ObjectPlace> images;
  NexusLayout nexus;
  std::vector<ObjectPlace> frame_masks;
  FrameSources sources;
  const Dataset* open_source = nullptr;
  bool open_has_addresses = false;
  FrameSources::Location first_chunk{};
  std::vector<ChunkPlace> chunks;  ///< From `first_chunk` on.
  std::optional<TableReader<ListedSpots>> listed;
  std::array<double, 2> beam{};
};

FrameFile::FrameFile(const std::filesystem::path& path) {
  const Hdf5Lock lock;
  state_ = std::make_unique<State>(path);
}
FrameFile::~FrameFile() = default;

const Shape& FrameFile::shape() const { return state_->sources.shape(); }
bragg::PixelType FrameFile::type() const { return state_->sources.type(); }
std::int64_t FrameFile::stored_frame_bytes() const { return state_->sources.mean_frame_bytes(); }
bool FrameFile::in_pieces() const { return state_->sources.any_packed(); }

std::vector<std::filesystem::path> FrameFile::files() const {
  return {state_->links.opened().begin(), state_->links.opened().end()};
}

std::vector<std::string> FrameFile::warnings() const { return state_->reader.warnings(); }

bragg::Detector FrameFile::detector() {
  const Hdf5Lock lock;
  State& s = *state_;
  bragg::Detector detector{static_cast<int>(shape().rows), static_cast<int>(shape().columns)};
  std::optional<double> lowest, highest;
  if (s.images) {
    highest = number_attribute(*s.images, s.links.open(*s.images), "saturation_value");
    if (s.reader.has("/mask")) add_mask(s.path, detector);
  } else {
    lowest = s.number(s.field({"underload_value"}));
    highest = s.saturation();
    for (const ObjectPlace& mask : s.nexus.masks) {
      if (s.datasets.at(mask).size > 0 && !s.is_for_each_frame(mask))
        io::add_mask(s.datasets, mask, nexus_bad_bits, detector);
    }
    if (s.number(s.nexus.data_offset).value_or(0) != 0)
      s.nexus.data_offset.value_or(ObjectPlace{})
          .refuse("an offset of the pixels is not supported");
    detector.gain = 1 / s.number(s.nexus.data_scale_factor).value_or(1);
  }
  // Floats come from a detector that integrates, whose noise reaches below zero.
  if (s.sources.has_floats()) detector.min_valid = type().lowest() + 1;
  if (lowest) detector.min_valid = as_count(std::ceil(*lowest));
  if (highest) detector.max_valid = as_count(std::floor(*highest));
  detector.max_valid = std::min(detector.max_valid, highest_count());
  return detector;
}

std::int64_t FrameFile::highest_count() const {
  const Hdf5Lock lock;
  State& s = *state_;
  const bragg::PixelType stored = s.sources.stored_type();
  std::int64_t highest =
      stored == type() ? std::numeric_limits<std::int64_t>::max() : stored.highest() - 1;
  if (s.sources.has_floats()) return highest;
  // An EIGER marks gaps and bad pixels with the two highest values of its depth. A master file that
  // declares a wider type than the stored one may not say so.
  if (s.sources.is_widened() && !stored.is_signed) highest = stored.highest() - 2;
  const double depth = s.number(s.field({"bit_depth_image", "bit_depth_readout"})).value_or(0);
  if (!(depth >= 8 && depth <= 8 * stored.bytes)) return highest;
  const std::int64_t top =
      std::min((std::int64_t{1} << static_cast<int>(depth)) - 1, stored.highest());
  // An image that sums several readouts counts past the depth of one.
  const bool may_be_sum =
      depth < 8 * stored.bytes && s.saturation().value_or(HUGE_VAL) > static_cast<double>(top);
  return may_be_sum ? highest : std::min(highest, top - 2);
}

bool FrameFile::has_floats() const { return state_->sources.has_floats(); }

std::vector<DetectorModule> FrameFile::modules() {
  const Hdf5Lock lock;
  State& s = *state_;
  std::vector<DetectorModule> all;
  for (const ObjectPlace& group : s.nexus.modules) {
    const auto origin = s.integers(s.links.find({group.file, group.name + "/data_origin"}), 2);
    const auto size = s.integers(s.links.find({group.file, group.name + "/data_size"}), 2);
    if (!origin.empty() && !size.empty())
      all.push_back({group.name, origin[1], origin[0], size[1], size[0]});
  }
  return all;
}

SensorLayer FrameFile::sensor() {
  const Hdf5Lock lock;
  State& s = *state_;
  SensorLayer sensor;
  if (const auto material = s.field({"sensor_material"}))
    sensor.material = text_at(s.links, *material);
  const std::optional<ObjectPlace> thickness = s.field({"sensor_thickness"});
  if (!thickness) return sensor;
  const std::map<std::string, double> millimetres{
      {"m", 1e3},        {"cm", 10},       {"mm", 1},        {"um", 1e-3},
      {"\u00b5m", 1e-3}, {"micron", 1e-3}, {"microns", 1e-3}};
  const std::vector<std::string> unit = attribute_texts(s.links.open(*thickness), "units");
  const auto scale = millimetres.find(unit.empty() ? "" : unit[0]);
  sensor.thickness =
      scale != millimetres.end() ? s.number(thickness).value_or(0) * scale->second : std::nan("");
  return sensor;
}

void FrameFile::add_mask(const std::filesystem::path& path, bragg::Detector& detector) {
  const Hdf5Lock lock;
  const std::optional<ObjectPlace> mask = state_->links.find({path, "/mask"});
  if (!mask) core::refuse(path.string(), ": /mask: is missing");
  io::add_mask(state_->datasets, *mask, ~std::uint64_t{0}, detector);
}

void FrameFile::read(int first, const std::vector<bool>& wanted, bragg::StoredFrames& frames,
                     int threads) {
  const auto room = [&](std::int64_t bytes) {
    if (std::ssize(frames.bytes) < bytes) {
      frames.bytes = std::vector<std::byte>();
      frames.bytes.resize(in_pieces() ? bytes + bytes / 8 : bytes);
    }
    return frames.bytes.data();
  };
  const bragg::StoredView view = read(first, wanted, room, frames.pieces, threads);
  frames.type = view.type;
  frames.shape = view.shape;
  frames.first_frame = first;
  frames.in_pieces = view.in_pieces;
}

bragg::StoredView FrameFile::read(int first, const std::vector<bool>& wanted,
                                  const std::function<std::byte*(std::int64_t)>& room,
                                  std::vector<bragg::Piece>& all_pieces, int threads) {
  State& s = *state_;
  bragg::StoredView frames;
  frames.type = type();
  frames.shape = {std::ssize(wanted), shape().rows, shape().columns};
  frames.first_frame = first;
  frames.in_pieces = in_pieces();
  all_pieces.clear();
  if (first < 0 || first + frames.shape.frames > shape().frames) {
    core::refuse(s.path.string(), ": has ", shape().frames, " frames, so frame ",
                 first < 0 ? first : first + frames.shape.frames - 1, " is missing");
  }

  const std::int64_t frame_bytes = frames.frame_bytes();
  std::vector<FramePlan> plans;
  std::int64_t used = frames.in_pieces ? 0 : frames.shape.frames * frame_bytes;
  for (int i = 0; i < frames.shape.frames; ++i) {
    if (!wanted[i]) continue;
    FramePlan plan{i, s.sources.packed_at(first + i), frames.in_pieces ? used : i * frame_bytes, 0};
    s.size_up(plan, first + i, frame_bytes);
    used = std::max(used, plan.place + plan.size);
    plans.push_back(plan);
  }
  std::byte* const bytes = room(used);
  frames.bytes = {bytes, static_cast<std::size_t>(used)};

  std::vector<std::vector<bragg::Piece>> pieces(plans.size());
  for (auto plan = plans.begin(); plan != plans.end();) {
    const auto apart =
        std::adjacent_find(plan, plans.end(), [](const FramePlan& a, const FramePlan& b) {
          return a.packed || b.packed || b.frame != a.frame + 1;
        });
    const auto end = apart == plans.end() ? apart : apart + 1;
    if (!plan->packed) s.sources.read(first + plan->frame, end - plan, bytes + plan->place);
    plan = end;
  }
  for (const FramePlan& plan : plans) {
    if (!s.frame_masks.empty()) s.apply_frame_masks(first + plan.frame, bytes + plan.place);
  }
  core::on_threads(frames.in_pieces ? std::ssize(plans) : 0, threads, [&](std::int64_t i) {
    FramePlan& plan = plans[i];
    const ObjectPlace place =
        plan.packed ? plan.packed->source->place : ObjectPlace{s.path, "frames"};
    if (plan.packed) s.read_chunk(plan, *plan.packed, first + plan.frame, bytes + plan.place);
    if (!plan.is_packed) {
      if (plan.size != frame_bytes)
        place.refuse("frame ", first + plan.frame, " is corrupt: it has ", plan.size, " bytes");
      pieces[i] = frames.pieces_of_plain(plan.frame, plan.place);
      return;
    }
    try {
      pieces[i] = frames.pieces_of_chunk(plan.frame, plan.place, plan.size);
    } catch (const InputError& error) {
      place.refuse(error.what());
    }
  });
  std::size_t count = 0;
  for (const auto& some : pieces) count += some.size();
  all_pieces.reserve(count);
  for (const auto& some : pieces) all_pieces.insert(all_pieces.end(), some.begin(), some.end());
  frames.pieces = all_pieces;
  return frames;
}

bool FrameFile::has_predictions() {
  const Hdf5Lock lock;
  return state_->find("/predictions").has_value();
}

std::int64_t FrameFile::predictions_on(int frame) { return state_->table().rows_of(frame); }

void FrameFile::read_predictions(int first, int count, HostTable<bragg::Predictions>& rows,
                                 HostTable<bragg::Setups>& setups) {
  HostTable<ListedSpots> listed = state_->table().read(first, count).copy();
  const auto bad = std::find_if(listed.d.begin(), listed.d.end(), [](double d) { return d <= 0; });
  if (bad != listed.d.end())
    state_->table().refuse("d", first, bad - listed.d.begin(), "must be positive");

  rows = {};
  rows.offsets = listed.offsets;
  rows.h = std::move(listed.h);
  rows.k = std::move(listed.k);
  rows.l = std::move(listed.l);
  rows.x = std::move(listed.x);
  rows.y = std::move(listed.y);
  rows.d = std::move(listed.d);
  rows.lp = rows.qe = std::vector(rows.x.size(), 1.);
  setups = {};
  for (int i = 0; i < count; ++i) {
    rows.frame_begin.resize(rows.offsets[i + 1], first + i);
    rows.frame_end.resize(rows.offsets[i + 1], first + i + 1);
    rows.z.resize(rows.offsets[i + 1], first + i + 0.5);
    setups.offsets.push_back(i + 1);
  }
  rows.each_column(
      [&](const ColumnInfo& info, auto& column) {
        if (info.presence == Presence::required) column.resize(rows.rows());
      },
      rows);
  setups.beam_x.assign(count, state_->beam[0]);
  setups.beam_y.assign(count, state_->beam[1]);
  setups.oscillation = setups.sigma_m = std::vector(count, 0.);
}

}  // namespace dekko::io
