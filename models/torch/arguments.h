// models/torch/arguments.h: carries trackers into the arguments of nodes, and results back.
#pragma once

#include "graph/inference/inference.h"
#include "variables/core/variable_tracker.h"

namespace vartrack {

class TensorVariable;

llvm::SmallVector<Keyword, 4> keywordsWithout(CallArgs args, std::string_view name);

// The arguments of one call.

class NodeArguments {
public:
  explicit NodeArguments(Trace &tx) : tx_(tx) {}

  Status add(CallArgs args);
  Result<Argument> convert(Var value);

  llvm::ArrayRef<Argument> positional() const { return positional_; }
  llvm::ArrayRef<KeywordArgument> keywords() const { return keywords_; }
  // The tracker behind a node among the arguments.
  TensorVariable *tensorOf(const Node *node) const;
  // The first tensor among the arguments that has this storage, or null.
  TensorVariable *tensorWith(StorageId storage) const;
  bool hasTensor() const { return !tensors_.empty(); }
  // NumPy's scalars become Python's, which loses their dtypes.
  bool hasNumpyScalar() const { return hasNumpyScalar_; }

private:
  Result<Argument> convertItems(arg::Sequence::Kind kind, llvm::ArrayRef<Var> items);
  Result<Argument> convertNumpyScalar(Var value);
  Result<Argument> convertObject(Var value);

  Trace &tx_;
  llvm::SmallVector<Argument, 6> positional_;
  llvm::SmallVector<KeywordArgument, 2> keywords_;
  llvm::SmallVector<std::pair<const Node *, TensorVariable *>, 4> tensors_;
  bool hasNumpyScalar_ = false;
};

// The tracker of a result that has only constants and known numbers; otherwise null.
Var withoutNode(Trace &tx, const Meta &meta);

// The trackers for what a node gives, with `tensorFor` making those of its tensors.
Result<Var> trackResult(Trace &tx, const Node *node,
                        llvm::function_ref<Var(const Node *)> tensorFor);

} // namespace vartrack
