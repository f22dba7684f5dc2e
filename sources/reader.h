// sources/reader.h: the ways of reading state that have no step of their own, as a tensor's size.
//
// Invariant: the set is closed, so a source holds only a number, the same in every process. Each
// reader is defined once, beside the code that knows the object's layout.
#pragma once

#include "support/python.h"

namespace vartrack {

// clang-format off
enum class ReaderId : std::uint8_t {
  AdapterCount, AdapterFunction, AdapterInner, AdapterStrict, AddressText, Answer, ArrayLayout,
  AttentionOrder, Attribute, AutocastNesting, ByteArrayContents, ByteArrayExported, CacheHasOlder,
  CacheResult, CacheRoom, CacheSettings, Call, CollectionKind, ConstructorArguments,
  ContextAssigned, ContextValue, DequeItems, DequeMaxlen, DescriptorBehind, DictHashes, DictKeys,
  DictValues, FieldIndex, Finite, GeneratorCode, GeneratorFunction, GeneratorHandled,
  GeneratorPosition, GeneratorSlot, HandledException, Id, IteratorContainer, IteratorUpcoming,
  Length, LoggerOtherThanNo, LoggerOtherThanYes, MachineInt, NonEmpty, PlainValue, PropertyDocFlag,
  RulesVersion, SetHashes, SetHolds, SetLayout, SetMembers, Subclasses, TensorGrad, TensorGradDtype,
  TensorItem, TensorKeys, TensorOfLeaf, TensorProperty, TensorSize, TensorStaleView, TensorStride,
  ThreadDict, ViewedMapping, WeakReference, WeakReferent,
  Count
};
// clang-format on

struct Reader {
  // A new reference, or null (a pending refusal is dismissed). Must check the type of `base`.
  using Read = PyObject *(*)(PyObject *base, PyObject *key);

  // Only for the one static object of each id.
  Reader(ReaderId id, const char *pattern, Read read) : id(id), pattern(pattern), read(read) {
    all[static_cast<std::size_t>(id)] = this;
  }
  static const Reader &of(ReaderId id) { return *all[static_cast<std::size_t>(id)]; }

  ReaderId id;
  // Shown with {0} for the base and {1} for the key: "{0}.size({1})".
  const char *pattern;
  Read read;

  static inline const Reader *all[static_cast<std::size_t>(ReaderId::Count)];
};

} // namespace vartrack
