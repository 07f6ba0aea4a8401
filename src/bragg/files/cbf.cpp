// The pixels follow a MIME header. With byte-offset compression, each is the last one plus a
// difference: an int8, whose lowest value announces an int16, and so on up to an int64.
#include "bragg/files/cbf.hpp"

#include <cmath>
#include <cstring>
#include <utility>

#include "core/text.hpp"
#include "formats/packed_file.hpp"
#include "formats/text/numbers.hpp"

namespace dekko::io {
namespace {

constexpr std::string_view section_line = "--CIF-BINARY-FORMAT-SECTION--";
constexpr std::string_view binary_start = "\x0c\x1a\x04\xd5";

/// The rest of the line after `key`, without quotes. Both are in lower case.
std::optional<std::string_view> after(std::string_view text, std::string_view key) {
  const std::size_t at = text.find(key);
  if (at == text.npos) return std::nullopt;
  text.remove_prefix(at + key.size());
  text = text.substr(0, text.find_first_of("\r\n;"));
  const std::size_t first = text.find_first_not_of(" \t\"");
  if (first == text.npos) return "";
  return text.substr(first, text.find_last_not_of(" \t\"") + 1 - first);
}

std::string_view first_word(std::string_view text) { return text.substr(0, text.find(' ')); }

template <class T>
T little_endian(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

/// Streams the file through a small window, which stays in the cache.
class CbfReader {
 public:
  explicit CbfReader(const std::filesystem::path& path) : path_(path.string()), file_(path) {}

  CbfHeader header() {
    constexpr std::size_t longest = 16 << 20;
    std::size_t end = 0;
    for (std::size_t seen = 0; (end = bytes_.find(binary_start, seen)) == bytes_.npos;) {
      seen = bytes_.size() - std::min(bytes_.size(), binary_start.size());
      if (bytes_.size() > longest || !read_more(4096))
        refuse("has no binary section, so it is no frame in CBF");
    }
    at_ = end + binary_start.size();
    const std::size_t section = bytes_.rfind(section_line, end);
    if (section == bytes_.npos) refuse("has no line ", section_line);
    const std::string text = core::lower_case(std::string_view(bytes_).substr(0, end));
    CbfHeader found = described_by(std::string_view(text).substr(section));
    if (const auto cutoff = after(text, "# count_cutoff"))
      found.count_cutoff = parse_integer(first_word(*cutoff));
    constexpr std::string_view sensor = " sensor, thickness";
    if (const auto metres = after(text, sensor)) {
      const std::size_t at = text.find(sensor), first = text.find_last_of("#\n", at) + 1;
      found.sensor = {std::string(trimmed(std::string_view(text).substr(first, at - first))),
                      1e3 * parse_real(first_word(*metres)).value_or(std::nan(""))};
    }
    return found;
  }

  /// T is unsigned, as differences wrap around.
  template <class T>
  void decode(const CbfHeader& header, std::byte* to) {
    constexpr std::int64_t longest = 1 + 2 + 4 + 8;
    std::int64_t unread = header.binary_bytes;
    std::uint32_t value = 0;
    const auto put = [&](std::int64_t difference) {
      value += static_cast<std::uint32_t>(difference);
      const auto pixel = static_cast<T>(value);
      std::memcpy(to, &pixel, sizeof pixel);
      to += sizeof pixel;
    };
    const std::byte* const end = to + header.shape.sites() * sizeof(T);
    while (to < end) {
      bytes_.erase(0, std::exchange(at_, 0));
      const bool has_more = read_more(1 << 16);
      const std::int64_t there = std::min(std::ssize(bytes_), unread);
      if (!has_more && there < unread) refuse("is truncated");
      // Zeros let the last differences be read like the others.
      const bool is_last = there == unread;
      bytes_.append(longest, '\0');
      const char *const first = bytes_.data(), *next = first;
      for (const char* const last = first + (is_last ? there : std::max(there, longest) - longest);
           next < last && to < end;) {
        // Eight differences at a time, unless one of them is the byte 0x80.
        constexpr std::uint64_t ones = 0x0101010101010101;
        const auto eight = little_endian<std::uint64_t>(next), rest = eight ^ ones << 7;
        if (((rest - ones) & ~rest & ones << 7) == 0 && end - to >= std::int64_t{8 * sizeof(T)}) {
          for (int i = 0; i < 8; ++i) put(static_cast<std::int8_t>(eight >> 8 * i));
          next += 8;
        } else {
          put(difference_at(next));
        }
      }
      bytes_.resize(bytes_.size() - longest);
      at_ = next - first;
      unread -= next - first;
      if (unread < 0 || (unread == 0 && to < end)) refuse("is corrupt: its pixels end early");
    }
    if (unread > 0) refuse("is corrupt: ", unread, " bytes are left after its last pixel");
  }

  /// Also lets gzip and bzip2 check their sums.
  void read_to_the_end() {
    constexpr std::size_t longest = 16 << 20;
    bytes_.erase(0, std::exchange(at_, 0));
    while (read_more(1 << 13)) {
      if (bytes_.size() > longest) refuse("goes on for over 16 MiB after its pixels");
    }
    if (bytes_.find(binary_start) != bytes_.npos)
      refuse("has several binary sections, which is not supported");
  }

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    core::refuse(path_, ": ", parts...);
  }

 private:
  bool read_more(std::size_t most) {
    const std::size_t before = bytes_.size();
    bytes_.resize(before + most);
    bytes_.resize(before + file_.read({&bytes_[before], most}));
    return bytes_.size() > before;
  }

  static std::int64_t difference_at(const char*& next) {
    const auto take = [&]<class T>(T) { return little_endian<T>((next += sizeof(T)) - sizeof(T)); };
    if (const auto small = take(std::int8_t{}); small != INT8_MIN) return small;
    if (const auto medium = take(std::int16_t{}); medium != INT16_MIN) return medium;
    if (const auto large = take(std::int32_t{}); large != INT32_MIN) return large;
    return take(std::int64_t{});
  }

  CbfHeader described_by(std::string_view mime) const {
    const std::string_view packing = after(mime, "conversions=").value_or("x-cbf_none");
    if (packing != "x-cbf_byte_offset")
      refuse("its compression ", core::quote(packing), " is not supported; only byte-offset is");
    const auto order = after(mime, "x-binary-element-byte-order:").value_or("little_endian");
    if (order != "little_endian")
      refuse("its byte order ", core::quote(order), " is not supported");
    const auto number = [&](const char* key, std::optional<std::int64_t> otherwise = {}) {
      const auto text = after(mime, core::lower_case(key) + ":");
      const std::optional<std::int64_t> value = text ? parse_integer(*text) : otherwise;
      if (!value || *value < 0) refuse("its binary section needs a count for ", key);
      return *value;
    };
    CbfHeader found{
        {0},
        {1, number("X-Binary-Size-Second-Dimension"), number("X-Binary-Size-Fastest-Dimension")},
        number("X-Binary-Size")};
    const auto type = after(mime, "x-binary-element-type:").value_or("unsigned 32-bit integer");
    for (const int bytes : {1, 2, 4}) {
      const std::string width = core::concat("signed ", 8 * bytes, "-bit integer");
      if (type == width || type == "un" + width) found.type = {bytes, type == width};
    }
    if (found.type.bytes == 0) refuse("its pixel type ", core::quote(type), " is not supported");
    if (number("X-Binary-Size-Third-Dimension", 1) > 1)
      refuse("has a third dimension, which is not supported");
    try {
      bragg::check_format(found.type, found.shape);
    } catch (const InputError& error) {
      refuse(error.what());
    }
    const std::int64_t pixels = found.shape.sites();
    if (number("X-Binary-Number-of-Elements", pixels) != pixels || found.binary_bytes < pixels)
      refuse("is corrupt: its sizes do not fit ", found.shape.columns, " x ", found.shape.rows,
             " pixels");
    return found;
  }

  std::string path_;
  PackedFile file_;
  std::string bytes_;
  std::size_t at_ = 0;  ///< The first that has not been used.
};

}  // namespace

bool is_cbf(const std::filesystem::path& path) {
  const std::string name = core::lower_case(path.filename().string());
  if (name.ends_with(".cbf") || name.ends_with(".cbf.gz") || name.ends_with(".cbf.bz2"))
    return true;
  std::string start(6, '\0');
  PackedFile(path).read(start);
  return start == "###CBF";
}

CbfHeader read_cbf_header(const std::filesystem::path& path) { return CbfReader(path).header(); }

void read_cbf(const std::filesystem::path& path, const CbfHeader& like, std::byte* pixels) {
  CbfReader reader(path);
  const CbfHeader header = reader.header();
  if (header.type != like.type || header.shape != like.shape)
    reader.refuse("its frame differs in size or type from the first");
  if (header.type.bytes == 1) reader.decode<std::uint8_t>(header, pixels);
  if (header.type.bytes == 2) reader.decode<std::uint16_t>(header, pixels);
  if (header.type.bytes == 4) reader.decode<std::uint32_t>(header, pixels);
  reader.read_to_the_end();
}

}  // namespace dekko::io
