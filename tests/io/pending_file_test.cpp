#include "formats/pending_file.hpp"

#include <gtest/gtest.h>

#include <fstream>
#include <vector>

namespace dekko::io {
namespace {

TEST(PendingFile, ARenameThatFailsBringsTheEarlierFilesBack) {
  namespace fs = std::filesystem;
  const fs::path folder = fs::path(testing::TempDir()) / "pending_file_test";
  fs::remove_all(folder);
  fs::create_directory(folder);
  std::ofstream(folder / "replaced") << "earlier";
  {
    std::vector<std::unique_ptr<PendingFile>> files;
    for (const char* name : {"replaced", "new", "blocked"}) {
      files.push_back(pending_file_with(folder / name, "later"));
    }
    fs::create_directory(folder / "blocked");
    EXPECT_THROW(PendingFile::commit_together(files), std::system_error);
  }
  std::string content;
  std::ifstream(folder / "replaced") >> content;
  EXPECT_EQ(content, "earlier");
  EXPECT_FALSE(fs::exists(folder / "new"));
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 2);
  fs::remove_all(folder);
}

}  // namespace
}  // namespace dekko::io
