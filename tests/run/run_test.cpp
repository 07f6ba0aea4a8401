#include "dekko/run/run.hpp"

#include <gmock/gmock.h>

#include <cstring>
#include <random>

#include "dekko/bragg/simulate.hpp"
#include "dekko/bragg/sweep.hpp"
#include "dekko/io/hdf5_reader.hpp"
#include "dekko/seeding/seed_finder.hpp"
#include "dekko/seeding/simulate.hpp"
#include "run/record.hpp"
#include "run/tables.hpp"

namespace dekko::run {
namespace {

using testing::HasSubstr;

void expect_same_bits(const Arrays& found, const Arrays& wanted) {
  for (const Array& one : wanted) {
    const Array& other = found.at(one.name);
    ASSERT_EQ(other.type, one.type) << one.name;
    ASSERT_EQ(other.shape, one.shape) << one.name;
    EXPECT_TRUE(one.size() == 0 || std::memcmp(other.data, one.data, one.bytes()) == 0) << one.name;
  }
}

Arrays results_of(Pipeline& algorithm, const Arrays& in, RunOptions options = {}) {
  MemorySink memory;
  Run run(algorithm, std::move(options), {&memory});
  run.add_arrays(in);
  run.finish();
  return memory.take();
}

struct Collisions : testing::Test {
  Collisions() {
    in.borrow_table(events.points);
    const ExecutionSpace exec;
    Table<seeding::SpacePoints> points;
    Table<seeding::Seeds> seeds;
    points.upload(exec, events.points);
    seeding::SeedFinder({.min_pt = 0.5F}).run(exec, points, seeds);
    wanted.add_table(seeds.download(exec));
    seeder->set("min-pt", {0.5});
  }

  seeding::Events events = seeding::simulate({.pile_up = 2}, 0, 7);
  Arrays in, wanted;
  std::unique_ptr<Pipeline> seeder = pipeline("seed");
};

TEST_F(Collisions, APipelineGivesTheRowsOfItsAlgorithmInAnyBatches) {
  ASSERT_GT(wanted.at("seeds/pt").size(), 50);
  for (const std::int64_t size : {0, 1, 3}) {
    expect_same_bits(results_of(*seeder, in, {.batch_size = size}), wanted);
  }
  std::vector<Arrays> parts;
  for (const char* part : {"0/3", "1/3", "2/3"})
    parts.push_back(results_of(*seeder, in, {.part = part}));
  expect_same_bits(joined(parts), wanted);
}

TEST_F(Collisions, AnErrorNamesTheEventOfTheWholeInput) {
  events.points.y[events.points.offsets[5] + 2] = infinity;
  EXPECT_THAT([&] { results_of(*seeder, in, {.batch_size = 2}); },
              testing::ThrowsMessage<InputError>(HasSubstr("event 5, row 2")));
  Array mislabelled = in.at("spacepoints/z");
  mislabelled.unit = "GeV";
  in.add(mislabelled);
  EXPECT_THAT([&] { results_of(*seeder, in); },
              testing::ThrowsMessage<InputError>(HasSubstr("must be in mm")));
}

TEST_F(Collisions, ARunThatIsStoppedResumesFromFileToFile) {
  const std::filesystem::path input = testing::TempDir() + "run_test_in.h5";
  const std::filesystem::path output = testing::TempDir() + "run_test_out.h5";
  const std::unique_ptr<Pipeline> simulator = pipeline("simulate seeding");
  simulator->set("pile-up", {std::int64_t{2}});
  simulator->set("events", {std::int64_t{7}});
  run_files(*simulator, {}, {.output = input});

  RunOptions options{.output = output, .batch_size = 1};
  options.progress = [](std::int64_t done, const Plan&) {
    if (done == 4) throw std::logic_error("stop");
  };
  EXPECT_THROW(run_files(*seeder, {input}, options), std::logic_error);
  EXPECT_FALSE(exists(output));
  options.progress = {};
  options.resume = true;
  EXPECT_THAT(run_files(*seeder, {input}, options).summary,
              testing::Contains(testing::Pair("resumed", "after 4 events")));
  const io::Hdf5Reader file(output);
  Arrays found;
  found.add_table(io::TableReader<seeding::Seeds>(file, {.finite = false}).read(0, 7));
  expect_same_bits(found, wanted);
  remove(input);
  remove(output);
}

TEST_F(Collisions, ArraysComeBackFromTheirBytes) {
  Array slab = Array::of<std::uint8_t>("flags", {1, 2, 3}, {{1, 1, 3}});
  slab.place = {{9, 5, 3}, 4, 2};
  in.add({slab, Array::of_texts("names", {"", "ab"}), Array::of<float>("none", {})}, "");
  Bytes bytes = pack(in);
  const Arrays back = unpack(bytes);
  expect_same_bits(back, in);
  EXPECT_EQ(back.at("spacepoints/x").unit, "mm");
  EXPECT_EQ(back.at("flags").place.value_or(Placement{}).first_frame, 4);
  EXPECT_THAT(back.at("names").texts(), testing::ElementsAre("", "ab"));
  bytes.resize(bytes.size() - 8);
  EXPECT_THROW(unpack(bytes), std::runtime_error);
}

Arrays arrays_of(const ExecutionSpace& exec, const bragg::Integrated& result) {
  Arrays arrays;
  arrays.add_table(result.intensities.download(exec));
  arrays.add_table(result.rocking.download(exec));
  arrays.add_table(result.profiles.download(exec));
  return arrays;
}

TEST(Sweep, GivesTheSameBitsHoweverItsFramesArrive) {
  using namespace bragg;
  const ExecutionSpace exec;
  const Shape shape{13, 150, 160};
  const Simulation simulation({.frames = 13, .size = {160, 150}, .resolution = 4});
  std::vector<std::int32_t> counts;
  for (int frame = 0; frame < shape.frames; ++frame) {
    std::ranges::copy(simulation.frame(frame), std::back_inserter(counts));
  }
  const View<std::int32_t> pixels("pixels", shape.size());
  detail::copy_in(exec, pixels, counts);
  const Predicted predicted = predict(simulation.experiment(0), {});
  const Blocks blocks{0, 13, 4};
  Table<Predictions> predictions;
  Table<Setups> setups;
  predictions.upload(exec, predicted.rows);
  setups.upload(exec, predicted.setup);
  Integrated whole;
  Integrator({}, simulation.detector())
      .run(exec, Frames::of(pixels, shape), blocks, {predictions, setups}, whole);
  ASSERT_GT(whole.intensities.rows(), 100);

  std::mt19937 random(1);
  for (const int most : {1, 2, 5, 9, 30}) {
    Sweep sweep({}, simulation.detector(), blocks, predicted.rows, predicted.setup);
    Integrated found;
    const View<std::int32_t> reused("reused", shape.size());
    while (sweep.frames_left() > 0) {
      EXPECT_THROW(sweep.finish(exec, found), InputError);
      const Shape some{std::min<std::int64_t>(1 + random() % most, sweep.frames_left()), shape.rows,
                       shape.columns};
      const View<std::int32_t> front(reused.data(), some.size());
      Kokkos::deep_copy(
          exec, front,
          View<std::int32_t>(pixels.data() + sweep.next_frame() * shape.sites(), some.size()));
      EXPECT_THROW(sweep.add(exec, Frames::of(front, some, sweep.next_frame() + 1)), InputError);
      sweep.add(exec, Frames::of(front, some, sweep.next_frame()));
    }
    sweep.finish(exec, found);
    expect_same_bits(arrays_of(exec, found), arrays_of(exec, whole));
  }
}

}  // namespace
}  // namespace dekko::run
