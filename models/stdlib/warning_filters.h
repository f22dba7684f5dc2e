// models/stdlib/warning_filters.h: what the filters would do with a warning, without giving it.
//
// Invariant: nothing here runs the user's code, so a guard may ask. Where only such code could tell
// whether a filter applies, both answers count.
#pragma once

#include "support/python.h"

#include <optional>
#include <vector>

namespace vartrack {

// What traced code has done to the real filters. Each entry is a tuple, as in warnings.filters.
struct FilterChanges {
  std::vector<PyRef> before, after;
  bool dropsRealFilters = false;
  bool records = false; // Warnings go to a list that the trace has made.

  bool any() const { return !before.empty() || !after.empty() || dropsRealFilters || records; }
};

// What filters look at, besides the category. An empty part is not known.
struct WarningFacts {
  PyRef text, module;
  std::optional<long> line;
};

enum class WarningCourse : std::uint8_t {
  Nothing,
  Raise,
  Record,     // It is added to the list that the trace has made.
  Show,       // Python shows it, or finds that it has done so already.
  ShowByHook, // The same, through a function of the user's.
  Unknown,
};

WarningCourse courseOf(PyTypeObject *category, const WarningFacts &facts,
                       const FilterChanges &changes);

// The globals of the module `warnings`.
PyObject *warningSettings();
// The real list to which shown warnings are added, or null.
PyObject *realWarningLog();

} // namespace vartrack
