#include "models/torch/listed_logging.h"

#include "guards/guard.h"
#include "models/modelling.h"
#include "sources/source.h"
#include "variables/core/trace_graph.h"
#include "variables/dict.h"

namespace vartrack {
namespace {

PyObject *applyForReal(PyObject *, PyObject *const *args, Py_ssize_t) {
  return PyObject_Call(args[0], args[1], args[2]);
}

class ListedLogging final : public Interceptor {
public:
  ListedLogging(Trace &tx, PyObject *listed) : tx_(tx), listed_(itemsOf(listed)) {}

  std::optional<Outcome> intercept(Var callable, CallArgs args) override {
    for (PyObject *entry : listed_.drop_front()) {
      const llvm::ArrayRef<PyObject *> parts = itemsOf(entry);
      const bool isIgnored = parts[2] == Py_True;
      // A subgraph may run again or not at all, so it has no effects.
      if ((!isIgnored && graphOf(tx_).openSubgraph()) || !is(callable, parts[0]) ||
          (parts[1] != Py_None && (args.size() == 0 || !is(args[0], parts[1]))))
        continue;
      guardLists();
      if (!isIgnored)
        putOff(callable, args);
      return tx_.none();
    }
    return std::nullopt;
  }

private:
  // Guarded if so. Otherwise the call is traced as usual, which is right for any function.
  bool is(Var value, PyObject *object) {
    if (value->real() != object)
      return false;
    if (value->source())
      tx_.guards.isObject(value->source(), object);
    return true;
  }

  void guardLists() {
    const Source *digest = tx_.sources.call(tx_.sources.pinned(listed_.front()));
    if (Var value = tx_.wrapIfPresent(evaluate(digest, {}).get(), digest))
      tx_.guards.equals(digest, value->real());
  }

  void putOff(Var callable, CallArgs args) {
    static PyMethodDef definition = {"apply", asMethod(applyForReal), METH_FASTCALL, nullptr};
    static PyObject *const apply = nativeFunction(definition);
    tx_.effects.record(effect::Invoke{
        apply, {callable, newTuple(tx_, args.positional), newDict(tx_, args.keywords)}});
  }

  Trace &tx_;
  llvm::ArrayRef<PyObject *> listed_;
};

} // namespace

void interceptListedLogging(Trace &tx, PyObject *listed) {
  tx.components.interceptor = tx.arena.make<ListedLogging>(tx, listed);
}

} // namespace vartrack
