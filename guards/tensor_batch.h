// guards/tensor_batch.h: checks many tensors that are to be alike, in one loop.
//
// A model has hundreds of parameters in a few forms. With the form at hand and no call in the loop,
// the processor fetches many of them at once.
#pragma once

#include "torch_abi/tensor_fields.h"

#include <vector>

namespace vartrack {

class TensorBatch {
public:
  struct Row {
    std::uint32_t reg;
    std::uint32_t typeGuard, tensorGuard; // Those to blame.
  };

  static bool canTake(PyTypeObject *type, const TensorView &form);
  static std::uint64_t hashOf(PyTypeObject *type, const TensorView &form);
  TensorBatch(PyTypeObject *type, const TensorView &form);

  bool isFor(PyTypeObject *type, const TensorView &form) const;
  void add(Row row) { rows_.push_back(row); }
  // If not, it sets `blamed` to a guard that fails.
  bool holds(PyObject *const *registers, std::uint32_t &blamed) const;

private:
  PyTypeObject *type_;
  TensorView form_; // Points into a guard.
  std::vector<Row> rows_;
};

} // namespace vartrack
