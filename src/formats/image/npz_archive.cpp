#include "formats/image/npz_archive.hpp"

#include <zlib.h>

#include <algorithm>

#include "core/text.hpp"

namespace dekko::io {
namespace {

/// Stands in a field of 32 bits whose value is among the ZIP64 fields.
constexpr std::int64_t in_zip64 = 0xFFFFFFFF;
constexpr std::int64_t zip_stored = 0, zip_deflated = 8;

/// No honest field reaches the cap, below which sums cannot overflow.
std::int64_t zip_field(std::string_view bytes, std::size_t at, int width) {
  std::uint64_t value = 0;
  for (int i = width - 1; i >= 0; --i)
    value = value << 8 | static_cast<std::uint8_t>(bytes[at + i]);
  return static_cast<std::int64_t>(std::min(value, std::uint64_t{1} << 60));
}

}  // namespace

bool NpzArchive::is_zip(const std::filesystem::path& path) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return false;
  std::string magic(4, '\0');
  std::ifstream(path, std::ios::binary).read(magic.data(), std::ssize(magic));
  return magic == "PK\3\4" || magic == "PK\5\6";
}

NpzArchive::NpzArchive(const std::filesystem::path& path)
    : path_(path), file_(path, std::ios::binary), size_(std::filesystem::file_size(path)) {
  // The last record may be followed by a comment, and follows the locator of ZIP64's.
  const std::int64_t tail_size = std::min<std::int64_t>(size_, 20 + 22 + 65535);
  const std::string tail = bytes_at(size_ - tail_size, tail_size);
  const std::size_t last = tail.rfind("PK\5\6");
  if (last == std::string::npos || last + 22 > tail.size()) refuse_as_damaged();
  std::int64_t entries = zip_field(tail, last + 10, 2);
  std::int64_t next = zip_field(tail, last + 16, 4);
  if (last >= 20 && tail.compare(last - 20, 4, "PK\6\7") == 0) {
    const std::string wide = bytes_at(zip_field(tail, last - 12, 8), 56);
    entries = zip_field(wide, 32, 8);
    next = zip_field(wide, 48, 8);
  }
  for (; entries > 0; --entries) next = read_entry(next);
  if (members_.empty()) core::refuse(path.string(), ": is a ZIP archive without an NPY array");
}

std::string NpzArchive::bytes_at(std::int64_t offset, std::int64_t n) {
  std::string bytes(n, '\0');
  if (offset + n > size_ || !file_.seekg(offset).read(bytes.data(), n)) refuse_as_damaged();
  return bytes;
}

std::int64_t NpzArchive::read_entry(std::int64_t offset) {
  const std::string entry = bytes_at(offset, 46);
  if (!entry.starts_with("PK\1\2")) refuse_as_damaged();
  const std::string name = bytes_at(offset + 46, zip_field(entry, 28, 2));
  const std::string extras = bytes_at(offset + 46 + std::ssize(name), zip_field(entry, 30, 2));
  Member member{zip_field(entry, 10, 2), zip_field(entry, 16, 4), zip_field(entry, 24, 4),
                zip_field(entry, 20, 4), zip_field(entry, 42, 4)};
  for (std::size_t at = 0; at + 4 <= extras.size(); at += 4 + zip_field(extras, at + 2, 2)) {
    if (zip_field(extras, at, 2) != 1) continue;
    std::size_t wide = at + 4;
    for (std::int64_t* field : {&member.size, &member.packed_size, &member.header}) {
      if (*field != in_zip64) continue;
      if (wide + 8 > extras.size()) refuse_as_damaged();
      *field = zip_field(extras, wide, 8);
      wide += 8;
    }
  }
  if (name.ends_with(".npy")) members_["/" + name.substr(0, name.size() - 4)] = member;
  return offset + 46 + std::ssize(name) + std::ssize(extras) + zip_field(entry, 32, 2);
}

std::vector<std::string> NpzArchive::members() const {
  std::vector<std::string> names;
  names.reserve(members_.size());
  for (const auto& [name, member] : members_) names.push_back(name);
  return names;
}

std::unique_ptr<ImageStack> NpzArchive::open(const std::string& member, Ranks ranks) {
  ImageFile file{path_, core::concat(path_.string(), ": ", member)};
  const auto found = members_.find(member);
  if (found == members_.end()) core::refuse(file.name, ": is missing");
  const Member& entry = found->second;
  const std::string header = bytes_at(entry.header, 30);
  if (!header.starts_with("PK\3\4")) refuse_as_damaged();
  if ((zip_field(header, 6, 2) & 1) != 0 ||
      (entry.method != zip_stored && entry.method != zip_deflated)) {
    core::refuse(file.name, ": is encrypted, or packed in another way than by deflate");
  }
  file.start = entry.header + 30 + zip_field(header, 26, 2) + zip_field(header, 28, 2);
  file.end = file.start + entry.packed_size;
  if (*file.end > size_) refuse_as_damaged();
  if (entry.method == zip_stored) return open_npy(file, ranks);
  const auto unpacked = std::make_shared<ScratchFile>(file.name);
  inflate_into(*unpacked, entry, file);
  return open_npy({path_, file.name, unpacked}, ranks);
}

void NpzArchive::inflate_into(ScratchFile& to, const Member& member, const ImageFile& file) {
  constexpr std::int64_t piece = 1 << 16;
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_streamp)> ending(&stream, inflateEnd);
  std::string packed, plain(piece, '\0');
  uLong checksum = 0;
  std::int64_t next = file.start;
  for (int status = Z_OK; status != Z_STREAM_END;) {
    if (stream.avail_in == 0) {
      packed = bytes_at(next, std::min(piece, *file.end - next));
      next += std::ssize(packed);
      stream.next_in = reinterpret_cast<Bytef*>(packed.data());
      stream.avail_in = packed.size();
    }
    stream.next_out = reinterpret_cast<Bytef*>(plain.data());
    stream.avail_out = piece;
    status = inflate(&stream, Z_NO_FLUSH);
    if ((status != Z_OK && status != Z_STREAM_END) || to.size() > member.size) refuse_as_damaged();
    const std::size_t n = piece - stream.avail_out;
    checksum = crc32_z(checksum, reinterpret_cast<const Bytef*>(plain.data()), n);
    to.append({plain.data(), n});
  }
  if (static_cast<std::int64_t>(checksum) != member.checksum) refuse_as_damaged();
}

void NpzArchive::refuse_as_damaged() const {
  core::refuse(path_.string(), ": the ZIP archive is truncated or damaged");
}

}  // namespace dekko::io
