// frontend/code_roles.h: what is done with a frame that CPython starts below a compiled call.
#pragma once

#include "support/python.h"

#include <cstdint>

namespace vartrack {

struct CodeRole {
  enum class Kind : std::uint8_t {
    Capture,
    Pass,            // CPython runs it, and what it calls may be captured.
    PassWithCallees, // The same, but for the frames that it starts itself.
    Shield,          // CPython runs it, and all below it.
  };

  static CodeRole of(PyCodeObject *code);

  Kind kind;
  // A hash of its file, line and name, which code that is made again and again has in common.
  std::uint64_t place;
};

} // namespace vartrack
