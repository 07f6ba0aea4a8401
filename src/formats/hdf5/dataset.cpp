#include "formats/hdf5/dataset.hpp"

namespace dekko::io {
namespace {

namespace fs = std::filesystem;

/// A whole chunk is unpacked to read any part of it.
constexpr std::int64_t most_chunk_bytes = 256 << 20;
constexpr int most_virtual_levels = 16;
/// How far past a missing source of a pattern to look for a later one.
constexpr std::int64_t widest_gap = 100;

#if H5_VERSION_GE(2, 0, 0)
using ExternalOffset = HDoff_t;
#else
using ExternalOffset = off_t;
#endif

Extents lengths_in(hid_t space) {
  const std::vector<hsize_t> lengths = extents_of(space);
  return {lengths.begin(), lengths.end()};
}

std::string text_attribute(hid_t object, const char* name) {
  if (H5Aexists(object, name) <= 0) return {};
  const Handle attribute(H5Aopen(object, name, H5P_DEFAULT));
  const Handle type(H5Aget_type(attribute));
  if (H5Tget_class(type) != H5T_STRING ||
      H5Sget_simple_extent_npoints(Handle(H5Aget_space(attribute))) != 1) {
    return {};
  }
  if (H5Tis_variable_str(type) > 0) {
    char* characters = nullptr;
    if (H5Aread(attribute, type, &characters) < 0 || characters == nullptr) return {};
    std::string text = characters;
    H5free_memory(characters);
    return text;
  }
  std::string text(H5Tget_size(type), '\0');
  if (H5Aread(attribute, type, text.data()) < 0) return {};
  return text.substr(0, text.find('\0'));
}

/// Calls `step`, and puts the dataset's place before a refusal.
template <class Step>
auto within(const ObjectPlace& place, const Step& step) {
  try {
    return step();
  } catch (const InputError& error) {
    place.refuse(error.what());
  }
}

/// In a source's name, %b stands for the number of a block and %% for a per cent sign.
std::string expanded(const std::string& pattern, std::int64_t block) {
  std::string text;
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    const bool is_code = pattern[i] == '%' && i + 1 < pattern.size();
    if (is_code && pattern[++i] == 'b') {
      text += core::to_text(block);
    } else {
      text += pattern[i];
    }
  }
  return text;
}

void add_run(std::vector<Run>& runs, Run run) {
  if (run.length == 0) return;
  Run* const last = runs.empty() ? nullptr : &runs.back();
  if (last != nullptr && last->index + last->length == run.index &&
      last->target + last->length == run.target) {
    last->length += run.length;
  } else {
    runs.push_back(run);
  }
}

void take_type_of_sources(Dataset& dataset) {
  if (dataset.mappings.empty()) return;
  const Dataset& first = *dataset.mappings[0].source;
  bool are_whole = true;
  for (const Dataset::Mapping& mapping : dataset.mappings) {
    const Dataset& source = *mapping.source;
    dataset.has_mixed_types |= source.has_mixed_types || H5Tequal(source.type, first.type) <= 0;
    are_whole &= H5Tget_class(source.type) == H5T_INTEGER;
  }
  const H5T_class_t declared = H5Tget_class(dataset.type);
  if (!dataset.has_mixed_types) {
    dataset.type = Handle(H5Tcopy(first.type));
  } else if (declared == H5T_INTEGER || declared == H5T_FLOAT) {
    const bool is_unsigned =
        H5Tget_size(dataset.type) == 8 && H5Tget_sign(dataset.type) == H5T_SGN_NONE;
    dataset.type = are_whole ? integer_type(8, !is_unsigned) : Handle(H5Tcopy(H5T_NATIVE_DOUBLE));
  }
}

}  // namespace

std::string Dataset::name_of(std::int64_t index) const {
  const Extents at = coordinates_of(index, extents);
  if (at.empty()) return "its value";
  if (at.size() == 1) return core::concat("row ", at[0]);
  if (at.size() == 3 && at[1] == 0 && at[2] == 0) return core::concat("frame ", at[0]);
  return core::concat("the value at [", core::join(at, ", "), "]");
}

void Dataset::locate(std::vector<Run> runs, Stored& stored, std::vector<Run>& unmapped) const {
  std::int64_t first = size, end = 0;
  for (const Run& run : runs) {
    first = std::min(first, run.index);
    end = std::max(end, run.index + run.length);
  }
  if (end > size) {
    place.refuse("ends after ", extents.empty() ? 1 : extents[0],
                 extents.size() == 3 ? " frames" : " rows", ", so ", name_of(std::max(first, size)),
                 " is missing");
  }
  if (layout != Layout::mapped) {
    stored.emplace_back(this, std::move(runs));
    return;
  }
  for (auto mapping = mappings.rbegin(); mapping != mappings.rend() && !runs.empty(); ++mapping) {
    if (mapping->here.end() <= first || mapping->here.first() >= end) continue;
    std::vector<Run> rest, found;
    for (const Run& run : runs) {
      const std::int64_t shift = run.target - run.index;
      std::int64_t next = run.index;
      mapping->here.among_indices(run.index, run.index + run.length, [&](Run part) {
        add_run(rest, {next, part.index - next, next + shift});
        next = part.index;
        mapping->there.among_ranks(part.target, part.target + part.length, [&](Run source) {
          add_run(found, {source.index, source.length, next + shift});
          next += source.length;
        });
      });
      add_run(rest, {next, run.index + run.length - next, next + shift});
    }
    runs = std::move(rest);
    if (!found.empty()) mapping->source->locate(std::move(found), stored, unmapped);
  }
  unmapped.insert(unmapped.end(), runs.begin(), runs.end());
}

