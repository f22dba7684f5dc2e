// models/torch/state.h: what the models of torch remember during one trace.
#pragma once

#include "models/torch/error_plan.h"
#include "variables/core/trace_graph.h"

namespace vartrack {

class Counters;
class TorchModes;
struct BackwardSteps;
struct Differentiations;
struct Leaves;

// The transforms of torch.func whose subgraphs are open.
struct OpenTransforms {
  int batching = 0, reverseMode = 0, forwardMode = 0;
  bool mapsOverGrad = false; // An operand requires grad, which the parameters may not show.

  bool any() const { return batching + reverseMode + forwardMode > 0; }
};

struct TorchState {
  explicit TorchState(Trace &tx) : errors(tx), inference(graphOf(tx)) {}

  ErrorPlanner errors;
  Inference inference;
  OnFirstUse<TorchModes> modes;                  // modes.h
  OnFirstUse<BackwardSteps> backwardSteps;       // backward_steps.cpp
  OnFirstUse<Counters> counters;                 // optimizer_models.cpp
  OnFirstUse<Leaves> leaves;                     // leaves.h
  OnFirstUse<Differentiations> differentiations; // differentiation.cpp
  OpenTransforms transforms;
  // The state that the graph leaves each torch.Generator in, and the effect that stores it.
  UndoableMap<Var, std::pair<Var, SideEffects::Index>> generators;

  // The storages of the leaves of leaves.h, each with the step that made it one.
  UndoableMap<StorageId, std::optional<std::uint32_t>> leafStorages;

  // The steps that have read a number or a size from a tensor's data.
  UndoableList<std::uint32_t> dataReads;
  // How often each line has turned data into Python's numbers, and the step at which it first did.
  llvm::DenseMap<std::pair<PyObject *, int>, std::pair<std::size_t, std::uint32_t>> readingLines;
  // A graph from here has failed a check of data where eager code did not, so reads are breaks.
  bool avoidsData = false;
  bool checksData = false;

  // A real tensor gets a hook after the graph.
  bool hooksInputs = false;

  std::size_t operations = 0;
  // The devices whose generators the graph draws from.
  llvm::SmallVector<Device, 1> randomDevices;
  // Tensors may come with other strides than their metadata says, as gradients do.
  bool anyStrides = false;
  // The region lies next to a call on a stream or an event. Its graph may then run beside another
  // one, so the two cannot share a pool of memory, as CUDA graphs do.
  bool bordersOnStreams = false;
  // A lazy module has been initialized, so the trace describes a past state and must be repeated.
  bool isOutdated = false;
  // What stands for a profiler's range that nobody sees.
  Var idleRange = nullptr;
  // How many nodes the graph had at the first end of a range that is replayed after it.
  std::optional<std::size_t> firstLateRangeEnd;
};

inline TorchState &torchState(Trace &tx) { return tx.components.torch.get(tx); }

} // namespace vartrack
