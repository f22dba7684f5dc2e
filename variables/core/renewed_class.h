// variables/core/renewed_class.h: classes that a function defines anew on each of its calls.
//
// Once a path has led to two classes of one local name, it is guarded to lead to a class of that
// name, layout and ancestry, whose attributes are then read through the path like any others.
//
// Invariant: whatever relies on which class it is pins the class, and Accesses then guards that the
// path leads to that one.
#pragma once

#include "variables/core/variable_tracker.h"

namespace vartrack {

// The tracker of the class at a source, guarded.
UserDefinedClassVariable *classAt(Trace &tx, PyTypeObject *type, const Source *source);

// Guards the exact type of the object at a source.
void guardTypeAt(Trace &tx, PyTypeObject *type, const Source *source);

} // namespace vartrack