const Dataset& Datasets::at(const ObjectPlace& place, int level) {
  const std::pair key(place.file.string(), place.name);
  if (const auto known = by_place_.find(key); known != by_place_.end()) return *known->second;
  if (level == 0) outermost_ = place;
  if (level > most_virtual_levels) outermost_.refuse("is a virtual dataset that contains itself");
  const Handle id = files_.open(place);
  if (H5Iget_type(id) != H5I_DATASET) place.refuse("must be a dataset");
  Dataset dataset;
  dataset.place = place;
  dataset.type = Handle(H5Dget_type(id));
  dataset.unit = text_attribute(id, "units");
  dataset.declared_width = H5Tget_size(dataset.type);
  const Handle creation(H5Dget_create_plist(id));
  if (H5Pget_layout(creation) == H5D_VIRTUAL) {
    describe_mappings(dataset, id, creation, level);
    take_type_of_sources(dataset);
  } else {
    within(place, [&] { describe_storage(dataset, id, creation); });
  }
  return *(by_place_[key] = &all_.emplace_back(std::move(dataset)));
}

void Datasets::describe_storage(Dataset& dataset, hid_t id, hid_t creation) {
  const Handle space(H5Dget_space(id));
  dataset.extents = lengths_in(space);
  dataset.size = H5Sget_simple_extent_type(space) == H5S_NULL ? 0 : volume_of(dataset.extents);
  const auto width = static_cast<std::int64_t>(dataset.declared_width);
  const std::int64_t bytes = volume_of({dataset.size, width});
  const H5D_layout_t layout = H5Pget_layout(creation);
  if (layout == H5D_CONTIGUOUS) {
    dataset.layout = Dataset::Layout::contiguous;
    for (int i = 0; i < H5Pget_external_count(creation); ++i) {
      std::array<char, 4096> name{};
      ExternalOffset offset = 0;
      hsize_t size = 0;
      H5Pget_external(creation, i, name.size() - 1, name.data(), &offset, &size);
      dataset.segments.push_back({files_.raw_file(dataset.place, name.data()), offset,
                                  static_cast<std::int64_t>(std::min<hsize_t>(size, bytes))});
    }
    const haddr_t address = H5Dget_offset(id);
    if (dataset.segments.empty() && H5Dget_storage_size(id) > 0 && address != HADDR_UNDEF) {
      dataset.segments.push_back({dataset.place.file, static_cast<std::int64_t>(address), bytes});
    }
  }
  if (layout != H5D_CHUNKED) return;
  dataset.layout = Dataset::Layout::chunked;
  std::array<hsize_t, H5S_MAX_RANK> chunk{};
  const int rank = H5Pget_chunk(creation, H5S_MAX_RANK, chunk.data());
  dataset.chunk.assign(chunk.begin(), chunk.begin() + std::max(rank, 0));
  const std::int64_t chunk_bytes = volume_of({volume_of(dataset.chunk), width});
  if (rank < 1 || dataset.chunk.size() != dataset.extents.size() || chunk_bytes == 0) {
    core::refuse("has impossible chunks");
  }
  for (int i = 0; i < H5Pget_nfilters(creation); ++i) {
    std::vector<unsigned> parameters(16);
    std::size_t n = parameters.size();
    const int filter =
        H5Pget_filter2(creation, i, nullptr, &n, parameters.data(), 0, nullptr, nullptr);
    dataset.needs_hdf5 |= !dataset.filters.emplace_back(Filter{filter, parameters}).is_built_in();
  }
  unsigned edge_options = 0;
  H5Pget_chunk_opts(creation, &edge_options);
  dataset.needs_hdf5 |= edge_options != 0;
  if (!dataset.filters.empty() && chunk_bytes > most_chunk_bytes) {
    core::refuse("has compressed chunks of ", core::mebibytes(chunk_bytes), "; the limit is ",
                 core::mebibytes(most_chunk_bytes), ", so make them smaller with h5repack");
  }
}

