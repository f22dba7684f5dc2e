// variables/core/annotations.h: what torch.fx.traceback.annotate asks of the nodes made under it.
//
// annotate() is traced like any other Python, so this only looks at the dict that it changes.
#pragma once

#include "support/python.h"

namespace vartrack {

class Trace;

// The dict `current_meta` of torch.fx.traceback, borrowed; null if that is not imported.
PyObject *currentNodeMeta();

// A copy of its annotations where the trace stands, kept by the arena. Null if there are none, or
// they are not plain data. Defined in protocols/annotations.cpp.
PyObject *annotationsIn(Trace &tx, PyObject *nodeMeta);

// Comes before a stretch whose reads are logged, which must not seem to read the annotations: its
// nodes get those of this moment. Defined in trace_graph.cpp.
void refreshAnnotations(Trace &tx);

} // namespace vartrack
