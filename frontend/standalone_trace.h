// frontend/standalone_trace.h: traces one whole call for vartrack.symbolic_trace().
//
// Invariant: no guard is kept, no operator is run, and no effect is replayed.
#pragma once

#include "support/python.h"

namespace vartrack {

// Traces `function(*args, **kwargs)`, hands the graph to `client`, a Recorder of
// vartrack._symbolic.recorder, and gives what the call returns, with the client's values in the
// place of computed tensors. Empty, with an error pending, if the call raises or breaks.
PyRef traceStandalone(PyObject *client, PyObject *function, PyObject *args, PyObject *kwargs);

} // namespace vartrack
