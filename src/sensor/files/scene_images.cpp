#include "sensor/files/scene_images.hpp"

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "dekko/io/hdf5_reader.hpp"
#include "formats/file_list.hpp"
#include "formats/image/npz_archive.hpp"

namespace dekko::io {
namespace {

std::unique_ptr<ImageStack> open_map(const std::filesystem::path& path, const std::string& name,
                                     const ImageChoice& choice, std::int64_t memory_limit) {
  if (std::error_code ignored;
      std::filesystem::is_regular_file(path, ignored) && Hdf5Reader::is_hdf5(path)) {
    return ImageStack::open(path, "/" + name, Ranks::scene);
  }
  if (!NpzArchive::is_zip(path)) return ImageStack::open(path, memory_limit, choice);
  NpzArchive archive(path);
  const std::vector<std::string> members = archive.members();
  return archive.open(members.size() == 1 ? members[0] : "/" + name, Ranks::scene);
}

Array read_slab_of(const SceneImages::Entry& image, const Slab& slab) {
  HostImage found = image.stack->read(slab);
  const auto as_array = [&](auto& values) {
    if (image.name != "codes") return Array::of(image.name, values, lengths_of(slab.shape));
    const Staged<std::uint16_t> codes(values.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (!(values[i] >= 0 && values[i] <= 65535 && values[i] == std::floor(values[i]))) {
        core::refuse(image.stack->name(), place_in(slab, i), " is ", values[i],
                     ", but must be an integer from 0 to 65535");
      }
      codes[i] = static_cast<std::uint16_t>(values[i]);
    }
    return Array::of(image.name, codes, lengths_of(slab.shape));
  };
  return std::visit(as_array, found.values);
}

}  // namespace

SceneImages SceneImages::of_maps(const sensor::FileOptions& options, std::int64_t memory_limit) {
  SceneImages maps;
  const auto add = [&](const std::string& name, const std::filesystem::path& path) {
    if (path.empty()) return;
    std::unique_ptr<ImageStack> stack = open_map(path, name, {options.hdu, true}, memory_limit);
    if (stack->shape().frames > 1) {
      core::refuse(stack->name(), ": a map must be one image, but has ", stack->shape().frames,
                   stack->heading().extension_cards.size() > 1 ? "; choose with hdu" : "");
    }
    add_new(maps.files_, {path});
    maps.add(name, std::move(stack), true);
  };
  add("dark", options.dark_map);
  add("response", options.response_map);
  add("offset", options.offset_map);
  add("read_noise", options.read_noise_map);
  add("gain", options.gain_map);
  add("black", options.black_map);
  return maps;
}

void SceneImages::add(std::string name, std::unique_ptr<ImageStack> stack, bool is_map) {
  add_new(files_, stack->files());
  entries_.push_back({std::move(name), std::move(stack), is_map});
}

std::vector<std::string> SceneImages::warnings() const {
  std::vector<std::string> all;
  for (const Entry& image : entries_) {
    all.insert(all.end(), image.stack->warnings().begin(), image.stack->warnings().end());
  }
  return all;
}

Arrays SceneImages::schema() const {
  Arrays schema;
  for (const Entry& image : entries_) {
    Array& whole = schema.add(
        {image.name, {'f', image.stack->value_bytes()}, lengths_of(image.stack->shape())});
    if (image.is_map) whole.shape.erase(whole.shape.begin());
  }
  return schema;
}

Arrays SceneImages::read(const run::Selection& selection) {
  Arrays in;
  for (Entry& image : entries_) {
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
    const Array& values = in.add(image.kept.owner ? image.kept : read_slab_of(image, own));
    if (whole.frames == 1) image.kept = values;
    image.kept_slab = own;
  }
  return in;
}

}  // namespace dekko::io
