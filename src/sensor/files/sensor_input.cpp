#include "sensor/files/sensor_input.hpp"

#include <cmath>

#include "core/text.hpp"
#include "dekko/io/hdf5_reader.hpp"
#include "dekko/sensor/emva.hpp"
#include "formats/file_list.hpp"
#include "formats/image/image_formats.hpp"
#include "sensor/rules.hpp"

namespace dekko::io {

using core::concat;
using core::refuse;

namespace {

/// The paths of the root's members, with those of /extra in its place.
std::vector<std::string> scene_members(const Hdf5Reader& file) {
  std::vector<std::string> members;
  for (const std::string& name : file.members("/")) members.push_back("/" + name);
  std::erase(members, "/extra");
  if (!file.is_table("/extra")) return members;
  for (const std::string& name : file.members("/extra")) members.push_back("/extra/" + name);
  return members;
}

}  // namespace

SensorInput::SensorInput(const std::filesystem::path& path, const sensor::SensorOptions& options,
                         std::int64_t memory_limit)
    : path_(path) {
  if (std::error_code ignored;
      std::filesystem::is_regular_file(path, ignored) && Hdf5Reader::is_hdf5(path)) {
    open_datasets(options);
  } else {
    images_.push_back({"photo", ImageStack::open(path, memory_limit)});
    if (!options.extra.empty()) {
      refuse(path.string(), ": /extra/", options.extra[0], ": is missing; only HDF5 can hold it");
    }
  }
  std::vector<sensor::NamedShape> shapes;
  for (const Entry& image : images_) {
    shapes.push_back({"/" + image.name, image.stack->shape()});
    add_new(files_, image.stack->files());
  }
  try {
    shape_ = sensor::broadcast_shape(options, shapes);
  } catch (const InputError& error) {
    refuse(path.string(), ": ", error.what());
  }
}

void SensorInput::open_datasets(const sensor::SensorOptions& options) {
  const Hdf5Reader file(path_);
  for (const char* column : {"/exposures/time", "/exposures/photons", "/exposures/spatial"}) {
    if (file.has(column)) add_new(files_, {file.file_of(column)});
  }
  has_exposures_ = file.has("/exposures");
  if (!file.has("/photo") && file.has("/codes")) {
    images_.push_back({"codes", ImageStack::open(path_, "/codes", {3})});
    return;
  }
  std::vector<std::string> names{"photo", "dark", "response", "offset"};
  for (const std::string& name : options.extra) names.push_back("extra/" + name);
  std::vector<std::string> unread = scene_members(file);
  std::erase(unread, "/exposures");
  for (const std::string& name : names) {
    const std::string dataset = "/" + name;
    if (!file.has(dataset)) {
      if (name == "photo" || name.starts_with("extra/")) file.refuse(dataset, "is missing");
    } else if (name == "response" || name == "offset") {
      images_.push_back({name, ImageStack::open(path_, dataset, {0, 2}), true});
    } else {
      images_.push_back({name, ImageStack::open(path_, dataset, {0, 2, 3})});
    }
    // A name in extra may lead into a further group.
    std::erase_if(unread, [&](const std::string& member) {
      return (dataset + "/").starts_with(member + "/");
    });
  }
  if (!unread.empty()) warnings_.push_back(path_.string() + ": " + sensor::unread_warning(unread));
}

Arrays SensorInput::schema() {
  Arrays schema;
  for (const Entry& image : images_) {
    Array& whole = schema.add(
        {image.name, {'f', image.stack->value_bytes()}, lengths_of(image.stack->shape())});
    if (image.is_map) whole.shape.erase(whole.shape.begin());
  }
  if (has_exposures_) schema.add({"exposures/time", NumberType::of<double>(), {shape_.frames}});
  return schema;
}

Arrays SensorInput::read(const run::Selection& selection) {
  Arrays in;
  if (selection.only == "exposures") in.add_table(read_exposures());
  for (Entry& image : images_) {
    if (!selection.only.empty() && selection.only != image.name) continue;
    const Shape& whole = image.stack->shape();
    Slab own{0, 0, {1, 1, whole.columns}};
    if (whole.frames > 1)
      own = {selection.items.first, 0, {selection.items.count, 1, whole.columns}};
    if (whole.rows > 1) {
      own.first_row = selection.rows.first;
      own.shape.rows = std::min(selection.rows.count, whole.rows);
    }
    if (own != image.kept_slab) image.kept = {};
    const Array& values = in.add(image.kept.owner ? image.kept : read(image, own));
    if (whole.frames == 1) image.kept = values;
    image.kept_slab = own;
  }
  return in;
}

Array SensorInput::read(Entry& image, const Slab& slab) const {
  HostImage found = image.stack->read(slab);
  const auto as_array = [&](auto& values) {
    if (image.name != "codes")
      return Array::of(image.name, std::move(values), lengths_of(slab.shape));
    std::vector<std::uint16_t> codes(values.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (!(values[i] >= 0 && values[i] <= 65535 && values[i] == std::floor(values[i]))) {
        refuse(path_.string(), ": /codes", place_in(slab, i), " is ", values[i],
               ", but must be an integer from 0 to 65535");
      }
      codes[i] = static_cast<std::uint16_t>(values[i]);
    }
    return Array::of(image.name, std::move(codes), lengths_of(slab.shape));
  };
  return std::visit(as_array, found.values);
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
