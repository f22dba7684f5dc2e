// support/cpython_straight_line.h: assembles a function that only makes calls, one a line.
//
// For a long function this is some fifty times faster than compiling its source.
#pragma once

#include "support/python.h"

#include <llvm/ADT/DenseMap.h>

#include <cstdint>
#include <vector>

namespace vartrack {

// The stack machine is CPython's. Objects are borrowed until finish().
class StraightLineCode {
public:
  // Starts on line 1, which is the `def`.
  StraightLineCode();
  void nextLine();

  void loadLocal(std::uint32_t index);
  void storeLocal(std::uint32_t index);
  void deleteLocal(std::uint32_t index);
  void loadConstant(PyObject *constant);
  void loadGlobal(PyObject *name);
  void loadAttribute(PyObject *name);
  // These begin a call: of a global, or of a method of the value on top.
  void loadFunction(PyObject *name);
  void loadMethod(PyObject *name);
  // The last of the arguments go by `keywords`, a tuple, if that is not null.
  void call(std::uint32_t arguments, PyObject *keywords);
  void buildTuple(std::uint32_t size);
  void buildList(std::uint32_t size);
  void buildDict(std::uint32_t pairs);
  void buildSlice();
  void returnValue();

  // The code of a function whose first `parameters` locals are positional parameters.
  PyRef finish(PyObject *name, PyObject *file, PyObject *localNames, std::uint32_t parameters);

private:
  struct Pool {
    std::vector<PyObject *> objects;
    llvm::DenseMap<PyObject *, std::uint32_t> positions;
    std::uint32_t positionOf(PyObject *object);
  };

  void emit(int opcode, std::uint32_t argument, int stackEffect, int caches = 0);

  std::string code_;
  std::string lineTable_;
  std::size_t lineStart_ = 0;
  Pool constants_;
  Pool names_;
  int depth_ = 0;
  int deepest_ = 0;
};

} // namespace vartrack
