#include "models/torch/modes.h"

#include "guards/mode_check.h"
#include "models/torch/state.h"
#include "torch_abi/determinism.h"
#include "torch_abi/dispatch_keys.h"
#include "torch_abi/private_names.h"
#include "variables/core/prelude.h"
#include "variables/core/real_objects.h"

#include <llvm/ADT/DenseSet.h>

namespace vartrack {
namespace {

PyObject *boolObject(bool value) { return value ? Py_True : Py_False; }

// There is no getter, but a step up and a step down change nothing.
PyObject *autocastNesting(PyObject *, PyObject *) {
  const PyRef raised = callObject("autocast_increment_nesting"_torch, {});
  return raised ? callObject("autocast_decrement_nesting"_torch, {}).release() : nullptr;
}

const Reader kAutocastNesting = {ReaderId::AutocastNesting, "autocast_nesting({0})",
                                 autocastNesting};

struct StateReading {
  PyObject *value = nullptr;
  const Source *source = nullptr;
};

Result<StateReading> readState(Trace &tx, PyObject *getter, llvm::ArrayRef<PyObject *> args) {
  PyObject *value = tx.arena.keep(callObject(getter, args));
  if (!value) {
    dismissRefusal();
    return tx.unsupported(BreakReason::UnmodelledArguments, "{} raises", show(getter));
  }
  return StateReading{value,
                      tx.sources.call(tx.sources.pinned(getter), tx.arena.keep(tupleOf(args)))};
}

llvm::SmallVector<PyObject *, 2> argumentsFor(const Setting &setting, PyObject *value = nullptr) {
  llvm::SmallVector<PyObject *, 2> args;
  for (PyObject *argument : {setting.key, value})
    if (argument)
      args.push_back(argument);
  return args;
}

std::optional<DeviceType> deviceTypeNamed(PyObject *name) {
  for (std::size_t type = 0; name && type < kDeviceTypes; ++type)
    if (nameOf(static_cast<DeviceType>(type)) == textOf(name))
      return static_cast<DeviceType>(type);
  return std::nullopt;
}

} // namespace

PyRef Setting::write(PyObject *value) const {
  return callObject(setter, argumentsFor(*this, value));
}

Setting gradSetting() { return {"is_grad_enabled"_torch, torch_private::setGradEnabled()}; }

Setting determinismSetting() {
  return {torch_private::isDeterministic(), preludeObject("torch_graph.set_determinism"_helper)};
}

Setting determinismWarnsSetting() {
  return {torch_private::onlyWarnsOfDeterminism(),
          preludeObject("torch_graph.set_determinism_warns"_helper)};
}

Setting autocastDtype(PyObject *device) {
  return {"get_autocast_dtype"_torch, "set_autocast_dtype"_torch, device};
}

Setting autocastEnabled(PyObject *device) {
  return {"is_autocast_enabled"_torch, "set_autocast_enabled"_torch, device};
}

TorchModes *modesIfUsed(Trace &tx) { return torchState(tx).modes.made; }

TorchModes &modesOf(Trace &tx) { return torchState(tx).modes.get(tx); }

TorchModes::TorchModes(Trace &tx)
    : tx_(tx), start_(readGlobalModes()), functionsDisabled_(start_.functionsDisabled) {
  tx.guards.holds(modesAre(start_), {tx.sources.pinned(Py_None)});
  PyObject *grad = boolObject(start_.grad);
  settings_.push_back({gradSetting(), grad, grad, grad});
  inference_ = callObject("is_inference_mode_enabled"_torch, {}).get() == Py_True;
  inferenceAtStart_ = inferenceInGraph_ = inference_;
  defaultDtype_ =
      dtypeFrom(callObject("get_default_dtype"_torch, {}).get()).value_or(DType::Float32);
  for (std::int32_t i = 0; i < start_.functionModes; ++i) {
    PyObject *index = tx.arena.keep(PyRef::steal(PyLong_FromLong(i)));
    const StateReading mode = *readState(tx, torch_private::getFunctionStackAt(), {index});
    startFunctionModes_.push_back(tx.wrap(mode.value, mode.source));
  }
  functionModes_ = UndoableList<Var>(startFunctionModes_);
}

bool TorchModes::isJitTracing() const { return traitsOf(start_.includedKeys).foreign == "Tracer"; }

bool TorchModes::areTransformsActive() const {
  return traitsOf(start_.includedKeys).foreign.starts_with("FuncTorch");
}

Status TorchModes::checkCapturable() {
  if (checked_)
    return done;
  const KeyTraits &traits = traitsOf(start_.includedKeys);
  if (!traits.foreign.empty())
    return tx_.unsupported(BreakReason::TensorKind, "operators run under {}", traits.foreign);
  if (traits.python) {
    // Only FakeTensorMode is indifferent to how a backend rewrites the graph.
    const StateReading depth = VT_TRY(readState(tx_, torch_private::lenTorchDispatchStack(), {}));
    tx_.guards.equals(depth.source, depth.value);
    const StateReading mode =
        VT_TRY(readState(tx_, torch_private::getDispatchStackAt(), {tx_.integer(0)->real()}));
    tx_.guards.hasType(mode.source, Py_TYPE(mode.value));
    if (PyLong_AsLong(depth.value) != 1 ||
        asObject(Py_TYPE(mode.value)) != torch_private::fakeTensorMode())
      return tx_.unsupported(BreakReason::TensorKind, "operators run under a TorchDispatchMode");
  }
  // Forward-mode tangents travel with tensors, out of the graph's sight.
  PyObject *globals = PyModule_GetDict("autograd.forward_ad"_torch);
  if (PyObject *level = PyDict_GetItem(globals, torch_private::forwardLevel())) {
    SourceTable &sources = tx_.sources;
    tx_.guards.equals(sources.dictItem(sources.pinned(globals), torch_private::forwardLevel()),
                      level);
    if (PyLong_AsLong(level) >= 0)
      return tx_.unsupported(BreakReason::Autograd, "operators run in forward-mode autograd");
  }
  VT_TRY(readAutocast());
  checked_ = true;
  return done;
}

Status TorchModes::readAutocast() {
  for (std::size_t type = 0; type < kDeviceTypes; ++type) {
    if (static_cast<DeviceType>(type) == DeviceType::Meta)
      continue;
    PyObject *device = intern(nameOf(static_cast<DeviceType>(type)));
    if (VT_TRY(get(autocastEnabled(device))) == Py_True)
      VT_TRY(get(autocastDtype(device)));
  }
  return done;
}

Result<TorchModes::Tracked *> TorchModes::track(Setting setting) {
  for (Tracked &tracked : settings_)
    if (tracked.setting.getter == setting.getter && tracked.setting.key == setting.key)
      return &tracked;
  const auto [value, source] = VT_TRY(readState(tx_, setting.getter, argumentsFor(setting)));
  // The guard on the global modes covers these two: autocast shows in the dispatch keys.
  if (setting.getter != autocastEnabled(nullptr).getter &&
      setting.getter != determinismSetting().getter)
    tx_.guards.equals(source, value);
  return &settings_.emplace_back(
      Tracked{setting, value, value, value, deviceTypeNamed(setting.key)});
}

Modes TorchModes::modesFrom(PyObject *Tracked::*value, bool inference) const {
  Modes modes{settings_.front().*value == Py_True, inference, defaultDtype_};
  for (const Tracked &tracked : settings_) {
    const std::optional<DeviceType> type = tracked.autocastOn;
    if (type && PyBool_Check(tracked.*value))
      modes.autocastOn(*type).enabled = tracked.*value == Py_True;
    else if (type)
      modes.autocastOn(*type).dtype = dtypeFrom(tracked.*value).value_or(DType::BFloat16);
  }
  return modes;
}

Result<PyObject *> TorchModes::get(Setting setting) { return VT_TRY(track(setting))->now; }

Status TorchModes::set(Setting setting, PyObject *value) {
  Tracked &tracked = *VT_TRY(track(setting));
  if (Py_TYPE(value) != Py_TYPE(tracked.now))
    return tx_.unsupported(BreakReason::UnmodelledArguments, "{} of {}", show(setting.setter),
                           show(value));
  if (setting.key && value == Py_True)
    VT_TRY(track(autocastDtype(setting.key)));
  tx_.undo.assign(tracked.now, value);
  tx_.undo.assign(graphIsBehind_, true);
  return done;
}

Result<long> TorchModes::changeAutocastNesting(long step) {
  PyObject *atStart = readAndGuard(tx_, kAutocastNesting, Py_None, tx_.sources.pinned(Py_None));
  if (!atStart)
    return tx_.unsupported(BreakReason::UnmodelledArguments, "the depth of autocast");
  tx_.undo.assign(nestingChange_, nestingChange_ + step);
  return PyLong_AsLong(atStart) + nestingChange_;
}

void TorchModes::clearAutocastCache() {
  tx_.undo.assign(clearsAutocastCache_, true);
  tx_.undo.assign(graphIsBehind_, true);
}

void TorchModes::enter(ModeScope::Kind kind, Var manager) {
  using enum ModeScope::Kind;
  UndoLog &undo = tx_.undo;
  scopes_.push(undo, {kind, manager, grad().now == Py_True, inference_, functionsDisabled_});
  if (ModeScope::setsInference(kind)) {
    undo.assign(inference_, kind == Inference);
    undo.assign(grad().now, boolObject(kind != Inference));
    undo.assign(graphIsBehind_, true);
  } else {
    undo.assign(functionsDisabled_,
                std::max<std::uint8_t>(functionsDisabled_, kind == FunctionsOff ? 2 : 1));
  }
}

bool TorchModes::hasEnteredInference() const {
  return llvm::any_of(scopes_, [](const ModeScope &s) { return ModeScope::setsInference(s.kind); });
}

Status TorchModes::exit(Var manager) {
  if (scopes_.empty() || scopes_.back().manager != manager)
    return tx_.unsupported(BreakReason::OpaqueObject, "leaving a mode that was entered earlier");
  UndoLog &undo = tx_.undo;
  const ModeScope scope = scopes_.pop(undo);
  if (ModeScope::setsInference(scope.kind)) {
    undo.assign(inference_, scope.inference);
    undo.assign(grad().now, boolObject(scope.grad));
    undo.assign(graphIsBehind_, true);
  } else {
    undo.assign(functionsDisabled_, scope.functionsDisabled);
  }
  return done;
}

// --- The graph's side.

void TorchModes::appendNode(PyObject *function, llvm::ArrayRef<PyObject *> args) {
  // Else a backend's elimination of dead code would drop the node.
  static llvm::DenseSet<PyObject *> declared;
  if (declared.insert(function).second && !callObject("fx.node.has_side_effect"_torch, {function}))
    dismissRefusal();
  llvm::SmallVector<Argument, 2> arguments;
  for (PyObject *argument : args)
    arguments.push_back(arg::Constant{argument});
  graphOf(tx_).callFunction(
      {function, arguments, {}, Meta::ofConstant(Py_None), Purity::ModeChange});
}

void TorchModes::setInGraph(Tracked &tracked, PyObject *value) {
  if (tracked.inGraph == value)
    return;
  appendNode(tracked.setting.setter, argumentsFor(tracked.setting, value));
  tx_.undo.assign(tracked.inGraph, value);
  tracked.everInGraph = true;
}

void TorchModes::setInferenceInGraph(bool inference) {
  if (inference == inferenceInGraph_)
    return;
  UndoLog &undo = tx_.undo;
  if (inference != inferenceAtStart_) {
    appendNode(preludeObject("torch_graph.enter_inference_mode"_helper), {boolObject(inference)});
    undo.assign(gradBeforeInference_, grad().inGraph == Py_True);
    undo.assign(grad().inGraph, boolObject(!inference));
  } else {
    appendNode(preludeObject("torch_graph.exit_inference_mode"_helper), {});
    undo.assign(grad().inGraph, boolObject(gradBeforeInference_));
  }
  undo.assign(inferenceInGraph_, inference);
  inferenceEverInGraph_ = true;
}

void TorchModes::updateGraph() {
  if (!graphIsBehind_)
    return;
  if (clearsAutocastCache_) {
    appendNode("clear_autocast_cache"_torch, {});
    tx_.undo.assign(clearsAutocastCache_, false);
  }
  setInferenceInGraph(inference_);
  for (Tracked &tracked : settings_)
    setInGraph(tracked, tracked.now);
  tx_.undo.assign(graphIsBehind_, false);
}

Status TorchModes::assume(Setting setting, PyObject *value) {
  Tracked &tracked = *VT_TRY(track(setting));
  tx_.undo.assign(tracked.now, value);
  tx_.undo.assign(tracked.inGraph, value);
  return done;
}

std::vector<const void *> TorchModes::snapshot() const {
  std::vector<const void *> state(functionModes_.begin(), functionModes_.end());
  for (const ModeScope &scope : scopes_)
    state.push_back(scope.manager);
  for (const Tracked &tracked : settings_)
    if (tracked.now != tracked.atStart)
      state.insert(state.end(), {&tracked, tracked.now});
  return state;
}

ChangedModes TorchModes::changed() const {
  ChangedModes changed{{}, inferenceEverInGraph_};
  for (const Tracked &tracked : settings_)
    if (tracked.everInGraph)
      changed.settings.emplace_back(tracked.setting, PyRef::borrow(tracked.atStart));
  return changed;
}

// --- The effects.

void TorchModes::replaySetting(const Setting &setting, PyObject *value) {
  effect::Invoke call{setting.setter};
  for (PyObject *argument : argumentsFor(setting, value))
    call.args.push_back(tx_.pinned(argument));
  tx_.effects.record(std::move(call));
}

void TorchModes::replayScopes() {
  bool enabled = start_.grad;
  const auto setGrad = [&](bool wanted) {
    if (std::exchange(enabled, wanted) != wanted)
      replaySetting(gradSetting(), boolObject(wanted));
  };
  for (const ModeScope &scope : scopes_) {
    if (ModeScope::setsInference(scope.kind)) {
      setGrad(scope.grad);
      enabled = scope.kind == ModeScope::Kind::NoInference;
    }
    // In the order of ModeScope::Kind.
    PyObject *const enter[] = {
        torch_private::enterInferenceMode(), torch_private::enterInferenceMode(),
        torch_private::enterSubclassesOff(), torch_private::enterFunctionsOff()};
    tx_.effects.record(effect::Invoke{enter[static_cast<int>(scope.kind)], {scope.manager}});
  }
  setGrad(grad().now == Py_True);
}

void TorchModes::replayFunctionModes() {
  const auto [left, entered] = std::mismatch(startFunctionModes_.begin(), startFunctionModes_.end(),
                                             functionModes_.begin(), functionModes_.end());
  for (auto mode = left; mode != startFunctionModes_.end(); ++mode)
    tx_.effects.record(effect::Invoke{torch_private::popTorchFunctionStack()});
  for (auto mode = entered; mode != functionModes_.end(); ++mode)
    tx_.effects.record(effect::Invoke{torch_private::pushOnTorchFunctionStack(), {*mode}});
}

void TorchModes::finish() {
  setInferenceInGraph(inferenceAtStart_);
  for (Tracked &tracked : settings_)
    setInGraph(tracked, tracked.atStart);

  replayScopes();
  replayFunctionModes();
  for (const Tracked &tracked : llvm::drop_begin(settings_))
    if (tracked.now != tracked.atStart)
      replaySetting(tracked.setting, tracked.now);
  for (long i = 0; i < std::abs(nestingChange_); ++i)
    tx_.effects.record(effect::Invoke{nestingChange_ > 0 ? "autocast_increment_nesting"_torch
                                                         : "autocast_decrement_nesting"_torch});
  if (clearsAutocastCache_)
    tx_.effects.record(effect::Invoke{"clear_autocast_cache"_torch});
}

} // namespace vartrack
