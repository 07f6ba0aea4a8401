#include "formats/packed_file.hpp"

#include <bzlib.h>
#include <zlib.h>

#include <algorithm>
#include <system_error>
#include <vector>

#include "core/text.hpp"

namespace dekko::io {

struct PackedFile::State {
  static constexpr std::size_t most_at_once = 1 << 30;

  /// zlib unpacks gzip, and passes anything else on as it is.
  std::size_t read_through_zlib(std::span<char> to) const {
    const int n = gzread(file.get(), to.data(), std::min(to.size(), +most_at_once));
    int error = Z_OK;
    gzerror(file.get(), &error);
    if (error == Z_ERRNO) refuse_with_errno();
    if (error != Z_OK) {
      core::refuse(path, ": the gzip stream is ", error == Z_BUF_ERROR ? "truncated" : "damaged");
    }
    return n;
  }

  /// Parallel packers write several streams, one after another.
  std::size_t read_bzip2(std::span<char> to) {
    const auto room = static_cast<unsigned>(std::min(to.size(), +most_at_once));
    stream.next_out = to.data();
    for (stream.avail_out = room; stream.avail_out == room;) {
      if (stream.avail_in == 0) {
        stream.next_in = packed.data();
        stream.avail_in = read_through_zlib(packed);
      }
      const bool is_used_up = stream.avail_in == 0;
      if (stream.state == nullptr) {
        if (is_used_up) break;
        if (BZ2_bzDecompressInit(&stream, 0, 0) != BZ_OK) throw std::bad_alloc();
      }
      const int status = BZ2_bzDecompress(&stream);
      if (status == BZ_STREAM_END) {
        BZ2_bzDecompressEnd(&stream);
      } else if (status != BZ_OK || (is_used_up && stream.avail_out == room)) {
        core::refuse(path, ": the bzip2 stream is ", status == BZ_OK ? "truncated" : "damaged");
      }
    }
    return room - stream.avail_out;
  }

  [[noreturn]] void refuse_with_errno() const {
    core::refuse(path, ": cannot be read: ", std::generic_category().message(errno));
  }

  std::string path;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file{gzopen(path.c_str(), "rbe"), gzclose};
  std::vector<char> packed = {};  ///< Empty unless it is bzip2.
  bz_stream stream = {};
};

PackedFile::PackedFile(const std::filesystem::path& path) : state_(new State{path.string()}) {
  if (!state_->file) state_->refuse_with_errno();
  std::string start(3, '\0');
  state_->read_through_zlib(start);
  if (gzrewind(state_->file.get()) != 0) state_->refuse_with_errno();
  if (start == "BZh") state_->packed.resize(1 << 16);
}

PackedFile::~PackedFile() { BZ2_bzDecompressEnd(&state_->stream); }

bool PackedFile::is_packed() const {
  return !state_->packed.empty() || gzdirect(state_->file.get()) == 0;
}

std::size_t PackedFile::read(std::span<char> to) {
  std::size_t done = 0;
  for (std::size_t n = 1; n > 0 && done < to.size(); done += n) {
    n = state_->packed.empty() ? state_->read_through_zlib(to.subspan(done))
                               : state_->read_bzip2(to.subspan(done));
  }
  return done;
}

}  // namespace dekko::io
