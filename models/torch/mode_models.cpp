// The C functions and context managers that read and set torch's modes.
#include "models/modelling.h"
#include "models/torch/backward_steps.h"
#include "models/torch/modes.h"
#include "side_effects/rebuilder.h"
#include "support/cpython.h"
#include "torch_abi/private_names.h"
#include "variables/core/plain_data.h"

namespace vartrack {
namespace {

using enum BreakReason;

// --- Settings.

struct SettingRow {
  const char *getter, *setter;
  bool perDevice = false;
};

constexpr SettingRow kSettings[] = {
    {"is_grad_enabled", "_C._set_grad_enabled"},
    {"_C._is_fwd_grad_enabled", "_C._set_fwd_grad_enabled"},
    {"is_autocast_enabled", "set_autocast_enabled", true},
    {"get_autocast_dtype", "set_autocast_dtype", true},
    {"is_autocast_cache_enabled", "set_autocast_cache_enabled"},
    {"_C._get_flash_sdp_enabled", "_C._set_sdp_use_flash"},
    {"_C._get_math_sdp_enabled", "_C._set_sdp_use_math"},
    {"_C._get_mem_efficient_sdp_enabled", "_C._set_sdp_use_mem_efficient"},
    {"_C._get_cudnn_sdp_enabled", "_C._set_sdp_use_cudnn"},
    {"_C._get_overrideable_sdp_enabled", "_C._set_sdp_use_overrideable"},
};

struct BoundSetting {
  Setting setting;
  bool perDevice;
};

// `values` is the number of arguments that follow the device type.
Result<Setting> settingOf(Trace &tx, const Call &call, std::size_t values) {
  auto [setting, perDevice] = *static_cast<const BoundSetting *>(call.data);
  // Entering and leaving inference_mode switches this one too.
  if (setting.getter == torch_private::isFwdGradEnabled() && modesOf(tx).hasEnteredInference())
    return refuse(tx, Autograd, call.callee);
  // Without a device type, the functions that switch autocast mean CUDA.
  if (perDevice && call.size() == values && setting.getter == autocastEnabled(nullptr).getter)
    setting.key = "cuda"_py;
  else if (perDevice && call.size() == values + 1)
    setting.key = constantName(tx, call[0]);
  else if (call.size() != values)
    return refuse(tx, UnmodelledArguments, call.callee);
  // "cuda:0" would be a second name for the state of "cuda".
  if (perDevice && (!setting.key || llvm::StringRef(textOf(setting.key)).contains(':')))
    return refuse(tx, UnmodelledArguments, call.callee);
  return setting;
}

Outcome getSetting(Trace &tx, const Call &call) {
  if (call.callee == gradSetting().getter)
    noteQuestionAboutGrad(tx);
  return tx.pinned(VT_TRY(modesOf(tx).get(VT_TRY(settingOf(tx, call, 0)))));
}

Outcome setSetting(Trace &tx, const Call &call) {
  const Setting setting = VT_TRY(settingOf(tx, call, 1));
  PyObject *value = tx.arena.keep(VT_TRY(reify(tx, call.positional.back())));
  VT_TRY(modesOf(tx).set(setting, value));
  return tx.none();
}

void addSettings(ModelTable &table) {
  static BoundSetting bound[std::size(kSettings)];
  for (const auto &[row, binding] : llvm::zip(kSettings, bound)) {
    binding = {{torchObject(row.getter), torchObject(row.setter)}, row.perDevice};
    if (!binding.setting.getter || !binding.setting.setter)
      continue;
    table.add(binding.setting.getter, {row.getter, getSetting, 0, 1, false, &binding});
    table.add(binding.setting.setter, {row.setter, setSetting, 1, 2, false, &binding});
  }
}

template <Setting (*Which)()> Outcome getOne(Trace &tx, const Call &) {
  return tx.pinned(VT_TRY(modesOf(tx).get(Which())));
}

// Replay makes the call itself too, since that also sets an option of Inductor's.
Outcome useDeterministicAlgorithms(Trace &tx, const Call &call) {
  VT_TRY(checkParameters(tx, call, {"mode", "warn_only"}, 1));
  Var mode = call.find(0, "mode"), warns = keyword(call, "warn_only");
  warns = warns ? warns : tx.boolean(false);
  if (exactType(tx, mode) != &PyBool_Type || exactType(tx, warns) != &PyBool_Type)
    return notCovered(tx, call);
  VT_TRY(modesOf(tx).set(determinismSetting(), VT_TRY(concreteValue(tx, mode))));
  VT_TRY(modesOf(tx).set(determinismWarnsSetting(), VT_TRY(concreteValue(tx, warns))));
  tx.effects.record(
      effect::Invoke{preludeObject("torch_graph.use_determinism"_helper), {mode, warns}});
  return tx.none();
}

template <long Step> Outcome nestAutocast(Trace &tx, const Call &) {
  return tx.integer(VT_TRY(modesOf(tx).changeAutocastNesting(Step)));
}

Outcome clearAutocastCache(Trace &tx, const Call &) {
  modesOf(tx).clearAutocastCache();
  return tx.none();
}

// --- What the guard on the global modes already covers.

Outcome isInference(Trace &tx, const Call &) { return tx.boolean(modesOf(tx).now().inference); }
Outcome isJitTracing(Trace &tx, const Call &) { return tx.boolean(modesOf(tx).isJitTracing()); }

Outcome areTransformsActive(Trace &tx, const Call &) {
  return tx.boolean(modesOf(tx).areTransformsActive());
}

Outcome defaultDtype(Trace &tx, const Call &) {
  return tx.pinned(dtypeObject(modesOf(tx).now().defaultDtype));
}

Outcome jitTracingState(Trace &tx, const Call &call) {
  return modesOf(tx).isJitTracing() ? Outcome(refuse(tx, OpaqueObject, call.callee)) : tx.none();
}

Outcome isAnyAutocastEnabled(Trace &tx, const Call &) {
  VT_TRY(modesOf(tx).checkCapturable());
  return tx.boolean(llvm::any_of(modesOf(tx).now().autocast, [](Autocast a) { return a.enabled; }));
}

// --- Torch function modes.

template <int Level> Outcome functionsDisabledIs(Trace &tx, const Call &) {
  return tx.boolean(modesOf(tx).functionsDisabled() == Level);
}

Outcome hasFunctionMode(Trace &tx, const Call &) {
  return tx.boolean(modesOf(tx).hasActiveFunctionMode());
}

Outcome countFunctionModes(Trace &tx, const Call &) {
  return tx.integer(modesOf(tx).functionModes().size());
}

Outcome functionModeAt(Trace &tx, const Call &call) {
  const llvm::ArrayRef<Var> stack = modesOf(tx).functionModes();
  const auto index = static_cast<std::size_t>(constantInt(call[0]).value_or(-1));
  return index < stack.size() ? Outcome(stack[index])
                              : refuse(tx, UnmodelledArguments, call.callee);
}

Outcome pushFunctionMode(Trace &tx, const Call &call) {
  if (call[0]->realized() != tx.none())
    modesOf(tx).pushFunctionMode(call[0]);
  return tx.none();
}

Outcome popFunctionMode(Trace &tx, const Call &call) {
  if (modesOf(tx).functionModes().empty())
    return refuse(tx, UnmodelledArguments, call.callee);
  return modesOf(tx).popFunctionMode();
}

// --- Context managers written in C.

// It is rebuilt unentered; if it is still open, TorchModes::finish() has it entered.
class ScopeVariable final : public ExtensionVariable<ScopeVariable> {
public:
  ScopeVariable(PyTypeObject *type, ModeScope::Kind kind) : ExtensionVariable(type), kind_(kind) {}

