#include "cli/launcher.hpp"

#include <gmock/gmock.h>

#include <cstdlib>
#include <map>

#include "cli/kokkos_session.hpp"

namespace dekko::cli {
namespace {

/// Sets variables, or removes those that are null, while it lives.
class Environment {
 public:
  Environment(std::initializer_list<std::pair<const char*, const char*>> variables) {
    for (const auto& [name, value] : variables) {
      const char* const own = std::getenv(name);
      before_[name] = own != nullptr ? std::optional<std::string>(own) : std::nullopt;
      value != nullptr ? setenv(name, value, 1) : unsetenv(name);
    }
  }
  ~Environment() {
    for (const auto& [name, value] : before_) {
      value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
    }
  }
  Environment(const Environment&) = delete;
  Environment& operator=(const Environment&) = delete;

 private:
  std::map<std::string, std::optional<std::string>> before_;
};

std::string launch_in(const Environment& /*environment*/) {
  const std::optional<Launch> launch = find_launch();
  if (!launch) return "alone";
  return std::to_string(launch->rank) + " of " +
         (launch->processes ? std::to_string(*launch->processes) : "some") +
         (launch->offers_pmi ? "" : ", no PMI");
}

TEST(Launcher, IsKnownByItsVariables) {
  EXPECT_EQ(launch_in({}), "alone");
  EXPECT_EQ(launch_in({{"OMPI_COMM_WORLD_RANK", "2"}, {"OMPI_COMM_WORLD_SIZE", "3"}}), "2 of 3");
  EXPECT_EQ(launch_in({{"PMI_RANK", "1"}, {"PMI_SIZE", "4"}}), "1 of 4");
  EXPECT_EQ(launch_in({{"FLUX_TASK_RANK", "5"}, {"FLUX_JOB_SIZE", "8"}}), "5 of 8");
  EXPECT_EQ(launch_in({{"PALS_RANKID", "7"}}), "7 of some");
  EXPECT_EQ(launch_in({{"PMIX_RANK", "0"}}), "0 of some");
  EXPECT_EQ(launch_in({{"PMIX_RANK", "1"}, {"SLURM_STEP_NUM_TASKS", "2"}}), "1 of 2");
  EXPECT_EQ(launch_in({{"SLURM_PROCID", "1"}, {"SLURM_STEP_NUM_TASKS", "2"}}), "1 of 2, no PMI");
}

TEST(Launcher, OfOneProcessNeedsNoMpi) {
  EXPECT_EQ(launch_in({{"PMIX_RANK", "0"}, {"SLURM_STEP_NUM_TASKS", "1"}}), "alone");
  EXPECT_EQ(launch_in({{"OMPI_COMM_WORLD_SIZE", "1"}, {"SLURM_STEP_NUM_TASKS", "4"}}), "alone");
  EXPECT_EQ(launch_in({{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "4"}}), "alone") << "a batch script";
  EXPECT_EQ(launch_in({{"PALS_RANKID", "7"}, {"DEKKO_ALONE", "1"}}), "alone");
}

TEST(Launcher, RanksTakeANodesGpusInTurnUnlessTheUserHasChosen) {
  const auto gpu = [](int local_rank, int gpus, const std::vector<std::string>& flags = {}) {
    std::string numbers;
    for (const std::string& word :
         kokkos_arguments(flags, run::NodeShare{local_rank, 1, false}, gpus)) {
      if (word.starts_with("--kokkos-device-id=")) numbers += word.substr(word.find('=') + 1);
    }
    return numbers;
  };
  EXPECT_EQ(gpu(0, 4) + gpu(1, 4) + gpu(3, 4) + gpu(5, 4), "0131");
  EXPECT_EQ(gpu(3, 1), "0") << "the launcher has given each rank its own";
  EXPECT_EQ(gpu(3, 0), "");
  EXPECT_EQ(gpu(3, 4, {"--kokkos-device-id=2"}), "2");
  const Environment two_of_them{{"KOKKOS_VISIBLE_DEVICES", "2,3"}};
  EXPECT_EQ(gpu(3, 4), "1");
  const Environment chosen{{"KOKKOS_DEVICE_ID", "1"}};
  EXPECT_EQ(gpu(3, 4), "");
}

}  // namespace
}  // namespace dekko::cli
