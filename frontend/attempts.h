// frontend/attempts.h: traces from a resume point, again and again until a region comes of it.
#pragma once

#include "frontend/blame.h"

namespace vartrack {

// What torch's settings ask of a trace.
struct Preferences {
  std::optional<bool> dynamic; // For a cache that leaves it open.
  PyRef sizeChooser;           // See variables/size_choices.h.
  PyRef listedLogging;         // See models/torch/listed_logging.h.
};

struct CaptureSettings {
  PyRef compiler;
  bool fullgraph = false;
  std::optional<bool> dynamic;
  std::size_t recompileLimit = 8;
  bool limitFollowsConfig = false;
  Preferences preferences;

  CaptureSettings with(Preferences wanted) const;
};

struct Captured {
  RegionRef region;     // Null, with an error pending, on failure.
  bool refused = false; // The region breaks though that is forbidden, and has only its reason.
  std::uint64_t instructions = 0;
  std::vector<Place> lines;
};

Captured captureRegion(const CaptureSettings &settings, Blame &blame, ResumePoint &point,
                       const RegionInputs &inputs);

// The part of a region that comes before one of its steps, for one run without a backend.
Captured captureUpTo(std::uint32_t step, const CaptureSettings &settings, const ResumePoint &point,
                     const RegionInputs &inputs);

// For tests: break at this step of the regions that start a call, or of all. 0 turns it off.
void forceBreakAt(std::uint32_t step, bool everywhere);

} // namespace vartrack
