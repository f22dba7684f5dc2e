"""What vartrack does with each name of torch._dynamo.config, torch.compiler.config and torch.compiler.

`policy` reads only the settings that are obeyed here, and warns of those that are refused. docs/settings.md is written
from the same rows, and a test fails if torch has a name that they lack.
"""

from typing import Any, NamedTuple

DYNAMO, COMPILER, FUNCTIONS = "torch._dynamo.config", "torch.compiler.config", "torch.compiler"


class Row(NamedTuple):
    names: str  # Separated by spaces. Some releases lack some.
    text: str  # What it does here, why it is needless, or what to use in its place.
    accepted: tuple[Any, ...] = ()  # Values of a refused setting that ask for nothing. If empty, any false value.
    variable: str = ""  # Sets the first name from the environment. Torch reads it only once Dynamo is imported.


OBEYED = {
    DYNAMO: [
        Row("disable", "Nothing new is compiled while it is set"),
        Row(
            "suppress_errors",
            "A graph on which the backend fails runs uncompiled, with a warning. `fullgraph=True` still raises",
            variable="TORCHDYNAMO_SUPPRESS_ERRORS",
        ),
        Row(
            "recompile_limit cache_size_limit",
            "The limit, unless `compile` was given one. While it is 8, the default, the value that it had when "
            "`compile` was called applies",
        ),
        Row(
            "accumulated_recompile_limit accumulated_cache_size_limit",
            "Once changed, it caps all compilations of a region, also those whose classes or code have since died",
        ),
        Row("fail_on_recompile_limit_hit fail_on_cache_limit_hit", "Raises torch's `FailOnRecompileLimitHit`"),
        Row(
            "error_on_recompile",
            "Raises torch's `RecompileError`. A loop with a graph break in it often recompiles once, when its counter "
            "turns out to vary",
        ),
        Row(
            "automatic_dynamic_shapes",
            "Off, `dynamic=None` means `dynamic=False`",
            variable="TORCH_DYNAMO_AUTOMATIC_DYNAMIC_SHAPES",
        ),
        Row("assume_static_by_default", "Off, `dynamic=None` means `dynamic=True`"),
        Row("specialize_int specialize_float", "Numbers of that type stay constants, however they change"),
        Row(
            "force_parameter_static_shapes force_nn_module_property_static_shapes",
            "With either off, the sizes of parameters and buffers vary like those of other inputs",
        ),
        Row(
            "reorderable_logging_functions",
            "A call of one is made after the graph, in order with the other effects, and gives `None`. It sees a "
            "tensor, or a container that the traced code made, as it is by then. Formatting a tensor is still a break",
        ),
        Row(
            "ignore_logging_functions ignore_logger_methods",
            "Traced code does not call them. A bound method stands for that object alone",
        ),
        Row(
            "skip_fwd_side_effects_in_bwd_under_checkpoint",
            "A checkpoint's function may change Python state, which it then does once",
        ),
        Row(
            "fake_tensor_cache_enabled fake_tensor_cache_crosscheck_enabled use_cpp_fake_tensor "
            "cudagraph_backend_keep_input_mutation cudagraph_backend_support_input_mutation record_runtime_overhead "
            "use_lazy_graph_module debug_dir_root _custom_ops_profile",
            "FakeTensor and torch's backends read these themselves, wherever they run",
        ),
    ],
    COMPILER: [
        Row(
            "dynamic_sources unbacked_sources static_sources",
            "The sizes and ints that they name are marked so, even with `dynamic=False`. Names, such as `L['x']` and "
            "`L['self'].cache`, patterns and `:N` are written as for Dynamo",
        ),
        Row("dynamic_values", "Sizes and ints that have one of these values vary from the first call"),
        Row("force_disable_caches cache_key_tag", "They apply to vartrack's disk cache too"),
        Row("force_cudagraph_gc", "Inductor reads it itself"),
    ],
    FUNCTIONS: [
        Row("compile", "Means vartrack after `install()`"),
        Row("config", "Its names are on this page. Those that stand for a setting of Dynamo's go with that setting"),
        Row("reset", "Clears vartrack's caches too"),
        Row(
            "disable allow_in_graph assume_constant_result substitute_in_graph",
            "As [vartrack's marks](inline-rules.md#marks) of the same names",
        ),
        Row("nonstrict_trace", "As `allow_in_graph`. An argument that no node can take is a graph break"),
        Row("nested_compile_region", "Traced like any other call, and a hint for a [block](starting.md#blocks)"),
        Row("set_stance", "See [stances](#stances)"),
        Row("list_backends set_default_backend get_default_backend", "The default is read when `compile` is called"),
        Row("is_compiling is_dynamo_compiling is_exporting", "In traced code, true, true and false"),
        Row("cudagraph_mark_step_begin cudagraph_mark_warmup_incomplete", "They speak to Inductor's CUDA graphs"),
        Row("save_cache_artifacts load_cache_artifacts", "They carry Inductor's artifacts, after a hit on disk too"),
        Row("wrap_numpy", "As in eager code: NumPy computes the results, so no argument may require grad"),
    ],
}

