// support/pch.h: the third-party headers that nearly every file needs, compiled once.
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <boost/variant2/variant.hpp>
#include <fmt/core.h>
#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/FunctionExtras.h>
#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringRef.h>
#include <llvm/Support/Allocator.h>
#include <llvm/Support/Casting.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <vector>
