#include "formats/hdf5/dataset_reader.hpp"

#include <atomic>
#include <cstring>
#include <fstream>
#include <unordered_map>

#include "core/host_threads.hpp"
#include "dekko/core/staged.hpp"
#include "formats/hdf5/postponed_transfers.hpp"

namespace dekko::io {
namespace {

std::atomic<int> threads_allowed = 1;
thread_local int share_of_threads = 0;  ///< 0 for all of them.

/// Less would not pay for waking a thread.
constexpr std::int64_t thread_bytes = 128 << 10;
/// Of a task that reads plain values.
constexpr std::int64_t task_bytes = 512 << 10;
/// Of a plain chunk that may be read whole for a part of it.
constexpr std::size_t small_chunk_bytes = 2 << 20;
/// A part from this size on is read by itself, and the chunk is not kept for the next batch.
constexpr std::size_t least_part_bytes = 16 << 10;
/// Beyond the first chunk.
constexpr std::size_t most_kept_bytes = 64 << 20;

Extents chunk_grid(const Dataset& dataset) {
  Extents grid = dataset.extents;
  for (std::size_t i = 0; i < grid.size(); ++i)
    grid[i] = (grid[i] + dataset.chunk[i] - 1) / dataset.chunk[i];
  return grid;
}

std::int64_t index_at(const Extents& coordinates, const Extents& extents) {
  std::int64_t index = 0;
  for (std::size_t i = 0; i < extents.size(); ++i) index = index * extents[i] + coordinates[i];
  return index;
}

void read_segments(const Dataset& source, std::int64_t index, std::int64_t width,
                   std::span<std::byte> to) {
  std::int64_t skipped = index * width;
  for (const Dataset::Segment& segment : source.segments) {
    const std::int64_t n = std::min(segment.bytes - skipped, static_cast<std::int64_t>(to.size()));
    if (n > 0) {
      std::ifstream file(segment.file, std::ios::binary);
      if (!file)
        source.place.refuse("cannot be read: ", segment.file.string(), ": ",
                            std::generic_category().message(errno));
      if (!file.seekg(segment.offset + skipped).read(reinterpret_cast<char*>(to.data()), n)) {
        source.place.refuse(source.name_of(index + file.gcount() / width),
                            " cannot be read: ", segment.file.string(), " ends early");
      }
      to = to.subspan(n);
    }
    skipped = std::max<std::int64_t>(skipped - segment.bytes, 0);
  }
  if (!to.empty()) source.place.refuse(source.name_of(index), " is missing: it was never written");
}

}  // namespace

void set_reading_threads(int threads) { threads_allowed = threads; }
int reading_threads() { return threads_allowed; }
int usable_threads() {
  return Hdf5Lock::is_held() ? 1 : share_of_threads > 0 ? share_of_threads : reading_threads();
}

void share_reading_threads(int n, const std::function<void(int)>& read) {
  const int threads = usable_threads();
  core::on_threads(n, threads, [&](std::int64_t i) {
    // Twice its even share, as some take longer than others.
    const struct Share {
      int earlier;
      ~Share() { share_of_threads = earlier; }
    } share{std::exchange(share_of_threads, std::clamp(2 * threads / n, 1, threads))};
    read(static_cast<int>(i));
  });
}

std::optional<unsigned> read_stored_chunk(hid_t dataset, const hsize_t* corner, std::byte* to,
                                          [[maybe_unused]] std::size_t size) {
  std::uint32_t skipped = 0;
#if H5_VERSION_GE(2, 0, 0)
  const herr_t status = H5Dread_chunk2(dataset, H5P_DEFAULT, corner, &skipped, to, &size);
#else
  const herr_t status = H5Dread_chunk(dataset, H5P_DEFAULT, corner, &skipped, to);
#endif
  return status < 0 ? std::nullopt : std::optional(skipped);
}

DatasetReader::Field DatasetReader::value_type_of(const Dataset& source) const {
  Field field{Handle(H5Tcopy(source.type)), 0, 0, H5Tget_size(source.type)};
  if (!member_.empty()) {
    const int index = H5Tget_member_index(source.type, member_.c_str());
    if (index < 0) source.place.refuse("has no field ", member_);
    field.type = Handle(H5Tget_member_type(source.type, index));
    field.offset = H5Tget_member_offset(source.type, index);
  }
  if (H5Tget_class(field.type) == H5T_ENUM) field.type = Handle(H5Tget_super(field.type));
  field.width = H5Tget_size(field.type);
  if (field.offset + field.width > field.record) source.place.refuse("has an impossible type");
  return field;
}

void DatasetReader::fill_gaps(const std::vector<Run>& asked, const std::vector<Run>& unmapped,
                              bool are_all, const Target& to) const {
  if (unmapped.empty()) return;
  if (to.gaps.unmapped == nullptr || are_all) {
    const std::int64_t target = std::ranges::min(unmapped, {}, &Run::target).target;
    const Run& run =
        *std::ranges::find_if(asked, [&](const Run& r) { return target < r.target + r.length; });
    dataset_.place.refuse(dataset_.name_of(run.index + target - run.target), " has no source");
  }
  for (const Run& run : unmapped) {
    for (std::int64_t i = run.target; i < run.target + run.length; ++i) {
      std::memcpy(to.values + i * to.width, to.gaps.unmapped, to.width);
    }
  }
}

void DatasetReader::add_tasks(const Dataset& source, const Field& field,
                              const std::vector<Run>& runs, std::vector<Task>& tasks) {
  if (source.layout != Dataset::Layout::chunked) {
    // Runs that lie near each other are read together.
    const std::int64_t most = std::max<std::int64_t>(task_bytes / field.record, 1);
    const std::size_t earlier = tasks.size();
    for (Run run : runs) {
      for (; run.length > 0; run = {run.index + most, run.length - most, run.target + most}) {
        const Run part{run.index, std::min(run.length, most), run.target};
        const std::vector<Run>* const last = tasks.size() > earlier ? &tasks.back().runs : nullptr;
        if (last == nullptr || part.index < last->back().index + last->back().length ||
            part.index + part.length > last->front().index + most) {
          tasks.push_back({&source, &field, -1});
        }
        tasks.back().runs.push_back(part);
      }
    }
    return;
  }
  // Axes that a chunk spans exactly join the one before them, which makes the runs longer.
  Extents extents = source.extents, chunk = source.chunk, grid = chunk_grid(source);
  for (; extents.size() > 1 && extents.back() == chunk.back(); grid.pop_back()) {
    extents.end()[-2] *= extents.back();
    chunk.end()[-2] *= chunk.back();
    extents.pop_back();
    chunk.pop_back();
  }
  std::unordered_map<std::int64_t, std::size_t> task_of_chunk;
  for (Run run : runs) {
    while (run.length > 0) {
      Run part{0, 0, run.target};
      std::int64_t number = 0, chunks = 1, inner = 1, rest = run.index;
      for (std::size_t i = extents.size(); i-- > 0; rest /= extents[i]) {
        const std::int64_t at = rest % extents[i];
        if (i + 1 == extents.size())
          part.length = std::min({run.length, chunk[i] - at % chunk[i], extents[i] - at});
        number += at / chunk[i] * std::exchange(chunks, chunks * grid[i]);
        part.index += at % chunk[i] * std::exchange(inner, inner * chunk[i]);
      }
      const auto [place, is_new] = task_of_chunk.try_emplace(number, tasks.size());
      if (is_new) tasks.push_back({&source, &field, number});
      tasks[place->second].runs.push_back(part);
      run = {run.index + part.length, run.length - part.length, run.target + part.length};
    }
  }
}

/// `records` starts at the index `first`.
void DatasetReader::deliver(const Task& task, std::span<const Run> runs, const std::byte* records,
                            std::int64_t first, const Target& to) {
  const Field& field = *task.field;
  if (field.convert != nullptr) {
    for (const Run& run : runs) {
      field.convert(records + (run.index - first) * field.record + field.offset, field.record,
                    run.length, to.values + run.target * to.width);
    }
    return;
  }
  std::vector<std::byte> converted;
  if (!field.is_as_wanted) {
    std::size_t n = 0;
    for (const Run& run : runs) n += run.length;
    converted.resize(n * std::max(field.width, to.width));
    std::byte* next = converted.data();
    for (const Run& run : runs) {
      const std::byte* const from = records + (run.index - first) * field.record + field.offset;
      const bool is_dense = field.width == field.record;
      for (std::int64_t i = 0; i < (is_dense ? 1 : run.length); ++i) {
        next =
            std::copy_n(from + i * field.record, field.width * (is_dense ? run.length : 1), next);
      }
    }
    const Hdf5Lock lock;
    if (H5Tconvert(field.type, to.type, n, converted.data(), nullptr, H5P_DEFAULT) < 0) {
      task.source->place.refuse("must hold numbers");
    }
  }
  const std::byte* next = converted.data();
  for (const Run& run : runs) {
    const std::size_t bytes = run.length * to.width;
    std::memcpy(to.values + run.target * to.width,
                field.is_as_wanted ? records + (run.index - first) * to.width
                                   : std::exchange(next, next + bytes),
                bytes);
  }
}

/// A box of records, of which what lies beyond the dataset is zeros.
std::vector<std::byte> DatasetReader::through_hdf5(const Dataset& source, const Extents& corner,
                                                   const Extents& lengths) {
  const Hdf5Lock lock;
  std::vector<std::byte> records(volume_of(lengths) * H5Tget_size(source.type));
  const std::vector<hsize_t> start(corner.begin(), corner.end()),
      whole(lengths.begin(), lengths.end());
  std::vector<hsize_t> count = whole, origin(whole.size());
  for (std::size_t i = 0; i < count.size(); ++i)
    count[i] = std::min(lengths[i], source.extents[i] - corner[i]);
  const hid_t id = datasets_.open(source);
  const Handle in_file(H5Dget_space(id));
  const Handle in_memory(H5Screate_simple(static_cast<int>(whole.size()), whole.data(), nullptr));
  if (!whole.empty()) {
    H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start.data(), nullptr, count.data(), nullptr);
    H5Sselect_hyperslab(in_memory, H5S_SELECT_SET, origin.data(), nullptr, count.data(), nullptr);
  }
  if (H5Dread(id, source.type, in_memory, in_file, H5P_DEFAULT, records.data()) >= 0)
    return records;
  const std::string cause = hdf5_cause();
  for (const Filter& filter : source.filters) {
    if (H5Zfilter_avail(filter.id) > 0) continue;
    source.place.refuse(
        "needs a plugin for HDF5's filter ", filter.id,
        "; install one, such as Python's hdf5plugin, and name its folder in HDF5_PLUGIN_PATH");
  }
  source.place.refuse(source.name_of(index_at(corner, source.extents)), " cannot be read: ", cause);
}