void Datasets::add_drafts(Dataset& dataset, hid_t creation, std::size_t index, int level,
                          std::vector<Draft>& drafts) {
  const ObjectPlace& place = dataset.place;
  const auto text = [&](auto get) {
    return name_from(
        [&](char* name, std::size_t size) { return get(creation, index, name, size); });
  };
  const std::string file = text(H5Pget_virtual_filename), name = text(H5Pget_virtual_dsetname);
  const Handle space(H5Pget_virtual_vspace(creation, index));
  if (H5Sget_select_type(space) == H5S_SEL_NONE) return;
  Hyperslab here = within(place, [&] { return Hyperslab::of(space); });
  Hyperslab there = within(
      place, [&] { return Hyperslab::of(Handle(H5Pget_virtual_srcspace(creation, index))); });
  const auto source_of = [&](std::int64_t block) -> const Dataset& {
    return at(files_.follow(place, expanded(file, block), expanded(name, block)), level + 1);
  };
  const auto add = [&](const Hyperslab& slab, const Dataset& source) {
    drafts.push_back(
        {slab, within(source.place, [&] { return Selection(there, source.extents); }), &source});
    // Another size would put each value in another place.
    if (!there.is_all() || slab.boxes.size() != 1 || slab.unlimited_axis() >= 0) return;
    const Extents& lengths = source.extents;
    const std::int64_t row = slab.boxes[0].back().size();
    if (lengths.size() > 1 && lengths.size() == slab.boxes[0].size() && lengths.back() != row) {
      Extents sizes;
      for (const Blocks& axis : slab.boxes[0]) sizes.push_back(axis.size());
      if (within(place, [&] { return volume_of(sizes); }) == source.size) return;
      source.place.refuse("has the shape [", core::join(lengths, ", "), "], but is mapped to [",
                          core::join(sizes, ", "), "]");
    }
  };

  const int axis = here.unlimited_axis();
  if (axis < 0) return add(here, source_of(0));
  Blocks& growing = here.boxes[0][axis];
  if (const int own = there.unlimited_axis(); own >= 0) {
    const Dataset& source = source_of(0);
    const std::int64_t available =
        own < std::ssize(source.extents) ? there.boxes[0][own].below(source.extents[own]) : 0;
    if (available == 0) return;
    dataset.extents[axis] = std::max(dataset.extents[axis], growing.nth(available - 1) + 1);
    growing.limit_to(available);
    there.boxes[0][own].limit_to(available);
    return add(here, source);
  }
  if (expanded(file + name, 0) == expanded(file + name, 1) || growing.block == Blocks::unlimited) {
    place.refuse("has an unlimited mapping to a source that is not");
  }
  // A pattern ends at its first missing source. If a later one is there, that is a gap.
  const Blocks blocks = growing;
  for (std::int64_t block = 0, known = 0; block < known + widest_gap; ++block) {
    if (!files_.has_source(place, expanded(file, block), expanded(name, block))) continue;
    const Dataset& source = source_of(known++);
    growing = {blocks.nth(block * blocks.block), blocks.block, 1, blocks.block};
    dataset.extents[axis] = std::max(dataset.extents[axis], growing.start + growing.block);
    add(here, source);
  }
}

void Datasets::describe_mappings(Dataset& dataset, hid_t id, hid_t creation, int level) {
  dataset.layout = Dataset::Layout::mapped;
  std::size_t count = 0;
  H5Pget_virtual_count(creation, &count);
  // An unlimited axis is as long as its mappings reach. HDF5 would open all sources to say so.
  Extents reach;
  std::vector<int> unlimited_axes;
  for (std::size_t i = 0; i < count; ++i) {
    const Handle space(H5Pget_virtual_vspace(creation, i));
    if (H5Sget_select_type(space) != H5S_SEL_HYPERSLABS) continue;
    dataset.extents = lengths_in(space);
    reach.resize(dataset.extents.size());
    const Hyperslab slab = within(dataset.place, [&] { return Hyperslab::of(space); });
    if (slab.unlimited_axis() >= 0) unlimited_axes.push_back(slab.unlimited_axis());
    std::array<hsize_t, H5S_MAX_RANK> low{}, high{};
    if (slab.unlimited_axis() >= 0 || H5Sget_select_bounds(space, low.data(), high.data()) < 0)
      continue;
    for (std::size_t axis = 0; axis < reach.size(); ++axis) {
      reach[axis] = std::max(reach[axis], static_cast<std::int64_t>(high[axis] + 1));
    }
  }
  if (unlimited_axes.empty()) dataset.extents = lengths_in(Handle(H5Dget_space(id)));
  for (const int axis : unlimited_axes) dataset.extents.at(axis) = reach.at(axis);
  std::vector<Draft> drafts;
  for (std::size_t i = 0; i < count; ++i) add_drafts(dataset, creation, i, level, drafts);
  within(dataset.place, [&] {
    dataset.size = volume_of(dataset.extents);
    for (Draft& draft : drafts) {
      Selection here(draft.here, dataset.extents);
      // A source that is too short is then named as the cause.
      if (draft.there.size() == draft.source->size && draft.there.size() < here.size()) {
        draft.there = Selection({}, {here.size()});
      }
      dataset.mappings.push_back({std::move(here), std::move(draft.there), draft.source});
    }
  });
}

hid_t Datasets::open(const Dataset& dataset) {
  constexpr std::size_t most_open = 24;
  const auto found = std::ranges::find(open_, &dataset, &decltype(open_)::value_type::first);
  if (found != open_.end()) return found->second;
  if (open_.size() == most_open) open_.pop_front();
  return open_.emplace_back(&dataset, files_.open(dataset.place)).second;
}

}  // namespace dekko::io
