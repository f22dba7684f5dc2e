#include "variables/core/renewed_class.h"

#include "guards/guard.h"
#include "support/cpython.h"
#include "variables/core/model_table.h"
#include "variables/core/trace.h"
#include "variables/user_defined_class.h"

#include <bit>

namespace vartrack {
namespace {

PyObject *qualifiedName(PyTypeObject *type) {
  return reinterpret_cast<PyHeapTypeObject *>(type)->ht_qualname;
}

// All that the tracer takes from a class without a guard of its own.
auto layoutOf(PyTypeObject *type) {
  return std::tuple(type->tp_flags & ~Py_TPFLAGS_VALID_VERSION_TAG, type->tp_basicsize,
                    type->tp_itemsize, type->tp_dictoffset, type->tp_weaklistoffset,
                    type->tp_dealloc, PyTuple_GET_SIZE(type->tp_mro));
}

class LooksAlike final : public Predicate {
public:
  explicit LooksAlike(PyTypeObject *type)
      : layout_(layoutOf(type)), name_(PyRef::borrow(qualifiedName(type))) {}

  bool holds(llvm::ArrayRef<PyObject *> values) const override {
    PyTypeObject *type = asType(values[0]);
    return PyType_Check(values[0]) && type->tp_mro && layoutOf(type) == layout_ &&
           PyUnicode_Compare(qualifiedName(type), name_.get()) == 0;
  }
  std::string describe(llvm::ArrayRef<std::string> paths) const override {
    return fmt::format("is_a_class_like({}, {})", paths[0], show(name_.get()));
  }

private:
  decltype(layoutOf(nullptr)) layout_;
  PyRef name_;
};

// The models of libraries' C types may keep a class's address, and slots have descriptors that are
// each class's own.
bool mayBeRenewed(PyTypeObject *type) {
  if (!PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE) || cpython::isImmutableType(type) ||
      !llvm::StringRef(textOf(qualifiedName(type))).contains("<locals>") || Py_SIZE(type) != 0)
    return false;
  ModelTable &table = ModelTable::get();
  PyTypeObject *base = type;
  while (!cpython::isImmutableType(base))
    base = base->tp_base;
  const bool isPlain = table.isOfCPython(base) || PyExceptionClass_Check(base);
  return isPlain && base != &PyType_Type && !table.findType(type) &&
         !table.findCall(asObject(type));
}

bool wasRenewed(Trace &tx, PyTypeObject *type, const Source *source) {
  constexpr std::uint64_t kOnlyAddressChanged = 1;
  return tx.options.history && !isPinned(source) &&
         tx.options.history->observe(
             source, {std::bit_cast<std::int64_t>(type), PyObject_Hash(qualifiedName(type))}) ==
             kOnlyAddressChanged;
}

UserDefinedClassVariable *knownClass(Trace &tx, PyTypeObject *type) {
  return llvm::cast_or_null<UserDefinedClassVariable>(tx.records.trackers.lookup(asObject(type)));
}

UserDefinedClassVariable *renew(Trace &tx, PyTypeObject *type, const Source *source) {
  tx.guards.holds(std::make_shared<LooksAlike>(type), {source});
  auto *cls = tx.make<UserDefinedClassVariable>(asType(tx.arena.keep(asObject(type))), source);
  tx.records.trackers[asObject(type)] = cls;
  tx.accesses.identity(cls);
  cls->classOf(tx);
  // Its local ancestors are likely as new as it is.
  const Source *mro =
      tx.sources.member(source, &PyType_Type, offsetof(PyTypeObject, tp_mro), "__mro__"_py);
  for (Py_ssize_t i = 1; i < PyTuple_GET_SIZE(type->tp_mro); ++i)
    if (PyTypeObject *base = asType(PyTuple_GET_ITEM(type->tp_mro, i));
        !knownClass(tx, base) && mayBeRenewed(base))
      renew(tx, base, tx.sources.item(mro, i));
  static_cast<void>(cls->mro(tx)); // For its guards.
  return cls;
}

} // namespace

UserDefinedClassVariable *classAt(Trace &tx, PyTypeObject *type, const Source *source) {
  if (!knownClass(tx, type) && mayBeRenewed(type) && wasRenewed(tx, type, source))
    return renew(tx, type, source);
  UserDefinedClassVariable *cls = tx.classFor(type);
  if (cls->source() && !isPinned(cls->source()))
    tx.guards.same(source, cls->source());
  else
    tx.guards.isObject(source, asObject(type));
  return cls;
}

void guardTypeAt(Trace &tx, PyTypeObject *type, const Source *source) {
  if (!cpython::isImmutableType(type)) {
    const auto path = [&] {
      return tx.sources.member(source, &PyBaseObject_Type, offsetof(PyObject, ob_type),
                               "__class__"_py);
    };
    const UserDefinedClassVariable *known = knownClass(tx, type);
    if (known && known->source() && !isPinned(known->source()))
      return tx.guards.same(path(), known->source());
    if (!known && mayBeRenewed(type) && wasRenewed(tx, type, path())) {
      renew(tx, type, path());
      return;
    }
  }
  tx.guards.hasType(source, type);
}

} // namespace vartrack
