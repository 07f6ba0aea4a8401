#pragma once

namespace dekko::cli {

/// Asks for huge pages at the start of the heap, as a short run would spend a tenth of its time on
/// faults of small ones. It changes the whole process, so only the program may call it.
void start_heap_in_huge_pages();

}  // namespace dekko::cli
