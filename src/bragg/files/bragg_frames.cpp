#include "dekko/io/bragg_frames.hpp"

#include <fstream>

#include "bragg/files/frame_sources.hpp"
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

constexpr std::string_view nx_detector = "/entry/instrument/detector/";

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
        sources(datasets, path, stacks()) {}

  std::optional<ObjectPlace> find(std::string_view name) {
    return links.find({path, std::string(name)});
  }

  /// Under its present name or an older EIGER's.
  std::optional<ObjectPlace> find_in_detector(std::string_view name, std::string_view older) {
    if (auto found = find(core::concat(nx_detector, name))) return found;
    return find(core::concat(nx_detector, "detectorSpecific/", older));
  }

  std::vector<ObjectPlace> stacks() {
    if (images) return {*images};
    if (const auto data = find("/entry/data/data")) return {*data};
    std::vector<std::string> names;
    if (const auto group = find("/entry/data")) {
      const auto keep = [](hid_t, const char* name, const H5L_info_t*, void* all) -> herr_t {
        const std::string_view text = name;
        if (text.starts_with("data_") && text.find_first_not_of("0123456789", 5) == text.npos) {
          static_cast<std::vector<std::string>*>(all)->emplace_back(text);
        }
        return 0;
      };
      H5Literate(links.open(*group), H5_INDEX_NAME, H5_ITER_INC, nullptr, keep, &names);
    }
    if (names.empty()) {
      core::refuse(path.string(),
                   ": has no frames: /images, /entry/data/data or /entry/data/data_000001");
    }
    std::sort(names.begin(), names.end(), [](const std::string& a, const std::string& b) {
      return std::pair(a.size(), a) < std::pair(b.size(), b);
    });
    std::vector<ObjectPlace> places;
    places.reserve(names.size());
    for (const std::string& name : names) places.push_back(find("/entry/data/" + name).value());
    return places;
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

  template <class T>
  static void add_mask_of(DatasetReader& reader, hid_t type, std::uint64_t bad_bits,
                          std::vector<std::uint8_t>& mask) {
    std::vector<T> values(mask.size());
    // A mask may well be written only where it marks pixels. One of modules has gaps between them.
    const T gap = 1;
    reader.read({{0, std::ssize(mask), 0}}, type, values.data(), {&gap, true});
    std::transform(values.begin(), values.end(), mask.begin(), mask.begin(),
                   [=](T value, std::uint8_t bad) {
                     if constexpr (std::is_integral_v<T>) value &= static_cast<T>(bad_bits);
                     return bad | (value != 0 ? 1 : 0);
                   });
  }

  void add_mask(const ObjectPlace& place, std::uint64_t bad_bits, bragg::Detector& detector) {
    DatasetReader reader(datasets, datasets.at(place));
    Extents extents = reader.dataset().extents;
    if (extents.size() == 3 && extents[0] == 1) extents.erase(extents.begin());
    if (extents != Extents{detector.rows, detector.columns}) {
      place.refuse("the mask is [", core::join(extents, ", "), "], but a frame is [", detector.rows,
                   ", ", detector.columns, "]");
    }
    detector.mask.resize(sources.shape().sites());
    const Handle stored = reader.value_type();
    const Handle own(H5Tget_native_type(stored, H5T_DIR_ASCEND));
    const bool whole = H5Tget_class(stored) == H5T_INTEGER;
    if (!whole) return add_mask_of<float>(reader, H5T_NATIVE_FLOAT, 0, detector.mask);
    // In its own type, as a conversion would turn -1 into 0.
    switch (H5Tget_size(own)) {
      case 1:
        return add_mask_of<std::uint8_t>(reader, own, bad_bits, detector.mask);
      case 2:
        return add_mask_of<std::uint16_t>(reader, own, bad_bits, detector.mask);
      case 4:
        return add_mask_of<std::uint32_t>(reader, own, bad_bits, detector.mask);
      case 8:
        return add_mask_of<std::uint64_t>(reader, own, bad_bits, detector.mask);
      default:
        place.refuse("has integers of an unknown width");
    }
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
      std::array<hsize_t, 3> most{};
      H5Sget_simple_extent_dims(Handle(H5Dget_space(open_dataset)), nullptr, most.data());
      open_has_addresses = user_block == 0 && source.extents[0] <= 4096 &&
                           most[1] != H5S_UNLIMITED && most[2] != H5S_UNLIMITED;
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
    chunks.assign(in_order ? std::min(ahead, at.source->extents[0] - at.frame) : 1, {});
    first_chunk = at;
    std::array<hsize_t, 3> corner{static_cast<hsize_t>(at.frame), 0, 0};
    for (ChunkPlace& chunk : chunks) {
      if (open_has_addresses) {
        H5Dget_chunk_info_by_coord(dataset, corner.data(), &chunk.skipped_filters, &chunk.address,
                                   &chunk.size);
      } else if (H5Dget_chunk_storage_size(dataset, corner.data(), &chunk.size) < 0) {
        chunk.size = 0;
      }
      ++corner[0];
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
    const std::array<hsize_t, 3> corner{static_cast<hsize_t>(at.frame), 0, 0};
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
    lowest = s.number(s.find(core::concat(nx_detector, "underload_value")));
    highest = s.number(s.find_in_detector("saturation_value", "countrate_correction_count_cutoff"));
    if (const auto mask = s.find_in_detector("pixel_mask", "pixel_mask"))
      s.add_mask(*mask, 0xFFFF, detector);
  }
  if (lowest) detector.min_valid = as_count(std::ceil(*lowest));
  if (highest) detector.max_valid = as_count(std::floor(*highest));
  detector.max_valid = std::min(detector.max_valid, highest_count());
  return detector;
}

std::int64_t FrameFile::highest_count() const {
  // An EIGER marks gaps and bad pixels with the two highest values of the stored type. A master
  // file that declares a wider type does not say so.
  const bool has_markers = state_->sources.is_widened() && !type().is_signed;
  return has_markers ? type().highest() - 2 : std::numeric_limits<std::int64_t>::max();
}

void FrameFile::add_mask(const std::filesystem::path& path, bragg::Detector& detector) {
  const Hdf5Lock lock;
  const std::optional<ObjectPlace> mask = state_->links.find({path, "/mask"});
  if (!mask) core::refuse(path.string(), ": /mask: is missing");
  state_->add_mask(*mask, ~std::uint64_t{0}, detector);
}

void FrameFile::read(int first, const std::vector<bool>& wanted, bragg::StoredFrames& frames,
                     int threads) {
  State& s = *state_;
  frames.type = type();
  frames.shape = {std::ssize(wanted), shape().rows, shape().columns};
  frames.first_frame = first;
  frames.in_pieces = in_pieces();
  frames.pieces.clear();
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
  if (std::ssize(frames.bytes) < used) {
    frames.lock.reset();
    frames.bytes = std::vector<std::byte>();
    frames.bytes.resize(frames.in_pieces ? used + used / 8 : used);
  }

  std::vector<std::vector<bragg::Piece>> pieces(plans.size());
  for (auto plan = plans.begin(); plan != plans.end();) {
    const auto apart =
        std::adjacent_find(plan, plans.end(), [](const FramePlan& a, const FramePlan& b) {
          return a.packed || b.packed || b.frame != a.frame + 1;
        });
    const auto end = apart == plans.end() ? apart : apart + 1;
    if (!plan->packed)
      s.sources.read(first + plan->frame, end - plan, frames.bytes.data() + plan->place);
    plan = end;
  }
  core::on_threads(frames.in_pieces ? std::ssize(plans) : 0, threads, [&](std::int64_t i) {
    FramePlan& plan = plans[i];
    const ObjectPlace place =
        plan.packed ? plan.packed->source->place : ObjectPlace{s.path, "frames"};
    if (plan.packed)
      s.read_chunk(plan, *plan.packed, first + plan.frame, frames.bytes.data() + plan.place);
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
  for (const auto& some : pieces) {
    frames.pieces.insert(frames.pieces.end(), some.begin(), some.end());
  }
}

bool FrameFile::has_predictions() {
  const Hdf5Lock lock;
  return state_->find("/predictions").has_value();
}

std::int64_t FrameFile::predictions_on(int frame) { return state_->table().rows_of(frame); }

void FrameFile::read_predictions(int first, int count, HostTable<bragg::Predictions>& rows,
                                 HostTable<bragg::Setups>& setups) {
  HostTable<ListedSpots> listed = state_->table().read(first, count);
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
  rows.each_column([&](const ColumnInfo&, auto& column) { column.resize(rows.rows()); }, rows);
  setups.beam_x.assign(count, state_->beam[0]);
  setups.beam_y.assign(count, state_->beam[1]);
  setups.oscillation = setups.sigma_m = std::vector(count, 0.);
}

}  // namespace dekko::io
