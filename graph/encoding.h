// graph/encoding.h: Syms and Metas as nested tuples, the form in which vartrack._torch gets them.
//
// Invariant: an encoding refers to nothing in the trace's arena, and to no real tensor. The forms
// are listed in vartrack/_torch/forms.py.
#pragma once

#include "graph/graph.h"

#include <llvm/ADT/DenseMap.h>

namespace vartrack {

// An expression with what is guarded put in. What is only checked at run time may not be.
Sym settled(Sym sym);

// Each function gives an empty reference, with an error pending, on failure.
class Encoder {
public:
  PyRef encode(Sym sym);
  PyRef encode(const TensorMeta &meta);
  PyRef encode(const Meta &meta);
  // A leaf as a number: a condition is the int 0 or 1.
  PyRef encodeLeaf(const SymNode &leaf);
  // What is assumed about unbacked ints, which torch cannot work out from hints.
  // A backend finds what the graph checks in the graph.
  PyRef encodeFacts(ShapeEnv &env, bool withChecked = false);

private:
  PyRef encode(llvm::ArrayRef<Sym> syms);
  PyRef encodeNode(const SymNode &node);

  llvm::DenseMap<const SymNode *, PyRef> syms_;
};

template <class... Items> PyRef pack(Items... items) {
  PyRef refs[] = {std::move(items)...};
  return tupleOfRefs(refs);
}
PyRef sequenceOf(arg::Sequence::Kind kind, llvm::MutableArrayRef<PyRef> items);

Sym decodeSym(ShapeEnv &env, PyObject *encoded);
// Requires a list of encoded conditions. Breaks if one cannot be, or does not hold.
Status adoptConditions(ShapeEnv &env, PyObject *conditions);

} // namespace vartrack
