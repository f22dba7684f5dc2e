// graph/inference/fake.h: carries Syms and TensorMetas to torch's SymInts and FakeTensors, and
// back.
//
// Invariant: within one bridge, a storage id and a fake storage stand for each other. The first
// use of a bridge imports FakeTensor, and its first symbol imports sympy.
#pragma once

#include "graph/graph.h"

#include <llvm/ADT/DenseMap.h>

namespace vartrack {

// A dict in which vartrack._torch keeps what it has made for one trace.
PyObject *sharedWithTorch(ShapeEnv &env);

// Make one for each operator that is run. A function that gives a PyRef leaves an error pending
// if that is empty.
class FakeBridge {
public:
  explicit FakeBridge(Graph &graph) : graph_(graph) {}

  // A vartrack._torch.answers.Deferring, which makes fakes only once an answer is not on disk.
  PyObject *converter();
  // A new FakeTensor, with is_leaf, requires_grad and the other bits as described.
  PyRef tensor(const TensorMeta &meta);
  // An int, SymInt, SymFloat or SymBool.
  PyRef number(Sym sym);
  PyRef value(const Meta &meta);
  // The argument with fakes in place of nodes. One node gives one object.
  PyRef argument(const Argument &argument);

  // Describes a result. A tensor that shares storage with one made here gets its id, any other a
  // new one, and a size that depends on data a new symbol. Breaks with TensorKind on what a
  // TensorMeta cannot describe.
  Result<Meta> metaOf(PyObject *result);
  // Requires what torch has assumed about the symbols. Call it after the operator, even if that
  // raised.
  Status adoptGuards();

private:
  Graph &graph_;
  PyRef converter_;
  llvm::DenseMap<const Node *, PyRef> nodes_;
  llvm::DenseMap<long, StorageId> newStorages_;
};

} // namespace vartrack
