#include "cli/checkpoint.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>
#include <zlib.h>

#include <fstream>
#include <future>
#include <system_error>

#include "core/text.hpp"
#include "formats/output_paths.hpp"

namespace dekko::cli {
namespace {

constexpr std::string_view signature = "dekko checkpoint 1\n";

std::uint32_t add_to_crc(std::uint32_t crc, const char* data, std::size_t size) {
  return crc32_z(crc, reinterpret_cast<const Bytef*>(data), size);
}

/// A kill may have cut the signature short, and a crash of the node may have left zeros for it.
bool is_checkpoint(const std::filesystem::path& path) {
  if (!std::filesystem::is_regular_file(path)) return false;
  std::string start(signature.size(), '\0');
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
  // The subcommand and the number of files have agreed, so an option or a method has come or gone.
  if (!same_length) {
    core::refuse(path_.string(),
                 ": cannot resume, as a build of dekko with other options or methods made it; "
                 "leave out --resume to start again");
  }
}

std::vector<Fact> Checkpoint::read_facts() {
  std::vector<Fact> earlier;
  if (!std::filesystem::exists(path_)) return earlier;
  open(::open(path_.c_str(), O_RDWR | O_CLOEXEC));
  Bytes record;
  if (std::fseek(file_.get(), signature.size(), SEEK_SET) != 0) fail();
  if (read_record(record)) unpack(record, earlier);
  return earlier;
}

std::vector<Fact> Checkpoint::facts_beside(const std::filesystem::path& output) {
  return Checkpoint(output, {}).read_facts();
}

void Checkpoint::replay(Job& job, const StoreBatch& store) {
  const std::vector<Fact> earlier = read_facts();
  if (earlier.empty()) return file_.reset();
  check(earlier);

  Bytes record;
  long end = std::ftell(file_.get());
  for (; read_record(record); end = std::ftell(file_.get())) {
    ItemRange items{};
    const std::span<const char> results = unpack(record, items);
    if (items.first != items_) break;
    std::unique_ptr<Batch> batch = job.batch(items);
    unpack(results, *batch);
    items_ += items.count;
    store(items, std::move(batch));
  }
  if (::ftruncate(fileno(file_.get()), end) != 0 || std::fseek(file_.get(), end, SEEK_SET) != 0) {
    fail();
  }
}

bool Checkpoint::read_record(Bytes& record) {
  const auto read = [&](void* data, std::size_t size) {
    const bool whole = std::fread(data, 1, size, file_.get()) == size;
    if (std::ferror(file_.get()) != 0) fail();
    return whole;
  };
  std::uint64_t size = 0;
  std::uint32_t crc = 0;
  if (!read(&size, sizeof(size)) || size == 0 || size > std::filesystem::file_size(path_)) {
    return false;
  }
  record.resize(size);
  return read(record.data(), size) && read(&crc, sizeof(crc)) &&
         crc == add_to_crc(0, record.data(), size);
}

template <class... Members>
void Checkpoint::write_record(Members&... members) {
  const std::uint64_t total = packed_size(members...);
  write(&total, sizeof(total));
  auto checking = std::async(std::launch::async, [&] {
    std::uint32_t crc = 0;
    Archive([&](char* data, std::size_t size) { crc = add_to_crc(crc, data, size); })(members...);
    return crc;
  });
  Archive([&](char* data, std::size_t size) { write(data, size); })(members...);
  const std::uint32_t crc = checking.get();
  write(&crc, sizeof(crc));
  if (std::fflush(file_.get()) != 0) fail();
}

void Checkpoint::save(ItemRange items, Batch& batch) {
  if (!file_) {
    std::vector<Fact> facts = facts_();
    // A new file, so that two runs with one output never write into each other's.
    remove();
    open(io::FileAccess(output_).create(path_));
    is_new_ = true;
    write(signature.data(), signature.size());
    write_record(facts);
  }
  write_record(items, batch);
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

}  // namespace dekko::cli
