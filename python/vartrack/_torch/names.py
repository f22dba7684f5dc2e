"""The private names that are used without `private()`, by module, so that a missing one is reported before its use.

The extension lists those of its `_torch` literals by itself. A name that only selects a model is in neither list:
without it, a call is traced or is a graph break.
"""

ALWAYS = {
    "torch._C": """
        DisableTorchFunction DisableTorchFunctionSubclass DispatchKeySet.raw_repr StorageBase._cdata
        _EnablePythonDispatcher _EnableTorchFunction _InferenceMode _NodeBase._prepend _NodeBase._update_args_kwargs
        _TorchDispatchModeKey.FUNCTIONAL _autograd._saved_tensors_hooks_set_tracing _functions.DelayedError
        _get_dispatch_mode _pop_torch_function_stack _push_on_torch_function_stack _set_conj _set_grad_enabled _set_neg
        TensorBase._cdata TensorBase._make_subclass _dispatch_keys DispatchKey.Python _PreserveDispatchKeyGuard
        _len_torch_dispatch_stack _pop_torch_dispatch_stack _push_on_torch_dispatch_stack _only_lift_cpu_tensors
        _set_only_lift_cpu_tensors _unset_dispatch_mode _TorchDispatchModeKey.FAKE _is_tracing
        _autograd._get_current_graph_task_keep_graph TensorBase._is_view TensorBase._base TensorBase._version
        TensorBase._backward_hooks _FunctionBase._sequence_nr _autograd._get_sequence_nr
        _DisableTorchDispatch _autograd._profiler_enabled _get_default_device _current_graph_task_id
        _will_engine_execute_node _functorch.is_batchedtensor _functorch.is_legacy_batchedtensor
        _DisablePythonDispatcher TensorBase._post_accumulate_grad_hooks Generator._cdata
        _dispatch_has_kernel_for_dispatch_key _functionalization.apply_view_meta_sequence _is_any_autocast_enabled
        _DisableAutocast _increment_version _storage_Use_Count _autograd._top_saved_tensors_default_hooks
        TensorBase._is_zerotensor TensorBase._use_count StorageBase._cdata
        TensorBase.size TensorBase.stride TensorBase._make_wrapper_subclass _get_tracing_state
        TensorBase._view_func _FunctionBase._register_hook_dict _FunctionBase._input_metadata
    """,
    "torch": """
        _assert_async _check ops.aten._functional_assert_async.msg _C._set_deterministic_algorithms
        ops.aten._unsafe_view ops.aten._assert_scalar.default._schema
        ops.profiler._record_function_enter_new ops.profiler._record_function_exit._RecordFunction
    """,
    "torch._functorch.autograd_function": "autograd_function_apply",
    "torch._functorch.vmap": "_process_batched_inputs",
    "torch._guards": "TracingContext tracing _TLS",
    "torch._higher_order_ops.scan": "wrap_combine_fn_flat",
    "torch._higher_order_ops.wrap": "tag_activation_checkpoint",
    "torch._ops": "HigherOrderOperator OpOverload OpOverloadPacket _OpNamespace",
    "torch._subclasses": "fake_tensor",
    "torch._subclasses.fake_tensor": """
        FakeTensor FakeTensorConverter.set_tensor_memo FakeTensorMode log
        FakeTensorConverter().meta_converter.describer.lookup_tensor
    """,
    "torch.autograd": "_is_checkpoint_valid Variable._execution_engine",
    "torch.autograd.forward_ad": "_current_level",
    "torch.autograd.function": "_is_setup_context_defined Function._backward_cls._forward_cls",
    "torch.autograd.profiler": "_is_profiler_enabled",
    "torch.cuda._utils": "_get_device_index",
    "torch.fx": """
        Graph()._find_nodes_lookup_table.table Graph()._graph_namespace._obj_to_name
        Graph()._find_nodes_lookup_table.insert Graph()._find_nodes_lookup_table.remove
        Graph()._graph_namespace._used_names Graph()._len Graph()._root Graph()._tracer_extras
    """,
    "torch.fx._symbolic_trace": "is_fx_symbolic_tracing",
    "torch.nn.modules.module": "_has_any_global_hook",
    "torch.overrides": "_get_overloaded_args _is_torch_function_mode_enabled _pop_mode_temporarily",
    "torch.utils.checkpoint": "_CachedTorchDispatchMode _CachingTorchDispatchMode _policy_from_bool",
    "torch.utils._device": "DeviceContext _device_constructors",
    "torch.utils._python_dispatch": """
        TorchDispatchMode._should_skip_dynamo _disable_current_modes _get_current_dispatch_mode_stack
    """,
    "torch.utils._pytree": "_broadcast_to_and_flatten tree_flatten tree_leaves tree_unflatten",
}

# The settings that are followed, and where interpreter/torch_marks.cpp looks for the marks of torch.compiler.
ONCE_DYNAMO_IS_IMPORTED = {
    "torch._dynamo._trace_wrapped_higher_order_op": "mod_index",
    "torch._dynamo.config": "disable error_on_recompile fail_on_recompile_limit_hit recompile_limit",
    "torch._dynamo.utils": "_error_on_graph_break",
    "torch._dynamo.trace_rules": "_allowed_callable_ids.function_ids _polyfilled_function_ids.function_ids",
    "torch._dynamo.variables.functions": "PolyfilledFunctionVariable._get_polyfill_handlers",
}

FOR_INDUCTOR = {"torch._inductor.custom_graph_pass": "CustomGraphPass get_hash_for_files"}

FOR_SYMBOLIC_SIZES = {
    "torch.fx.experimental.symbolic_shapes": """
        DimDynamic.DYNAMIC ShapeEnv.constrain_symbol_range ShapeEnv.create_symbol ShapeEnv.create_symfloatnode
        ShapeEnv.create_symintnode ShapeEnv.create_unbacked_symfloat ShapeEnv.create_unbacked_symint
        ShapeEnv.create_unspecified_symbol ShapeEnv.ignore_fresh_unbacked_symbols ShapeEnv.suppress_guards
        ShapeEnv().deferred_runtime_asserts ShapeEnv().guards ShapeEnv().replacements
        ShapeEnv().unbacked_inputs ShapeEnv().var_to_range ShapeEnv._set_replacement free_unbacked_symbols
    """,
}