void DatasetReader::read_contiguous(const Task& task, const Target& to) {
  const Dataset& source = *task.source;
  if (source.layout == Dataset::Layout::compact ||
      (source.segments.empty() && to.gaps.fills_unwritten)) {
    return deliver(task, task.runs,
                   through_hdf5(source, Extents(source.extents.size()), source.extents).data(), 0,
                   to);
  }
  const std::int64_t first = task.runs.front().index;
  const auto width = static_cast<std::int64_t>(task.field->record);
  const std::size_t bytes = (task.runs.back().index + task.runs.back().length - first) * width;
  if (task.runs.size() == 1 && task.field->is_as_wanted) {
    return read_segments(source, first, width, {to.values + task.runs[0].target * width, bytes});
  }
  const Staged<std::byte> records(bytes);
  read_segments(source, first, width, {records.data(), bytes});
  deliver(task, task.runs, records.data(), first, to);
}

void DatasetReader::read_chunk(Task& task, const Target& to) {
  if (task.unpacked) return deliver(task, task.runs, task.unpacked->data(), 0, to);
  const Dataset& source = *task.source;
  Extents corner = coordinates_of(task.chunk, chunk_grid(source));
  for (std::size_t i = 0; i < corner.size(); ++i) corner[i] *= source.chunk[i];
  const auto refuse = [&](const auto&... cause) {
    source.place.refuse(source.name_of(index_at(corner, source.extents)), cause...);
  };
  const std::int64_t size = volume_of(source.chunk);
  const std::size_t bytes = size * task.field->record;
  const bool is_plain = source.filters.empty();
  const Run& run = task.runs[0];
  const bool is_one_copy = is_plain && task.field->is_as_wanted && task.runs.size() == 1;
  const bool is_whole = run.length == size;
  const bool is_direct =
      is_one_copy &&
      (is_whole || (bytes <= small_chunk_bytes && run.length * to.width >= least_part_bytes));
  const std::span target(to.values + run.target * to.width, run.length * to.width);
  // HDF5 is asked for the whole chunk, but seldom gets to touch this.
  const Staged<std::byte> whole(is_direct && !is_whole ? bytes : 0);
  const std::vector<hsize_t> offset(corner.begin(), corner.end());

  std::vector<std::byte> records;
  unsigned skipped = 0;
  bool is_complete = false;
  hsize_t stored = 0;
  PostponedTransfers transfers;
  {
    const Hdf5Lock lock;
    const hid_t id = datasets_.open(source);
    if (H5Dget_chunk_storage_size(id, offset.data(), &stored) < 0) stored = 0;
    if (stored == 0 && !to.gaps.fills_unwritten) refuse(" is missing: its chunk was never written");
    if (stored > 4 * bytes + 4096 || (is_plain && stored != 0 && stored != bytes)) {
      refuse(" is corrupt: its chunk has ", stored, " bytes");
    }
    if (stored > 0 && !source.needs_hdf5 &&
        (!is_plain || is_direct || bytes <= small_chunk_bytes)) {
      records.resize(is_direct ? 0 : stored);
      std::byte* const place = !is_direct ? records.data()
                               : is_whole ? target.data()
                                          : whole.data();
      const std::optional<unsigned> read = transfers.collect(
          {place, stored}, [&] { return read_stored_chunk(id, offset.data(), place, stored); });
      if (!read) refuse(" cannot be read: ", hdf5_cause());
      skipped = read.value_or(0);
      is_complete = is_direct;
    }
  }
  const bool is_part = is_complete && !is_whole;
  const std::size_t skipped_bytes = run.index * to.width;
  const bool is_narrowed = is_part && transfers.narrow(skipped_bytes, target);
  try {
    transfers.carry_out();
  } catch (const std::runtime_error& error) {
    refuse(" cannot be read: ", error.what());
  }
  if (is_part && !is_narrowed) std::memcpy(target.data(), &whole[skipped_bytes], target.size());
  if (is_complete) return;
  if (!records.empty()) {
    try {
      records = unfiltered(std::move(records), source.filters, skipped, bytes);
    } catch (const InputError& error) {
      refuse(" is corrupt: its chunk ", error.what());
    }
  } else if (!is_plain) {
    records = through_hdf5(source, corner, source.chunk);
  } else {
    // Of a large plain chunk, only the layers that are needed.
    Extents lengths = source.chunk;
    const std::size_t axis =
        std::find_if(lengths.begin(), lengths.end() - 1, [](std::int64_t n) { return n > 1; }) -
        lengths.begin();
    const std::int64_t layer = size / lengths[axis];
    std::int64_t first = size, end = 0;
    for (const Run& each : task.runs) {
      first = std::min(first, each.index / layer);
      end = std::max(end, (each.index + each.length - 1) / layer + 1);
    }
    corner[axis] += first;
    lengths[axis] = end - first;
    return deliver(task, task.runs, through_hdf5(source, corner, lengths).data(), first * layer,
                   to);
  }
  deliver(task, task.runs, records.data(), 0, to);
  task.unpacked = std::make_shared<const std::vector<std::byte>>(std::move(records));
}

