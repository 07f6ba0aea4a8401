#pragma once

#include "run/event_pipeline.hpp"

namespace dekko::run {

/// A pipeline whose results are what `algorithm` would be given. That must outlive it.
std::unique_ptr<Pipeline> conversion_for(EventPipeline& algorithm);

}  // namespace dekko::run
