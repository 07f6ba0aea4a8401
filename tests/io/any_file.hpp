/// The readers as targets for mutation_test.cpp and for scripts/fuzz.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace dekko::test {

/// A new folder, which goes with all that is in it.
class ScratchFolder {
 public:
  ScratchFolder();
  ~ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  std::filesystem::path write(const std::string& name, std::string_view bytes) const;

 private:
  std::filesystem::path path_;
};

/// The first byte of `input` picks a reader: 'p' points, 'o' options, 'f' a flag, 'i' images,
/// 'e' DIALS's experiments or 'x' XPARM.XDS.
/// Returns whether that accepts the rest. Throws if it fails in any way but an InputError.
bool accepts(std::string_view input);

}  // namespace dekko::test
