#include "capture/gradients.h"

#include "graph/aliases.h"
#include "graph/encoding.h"
#include "models/torch/backward_steps.h"
#include "models/torch/state.h"
#include "torch_abi/private_names.h"
#include "variables/tensor_inputs.h"

namespace vartrack {
namespace {

// Whether what a call makes of this storage, which it writes, goes nowhere else.
bool keepsToItself(const Node &call, StorageId storage) {
  const llvm::StringRef name = calleeName(call);
  return llvm::is_contained(call.writes, storage) &&
         (name == "batch_norm" || name == "instance_norm" ||
          (call.meta.tensor && call.meta.tensor->storage == storage));
}

// The storages from which the graph computes something else.
llvm::DenseSet<StorageId> storagesThatMatter(Graph &graph) {
  llvm::DenseSet<StorageId> found;
  for (const Node *top : graph.nodes())
    forEachCall(*top, [&](const Node &call) {
      forEachArgument(call, [&](const Node &argument) {
        const TensorMeta *tensor = argument.meta.tensor;
        if (tensor && (tensor->requiresGrad || !keepsToItself(call, tensor->storage)))
          found.insert(tensor->storage);
      });
    });
  return found;
}

bool mayBeFused(PyObject *compiled, PyObject *module) {
  return compiled != module && !(PyMethod_Check(compiled) && PyMethod_GET_SELF(compiled) == module);
}

} // namespace

Result<PyRef> withEagerGradients(Trace &tx, PyRef compiled, const ExportedGraph &exported,
                                 llvm::ArrayRef<const Node *> outputs, PyObject *watch) {
  // A view can come to require grad after its node was made.

  const bool recordsHistory = llvm::any_of(outputs, requiresGrad) ||
                              llvm::any_of(graphOf(tx).nodes(), [&](const Node *call) {
                                return requiresGrad(call) && !call->meta.tensor->isLeaf;
                              });
  if (!recordsHistory || !mayBeFused(compiled.get(), exported.module.get()))
    return compiled;

  const llvm::ArrayRef<StorageId> all = inputsOf(tx).written();
  const llvm::DenseSet<StorageId> written(all.begin(), all.end());
  const auto matter = written.empty() ? written : storagesThatMatter(graphOf(tx));
  const auto writtenInputs = [&](bool matters) {
    return placesOfTensors(exported.inputs, [&](const Node &node) {
      const StorageId storage = node.meta.tensor->storage;
      return written.contains(storage) && matter.contains(storage) == matters;
    });
  };
  const StepFacts steps = factsAboutSteps(tx, exported.inputs);
  llvm::SmallVector<PyObject *, 1> devices;
  for (const Device device : torchState(tx).randomDevices)
    devices.push_back(deviceObject(device));
  const PyRef watcher = watch ? PyRef::borrow(watch) : importFrom(torch_side::kGradients, "watch");
  const PyRef arguments =
      watcher ? pack(compiled, exported.examples, steps.currentRun, exported.module,
                     writtenInputs(true), writtenInputs(false), steps.lateInputs, tupleOf(devices),
                     PyRef::borrow(steps.mayGoStale ? Py_True : Py_False),
                     PyRef::borrow(torchState(tx).errors.actsOutside() ? Py_True : Py_False))
              : PyRef();
  PyRef watched = arguments ? callObject(watcher.get(), itemsOf(arguments.get())) : PyRef();
  if (!watched)
    return tx.fatal();
  return watched;
}

} // namespace vartrack
