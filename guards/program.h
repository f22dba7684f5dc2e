// guards/program.h: all of a region's guards as one flat program over registers.
//
// Each source is loaded once. What a dict or a class binds is checked inside a block, which is
// skipped while the version of that dict or class is the one that last passed. The blocks' bodies
// stand apart, so that what runs on every call lies close together.
//
// Invariant: registers borrow. Those loaded inside a block stay valid from call to call, because
// an unchanged dict or class still owns their objects; pinned objects are watched for their death.
#pragma once

#include "guards/guard.h"
#include "guards/tensor_batch.h"

#include <cstdint>
#include <vector>

namespace vartrack {

class GuardProgram {
public:
  GuardProgram() = default;
  // `gathered` are the sources whose values check() hands out. The guards must outlive this.
  GuardProgram(const GuardSet &guards, llvm::ArrayRef<const Source *> gathered);

  // Whether every guard holds. If so, stores new references (or null) to the gathered values.
  bool check(llvm::ArrayRef<PyObject *> slots, PyObject **gathered);
  // The same with the plain evaluator, which an audit runs beside every check().
  bool checkPlainly(llvm::ArrayRef<PyObject *> slots, PyObject **gathered) const;
  // The guard on which check() last failed; null if it was not a guard but a death.
  const Guard *lastFailure() const;
  // Whether an object that the guards name has died, so that they can never hold again.
  bool isDead() const;
  // The same, but it looks only if some such object has died since it last did.
  bool noticeDeaths();

private:
  friend class ProgramWriter;

  enum class Code : std::uint8_t {
    // Loads, into `reg` from `base`.
    Slot,
    DictItem,
    DictItemAt,
    Item,
    InstanceDict,
    TypeAttr,
    Member,
    Derived,
    // A Derived whose answer can mostly be read from the tensor.
    IsLeaf,
    Grad,
    // Blocks over `reg`, whose body starts after place `base`. The end's `base` is the place of the
    // beginning, in which it stores the version.
    DictBlock,
    DictBlockEnd,
    TypeBlock,
    TypeBlockEnd,
    // A HasType, and a DictBlock over the instance's dict, which the body loads.
    ObjectBlock,
    // Checks of `reg`.
    Present,
    Absent,
    NotNone,
    HasType,
    IsObject,
    Is,
    IsNot,
    Equals,
    HasLength,
    HasKeys,
    // Checks of `reg` registers, listed in `operands_` from `base`.
    Distinct,
    Holds,
    EmptyDicts, // Every other operand is the guard to blame.
    Tensors,    // The batch at place `base`.
    // A Holds with the one register `reg`, and with `base` as well.
    HoldsOne,
    HoldsTwo,
    Pass,
  };

  // Never equal to a version, not even to the 0 of an object that has none.
  static constexpr std::uint64_t kNoVersion = UINT64_MAX;

  struct Op {
    Code code;
    std::uint32_t reg = 0;
    std::uint32_t base = 0;
    std::uint32_t guard =
        0; // The one to blame if a check fails; for DictItemAt, the key's register.
    const void *pointer = nullptr; // A key, an expected object, a reader's step or a predicate.
    std::uint64_t number = 0;      // An index, an offset, a length, or a block's version.
  };

  bool failsAsBefore(llvm::ArrayRef<PyObject *> slots) const;
  bool run(llvm::ArrayRef<PyObject *> slots);
  PyObject *derive(const Op &op);
  void loadItemAt(Op &op);
  bool holdsOver(const Op &op) const;
  bool distinctOver(const Op &op);
  bool allEmpty(Op &op) const;

  const GuardSet *guards_ = nullptr;
  std::vector<const Source *> gatheredSources_;
  std::vector<std::uint32_t> gatheredRegisters_;
  std::vector<Op> ops_;
  std::vector<Op> bodies_;
  std::vector<TensorBatch> batches_;
  std::vector<std::uint32_t> operands_;
  std::vector<PyObject *> registers_;
  std::vector<PyObject *> owned_;     // What readers gave during this check.
  std::vector<PyObject *> addresses_; // The hash table of distinctOver().
  std::vector<PyRef> watched_;        // Weak references that count deaths.
  std::uint64_t deathsSeen_ = 0;
  std::uint32_t lastFailure_ = UINT32_MAX;
  bool mayAllocate_ = false; // A check could then start a collection.
  bool running_ = false;
  bool failedLast_ = false;
};

// A weak reference whose death every GuardProgram notices.
PyRef watchForDeath(PyObject *object);

} // namespace vartrack
