/// The package's readers and writers of ROOT and Parquet, as a run's sources and sinks.
#pragma once

#include "arrays.hpp"
#include "run/trees.hpp"

namespace dekko::python {

/// `files` is a dekko._trees.Files. The tables must outlive it. Needs the GIL.
std::unique_ptr<run::Trees> trees_of(nb::object files, const std::vector<run::TableInfo>& tables);

}  // namespace dekko::python
