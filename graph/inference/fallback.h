// graph/inference/fallback.h: inference by running the operator on FakeTensors, with a memo.
//
// Invariant: a remembered answer names no node or storage, only their places in the call. One that
// outlives the trace has no symbols, and keeps alive nothing but torch's own objects.
#pragma once

#include "graph/operator_call.h"

#include <llvm/ADT/StringMap.h>

#include <map>

namespace vartrack {

class CallKey;

class Fallback {
public:
  explicit Fallback(Graph &graph) : graph_(graph) {}

  Result<Inferred> infer(const OperatorCall &call);

  // A Meta whose tensors' storage ids count the key's storages, and then new ones.
  struct Outline {
    Meta::Kind kind = Meta::Kind::Unknown;
    TensorMeta tensor;
    std::optional<std::size_t> argument; // The place of the tensor argument that this is.
    Sym number;
    PyRef object;
    std::vector<Outline> items;
  };
  struct Answer {
    PyRef callable; // Keeps the address in the key from being reused.
    Outline result;
    std::vector<std::pair<Outline, bool>> changed; // Arguments, and whether their data is.
    bool isRandom = false;
    bool isOpaque = false;
    bool actsOutside = false;
    bool readsData = false;
    bool isLasting = false;
  };

private:
  Result<Answer> run(const OperatorCall &call, const CallKey &key);

  Graph &graph_;
  llvm::StringMap<Answer> memo_;
  std::size_t runs_ = 0;
};

// How the calls of this process were answered.
struct InferenceCounts {
  std::uint64_t native = 0;
  std::map<std::string, std::uint64_t> fallback; // By operator.
};
InferenceCounts &inferenceCounts();

} // namespace vartrack
