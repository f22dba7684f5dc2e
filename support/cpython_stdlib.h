// support/cpython_stdlib.h: the private state of objects from CPython's standard C modules.
#pragma once

#include "support/python.h"

namespace vartrack {

// The object that functools.lru_cache makes.
struct LruCacheObject {
  struct Link {
    PyObject header;
    Link *previous, *next;
    Py_hash_t hash;
    PyObject *key, *result;
  };

  Link root;
  void (*call)();
  int typed;
  PyObject *entries; // Maps keys to results or, if there is a bound, to links.
  Py_ssize_t hits;
  PyObject *function;
  Py_ssize_t bound; // -1 for none.
  Py_ssize_t misses;
  PyObject *keywordMark;
  PyTypeObject *linkType;
  PyObject *infoType;
  PyObject *dict;
  PyObject *weakReferences;

  // Whether the type's instances are laid out as above.
  static bool describes(PyTypeObject *type);
};

// The object that functools.cmp_to_key makes.
struct ComparisonKeyObject {
  PyObject header;
  PyObject *compare;
  PyObject *wrapped;
};

// Where a type variable keeps its __bound__, __constraints__ or __default__. The next field is the
// function that computes it, if it is lazy.
Py_ssize_t lazyTypeVariableField(PyTypeObject *type, std::string_view attribute);

// Where an exception group keeps the text of a sequence of members that was no list or tuple, in
// the releases that give groups a __repr__ of their own.
constexpr Py_ssize_t kGroupTextOffset = offsetof(PyBaseExceptionGroupObject, excs) + sizeof(void *);

// While one lives, warnings of the category are raised as errors, or else ignored.
class WarningOverride {
public:
  WarningOverride(PyObject *category, bool raises);
  WarningOverride(const WarningOverride &) = delete;
  WarningOverride &operator=(const WarningOverride &) = delete;
  ~WarningOverride();

private:
  PyRef filters_, filter_;
};

// The running thread's dict of a threading.local, borrowed; null if the thread has not used it.
PyObject *existingThreadDict(PyObject *local);

// What a weak reference refers to, borrowed; None once that has died.
inline PyObject *referentOf(PyObject *reference) {
  PyObject *object = reinterpret_cast<PyWeakReference *>(reference)->wr_object;
  return Py_REFCNT(object) > 0 ? object : Py_None;
}

// Whether a frame keeps a cell at this index of its locals.
bool holdsCell(PyCodeObject *code, int index);

// What sys.settrace() was last given in this thread, or null.
PyObject *currentTraceFunction();

} // namespace vartrack