  ModeScope::Kind scopeKind() const { return kind_; }

protected:
  Result<ValueId> allocate(Rebuilder &out) override {
    if (!ModeScope::setsInference(kind_))
      return out.call(asObject(pythonType()), {});
    return out.call(asObject(pythonType()),
                    {out.constant(kind_ == ModeScope::Kind::Inference ? Py_True : Py_False)});
  }

private:
  ModeScope::Kind kind_;
};

template <ModeScope::Kind Kind> Outcome makeScope(Trace &tx, const Call &call) {
  return tx.make<ScopeVariable>(asType(call.callee), Kind);
}

Outcome makeInferenceScope(Trace &tx, const Call &call) {
  PyObject *enabled = constantValue(call[0]);
  if (!enabled || !PyBool_Check(enabled))
    return refuse(tx, UnmodelledArguments, call.callee);
  return enabled == Py_True ? makeScope<ModeScope::Kind::Inference>(tx, call)
                            : makeScope<ModeScope::Kind::NoInference>(tx, call);
}

// pybind11's classes have a metaclass of their own.
Outcome callBoundClass(Trace &tx, const Call &call) {
  PyObject *cls = call[0]->real();
  return cls ? callModel(tx, cls, call.dropFirst()) : refuse(tx, UnknownCall, call.callee);
}

Outcome getFromBoundClass(Trace &tx, const Call &call) {
  return callModel(tx, cpython::typeLookup(&PyType_Type, "__getattribute__"_py), call);
}

Outcome enterScope(Trace &tx, const Call &call) {
  auto *scope = as<ScopeVariable>(call[0]);
  if (!scope)
    return refuse(tx, OpaqueObject, call.callee);
  modesOf(tx).enter(scope->scopeKind(), scope);
  return tx.none();
}

Outcome exitScope(Trace &tx, const Call &call) {
  VT_TRY(modesOf(tx).exit(call[0]->realized()));
  return tx.none();
}

} // namespace

void addModeModels(ModelTable &table) {
  addSettings(table);
  table.addFunctions("torch",
                     {{"use_deterministic_algorithms", useDeterministicAlgorithms, 0, 1, true}});
  table.addMethods(Py_TYPE(torch_private::inferenceMode()),
                   {{"__call__", callBoundClass, 1, kAnyNumber, true},
                    {"__getattribute__", getFromBoundClass, 2, 2}});
  table.addFunctions(
      "torch._C",
      {{"autocast_increment_nesting", nestAutocast<1>, 0, 0},
       {"autocast_decrement_nesting", nestAutocast<-1>, 0, 0},
       {"clear_autocast_cache", clearAutocastCache, 0, 0},
       {"_is_any_autocast_enabled", isAnyAutocastEnabled, 0, 0},
       {"is_inference_mode_enabled", isInference, 0, 0},
       {"get_default_dtype", defaultDtype, 0, 0},
       {"_get_deterministic_algorithms", getOne<determinismSetting>, 0, 0},
       {"_get_deterministic_algorithms_warn_only", getOne<determinismWarnsSetting>, 0, 0},
       {"_get_tracing_state", jitTracingState, 0, 0},
       {"_is_tracing", isJitTracing, 0, 0},
       {"_are_functorch_transforms_active", areTransformsActive, 0, 0},
       {"_is_torch_function_enabled", functionsDisabledIs<0>, 0, 0},
       {"_is_torch_function_all_disabled", functionsDisabledIs<2>, 0, 0},
       {"_is_torch_function_mode_enabled", hasFunctionMode, 0, 0},
       {"_len_torch_function_stack", countFunctionModes, 0, 0},
       {"_get_function_stack_at", functionModeAt, 1, 1},
       {"_push_on_torch_function_stack", pushFunctionMode, 1, 1},
       {"_pop_torch_function_stack", popFunctionMode, 0, 0},
       {"_InferenceMode", makeInferenceScope, 1, 1},
       {"_InferenceMode.__enter__", enterScope, 1, 1},
       {"_InferenceMode.__exit__", exitScope, 4, 4},
       {"DisableTorchFunction", makeScope<ModeScope::Kind::FunctionsOff>, 0, 0},
       {"DisableTorchFunction.__enter__", enterScope, 1, 1},
       {"DisableTorchFunction.__exit__", exitScope, 1},
       {"DisableTorchFunctionSubclass", makeScope<ModeScope::Kind::SubclassesOff>, 0, 0},
       {"DisableTorchFunctionSubclass.__enter__", enterScope, 1, 1},
       {"DisableTorchFunctionSubclass.__exit__", exitScope, 1}});
}

} // namespace vartrack