NEEDLESS = {
    DYNAMO: [
        Row(
            "capture_scalar_outputs capture_dynamic_output_shape_ops "
            "force_unspec_int_unbacked_size_like_on_torchrec_kjt skip_torchrec",
            "[Sizes and numbers from data](dynamic-shapes.md#unbacked-sizes) are captured by default",
        ),
        Row(
            "allow_rnn trace_autograd_ops enable_trace_contextlib enable_trace_unittest enable_trace_load_build_class "
            "enable_faithful_generator_behavior nested_graph_breaks wrap_top_frame graph_break_on_nn_param_ctor "
            "capture_profiler_record_function constant_fold_autograd_profiler_enabled rewrite_assert_with_torch_assert "
            "capture_sparse_compute enable_p2p_compilation inline_torch_dispatch_torch_compile skip_fsdp_hooks "
            "traceable_tensor_subclasses nontraceable_tensor_subclasses",
            "Whatever can be captured with eager's behaviour is, and the rest is a graph break",
        ),
        Row(
            "allow_unspec_int_on_nn_module allow_ignore_mark_dynamic",
            "Any number that changes becomes a symbol, and a marked size that the code fixes is no error",
        ),
        Row(
            "automatic_dynamic_exclusion_guard prefer_deferred_runtime_asserts_over_guards do_not_emit_runtime_asserts",
            "They choose between equally right graphs. What is assumed of a size is always checked",
        ),
        Row(
            "guard_nn_modules guard_nn_modules_using_dict_tags skip_fsdp_guards _unsafe_skip_fsdp_module_guards "
            "skip_nnmodule_hook_guards skip_no_tensor_aliasing_guards_on_parameters "
            "skip_tensor_guards_with_matching_dict_tags skip_guards_on_constant_func_defaults "
            "assume_dunder_attributes_remain_unchanged use_recursive_dict_tags_for_guards "
            "max_saved_pointers_for_recursive_dict_tags_check use_lamba_guard_for_object_aliasing "
            "enable_cpp_symbolic_shape_guards computed_lazy_constant_max_nodes",
            "Guards are native and [cheap](architecture.md#guards), and none is ever dropped",
        ),
        Row(
            "trace_numpy numpy_default_float numpy_default_complex numpy_default_int use_numpy_random_stream",
            "NumPy itself makes NumPy's calls, with its own types and random numbers",
        ),
        Row(
            "use_graph_deduplication track_nodes_for_deduplication graph_deduplication_lint inline_invoke_subgraph "
            "inline_single_use_invoke_subgraph enable_invoke_subgraph_regional_compile",
            "Backends get flat graphs, and [repeats are compiled once](starting.md#blocks)",
        ),
        Row(
            "caching_precompile strict_precompile enable_aot_compile",
            "The [disk cache](starting.md#the-disk-cache) is always on, and every process traces",
        ),
        Row(
            "automatic_dynamic_local_pgo automatic_dynamic_remote_pgo enable_compiler_collectives",
            "A first, static graph comes from the disk cache, and ranks compile without talking to each other",
        ),
        Row(
            "error_on_nested_fx_trace error_on_nested_jit_trace force_compile_during_fx_trace",
            "Other tracers see through compiled code, to its operators",
        ),
        Row("prepare_freezing", "Inductor's `freezing` [works without it](cuda.md)"),
        Row(
            "verbose log_file_name log_graph_in_out_metadata log_compilation_metrics generate_pycode "
            "pt2_compile_id_prefix record_compile_time_instruction_count",
            "They shape Dynamo's own reports. vartrack has [its logs](api.md#logging), `explain` and `stats`",
        ),
        Row(
            "repro_level repro_forward_only repro_tolerance repro_ignore_non_fp same_two_models_use_fp64 "
            "compiled_autograd_kwargs_override leaf_function_validate_outputs leaf_function_check_escaped_gradients "
            "install_free_tensors_for_export",
            "Only the minifier, compiled autograd, `leaf_function` and `torch.export` read them",
        ),
        Row(
            "allow_empty_graphs allowed_functions_module_string_ignorelist base_dir enable_dynamo_decompositions "
            "error_on_dynamo_callback_in_fullgraph_compiled_code fake_tensor_disable_inference_mode "
            "invalidate_compile_context_weakrefs issue_3_13_0_warning raise_on_ctx_manager_usage run_gc_after_compile "
            "gc_gen2_threshold_during_compile canonicalize_output_graph_node_order debug_force_nested_calls "
            "debug_force_graph_break_on_leaf_return debug_disable_compile_counter "
            "inject_BUILD_SET_unimplemented_TESTING_ONLY TYPE_CHECKING _save_config_ignore _shapes_spec "
            "_dynamic_shapes_spec _autograd_backward_strict_mode_banned_ops "
            "_autograd_backward_strict_mode_conditional_banned_ops",
            "They steer or test the insides of Dynamo's tracer, which does not run",
        ),
        Row(
            "dynamic_shapes minimum_call_count dead_code_elimination skip_code_recursive_on_recompile_limit_hit "
            "skip_code_recursive_on_cache_limit_hit skipfiles_inline_module_allowlist optimize_ddp_lazy_compile "
            "report_guard_failures enable_cpp_guard_manager enable_cpp_framelocals_guard_eval capture_func_transforms "
            "capture_autograd_function inline_inbuilt_nn_modules raise_on_unsafe_aot_autograd",
            "They do nothing in torch either",
        ),
    ],
    COMPILER: [
        Row("job_id pgo_extra_read_key pgo_extra_write_key", "A first, static graph comes from the disk cache"),
    ],
    FUNCTIONS: [
        Row("set_enable_guard_collectives", "Ranks compile without talking to each other, so one may recompile alone"),
        Row(
            "precompile PrecompileError load_compiled_function",
            "They are torch's own, and run Dynamo's code. The [disk cache](starting.md#the-disk-cache) does their job",
        ),
    ],
}

