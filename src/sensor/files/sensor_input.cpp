#include "sensor/files/sensor_input.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "dekko/io/hdf5_reader.hpp"
#include "dekko/sensor/emva.hpp"
#include "formats/file_list.hpp"
#include "formats/image/npz_archive.hpp"
#include "sensor/files/emva_descriptor.hpp"
#include "sensor/rules.hpp"

namespace dekko::io {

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
                         const ImageChoice& choice, std::int64_t memory_limit)
    : path_(path) {
  if (std::error_code ignored;
      std::filesystem::is_regular_file(path, ignored) && Hdf5Reader::is_hdf5(path)) {
    open_hdf5(options);
  } else if (NpzArchive::is_zip(path)) {
    open_npz(options);
  } else if (is_emva_descriptor(path)) {
    EmvaDataSet set = read_emva_descriptor(path, memory_limit);
    images_.add("codes", std::move(set.codes));
    listed_exposures_ = std::move(set.exposures);
    has_exposures_ = true;
  } else {
    images_.add("photo", ImageStack::open(path, memory_limit, choice));
    is_set_ = images_.files().size() > 1;
    if (!options.extra.empty()) {
      refuse(path.string(), ": /extra/", options.extra[0],
             ": is missing; only HDF5 and NPZ can hold it");
    }
  }
  add_new(files_, images_.files());
  for (const std::string& warning : images_.warnings()) warnings_.push_back(warning);
  check_leading_axes();
  std::vector<sensor::NamedShape> shapes;
  for (const SceneImages::Entry& image : images_.entries()) {
    shapes.push_back({"/" + image.name, image.stack->shape()});
  }
  try {
    shape_ = sensor::broadcast_shape(options, shapes);
  } catch (const InputError& error) {
    refuse(path.string(), ": ", error.what());
  }
}

void SensorInput::open_hdf5(const sensor::SensorOptions& options) {
  const Hdf5Reader file(path_);
  for (const char* column : {"/exposures/time", "/exposures/photons", "/exposures/spatial"}) {
    if (file.has(column)) add_new(files_, {file.file_of(column)});
  }
  has_exposures_ = file.has("/exposures");
  open_members(
      {scene_members(file), [&](const std::string& name) { return file.has(name); },
       [&](const std::string& name, Ranks ranks) { return ImageStack::open(path_, name, ranks); }},
      options);
}

void SensorInput::open_npz(const sensor::SensorOptions& options) {
  NpzArchive file(path_);
  const std::vector<std::string> members = file.members();
  const auto has = [&](const std::string& name) { return std::ranges::count(members, name) > 0; };
  has_exposures_ = has("/exposures/time");
  // np.savez(path, image) makes up a name.
  if (members == std::vector<std::string>{"/arr_0"} && options.extra.empty()) {
    return images_.add("photo", file.open(members[0], Ranks::stack));
  }
  if (!has("/photo") && !has("/codes")) {
    refuse(path_.string(), ": /photo: is missing; the first array is ", core::quote(members[0]));
  }
  open_members(
      {members, has, [&](const std::string& name, Ranks ranks) { return file.open(name, ranks); }},
      options);
}

void SensorInput::open_members(const Archive& archive, const sensor::SensorOptions& options) {
  if (!archive.has("/photo") && archive.has("/codes")) {
    return images_.add("codes", archive.open("/codes", Ranks::stack));
  }
  std::vector<std::string> unread = archive.members;
  std::erase_if(unread, [](const auto& name) { return (name + "/").starts_with("/exposures/"); });
  for (const std::string& name : sensor::image_names(options)) {
    const std::string dataset = "/" + name;
    if (archive.has(dataset)) {
      const bool is_map = sensor::is_map(name);
      images_.add(name, archive.open(dataset, is_map ? Ranks::map : Ranks::scene), is_map);
    } else if (name == "photo" || name.starts_with("extra/")) {
      refuse(path_.string(), ": ", dataset, ": is missing");
    }
    // A name in extra may lead into a further group.
    std::erase_if(unread, [&](const std::string& member) {
      return (dataset + "/").starts_with(member + "/");
    });
  }
  if (!unread.empty()) warnings_.push_back(path_.string() + ": " + sensor::unread_warning(unread));
}

/// Once they count as frames, [2, 3] would pass for [3, 2].
void SensorInput::check_leading_axes() const {
  const SceneImages::Entry* first = nullptr;
  const auto axes_of = [](const SceneImages::Entry& image) {
    const std::vector<std::int64_t>& axes = image.stack->heading().axes;
    return std::vector(std::ranges::find_if(axes, [](auto n) { return n > 1; }), axes.end());
  };
  for (const SceneImages::Entry& image : images_.entries()) {
    if (image.stack->shape().frames == 1) continue;
    if (first == nullptr) first = &image;
    const std::vector<std::int64_t> own = axes_of(image), wanted = axes_of(*first);
    if (own == wanted || own.size() + wanted.size() == 2) continue;
    refuse(path_.string(), ": /", image.name, " has the leading axes ", core::join(own, " x "),
           ", but /", first->name, " has ", core::join(wanted, " x "));
  }
}

Arrays SensorInput::schema() {
  Arrays schema = images_.schema();
  if (has_exposures_) schema.add({"exposures/time", NumberType::of<double>(), {shape_.frames}});
  if (const auto chips = std::ssize(first_image().heading().extension_cards); chips > 1) {
    schema.add({chips_name, NumberType::of<double>(), {chips, shape_.frames / chips}});
  }
  if (is_set_) schema.add({set_name, NumberType::of<double>()});
  return schema;
}

Arrays SensorInput::read(const run::Selection& selection) {
  Arrays in = images_.read(selection);
  if (selection.only == "exposures") in.add_table(read_exposures());
  return in;
}

HostTable<sensor::Exposures> SensorInput::read_exposures() const {
  if (listed_exposures_) return *listed_exposures_;
  std::optional<Hdf5Reader> hdf5;
  std::optional<NpzArchive> npz;
  if (Hdf5Reader::is_hdf5(path_)) {
    hdf5.emplace(path_).length("/exposures/time", "s");
  } else if (NpzArchive::is_zip(path_)) {
    npz.emplace(path_);
  } else {
    refuse(path_.string(), ": emva needs a descriptor, or the table /exposures in HDF5 or NPZ");
  }
  if (shape_.frames > sensor::max_emva_frames) {
    refuse(path_.string(), ": emva takes up to ", sensor::max_emva_frames, " frames");
  }
  const auto column = [&](const std::string& name) {
    if (hdf5 && !hdf5->has(name)) hdf5->refuse(name, "is missing");
    const std::unique_ptr<ImageStack> values =
        npz ? npz->open(name, Ranks::column) : ImageStack::open(path_, name, Ranks::column);
    const std::int64_t rows = values->shape().columns;
    if (rows != shape_.frames) {
      refuse(values->name(), ": has ", rows, " rows, but there are ", shape_.frames, " frames");
    }
    return std::visit([](const auto& all) { return std::vector<double>(all.begin(), all.end()); },
                      values->read({0, 0, values->shape()}).values);
  };
  HostTable<sensor::Exposures> table;
  table.time = column("/exposures/time");
  table.photons = column("/exposures/photons");
  for (const double spatial : column("/exposures/spatial")) {
    if (spatial != 0 && spatial != 1) {
      refuse(path_.string(), ": /exposures/spatial[", table.rows(), "]: must be 0 or 1, got ",
             spatial);
    }
    table.spatial.push_back(spatial == 1 ? 1 : 0);
    table.offsets.push_back(table.rows() + 1);
  }
  return table;
}

}  // namespace dekko::io
