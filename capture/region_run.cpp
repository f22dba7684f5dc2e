#include "capture/region_run.h"

#include "torch_abi/private_names.h"

namespace vartrack {

bool RegionRun::run() {
  PyRef error = runGraph();
  if (!error)
    return runEffects();
  restoreError(std::move(error));
  return false;
}

PyRef RegionRun::runGraph() {
  reachedGraph_ = replay_.runBeforeGraph();
  PyRef error = !reachedGraph_ ? fetchError() : region_.graph.callable ? callGraph() : PyRef();
  if (error)
    replay_.undoDraws();
  return error;
}

PyRef RegionRun::callGraph() {
  // Not around the effects, which may open and close ranges of the user's.
  const ProfileRange range("compiled region", region_.title.get());
  const CompiledGraph &graph = region_.graph;
  if (region_.recovery)
    saved_ = region_.recovery->save();
  // An error that does not depend on data, such as a missing kernel, comes on the first run.
  if (!graph.copiedInputs.empty() && (graph.errors.mayFail || !region_.hasRun)) {
    changed_ = replay_.graphInputs(graph.copiedInputs);
    static PyObject *const clone = importFrom(torch_side::kReleases, "clone_all").release();
    copies_ = changed_ ? callObject(clone, {changed_.get()}) : PyRef();
    if (!copies_)
      return takeBack(fetchError());
  }
  started_ = true;
  if (!replay_.runGraph(graph.callable.get()))
    return takeBack(fetchError());
  if (saved_)
    GraphRecovery::release(saved_.get());
  region_.hasRun = true;
  copies_ = {};
  return {};
}

PyRef RegionRun::probe() {
  if (region_.recovery)
    saved_ = region_.recovery->save();
  // Calling the module itself would print the error.
  const PyRef forward = attributeOf(region_.graph.module.get(), "forward"_py);
  return takeBack(forward && replay_.runGraph(forward.get()) ? PyRef() : fetchError());
}

PyRef RegionRun::takeBack(PyRef error) {
  if (region_.recovery)
    region_.recovery->restore(saved_.get());
  if (!copies_)
    return error;
  const PyRef restore = importFrom(torch_side::kPlain, "restore_contents");
  if (restore && callObject(restore.get(), {changed_.get(), copies_.get()}))
    return error;
  copies_ = {};
  return fetchError();
}

std::uint32_t RegionRun::firstStandingChange() const {
  const ErrorPlan &errors = region_.graph.errors;
  if (!started_)
    return ErrorPlan::kNever;
  return copies_ ? errors.firstLastingChange : errors.firstChange;
}

} // namespace vartrack
