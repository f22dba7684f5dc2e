// The hooks with which fully_shard() gathers and frees a module's parameters. CPython runs them, in
// pauses around the module's forward().
#include "guards/guard.h"
#include "models/modelling.h"
#include "models/torch/state.h"
#include "torch_abi/private_names.h"
#include "variables/dict.h"
#include "variables/function.h"
#include "variables/wrapping.h"

namespace vartrack {
namespace {

PyObject *helperNamed(Trace &tx, const char *name) {
  return tx.arena.keep(importFrom(torch_side::kShardingHooks, name));
}

bool isSharded(Trace &tx, Var module) {
  DictVariable *attributes = module->source() ? module->instanceDict(tx) : nullptr;
  Var hooks = attributes ? attributes->lookupName(tx, "_forward_pre_hooks"_py) : nullptr;
  auto *dict = hooks ? payloadAs<DictVariable>(tx, hooks) : nullptr;
  if (!dict || dict->isEmpty(tx) || dict->isWritten())
    return false;
  const Answer answer = askUnobserved(tx, helperNamed(tx, "is_sharded"), module);
  if (answer.value != Py_True)
    return false;
  tx.guards.equals(answer.source, Py_True);
  return true;
}

Outcome callModule(Trace &tx, const Call &call) {
  PyObject *function =
      isSharded(tx, call[0]->realized()) ? helperNamed(tx, "call_between_hooks") : call.callee;
  return as<FunctionVariable>(tx.pinned(function))->inlineCall(tx, call);
}

Outcome pause(Trace &tx, const Call &) {
  torchState(tx).bordersOnStreams = true;
  return tx.unsupported(BreakReason::DeviceOrder, "the hooks of a sharded module");
}

} // namespace

void addShardingHookModels(ModelTable &table) {
  table.whenImported("torch.distributed.fsdp", [](ModelTable &later) {
    later.addFunctions("torch.nn", {{"Module._call_impl", callModule, 1, kAnyNumber, true}});
    addEach(later, torch_side::kShardingHooks, "run_hooks_before run_hooks_after", pause);
  });
}

} // namespace vartrack