REFUSED = {
    DYNAMO: [
        Row(
            "compiled_autograd",
            "Call `backward()` inside the compiled function: it is captured with the forward pass and the optimizer",
        ),
        Row(
            "optimize_ddp",
            "Python reducers need compiled autograd. Averaging overlaps the backward pass without them; "
            '`options={"split_repeats": False}` stops that',
            accepted=(True, False, "ddp_optimizer", "no_optimization"),
        ),
        Row("replay_side_effects", "Effects are always replayed, as in eager code", accepted=(True,)),
        Row(
            "side_effect_replay_policy",
            "Look at `vartrack.explain(f)(x).side_effects`",
            accepted=("info", "silent"),
        ),
        Row(
            "automatic_dynamic_shapes_mark_as",
            "Use `mark_unbacked` or `unbacked_sources`",
            accepted=("dynamic",),
        ),
        Row("install_free_tensors", "Parameters are inputs. `vartrack.symbolic_trace` gives a graph that owns them"),
        Row("dont_skip_tracing", "Use `vartrack.inline`"),
        Row("only_allow_pt2_compliant_ops", "Put `vartrack.disable` around an operator that you do not trust"),
        Row("verify_correctness", 'Compare with the same call under `set_stance("force_eager")`'),
        Row("repro_after", "Use `vartrack.record` and `vartrack replay --shrink`", variable="TORCHDYNAMO_REPRO_AFTER"),
        Row("replay_record_enabled", "Use `vartrack.record`", variable="TORCH_COMPILE_REPLAY_RECORD"),
        Row("cprofile", "Use `torch.profiler` or `vartrack run --report`", variable="TORCH_COMPILE_CPROFILE"),
        Row("dynamo_profiler", "Use `vartrack run --report`", variable="TORCH_COMPILE_DYNAMO_PROFILER"),
        Row(
            "debug_backend_override",
            "Use `set_stance(force_backend=...)`",
            variable="TORCH_COMPILE_OVERRIDE_BACKENDS",
        ),
        Row("debug_inductor_config_override", "Use `options`", variable="TORCH_COMPILE_OVERRIDE_INDUCTOR_CONFIGS"),
        Row("debug_dynamo_config_override", "Use `config.patch`", variable="TORCH_COMPILE_OVERRIDE_DYNAMO_CONFIGS"),
    ],
    COMPILER: [
        Row("compile_on_one_rank", "Ranks that share the disk cache compile equal graphs once"),
    ],
    FUNCTIONS: [
        Row(
            "keep_portable_guards_unsafe keep_tensor_guards_unsafe skip_all_guards_unsafe skip_guard_on_globals_unsafe "
            "skip_guard_on_all_nn_modules_unsafe skip_guard_on_inbuilt_nn_modules_unsafe",
            "`compile` raises for the option `guard_filter_fn`: no guard is ever dropped",
        ),
    ],
}


def rows_by_name(table: dict[str, list[Row]], module: str) -> dict[str, Row]:
    return {name: row for row in table[module] for name in row.names.split()}
