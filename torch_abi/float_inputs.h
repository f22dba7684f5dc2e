// torch_abi/float_inputs.h: the tensors in which a graph takes the floats that vary.
#pragma once

#include "support/python.h"

namespace vartrack {

// A function that gives what `make` does for a float: a 0-d float64 tensor on the CPU. Making one
// costs as much as hundreds of guards, so it refills its last one, if nothing else has kept or
// changed that. It is for one region, whose guards fix the modes under which it is called.
PyRef refillingFloatTensors(PyRef make);

} // namespace vartrack
