#include "run/conversion.hpp"

namespace dekko::run {
namespace {

class Converter final : public Pipeline {
 public:
  explicit Converter(EventPipeline& algorithm) : algorithm_(algorithm) {}

  std::string name() const override { return "convert " + algorithm_.name(); }
  std::string description() const override { return algorithm_.description(); }
  std::vector<Option> options() override { return algorithm_.options(); }
  std::vector<std::filesystem::path> files() const override { return algorithm_.files(); }

  std::vector<TableInfo> tables() const override {
    std::vector<TableInfo> all = algorithm_.tables();
    std::erase_if(all, [](const TableInfo& table) { return table.use == TableInfo::Use::output; });
    for (TableInfo& table : all) table.use = TableInfo::Use::output;
    return all;
  }

  std::int64_t item_bytes(std::int64_t event) override {
    constexpr std::int64_t row_bytes = 3 * 200;  // Of the widest table, in three batches.
    const auto [rows, more_rows] = source().rows_of(event);
    return (rows + more_rows + 1) * row_bytes;
  }
  Arrays read(ItemRange events) override { return algorithm_.converted_events(events); }
  void load(const Arrays& in, ItemRange /*events*/) override { batch_ = in; }
  Arrays collect() override { return std::exchange(batch_, {}); }
  Arrays finish() override { return algorithm_.converted_fixed(); }
  void report(Notes& notes) override { algorithm_.report_input(notes); }

 private:
  Setting converting() const {
    Setting own = setting();
    own.converts = true;
    return own;
  }

  std::unique_ptr<Source> open_file(const std::filesystem::path& path) override {
    return algorithm_.open({path}, converting());
  }
  Plan plan() override { return {algorithm_.start(source(), converting()).items}; }

  EventPipeline& algorithm_;
  Arrays batch_;
};

}  // namespace

std::unique_ptr<Pipeline> conversion_for(EventPipeline& algorithm) {
  return std::make_unique<Converter>(algorithm);
}

}  // namespace dekko::run