void DatasetReader::read(std::vector<Run> runs, hid_t type, void* values, const Gaps& gaps) {
  std::erase_if(runs, [](const Run& run) { return run.length == 0; });
  Dataset::Stored stored;
  std::vector<Run> unmapped;
  dataset_.locate(runs, stored, unmapped);
  std::deque<Field> fields;
  Target to{type, 0, static_cast<std::byte*>(values), gaps};
  {
    const Hdf5Lock lock;
    to.width = H5Tget_size(type);
    for (const auto& entry : stored) {
      Field& field = fields.emplace_back(value_type_of(*entry.first));
      field.is_as_wanted = field.width == field.record && H5Tequal(field.type, type) > 0;
      if (!field.is_as_wanted) field.convert = native_conversion(field.type, type);
    }
  }
  fill_gaps(runs, unmapped, stored.empty(), to);
  std::vector<Task> tasks;
  // In the order of the values, as far as that of the mappings tells it.
  for (std::size_t i = stored.size(); i-- > 0;)
    add_tasks(*stored[i].first, fields[i], stored[i].second, tasks);
  for (Task& task : tasks) {
    if (const auto found = kept_.find({task.source, task.chunk}); found != kept_.end())
      task.unpacked = found->second;
  }
  kept_.clear();

  std::int64_t bytes = 0;
  for (const Run& run : runs) bytes += run.length * static_cast<std::int64_t>(to.width);
  const auto threads =
      static_cast<int>(std::clamp<std::int64_t>(bytes / thread_bytes, 1, usable_threads()));
  std::atomic<std::size_t> kept_bytes = 0;
  core::on_threads(std::ssize(tasks), threads, [&](std::int64_t i) {
    Task& task = tasks[i];
    if (task.chunk < 0) return read_contiguous(task, to);
    read_chunk(task, to);
    if (!task.unpacked) return;
    const Run& last = task.runs.back();
    const bool is_used_up =
        (last.index + last.length) * task.field->record == task.unpacked->size();
    if (is_used_up || kept_bytes.fetch_add(task.unpacked->size()) > most_kept_bytes)
      task.unpacked.reset();
  });
  for (Task& task : tasks) {
    if (task.unpacked) kept_[{task.source, task.chunk}] = std::move(task.unpacked);
  }
}

}  // namespace dekko::io
