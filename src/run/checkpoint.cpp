#include "run/checkpoint.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>
#include <zlib.h>

#include <fstream>
#include <future>
#include <system_error>

#include "core/text.hpp"
#include "formats/output_paths.hpp"

namespace dekko::run {
namespace {

constexpr std::string_view signature = "dekko checkpoint 2\n";

std::uint32_t add_to_crc(std::uint32_t crc, std::span<const char> bytes) {
  return crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

/// A kill may have cut the signature short, and a crash of the node may have left zeros for it.
bool is_checkpoint(const std::filesystem::path& path) {
  if (!std::filesystem::is_regular_file(path)) return false;
  std::string start(signature.size() - 2, '\0');  // Of any version.
  std::ifstream file(path, std::ios::binary);
  file.read(start.data(), std::ssize(start));
  return file.is_open() && signature.starts_with(start.substr(0, start.find_last_not_of('\0') + 1));
}

}  // namespace

Checkpoint::Checkpoint(const std::filesystem::path& output,
                       std::function<std::vector<Fact>()> facts)
    : output_(output), path_(io::name_beside(output, ".resume")), facts_(std::move(facts)) {
  if (std::filesystem::exists(path_) && !is_checkpoint(path_)) {
    core::refuse(path_.string(), ": is not a checkpoint, but has the name of this output's");
  }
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

void Checkpoint::replay(std::int64_t first_item, const StoreBatch& store) {
  const std::vector<Fact> earlier = read_facts();
  if (earlier.empty()) return file_.reset();
  check(earlier);

  long end = std::ftell(file_.get());
  for (; std::optional<Arrays> record = read_record(); end = std::ftell(file_.get())) {
    const ItemRange items{numbers_in(*record)[0], numbers_in(*record)[1]};
    if (items.first != first_item + items_) break;
    record->take("#");
    items_ += items.count;
    store(items, std::move(*record));
  }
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
  write(&total, sizeof(total));
  auto checking = std::async(std::launch::async, [&] {
    std::uint32_t crc = 0;
    each_piece(arrays, [&](std::span<const char> piece) { crc = add_to_crc(crc, piece); });
    return crc;
  });
  each_piece(arrays, [&](std::span<const char> piece) { write(piece.data(), piece.size()); });
  const std::uint32_t crc = checking.get();
  write(&crc, sizeof(crc));
  if (std::fflush(file_.get()) != 0) fail();
}

void Checkpoint::save(ItemRange items, Arrays results) {
  if (!file_) {
    const std::vector<Fact> facts = facts_();
    // A new file, so that two runs with one output never write into each other's.
    remove();
    open(io::FileAccess(output_).create(path_));
    is_new_ = true;
    write(signature.data(), signature.size());
    write_record({as_array(facts)});
  }
  results.add(numbers({items.first, items.count}));
  write_record(results);
  items_ += items.count;
}

void Checkpoint::remove() {
  file_.reset();
  std::error_code ignored;
  std::filesystem::remove(path_, ignored);
}

void Checkpoint::write(const void* data, std::size_t size) {
  if (std::fwrite(data, 1, size, file_.get()) != size) fail();
}

void Checkpoint::fail() const {
  throw std::system_error(errno, std::generic_category(), path_.string() + ": cannot be written");
}

}  // namespace dekko::run
