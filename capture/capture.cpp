#include "capture/capture.h"

#include "capture/audit.h"
#include "models/torch/backward_steps.h"
#include "models/torch/data_sizes.h"
#include "models/torch/differentiation.h"
#include "side_effects/rebuilder.h"
#include "torch_abi/names.h"

namespace vartrack {

Capture::~Capture() {
  // A standalone trace's log refers to its Standalone, which is gone by now.
  if (auditing && !tx.options.standsAlone && !PyErr_Occurred())
    verifyRollback(tx);
}

Status Capture::finish(llvm::function_ref<Result<Results>(Rebuilder &)> rebuild,
                       PyObject *compiler) {
  VT_TRY(finishTorchState(tx));
  // Rebuilding comes before compiling, since it decides which nodes the graph must return.
  Rebuilder out(tx.arena, tx.sources);
  Result<Results> results = rebuildAll(out, rebuild);
  if (const auto *unbuildable = dynamic_cast<VariableTracker *>(out.unbuildable()))
    stepToEndAt_ = unbuildable->birthStep();
  if (results.failed())
    return results.failure();
  VT_TRY(checkResultsStayApart(tx, out.graphOutputs()));
  VT_TRY(planDifferentiation(tx, out, stepToEndAt_));
  VT_TRY(planBackwardSteps(tx, out, stepToEndAt_));
  if (auditing)
    verify(tx, out.graphOutputs());

  region_.graph = VT_TRY(compile(out, compiler));
  region_.plan = out.finish(*results);
  if (tx.options.standsAlone) {
    region_.guards.clear();
  } else {
    region_.recovery = region_.graph.callable ? makeGraphRecovery(tx) : nullptr;
    tx.accesses.guardAliasing();
  }
  region_.program = GuardProgram(region_.guards, region_.plan.loads());
  if (auditing)
    verify(region_);
  return tx.limit.checkErrors();
}

Status Capture::finish(Var result, PyObject *compiler) {
  return finish([&](Rebuilder &out) { return out.values(llvm::ArrayRef<Var>(result)); }, compiler);
}

Result<Capture::Results>
Capture::rebuildAll(Rebuilder &out, llvm::function_ref<Result<Results>(Rebuilder &)> rebuild) {
  if (tx.options.standsAlone)
    return rebuild(out);
  VT_TRY(out.replay(tx.effects));
  Results results = VT_TRY(rebuild(out));
  // CPython closes a generator when its last reference goes, which tracing cannot see.
  if (const GeneratorVariable *generator = interpreter.abandonedGenerator(out)) {
    stepToEndAt_ = generator->birthStep();
    return tx.unsupported(BreakReason::Finalizer,
                          "a generator is dropped inside a try or with block");
  }
  return results;
}

Result<CompiledGraph> Capture::compile(Rebuilder &out, PyObject *compiler) {
  std::optional<TorchFunctionOff> noOverrides;
  if (graphHasTracedOverrides(tx))
    noOverrides.emplace();
  return compileGraph(tx, out, compiler, stepToEndAt_);
}

} // namespace vartrack
