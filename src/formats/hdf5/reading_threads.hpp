#pragma once

namespace dekko::io {

/// How many threads one read of HDF5 may use, in the whole process. At first it is one.
void set_reading_threads(int threads);

}  // namespace dekko::io
