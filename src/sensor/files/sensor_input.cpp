#include "sensor/files/sensor_input.hpp"

#include <cmath>

#include "core/text.hpp"
#include "dekko/io/hdf5_reader.hpp"
#include "dekko/sensor/emva.hpp"
#include "formats/hdf5/hdf5_storage.hpp"
#include "formats/image/image_formats.hpp"

namespace dekko::io {

using core::concat;
using core::refuse;

namespace {

/// The paths of the root's members, with those of /extra in its place.
std::vector<std::string> scene_members(const std::filesystem::path& path) {
  const Hdf5Lock lock;
  const Handle access = file_access();
  const Handle file(H5Fopen(path.c_str(), H5F_ACC_RDONLY, access));
  std::vector<std::string> members;
  for (const std::string group : {"/", "/extra/"}) {
    std::vector<std::string> names;
    const auto add = [](hid_t, const char* name, const H5L_info_t*, void* list) -> herr_t {
      static_cast<std::vector<std::string>*>(list)->emplace_back(name);
      return 0;
    };
    // This fails, and adds nothing, if there is no such group.
    H5Literate_by_name(file, group.c_str(), H5_INDEX_NAME, H5_ITER_INC, nullptr, add, &names,
                       H5P_DEFAULT);
    for (const std::string& name : names) members.push_back(group + name);
  }
  std::erase(members, "/extra");
  return members;
}

}  // namespace

SensorInput::SensorInput(const std::filesystem::path& path, const sensor::SensorOptions& options,
                         bool accept_codes, std::int64_t memory_limit)
    : path_(path) {
  for (const std::string& name : options.extra) names_.push_back("/extra/" + name);
  stacks_.resize(names_.size());
  kept_.resize(names_.size());
  kept_slabs_.resize(names_.size());
  if (std::error_code ignored;
      std::filesystem::is_regular_file(path, ignored) && Hdf5Reader::is_hdf5(path)) {
    open_datasets(options, accept_codes);
  } else {
    stacks_[photo] = ImageStack::open(path, memory_limit);
    if (!options.extra.empty()) {
      refuse(path.string(), ": ", names_[first_extra], ": is missing; only HDF5 can hold it");
    }
  }
  std::vector<sensor::NamedShape> shapes;
  for (std::size_t i = 0; i < stacks_.size(); ++i) {
    if (!stacks_[i]) continue;
    shapes.push_back({names_[i], stacks_[i]->shape()});
    add_new(files_, stacks_[i]->files());
  }
  try {
    shape_ = sensor::broadcast_shape(options, shapes);
    sensor::validate_region(options, shape_);
    if (has_codes_ && shape_ != stacks_[photo]->shape()) {
      refuse("/codes must have the options' frames and size");
    }
  } catch (const InputError& error) {
    refuse(path.string(), ": ", error.what());
  }
}

void SensorInput::open_datasets(const sensor::SensorOptions& options, bool accept_codes) {
  const Hdf5Reader file(path_);
  for (const char* column : {"/exposures/time", "/exposures/photons", "/exposures/spatial"}) {
    if (accept_codes && file.has(column)) add_new(files_, {file.file_of(column)});
  }
  if (!file.has("/photo") && file.has("/codes")) {
    if (!accept_codes) file.refuse("/photo", "is missing; to analyse /codes, give --emva");
    has_codes_ = true;
    names_[photo] = "/codes";
    stacks_[photo] = ImageStack::open(path_, "/codes", {3});
    return;
  }
  for (std::size_t role = 0; role < names_.size(); ++role) {
    const std::string& name = names_[role];
    if (!file.has(name)) {
      if (role == photo || role >= first_extra) file.refuse(name, "is missing");
    } else if (role == response || role == offset) {
      stacks_[role] = ImageStack::open(path_, name, {0, 2});
    } else {
      stacks_[role] = ImageStack::open(path_, name, {0, 2, 3});
    }
  }
  if (options.mode == sensor::Mode::counting && has(offset)) {
    file.refuse("/offset", "has no meaning in counting mode");
  }
  std::vector<std::string> unread = scene_members(path_);
  std::erase(unread, "/exposures");
  for (const std::string& name : names_) {
    // A name in extra may lead into a further group.
    std::erase_if(
        unread, [&](const std::string& member) { return (name + "/").starts_with(member + "/"); });
  }
  if (!unread.empty()) warnings_.push_back(path_.string() + ": " + sensor::unread_warning(unread));
}

double SensorInput::lowest_offset() {
  if (!has(offset)) return 0;
  const Shape& whole = stacks_[offset]->shape();
  const std::int64_t band = std::max<std::int64_t>((1 << 16) / whole.columns, 1);
  double lowest = 0;
  const auto lower = [&](const auto& values) {
    for (const double value : values) {
      if (value < lowest && std::isfinite(value)) lowest = value;
    }
  };
  for (std::int64_t row = 0; row < whole.rows; row += band) {
    const Slab rows{0, row, {1, std::min(band, whole.rows - row), whole.columns}};
    std::visit(lower, stacks_[offset]->read(rows).values);
  }
  return lowest;
}

std::int64_t SensorInput::row_bytes(bool changing) const {
  std::int64_t bytes = 0;
  for (const auto& stack : stacks_) {
    if (stack && (stack->shape().frames > 1) == changing) {
      bytes += stack->shape().columns * stack->value_bytes();
    }
  }
  return bytes;
}

SensorInput::Images SensorInput::read(const Slab& slab) {
  Images images(stacks_.size());
  for (std::size_t i = 0; i < stacks_.size(); ++i) {
    if (!stacks_[i]) continue;
    const Shape& whole = stacks_[i]->shape();
    Slab own{0, 0, {1, 1, whole.columns}};
    if (whole.frames > 1) own = {slab.first_frame, 0, {slab.shape.frames, 1, whole.columns}};
    if (whole.rows > 1) {
      own.first_row = slab.first_row;
      own.shape.rows = slab.shape.rows;
    }
    if (own != kept_slabs_[i]) kept_[i].reset();
    images[i] = kept_[i] ? kept_[i] : std::make_shared<const HostImage>(stacks_[i]->read(own));
    if (whole.frames == 1) kept_[i] = images[i];
    kept_slabs_[i] = own;
  }
  return images;
}

std::vector<std::uint16_t> SensorInput::read_codes(const Slab& slab) {
  std::vector<std::uint16_t> codes(slab.shape.size());
  const auto narrow = [&](const auto& values) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (!(values[i] >= 0 && values[i] <= 65535 && values[i] == std::floor(values[i]))) {
        refuse(path_.string(), ": /codes", place_in(slab, i), " is ", values[i],
               ", but must be an integer from 0 to 65535");
      }
      codes[i] = static_cast<std::uint16_t>(values[i]);
    }
  };
  std::visit(narrow, stacks_[photo]->read(slab).values);
  return codes;
}

