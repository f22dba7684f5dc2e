// torch_abi/private_names.h: the private names of torch that other folders need, and the modules of
// vartrack._torch that they call. A name that only selects a model stands in that model's row.
#pragma once

#include "torch_abi/names.h"

namespace vartrack::torch_private {

template <NameLiteral Name> PyObject *interned() { return operator""_py<Name>(); }

// Objects under `torch`, which it must have.
inline constexpr auto extension = required<"_C">;
inline constexpr auto enterFunctionsOff = required<"_C.DisableTorchFunction.__enter__">;
inline constexpr auto enterSubclassesOff = required<"_C.DisableTorchFunctionSubclass.__enter__">;
inline constexpr auto tensorBase = required<"_C.TensorBase">;
inline constexpr auto asSubclass = required<"_C.TensorBase.as_subclass">;
inline constexpr auto makeSubclass = required<"Tensor._make_subclass">;
inline constexpr auto setData = required<"_C.TensorBase.data.__set__">;

inline constexpr auto setGrad = required<"_C.TensorBase.grad.__set__">;
inline constexpr auto stopRecomputation = required<"utils.checkpoint._StopRecomputationError">;
inline constexpr auto strideMethod = required<"_C.TensorBase.stride">;
inline constexpr auto functionBase = required<"_C._FunctionBase">;
inline constexpr auto inferenceMode = required<"_C._InferenceMode">;
inline constexpr auto enterInferenceMode = required<"_C._InferenceMode.__enter__">;
inline constexpr auto variableFunctions = required<"_C._VariableFunctions">;
inline constexpr auto getDataAttr = required<"_C._autograd._get_data_attr">;
inline constexpr auto disabledTorchDispatchImpl = required<"_C._disabled_torch_dispatch_impl">;
inline constexpr auto disabledTorchFunctionImpl = required<"_C._disabled_torch_function_impl">;
inline constexpr auto fftFunctions = required<"_C._fft">;
inline constexpr auto getCudnnSdpEnabled = required<"_C._get_cudnn_sdp_enabled">;
inline constexpr auto getDispatchStackAt = required<"_C._get_dispatch_stack_at">;
inline constexpr auto getFlashSdpEnabled = required<"_C._get_flash_sdp_enabled">;
inline constexpr auto getFunctionStackAt = required<"_C._get_function_stack_at">;
inline constexpr auto getMathSdpEnabled = required<"_C._get_math_sdp_enabled">;
inline constexpr auto getMemEfficientSdpEnabled = required<"_C._get_mem_efficient_sdp_enabled">;
inline constexpr auto getSdpPriorityOrder = required<"_C._get_sdp_priority_order">;
inline constexpr auto isFwdGradEnabled = required<"_C._is_fwd_grad_enabled">;
inline constexpr auto jitGetSchemasForOperator = required<"_C._jit_get_schemas_for_operator">;
inline constexpr auto lenTorchDispatchStack = required<"_C._len_torch_dispatch_stack">;
inline constexpr auto linalgFunctions = required<"_C._linalg">;
inline constexpr auto nnFunctions = required<"_C._nn">;
inline constexpr auto popTorchFunctionStack = required<"_C._pop_torch_function_stack">;
inline constexpr auto pushOnTorchFunctionStack = required<"_C._push_on_torch_function_stack">;
inline constexpr auto setGradEnabled = required<"_C._set_grad_enabled">;
inline constexpr auto setSdpUseCudnn = required<"_C._set_sdp_use_cudnn">;
inline constexpr auto setSdpUseFlash = required<"_C._set_sdp_use_flash">;
inline constexpr auto setSdpUseMath = required<"_C._set_sdp_use_math">;
inline constexpr auto setSdpUseMemEfficient = required<"_C._set_sdp_use_mem_efficient">;
inline constexpr auto specialFunctions = required<"_C._special">;
inline constexpr auto assertAsync = required<"_assert_async">;
inline constexpr auto foreachAddInPlace = required<"_foreach_add_">;
inline constexpr auto foreachMulInPlace = required<"_foreach_mul_">;
inline constexpr auto applyFunction =
    required<"_functorch.autograd_function.autograd_function_apply">;
inline constexpr auto checkpoint = required<"_higher_order_ops.wrap.tag_activation_checkpoint">;
inline constexpr auto opOverload = required<"_ops.OpOverload">;
inline constexpr auto opOverloadPacket = required<"_ops.OpOverloadPacket">;
inline constexpr auto opNamespace = required<"_ops._OpNamespace">;
inline constexpr auto ops = required<"_ops._Ops">;
inline constexpr auto fakeTensor = required<"_subclasses.FakeTensor">;
inline constexpr auto fakeTensorMode = required<"_subclasses.FakeTensorMode">;
inline constexpr auto isFxSymbolicTracing = required<"fx._symbolic_trace.is_fx_symbolic_tracing">;
inline constexpr auto assertScalar = required<"ops.aten._assert_scalar.default">;

// Attributes, and the marks that torch.compiler leaves.
inline constexpr auto allowedIds = interned<"_allowed_callable_ids">;
inline constexpr auto baseAttribute = interned<"_base">;
inline constexpr auto storageAddress = interned<"_cdata">;
inline constexpr auto forwardLevel = interned<"_current_level">;
inline constexpr auto meshGroups = interned<"_dim_group_names">;
inline constexpr auto dynamicMark = interned<"_dynamo_dynamic_indices">;
inline constexpr auto constantMark = interned<"_dynamo_marked_constant">;
inline constexpr auto propagatedMark = interned<"_dynamo_propagated_dynamic_indices">;
inline constexpr auto staticMark = interned<"_dynamo_static_indices">;
inline constexpr auto staticAddressMark = interned<"_dynamo_static_input_type">;
inline constexpr auto unbackedMark = interned<"_dynamo_unbacked_indices">;
inline constexpr auto weakDynamicMark = interned<"_dynamo_weak_dynamic_indices">;
inline constexpr auto errorOnGraphBreak = interned<"_error_on_graph_break">;
inline constexpr auto initGroup = interned<"_init_group">;
inline constexpr auto substitutedIds = interned<"_polyfilled_function_ids">;
inline constexpr auto fxPrepend = interned<"_prepend">;
inline constexpr auto fxRoot = interned<"_root">;
inline constexpr auto disableMark = interned<"_torchdynamo_disable">;
inline constexpr auto inlineMark = interned<"_torchdynamo_inline">;
inline constexpr auto fxUpdateArguments = interned<"_update_args_kwargs">;
inline constexpr auto versionAttribute = interned<"_version">;

inline constexpr char kSubstitutes[] = "PolyfilledFunctionVariable._get_polyfill_handlers";
inline constexpr char kExtensionModule[] = "torch._C";
inline constexpr char kDynamoPackage[] = "torch._dynamo";
inline constexpr char kRulesModule[] = "torch._dynamo.trace_rules";
inline constexpr char kDynamoUtilsModule[] = "torch._dynamo.utils";
inline constexpr char kSubstitutesModule[] = "torch._dynamo.variables.functions";
inline constexpr char kLazyDisableModule[] = "torch._compile";
inline constexpr char kNestedRegionModule[] = "torch._higher_order_ops.invoke_subgraph";
inline constexpr char kTensorModule[] = "torch._tensor";

} // namespace vartrack::torch_private

namespace vartrack::torch_side {

inline constexpr char kAnswers[] = "vartrack._torch.answers";
inline constexpr char kAttention[] = "vartrack._torch.attention";
inline constexpr char kDispatchState[] = "vartrack._torch.dispatch_state";
inline constexpr char kFake[] = "vartrack._torch.fake";

inline constexpr char kFx[] = "vartrack._torch.fx";
inline constexpr char kGradients[] = "vartrack._gradients.watcher";
inline constexpr char kPlain[] = "vartrack._torch.plain";
inline constexpr char kReleases[] = "vartrack._torch.releases";
inline constexpr char kShardingHooks[] = "vartrack._torch.sharding_hooks";
inline constexpr char kSignatures[] = "vartrack._torch.signatures";
inline constexpr char kTemplates[] = "vartrack._torch.templates";
inline constexpr char kTritonLaunches[] = "vartrack._torch.triton_launches";
inline constexpr char kWrappers[] = "vartrack._torch.wrappers";

} // namespace vartrack::torch_side
