// models/torch/settings.cpp: functions that only report a setting, or a fact about the machine.
#include "models/modelling.h"

namespace vartrack {
namespace {

// In torch._C. A setting that traced code may change has its rows in mode_models.cpp instead.
constexpr char kSettings[] =
    "_accelerator_getAccelerator _accelerator_getDeviceIndex _accelerator_isAllocatorInitialized "
    "_cuda_getDevice _cuda_getDeviceCount _cuda_get_cudnn_benchmark_limit "
    "_cuda_get_sync_debug_mode _cuda_isCurrentStreamCapturing _cuda_isInBadFork "
    "_functorch.maybe_current_level _get_blas_preferred_backend "
    "_get_cublas_allow_bf16_reduced_precision_reduction _get_cublas_allow_fp16_accumulation "
    "_get_cublas_allow_fp16_reduced_precision_reduction _get_cublas_allow_tf32 "
    "_get_cudnn_allow_tf32 _get_cudnn_benchmark _get_cudnn_depthwise_kernel "
    "_get_cudnn_deterministic _get_cudnn_enabled _get_default_device "
    "_get_deterministic_fill_uninitialized_memory "
    "_get_fa3_sdp_enabled _get_float32_matmul_precision _get_fp32_precision_getter "
    "_get_linalg_preferred_backend _get_math_sdp_allow_fp16_bf16_reduction _get_miopen_immediate "
    "_get_mkldnn_deterministic _get_mkldnn_enabled _get_nnpack_enabled _get_onednn_allow_tf32 "
    "_get_privateuse1_backend_name _get_qengine _get_rocm_fa_preferred_backend "
    "_get_sdp_priority_order _get_sm_carveout_experimental _is_autocast_available "
    "_is_multithreading_enabled _is_view_replay_enabled _len_torch_dispatch_stack "
    "_mps_is_available get_num_interop_threads get_num_threads is_anomaly_enabled";

// Their answers are settled for the process.
constexpr char kMachineFacts[] =
    "accelerator.device_count accelerator.is_available backends.cuda.is_flash_attention_available "
    "backends.cudnn.is_available backends.cudnn.version backends.cusparselt.version "
    "backends.cpu.get_cpu_capability backends.mps.is_available backends.nnpack.is_available "
    "cuda._check_bf16_tensor_supported cuda.device_count cuda.get_arch_list cuda.get_gencode_flags "
    "cuda.is_available cuda.get_allocator_backend mps.is_available xpu.device_count "
    "xpu.is_available";

} // namespace

void addSettingModels(ModelTable &table) {
  addEach(table, "torch._C", kSettings, stateReader);
  addEach(table, "torch", kMachineFacts, pureFunction, 0, 1);
}

} // namespace vartrack
