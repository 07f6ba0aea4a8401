#pragma once

#include <string>

#include "dekko/core/table.hpp"

namespace dekko::core {

/// The model of the GPU or processor on which `exec` runs.
std::string device_name(const ExecutionSpace& exec);

}  // namespace dekko::core
