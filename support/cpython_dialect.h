// support/cpython_dialect.h: where the versions of Python behave differently.
#pragma once

#include "support/python.h"

namespace vartrack::cpython {

constexpr bool since(int minor) { return PY_MINOR_VERSION >= minor; }

// --- Generators.

// Even if the delegate of the `yield from` has no throw().
constexpr bool kThrownStopIterationEndsDelegation = since(12);
constexpr bool kThrowWithSeveralArgumentsWarns = since(12);
constexpr bool kCloseGivesReturnValue = since(13);

// --- Functions and frames.

// Each locals() is then a new dict, and f_locals writes through to the frame.
constexpr bool kLocalsAreSnapshots = since(13);

// Where a function keeps the __annotate__ that computes its annotations; 0 if they are not lazy.
#if PY_MINOR_VERSION >= 14
constexpr std::size_t kAnnotateOffset = offsetof(PyFunctionObject, func_annotate);
#else
constexpr std::size_t kAnnotateOffset = 0;
#endif

#if PY_MINOR_VERSION >= 12
constexpr std::size_t kTypeParametersOffset = offsetof(PyFunctionObject, func_typeparams);
#else
constexpr std::size_t kTypeParametersOffset = 0;
#endif

// The __doc__ of a new function, borrowed.
inline PyObject *docstringOf(PyCodeObject *code) {
#if PY_MINOR_VERSION >= 14
  if ((code->co_flags & CO_HAS_DOCSTRING) == 0)
    return Py_None;
#endif
  PyObject *first =
      PyTuple_GET_SIZE(code->co_consts) > 0 ? PyTuple_GET_ITEM(code->co_consts, 0) : Py_None;
  return PyUnicode_Check(first) ? first : Py_None;
}

// --- Classes and descriptors.

constexpr bool kClassMethodsChainDescriptors = !since(13);
constexpr bool kPropertiesHaveNames = since(13);
// A subclass of property then keeps any docstring, and not only its getter's, as an attribute.
constexpr bool kPropertySubclassesOwnTheirDoc = since(12);
constexpr bool kClassBodiesShareTheirDict = since(12);
constexpr bool kNewModuleDropsFirstLine = since(13);
constexpr bool kAnnotationsAreLazy = since(14);
// Otherwise the error of a __set_name__ becomes the cause of a RuntimeError.
constexpr bool kSetNameErrorsGetNotes = since(12);

// --- Exceptions.

// Whether the group in which `except*` wraps a lone exception starts with a traceback entry.
inline bool wrappingGroupHasTraceback() {
  return Py_Version >= (since(13) ? 0x030D0200U : 0x030C0900U);
}

// --- Messages.

constexpr bool kAbstractErrorQuotesMethods = since(12);
constexpr bool kSuperErrorNamesTypes = since(13);
// The qualified type of an empty slot's owner, a missing __dict__, and the name that was stored.
constexpr bool kAttributeErrorsSayMore = since(13);
// Of the type in an AttributeError, in bytes.
constexpr std::size_t kLongestOwnerName = since(12) ? 100 : 50;
constexpr const char *kNoteIsNoText =
    since(14) ? "add_note() argument must be str, not {}" : "note must be a str, not '{}'";
constexpr const char *kPatternIsNoClass =
    since(12) ? "called match pattern must be a class" : "called match pattern must be a type";
constexpr bool kUnpackErrorCountsItems = since(14);

} // namespace vartrack::cpython
