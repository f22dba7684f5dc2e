// models/stdlib/warnings.h: warnings, and changes to their filters, as effects.
//
// Invariant: replay makes the program's own calls, in their order. The trace only keeps a note of
// the filters that it has added, and guards what decides whether a warning raises or is recorded.
#pragma once

#include "variables/core/trace.h"

namespace vartrack {

// Whether a warning that is given now meets other filters than one from the region's graph would.
bool changedWarningFilters(Trace &tx);

} // namespace vartrack
