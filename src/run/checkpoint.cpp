#include "run/checkpoint.hpp"

#include <fcntl.h>
#include <libdeflate.h>
#include <sys/file.h>
#include <unistd.h>
#include <zlib.h>

#include <fstream>
#include <future>
#include <system_error>

#include "core/text.hpp"
#include "formats/hdf5/reading_threads.hpp"
#include "formats/output_paths.hpp"

namespace dekko::run {
namespace {

constexpr std::string_view signature = "dekko checkpoint 2\n";

std::uint32_t add_to_crc(std::uint32_t crc, std::span<const char> bytes) {
  return libdeflate_crc32(crc, bytes.data(), bytes.size());
}

/// A kill may have cut the signature short, and a crash of the node may have left zeros for it.
bool starts_with(const std::filesystem::path& path, std::string_view expected) {
  if (!std::filesystem::is_regular_file(path)) return false;
  std::string start(expected.size(), '\0');
  std::ifstream file(path, std::ios::binary);
  file.read(start.data(), std::ssize(start));
  return file.is_open() && expected.starts_with(start.substr(0, start.find_last_not_of('\0') + 1));
}

std::uint32_t crc_of_values(const Arrays& arrays) {
  // One thread would take longer over this than over writing the values.
  constexpr std::int64_t piece_bytes = 1 << 20;
  std::vector<std::span<const char>> pieces;
  std::int64_t bytes = 0;
  for (const Array& array : arrays) {
    for (std::int64_t first = 0; first < array.bytes(); first += piece_bytes) {
      pieces.emplace_back(static_cast<const char*>(array.data) + first,
                          std::min(piece_bytes, array.bytes() - first));
    }
    bytes += array.bytes();
  }
  std::vector<std::uint32_t> crcs(pieces.size());
  core::on_threads(
      std::ssize(pieces),
      static_cast<int>(std::min<std::int64_t>(bytes / piece_bytes, io::reading_threads())),
      [&](std::int64_t i) { crcs[i] = add_to_crc(0, pieces[i]); });
  std::uint32_t crc = 0;
  for (std::size_t i = 0; i < pieces.size(); ++i)
    crc = crc32_combine(crc, crcs[i], std::ssize(pieces[i]));
  return crc;
}

/// Gives the arrays that lack values those in their place in `output`, and returns them.
Arrays read_values(Arrays& arrays, io::Hdf5Writer& output) {
  Arrays read;
  for (Array& array : arrays) {
    if (!lacks_values(array)) continue;
    const auto values = std::make_shared<Bytes>(array.bytes());
    output.read_reserved(array, values->data());
    array.data = values->data();
    array.owner = values;
    read.add(array);
  }
  return read;
}

}  // namespace

Checkpoint::Checkpoint(const std::filesystem::path& output,
                       std::function<std::vector<Fact>()> facts)
    : output_(output),
      path_(io::name_beside(output, ".resume")),
      values_path_(io::name_beside(output, ".resume-values")),
      facts_(std::move(facts)) {
  const auto spare = [](const std::filesystem::path& path, std::string_view start) {
    if (!std::filesystem::exists(path) || starts_with(path, start)) return;
    core::refuse(path.string(), ": is not a checkpoint, but has the name of this output's");
  };
  spare(path_, signature.substr(0, signature.size() - 2));  // Of any version.
  spare(values_path_, "\x89HDF");
}

void Checkpoint::open(int descriptor) {
  if (descriptor < 0) fail();
  file_.reset(::fdopen(descriptor, "r+b"));
  if (!file_) fail();
  // Many cluster file systems have no locks, and fail in another way.
  if (::flock(fileno(file_.get()), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    core::refuse(path_.string(), ": cannot resume, as that run has not ended");
  }
}

void Checkpoint::check(const std::vector<Fact>& earlier) const {
  const std::vector<Fact> facts = facts_();
  const bool same_length = earlier.size() == facts.size();
  for (std::size_t i = 0; i < std::min(earlier.size(), facts.size()); ++i) {
    const Fact& was = earlier[i];
    const Fact& is = facts[i];
    if (was == is) continue;
    if (was.name != is.name && !same_length) break;
    const auto shown = [](const Fact& fact) { return fact.value.empty() ? "not set" : fact.value; };
    const bool alike = was.name == is.name;
    core::refuse(path_.string(), ": cannot resume, as ", alike ? is.subject() : was.name, " was ",
                 shown(was), ", but ", alike ? "" : is.subject() + " ", "is now ", shown(is),
                 "; leave out --resume to start again");
  }
  // The subcommand and the number of files have agreed, so an option has come or gone.
  if (!same_length) {
    core::refuse(path_.string(),
                 ": cannot resume, as a build of dekko with other options made it; "
                 "leave out --resume to start again");
  }
}

std::vector<Fact> Checkpoint::read_facts() {
  if (!std::filesystem::exists(path_)) return {};
  open(::open(path_.c_str(), O_RDWR | O_CLOEXEC));
  if (std::fseek(file_.get(), signature.size() - 2, SEEK_SET) != 0) fail();
  if (std::fgetc(file_.get()) == '1') {
    core::refuse(path_.string(), ": cannot resume, as an earlier release of dekko made it; finish ",
                 "with that one, or leave out --resume to start again");
  }
  if (std::fseek(file_.get(), signature.size(), SEEK_SET) != 0) fail();
  const std::optional<Arrays> record = read_record();
  return record ? facts_in(*record) : std::vector<Fact>{};
}

std::vector<Fact> Checkpoint::facts_beside(const std::filesystem::path& output) {
  return Checkpoint(output, {}).read_facts();
}

void Checkpoint::replay(std::int64_t first_item, io::Hdf5Writer& output, const StoreBatch& store) {
  const std::vector<Fact> earlier = read_facts();
  if (earlier.empty()) return file_.reset();
  check(earlier);
  if (std::filesystem::exists(values_path_)) output.continue_in(values_path_);
  keeps_output_ = output.keep_as(values_path_);

  long end = std::ftell(file_.get());
  for (; std::optional<Arrays> record = read_record(); end = std::ftell(file_.get())) {
    const Arrays counts = record->take("#");
    const ItemRange items{numbers_in(counts)[0], numbers_in(counts)[1]};
    if (items.first != first_item + items_) break;
    Arrays reserved;
    for (const Array& array : *record) {
      if (lacks_values(array)) output.reserve(reserved.add(array));
    }
    if (items.count == 0) continue;
    if (crc_of_values(read_values(*record, output)) != numbers_in(counts)[2]) {
      // The places of later values depend on these, so the next replay must reserve them too.
      cut_off(end);
      reserved.add(numbers({items.first, 0, 0}));
      return write_record(reserved);
    }
    items_ += items.count;
    store(items, std::move(*record));
  }
  cut_off(end);
}

void Checkpoint::cut_off(long end) {
  if (::ftruncate(fileno(file_.get()), end) != 0 || std::fseek(file_.get(), end, SEEK_SET) != 0) {
    fail();
  }
}

std::optional<Arrays> Checkpoint::read_record() {
  const auto read = [&](void* data, std::size_t size) {
    const bool whole = std::fread(data, 1, size, file_.get()) == size;
    if (std::ferror(file_.get()) != 0) fail();
    return whole;
  };
  std::uint64_t size = 0;
  std::uint32_t crc = 0;
  if (!read(&size, sizeof(size)) || size == 0 || size > std::filesystem::file_size(path_)) {
    return std::nullopt;
  }
  Bytes record(size);
  if (!read(record.data(), size) || !read(&crc, sizeof(crc)) || crc != add_to_crc(0, record)) {
    return std::nullopt;
  }
  return unpack(std::move(record));
}

void Checkpoint::write_record(const Arrays& arrays) {
  std::uint64_t total = 0;
  each_piece(arrays, [&](std::span<const char> piece) { total += piece.size(); });
  put(&total, sizeof(total));
  auto checking = std::async(std::launch::async, [&] {
    std::uint32_t crc = 0;
    each_piece(arrays, [&](std::span<const char> piece) { crc = add_to_crc(crc, piece); });
    return crc;
  });
  each_piece(arrays, [&](std::span<const char> piece) { put(piece.data(), piece.size()); });
  const std::uint32_t crc = checking.get();
  put(&crc, sizeof(crc));
  if (std::fflush(file_.get()) != 0) fail();
}

void Checkpoint::save(ItemRange items, Arrays results, const Arrays& written,
                      io::Hdf5Writer& output, const std::function<void()>& write) {
  if (!file_) {
    const std::vector<Fact> facts = facts_();
    // New files, so that two runs with one output never write into each other's.
    remove();
    open(io::FileAccess(output_).create(path_));
    is_new_ = true;
    put(signature.data(), signature.size());
    write_record({as_array(facts)});
    keeps_output_ = output.keep_as(values_path_);
  }
  Arrays described = results, in_output;
  for (Array& array : described) {
    if (!keeps_output_ || !io::Hdf5Writer::can_reserve(array) || !is_among(array, written))
      continue;
    output.reserve(in_output.add(array));
    array.data = nullptr;
  }
  auto checking = std::async(std::launch::async, crc_of_values, std::cref(in_output));
  const auto record = [&](Arrays& arrays, std::uint32_t crc) {
    arrays.add(numbers({items.first, items.count, crc}));
    write_record(arrays);
    items_ += items.count;
  };
  try {
    write();
  } catch (const std::runtime_error&) {
    // The batch is finished, even if the output cannot take it.
    record(results, crc_of_values({}));
    throw;
  }
  record(described, checking.get());
}

void Checkpoint::remove() {
  file_.reset();
  std::error_code ignored;
  std::filesystem::remove(values_path_, ignored);
  std::filesystem::remove(path_, ignored);
}

void Checkpoint::put(const void* data, std::size_t size) {
  if (std::fwrite(data, 1, size, file_.get()) != size) fail();
}

void Checkpoint::fail() const {
  throw std::system_error(errno, std::generic_category(), path_.string() + ": cannot be written");
}

}  // namespace dekko::run
