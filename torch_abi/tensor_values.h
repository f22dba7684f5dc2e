// torch_abi/tensor_values.h: reads the one float in a CPU tensor, without running an operator.
//
// Invariant: as in tensor_fields.h, memory is read only after it has agreed with the getters.
#pragma once

#include "support/python.h"

#include <optional>

namespace vartrack {

// What item() gives; empty unless that is a float. Leaves no error.
std::optional<double> floatInTensor(PyObject *object);
// The same as comparing that, but quicker.
bool tensorHoldsFloat(PyObject *object, double value);
// Where such a tensor of float64 keeps its element; null if that cannot be told.
double *placeOfDouble(PyObject *object);

} // namespace vartrack
