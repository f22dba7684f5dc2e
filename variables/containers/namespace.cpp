// types.SimpleNamespace: an ordinary instance whose constructor and comparison use its __dict__.
#include "variables/containers/dict.h"
#include "variables/containers/rows.h"
#include "variables/user_defined_object.h"

namespace vartrack {
namespace {

PyTypeObject *namespaceType() {
  static PyTypeObject *const type = asType(importFrom("types", "SimpleNamespace").release());
  return type;
}

Outcome newRow(Trace &tx, const Call &call) {
  return instantiate(tx, call[0], namespaceType(), nullptr);
}

Outcome initRow(Trace &tx, const Call &call) {
  for (const Keyword &keyword : call.keywords)
    VT_TRY(call[0]->instanceDict(tx)->store(tx, tx.pinned(keyword.name), keyword.value));
  return tx.none();
}

Outcome compareRow(Trace &tx, const Call &call) {
  if (!isEquality(comparisonOf(call)) || !hasBuiltinType(tx, call[1], namespaceType()))
    return tx.notImplemented();
  return compare(tx, comparisonOf(call), call[0]->instanceDict(tx),
                 call[1]->realized()->instanceDict(tx));
}

Outcome getDict(Trace &tx, Var self, PyObject *) { return self->instanceDict(tx); }

} // namespace

void addNamespaceModels(ModelTable &table) {
  table.addMethods(namespaceType(),
                   {{"__new__", newRow, 1, kAnyNumber, true}, {"__init__", initRow, 1, 1, true}});
  table.addAttributes(namespaceType(), {{"__dict__", getDict}});
  addComparisonRows(table, namespaceType(), compareRow);
}

} // namespace vartrack
