#include "models/stdlib/string_buffers.h"

#include "models/modelling.h"
#include "variables/dict.h"
#include "variables/emulated.h"

namespace vartrack {
namespace {

PyTypeObject *bufferType() {
  static PyTypeObject *const type = asType(libraryObject("_io", "StringIO"));
  return type;
}

// Guards nothing: a lazy value is older than the trace.
EmulatedVariable *asBuffer(Var value) {
  auto *buffer = llvm::dyn_cast_or_null<EmulatedVariable>(value);
  return buffer && buffer->pythonType() == bufferType() ? buffer : nullptr;
}

Outcome callBuffer(Trace &tx, const Call &call) {
  return asBuffer(call[0]) ? forwardToEngine(tx, call) : sideEffectFunction(tx, call);
}

Outcome write(Trace &tx, const Call &call) {
  return exactType(tx, call[1]) == &PyUnicode_Type ? callBuffer(tx, call)
                                                   : sideEffectFunction(tx, call);
}

// Null unless the trace has changed `sys`.
Var standardOutput(Trace &tx) {
  static PyObject *const globals = libraryObject("sys", "__dict__");
  auto *names = as<DictVariable>(tx.records.trackers.lookup(globals));
  return names && names->isWritten() ? names->lookupName(tx, "stdout"_py) : nullptr;
}

Outcome print(Trace &tx, const Call &call) {
  Var file = keyword(call, "file");
  EmulatedVariable *buffer = asBuffer(file && file != tx.none() ? file : standardOutput(tx));
  if (!buffer)
    return sideEffectFunction(tx, call);
  VarList args = {buffer->engine()};
  llvm::append_range(args, call.positional);
  return awaitHelper(tx, "string_buffers.print_to"_helper, {args, call.keywords});
}

} // namespace

void addStringBuffers(ModelTable &table) {
  table.add(asObject(bufferType()),
            {"StringIO", newEmulated, 0, kAnyNumber, true, "string_buffers.Buffer"_helper});
  table.addMethods(bufferType(), {{"write", write, 2, 2, false, "write"},
                                  {"getvalue", callBuffer, 1, 1, false, "getvalue"}});
  addEach(table, "builtins", "print", print);
}

} // namespace vartrack
