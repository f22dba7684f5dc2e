// models/torch/operators.h: turns a call of a torch operator into a node.
//
// Invariant: a node is appended only once inference has said what it gives, in the modes that the
// program has set, and never where an error in it could be neither caught nor repeated.
#pragma once

#include "graph/graph.h"
#include "variables/core/model_table.h"
#include "variables/core/variable_tracker.h"

namespace vartrack {

struct Inferred;
struct OperatorCall;

struct Operator {
  enum class Form : std::uint8_t { Function, Method, Property };

  PyObject *callable; // As inference knows it.
  Form form = Form::Function;
  // The name of a method or property; for a function, what the node calls if not `callable`.
  PyObject *target = nullptr;
  bool detaches = false;     // A result that shares an argument's storage is no view to autograd.
  bool opaque = false;       // It may do anything, and give any Python value.
  bool readsKeyword = false; // Its one keyword is a tensor, which it takes for a float.
  bool hasAnyRate = false; // Its second argument is a probability, whose value does not show in the
                           // result's metadata.
  bool givesAnyValue = false; // It needs no node if it is pure and gives only such.
};

// Records the call as it stands: __torch_function__ is the caller's business.
Result<Var> recordOperator(Trace &tx, const Operator &op, CallArgs args);

// What a call would give in the present modes.
Result<Inferred> inferCall(Trace &tx, PyObject *callable, llvm::ArrayRef<Argument> args,
                           llvm::ArrayRef<KeywordArgument> keywords = {});

// Takes note of an operator that is about to be appended, or breaks: see ErrorPlanner::admit().
Status admitOperator(Trace &tx, const Inferred &inferred, const OperatorCall *call = nullptr);

// The model of any C operator: a function of torch's, or a method of TensorBase.
Outcome torchOperator(Trace &tx, const Call &call);

} // namespace vartrack
