// graph/inference/call_key.h: all that an operator's metadata can depend on, as a key for a memo.
//
// Invariant: calls with equal bytes have the same answer, up to which nodes and storages they use.
#pragma once

#include "graph/operator_call.h"

namespace vartrack {

class CallKey {
public:
  // How long the bytes keep their meaning.
  enum class Scope : std::uint8_t { None, Trace, Process };

  explicit CallKey(const OperatorCall &call);

  const std::string &bytes() const { return bytes_; }
  Scope scope() const { return scope_; }
  // The distinct tensor arguments and their distinct storages, in order of appearance.
  llvm::ArrayRef<const Node *> tensors() const { return tensors_; }
  llvm::ArrayRef<StorageId> storages() const { return storages_; }

private:
  template <class T> void addBits(T value) {
    bytes_.append(reinterpret_cast<const char *>(&value), sizeof(T[1]));
  }
  void addText(std::string_view text);
  void addNumber(Sym number);
  void addTensor(const Node *node);
  void addLayer(const TensorMeta &tensor);
  void addConstant(PyObject *object);
  void addArgument(const Argument &argument);
  void limitTo(Scope scope) { scope_ = std::min(scope_, scope); }

  std::string bytes_;
  Scope scope_ = Scope::Process;
  std::vector<const Node *> tensors_;
  std::vector<StorageId> storages_;
};

} // namespace vartrack
