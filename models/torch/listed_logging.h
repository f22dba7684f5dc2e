// models/torch/listed_logging.h: the functions that torch._dynamo.config lists as ignorable or as
// reorderable. A call of one is left out, or becomes an effect, and so is no graph break.
#pragma once

#include "support/python.h"

namespace vartrack {

class Trace;

// `listed` outlives the trace. Its first item is a function whose result changes with the lists.
// Each other is (function, the first argument that it must have or None, whether it is ignored).
void interceptListedLogging(Trace &tx, PyObject *listed);

} // namespace vartrack
