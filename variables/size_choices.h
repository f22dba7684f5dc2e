// variables/size_choices.h: what settings such as dynamic_sources ask of an input's sizes.
//
// Like the marks on tensors, they choose between equally right graphs, and so are not guarded.
#pragma once

#include "variables/core/trace.h"

namespace vartrack {

// Each mask has a bit for each dimension. A number counts as one dimension.
struct SizeChoice {
  std::uint64_t dynamic = 0, unbacked = 0, pinned = 0;
  bool isState = false; // Its sizes are fixed unless they are marked, as a parameter's are.
};

SizeChoice choiceForTensor(Trace &tx, const Source *source, llvm::ArrayRef<std::int64_t> sizes,
                           bool isState);
SizeChoice choiceForNumber(Trace &tx, const Source *source, PyObject *value);

} // namespace vartrack
