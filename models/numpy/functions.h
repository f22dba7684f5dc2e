// models/numpy/functions.h: NumPy's functions. Those that depend on their arguments alone, and
// write to none, have rows.
#pragma once

#include "variables/core/model_table.h"

namespace vartrack {

// NumPy must have been imported.
void addNumpyFunctions(ModelTable &table);

} // namespace vartrack
