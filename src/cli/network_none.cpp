#include "cli/network.hpp"
#include "core/text.hpp"

namespace dekko::cli {

std::unique_ptr<Network> Network::connect(int processes) {
  core::refuse("started as ", processes, " ranks, but built without MPI; build with ",
               "-DDEKKO_MPI=ON, or set DEKKO_ALONE=1 if each has a job of its own");
}

std::string Network::library() { return "none"; }

}  // namespace dekko::cli
