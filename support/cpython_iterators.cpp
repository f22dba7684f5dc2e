#include "support/cpython_iterators.h"

#include "support/cpython.h"
#include "support/cpython_containers.h"

#include <llvm/ADT/SmallVector.h>

#include <cstring>

namespace vartrack::cpython {
namespace {

struct OrderedDictIterator {
  PyObject head;
  int kind;
  PyObject *dict;
  Py_ssize_t size;
  std::size_t state;
  PyObject *nextKey;
};
struct IndexIterator {
  PyObject head;
  Py_ssize_t index;
  PyObject *sequence;
};
// The iterators of dicts and sets start like this.
struct TableIterator {
  PyObject head;
  PyObject *container;
};

struct DequeIterator {
  PyObject head;
  void *block;
  Py_ssize_t index;
  PyObject *deque;
};
struct Enumerate {
  PyObject head;
  Py_ssize_t count;
  PyObject *iterator;
};
struct Zip {
  PyObject head;
  Py_ssize_t width;
  PyObject *iterators, *result;
  int strict;
};
struct Map {
  PyObject head;
  PyObject *iterators, *function;
  int strict; // Since Python 3.14.
};
struct Filter {
  PyObject head;
  PyObject *function, *iterator;
};
struct Count {
  PyObject head;
  Py_ssize_t next;
  PyObject *nextObject; // Null while it counts by one, in a machine word.
};

bool isIndexIterator(PyTypeObject *type) {
  return type == &PyListIter_Type || type == &PyTupleIter_Type || type == &PyListRevIter_Type ||
         type == &PyUnicodeIter_Type || type == asciiIteratorType() || type == &PyBytesIter_Type ||
         type == &PyReversed_Type;
}

bool isTableIterator(PyTypeObject *type) {
  return type == &PyDictIterKey_Type || type == &PyDictIterValue_Type ||
         type == &PyDictIterItem_Type || type == &PyDictRevIterKey_Type ||
         type == &PyDictRevIterValue_Type || type == &PyDictRevIterItem_Type ||
         type == &PySetIter_Type;
}

bool isDequeIterator(PyTypeObject *type) {
  return type == dequeIteratorType(false) || type == dequeIteratorType(true);
}

bool stepRunsNoUserCode(PyObject *iterator) {
  PyTypeObject *type = Py_TYPE(iterator);
  if (type == &PyReversed_Type) {
    PyObject *sequence = fields<IndexIterator>(iterator).sequence;
    return !sequence || PyTuple_CheckExact(sequence) || PyUnicode_CheckExact(sequence) ||
           PyBytes_CheckExact(sequence);
  }
  if (type == &PyODictIter_Type) {
    PyObject *key = fields<OrderedDictIterator>(iterator).nextKey;
    return !key || isLiteralKey(key) || Py_TYPE(key)->tp_hash == PyBaseObject_Type.tp_hash;
  }
  if (type == countType())
    return !fields<Count>(iterator).nextObject && fields<Count>(iterator).next < PY_SSIZE_T_MAX;
  return isIndexIterator(type) || isTableIterator(type) || isDequeIterator(type) ||
         type == &PyRangeIter_Type;
}

PyRef cloneIterator(PyObject *iterator) {
  PyTypeObject *type = Py_TYPE(iterator);
  const bool collected = PyType_IS_GC(type);
  PyObject *clone = collected ? PyObject_GC_New(PyObject, type) : PyObject_New(PyObject, type);
  if (!clone)
    return {};
  std::memcpy(clone + 1, iterator + 1, type->tp_basicsize - sizeof(PyObject));
  if (collected) {
    // Allocating has counted the reference to the type.
    const auto own = [](PyObject *field, void *counted) {
      Py_XINCREF(field == counted ? nullptr : field);
      return 0;
    };
    type->tp_traverse(clone, own, type);
    PyObject_GC_Track(clone);
  }
  return PyRef::steal(clone);
}

} // namespace

PyTypeObject *dequeIteratorType(bool reversed) {
  static PyTypeObject *const types[] = {collectionsType("_deque_iterator"),
                                        collectionsType("_deque_reverse_iterator")};
  return types[reversed];
}

PyTypeObject *countType() {
  static PyTypeObject *const type = asType(libraryObject("itertools", "count"));
  return type;
}

PyTypeObject *asciiIteratorType() {
  static PyTypeObject *const type = Py_TYPE(PyRef::steal(PyObject_GetIter("a"_py)).get());
  return type;
}

PyObject *iteratedContainer(PyObject *iterator) {
  PyTypeObject *type = Py_TYPE(iterator);
  if (isIndexIterator(type))
    return fields<IndexIterator>(iterator).sequence;
  if (isTableIterator(type))
    return fields<TableIterator>(iterator).container;
  if (type == &PyODictIter_Type)
    return fields<OrderedDictIterator>(iterator).dict;
  return isDequeIterator(type) ? fields<DequeIterator>(iterator).deque : nullptr;
}

PyRef upcomingItems(PyObject *iterator, Py_ssize_t most) {
  const PyRef clone = stepRunsNoUserCode(iterator) ? cloneIterator(iterator) : PyRef();
  llvm::SmallVector<PyRef, 4> owned;
  llvm::SmallVector<PyObject *, 4> items;
  bool readable = static_cast<bool>(clone);
  for (; readable && most > 0; --most) {
    readable = stepRunsNoUserCode(clone.get());
    PyObject *item = readable ? Py_TYPE(iterator)->tp_iternext(clone.get()) : nullptr;
    if (!item)
      break;
    owned.push_back(PyRef::steal(item));
    items.push_back(item);
  }
  PyRef tuple = readable && !PyErr_Occurred() ? tupleOf(items) : PyRef();
  dismissRefusal();
  return tuple;
}

PyRef makeIndexIterator(PyTypeObject *type, PyObject *sequence, Py_ssize_t index) {
  IndexIterator *iterator = PyObject_GC_New(IndexIterator, type);
  if (!iterator)
    return {};
  iterator->index = sequence ? index : -1;
  iterator->sequence = Py_XNewRef(sequence);
  PyObject_GC_Track(iterator);
  return PyRef::steal(asObject(iterator));
}

PyRef makeAdapter(PyTypeObject *type, PyObject *option, PyObject *inner) {
  const bool takesMany = type == &PyZip_Type || type == &PyMap_Type;
  const PyRef empty = tupleOf({});
  llvm::SmallVector<PyObject *, 4> args(takesMany ? PyTuple_GET_SIZE(inner) : 1, empty.get());
  if (type != &PyZip_Type)
    args.insert(type == &PyEnum_Type ? args.end() : args.begin(), option);
  PyRef adapter = callObject(asObject(type), args);
  if (!adapter)
    return adapter;
  PyObject *made = adapter.get();
  PyObject *&field = type == &PyEnum_Type  ? fields<Enumerate>(made).iterator
                     : type == &PyZip_Type ? fields<Zip>(made).iterators
                     : type == &PyMap_Type ? fields<Map>(made).iterators
                                           : fields<Filter>(made).iterator;
  Py_SETREF(field, Py_NewRef(inner));
  if (type == &PyZip_Type)
    fields<Zip>(made).strict = option == Py_True;
  return adapter;
}

Adapter adapterFields(PyObject *iterator) {
  if (PyObject_TypeCheck(iterator, &PyEnum_Type)) {
    Enumerate &self = fields<Enumerate>(iterator);
    return {nullptr, self.iterator, self.count < PY_SSIZE_T_MAX / 2 ? &self.count : nullptr};
  }
  if (PyObject_TypeCheck(iterator, &PyZip_Type))
    return {nullptr, fields<Zip>(iterator).iterators, nullptr, fields<Zip>(iterator).strict != 0};
  if (PyObject_TypeCheck(iterator, &PyMap_Type))
    return {fields<Map>(iterator).function, fields<Map>(iterator).iterators, nullptr,
            PY_MINOR_VERSION >= 14 && fields<Map>(iterator).strict != 0};
  if (PyObject_TypeCheck(iterator, &PyFilter_Type))
    return {fields<Filter>(iterator).function, fields<Filter>(iterator).iterator};
  return {};
}

} // namespace vartrack::cpython
