#include "variables/core/model_table.h"

#include "support/cpython.h"

#include <llvm/ADT/STLExtras.h>

#include <deque>
#include <llvm/ADT/DenseSet.h>
#include <vector>

namespace vartrack {

// The keys are kept alive for good, so that no other object takes their addresses.
struct ModelTable::State {
  std::deque<ModelRow> callRows;
  std::deque<AttributeRow> attributeRows;
  std::deque<TypeRow> typeRows;
  llvm::DenseMap<PyObject *, const ModelRow *> calls;
  llvm::DenseMap<PyObject *, const AttributeRow *> attributes;
  llvm::DenseMap<PyTypeObject *, const TypeRow *> types;
  llvm::DenseSet<PyTypeObject *> typesOfCPython = {&PyBaseObject_Type};
  std::vector<bool (*)(PyObject *, ModelRow &)> fallbacks;
  std::vector<std::pair<const char *, void (*)(ModelTable &)>> awaited;
};

namespace {

PyObject *ownEntry(PyTypeObject *type, const char *name) {
  if (!PyType_HasFeature(type, Py_TPFLAGS_READY))
    PyType_Ready(type);
  return PyDict_GetItemString(cpython::typeDict(type), name);
}

// A module that is still being imported lacks most of its names.
bool isFullyImported(const char *name) {
  PyObject *module = loadedModule(name);
  if (!module || !PyModule_Check(module))
    return module != nullptr;
  PyObject *spec = PyDict_GetItem(PyModule_GetDict(module), "__spec__"_py);
  const PyRef initializing = attributeOf(spec, "_initializing"_py);
  dismiss({PyExc_AttributeError});
  return initializing.get() != Py_True;
}

} // namespace

ModelTable::ModelTable() : state_(std::make_unique<State>()) {}
ModelTable::~ModelTable() = default;

ModelTable &ModelTable::get() {
  static ModelTable *table = nullptr;
  if (!table) {
    table = new ModelTable;
    addAllModels(*table);
    for (const auto &[type, row] : table->state_->types)
      table->state_->typesOfCPython.insert(type);
  }
  return *table;
}

void ModelTable::installImported() {
  auto &awaited = state_->awaited;
  for (std::size_t i = 0; i < awaited.size();) {
    const auto [module, install] = awaited[i];
    if (!isFullyImported(module)) {
      ++i;
      continue;
    }
    awaited.erase(awaited.begin() + static_cast<std::ptrdiff_t>(i));
    install(*this);
    if (PyErr_Occurred())
      PyErr_WriteUnraisable(nullptr);
  }
}

void ModelTable::addType(PyTypeObject *type, TypeRow row) {
  Py_INCREF(type);
  state_->types[type] = &state_->typeRows.emplace_back(row);
}

void ModelTable::add(PyObject *callable, ModelRow row) {
  state_->calls[Py_NewRef(callable)] = &state_->callRows.emplace_back(row);
}

void ModelTable::addMethods(PyTypeObject *type, llvm::ArrayRef<ModelRow> rows) {
  for (const ModelRow &row : rows) {
    PyObject *entry = ownEntry(type, row.name);
    if (entry && Py_IS_TYPE(entry, &PyStaticMethod_Type))
      add(attributeOf(entry, "__func__"_py).get(), row);
    else if (entry && entry != Py_None)
      add(entry, row);
  }
}

void ModelTable::addAttributes(PyTypeObject *type, llvm::ArrayRef<AttributeRow> rows) {
  for (const AttributeRow &row : rows)
    if (PyObject *entry = ownEntry(type, row.name))
      state_->attributes[Py_NewRef(entry)] = &state_->attributeRows.emplace_back(row);
}

void ModelTable::addFunctions(const char *module, llvm::ArrayRef<ModelRow> rows) {
  for (const ModelRow &row : rows) {
    if (const PyRef function = importFrom(module, row.name))
      add(function.get(), row);
    else
      dismissRefusal();
  }
}

void ModelTable::addFallback(bool (*classify)(PyObject *, ModelRow &)) {
  state_->fallbacks.push_back(classify);
}

void ModelTable::whenImported(const char *module, void (*install)(ModelTable &)) {
  state_->awaited.emplace_back(module, install);
}

const ModelRow *ModelTable::findCall(PyObject *callable) {
  if (const ModelRow *row = state_->calls.lookup(callable))
    return row;
  if (PyFunction_Check(callable))
    return state_->calls.lookup(PyFunction_GET_CODE(callable));
  if (PyType_Check(callable))
    return nullptr;
  ModelRow row = {""};
  if (llvm::none_of(state_->fallbacks, [&](auto classify) { return classify(callable, row); }))
    return nullptr;
  add(callable, row);
  return &state_->callRows.back();
}

const AttributeRow *ModelTable::findAttribute(PyObject *descriptor) const {
  return state_->attributes.lookup(descriptor);
}

const TypeRow *ModelTable::findType(PyTypeObject *type) const { return state_->types.lookup(type); }

bool ModelTable::isOfCPython(PyTypeObject *type) const {
  return state_->typesOfCPython.contains(type);
}

} // namespace vartrack
