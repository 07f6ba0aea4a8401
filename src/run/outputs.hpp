/// Where the first rank puts results: the HDF5 file, the pipeline's other files, and the sinks.
#pragma once

#include <future>

#include "dekko/io/hdf5_writer.hpp"
#include "dekko/run/run.hpp"
#include "formats/pending_file.hpp"

namespace dekko::run {

/// A file beside the main output, or a main output that is not HDF5.
class FileSink : public Sink {
 public:
  FileSink(std::string role, std::filesystem::path path)
      : role(std::move(role)), path(std::move(path)) {}

  /// Gives a main output the options in force, before it is closed.
  virtual void record(const std::vector<Option>& /*options*/) {}
  /// The whole file, under a temporary name.
  virtual std::unique_ptr<io::PendingFile> close() = 0;

  std::string role;  ///< Such as "the MTZ file".
  std::filesystem::path path;
};

/// Throws InputError if the output would replace one of the inputs.
void spare_inputs(const std::string& role, const std::filesystem::path& output,
                  const std::vector<std::filesystem::path>& inputs);

class Outputs {
 public:
  /// Throws InputError for an unknown column, or a file that could not be written at the end.
  Outputs(Pipeline& pipeline, const RunOptions& options, std::vector<Sink*> sinks);

  void spare(const std::vector<std::filesystem::path>& inputs) const;
  bool take_gpu_arrays() const;
  void remove_abandoned_attempts() const;

  bool is_hdf5() const { return file_.has_value(); }
  /// The output must be HDF5.
  io::Hdf5Writer& file() { return *file_; }  // NOLINT(bugprone-unchecked-optional-access)
  /// What the option columns leaves of them.
  Arrays chosen(const Arrays& batch);
  void write(const Arrays& batch) { write(batch, chosen(batch)); }
  void write(const Arrays& batch, const Arrays& kept);
  /// Throws InputError unless the source has given the tables that the first one gave.
  void end_source();
  /// Gives all files their names.
  void commit(Notes& notes);

 private:
  void check_columns(const Arrays& batch);

  Pipeline& pipeline_;
  const RunOptions& options_;
  std::vector<Sink*> sinks_;
  std::vector<FileSink*> side_outputs_;
  std::optional<io::Hdf5Writer> file_;
  std::unique_ptr<FileSink> other_format_;  ///< In place of `file_`.
  std::future<void> flushing_;
  Arrays attributes_;
  std::set<std::string> unmet_;                 ///< Of the option columns.
  std::map<std::string, std::string> columns_;  ///< Of each table so far, as one text.
  std::set<std::string> tables_;
  std::optional<std::set<std::string>> first_tables_;
};

}  // namespace dekko::run
