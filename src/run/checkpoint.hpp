/// What a resumed run needs of the finished batches, kept beside the output until that is whole.
#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "dekko/io/hdf5_writer.hpp"
#include "run/batch_loop.hpp"
#include "run/facts.hpp"
#include "run/record.hpp"

namespace dekko::run {

/// The file has a signature and then records, each as its size, its bytes and their CRC-32. The
/// first record holds the facts, and each other one a batch's items and results. Results that go
/// to the output as they are have only their description there, and one CRC-32. Their values lie in
/// the unfinished output, which is kept under a second name.
class Checkpoint {
 public:
  /// The facts take some reading, so they are asked for only if needed.
  /// Throws InputError if another kind of file is in the way.
  Checkpoint(const std::filesystem::path& output, std::function<std::vector<Fact>()> facts);

  const std::filesystem::path& path() const { return path_; }
  /// How many are in the file.
  std::int64_t items() const { return items_; }

  /// Those of the run that has left the file, if there is one.
  static std::vector<Fact> facts_beside(const std::filesystem::path& output);

  /// Gives `store` each whole batch that an earlier run has left, and cuts off the rest. It must
  /// write them to `output`, which is still empty.
  /// Throws InputError if the facts differ, or that run still lives.
  void replay(std::int64_t first_item, io::Hdf5Writer& output, const StoreBatch& store);
  /// Calls `write`, which gives `output` the arrays `written`, and then records `results`. Without
  /// `replay`, the first call replaces what an earlier run has left.
  void save(ItemRange items, Arrays results, const Arrays& written, io::Hdf5Writer& output,
            const std::function<void()>& write);
  /// Whether this run has made the file.
  bool is_new() const { return is_new_; }
  void remove();

 private:
  void open(int descriptor);
  void check(const std::vector<Fact>& earlier) const;
  std::vector<Fact> read_facts();
  std::optional<Arrays> read_record();
  void write_record(const Arrays& arrays);
  void cut_off(long end);
  void put(const void* data, std::size_t size);
  [[noreturn]] void fail() const;

  std::filesystem::path output_, path_, values_path_;
  std::function<std::vector<Fact>()> facts_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
  std::int64_t items_ = 0;
  bool is_new_ = false, keeps_output_ = false;
};

}  // namespace dekko::run
