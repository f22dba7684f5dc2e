// support/break_reason_list.h: each reason, as VT_REASON(name, id, explanation, hint).
VT_REASON(Requested, "requested", "The code asks for a graph break.",
          "Remove the call to graph_break() if it is no longer needed.")
VT_REASON(UnknownCall, "unknown-call",
          "A function written in C has no model, so CPython must run it.",
          "Move the call out of the compiled function, or give it a traceable twin with "
          "substitute_in_graph().")
VT_REASON(SideEffectCall, "side-effect-call",
          "Input, output, clocks and locks must really run on every call.",
          "Move the call out of the compiled function, or put it under "
          "`if not torch.compiler.is_compiling()`.")
// No break where a region can end at the very call: see CachedRegion::pauses.
VT_REASON(
    DeviceOrder, "device-order",
    "A call that orders work on a device is made between two graphs, and here a graph cannot end.",
    "Move the call out of the function that torch or a builtin calls back.")
VT_REASON(DisabledFunction, "disabled-function", "The function is marked with disable().",
          "Remove the mark to capture it.")
VT_REASON(SkippedFunction, "skipped-function",
          "A skip rule says that this function runs in CPython.",
          "Pass the function, its file or its module to vartrack.inline() to trace it.")
VT_REASON(FirstImport, "first-import", "Importing a module for the first time runs its code.",
          "Import the module before the first call.")
VT_REASON(FrameAccess, "frame-access",
          "The code inspects frames or tracebacks, which must be real.",
          "Pass the values that are needed as arguments.")
VT_REASON(DataDependentBranch, "data-dependent-branch",
          "Control flow depends on the data in a tensor.",
          "Use torch.where or torch.cond to keep both sides in one graph.")
VT_REASON(TensorData, "tensor-data", "A tensor's data is turned into Python values.",
          "Keep the value as a tensor, or convert it after the compiled function.")
VT_REASON(DataDependentShape, "data-dependent-shape",
          "The size of a result depends on tensor data.",
          "Use a mask of fixed size, as with torch.where.")
VT_REASON(RuntimeValue, "runtime-value",
          "A number that is only known at run time is needed to go on.",
          "State what is known about it with torch._check(), or keep it out of branches.")
VT_REASON(TensorKind, "tensor-kind", "This kind of tensor does not enter graphs.",
          "Convert it to a dense tensor outside the compiled function.")
VT_REASON(TensorOperation, "tensor-operation",
          "The result of a torch operation cannot be inferred, or the backend cannot take it.",
          "For a custom operator, register a fake implementation.")
VT_REASON(OperationFails, "operation-fails", "A torch operation rejects these arguments.",
          "Check the shapes and dtypes in the error that eager PyTorch raises.")
VT_REASON(Autograd, "autograd",
          "The code uses autograd in a way that a graph would hide or change.",
          "Do this outside the compiled function.")
VT_REASON(Subgraph, "subgraph", "A function that torch calls back cannot become a subgraph.",
          "Keep graph breaks and changes to outside state out of that function.")
VT_REASON(MutationUnderHandler, "mutation-under-handler",
          "An error might be caught after a change that cannot be taken back.",
          "Move the in-place operation, or the try statement, out of the compiled function.")
VT_REASON(
    Unrepeatable, "unrepeatable",
    "An operator that can fail on its data may not share a graph with a change that cannot be "
    "taken back.",
    "With fullgraph=True, the tensors that the graph changes are copied before each run instead.")
VT_REASON(OpaqueObject, "opaque-object",
          "The object keeps its state in C, out of the tracer's sight.",
          "Read what is needed from it before the compiled function.")
VT_REASON(UnmodelledArguments, "unmodelled-arguments",
          "The operation has a model, but not for these arguments.",
          "Report it, with the line shown.")
VT_REASON(Finalizer, "finalizer", "An object with a finalizer must be made and dropped by CPython.",
          "Use a context manager in place of __del__.")
VT_REASON(Escape, "escape",
          "An object outlives the graph and cannot be rebuilt, so CPython makes it.",
          "Use it up before the next graph break, or make it outside the compiled function.")
VT_REASON(Coroutine, "coroutine", "Coroutines and asynchronous generators run in CPython.",
          "Compile the synchronous functions that they call.")
VT_REASON(Instruction, "instruction", "The bytecode instruction has no model.",
          "Report it, with the line shown.")
VT_REASON(TraceLimit, "trace-limit", "The call is too long or too deep to trace.",
          "Compile the body of the loop, not the loop.")
VT_REASON(RecompileLimit, "recompile-limit", "The same code was compiled as often as is allowed.",
          "Keep the fact that changes steady, or raise recompile_limit.")