HostTable<sensor::Exposures> SensorInput::read_exposures() const {
  if (!Hdf5Reader::is_hdf5(path_)) {
    refuse(path_.string(), ": emva needs the table /exposures, which only HDF5 can hold");
  }
  const Hdf5Reader file(path_);
  file.length("/exposures/time", "s");
  if (shape_.frames > sensor::max_emva_frames) {
    refuse(path_.string(), ": emva takes up to ", sensor::max_emva_frames, " frames");
  }
  const auto column = [&](const std::string& name) {
    if (!file.has(name)) file.refuse(name, "is missing");
    const std::int64_t rows = ImageStack::open(path_, name, {1})->shape().columns;
    if (rows != shape_.frames) {
      file.refuse(name, concat("has ", rows, " rows, but there are ", shape_.frames, " frames"));
    }
    return file.reals(name, 0, rows);
  };
  HostTable<sensor::Exposures> table;
  table.time = column("/exposures/time");
  table.photons = column("/exposures/photons");
  for (const double spatial : column("/exposures/spatial")) {
    if (spatial != 0 && spatial != 1) {
      file.refuse(concat("/exposures/spatial[", table.rows(), "]"),
                  concat("must be 0 or 1, got ", spatial));
    }
    table.spatial.push_back(spatial == 1 ? 1 : 0);
    table.offsets.push_back(table.rows() + 1);
  }
  return table;
}

}  // namespace dekko::io
