// models/all.cpp: every file of models. Where two give a row for one callable, the later one wins.

// Declares the functions as well, so that a new file changes no header.
#define VT_ADD(...)                                                                                \
  Part __VA_ARGS__;                                                                                \
  for (Part * add : {__VA_ARGS__})                                                                 \
  add(table)
#include "variables/core/model_table.h"

namespace vartrack {

using Part = void(ModelTable &);

static void addTorchModels(ModelTable &table) {
  VT_ADD(addTensorModels, addTensorOperatorModels, addScaledOperatorModels, addRegistryModels,
         addOverrideModels, addModeModels, addValueModels, addLibraryModels, addSettingModels,
         addDeviceModels, addTritonModels, addOptimizerModels, addProfilerModels,
         addAutogradFunctionModels, addCheckpointModels, addControlFlowModels, addTransformModels,
         addFlexAttentionModels, addLazyModuleModels, addHookModels, addLeafModels,
         addDifferentiationModels, addDataValueModels, addSubclassModels, addOwnWrapperModels,
         addShardingHookModels, addModuleConversionModels, addCompositeModels, addNumpyModels,
         addNumpyLimitModels);
}

void addAllModels(ModelTable &table) {
  VT_ADD(addAttributeModels, addClassCreationModels, addConstantModels, addConstructionModels,
         addDescriptorModels, addExceptionModels, addFunctionModels, addGeneratorModels,
         addLazyAnnotationModels, addMethodModels, addModuleModels, addPropertyModels,
         addReflectionModels, addSuperModels, addTracebackModels, addTypeModels, addTupleModels,
         addNamedTupleModels, addListModels, addSortingModels, addDequeModels, addDictModels,
         addDictSubtypeModels, addDictViewModels, addMappingProxyModels, addSetModels,
         addSliceModels, addRangeModels, addNamespaceModels, addIteratorModels,
         addSourcedIteratorModels, addAdapterModels, addHashModels, addAbstractClassModels,
         addAlgorithmModels, addAnnotationModels, addArithmeticModels, addByteArrayModels,
         addContextVariableModels, addCopyingModels, addDynamicCodeModels, addEnvironmentModels,
         addExceptionGroupModels, addFrameModels, addFunctoolsModels, addItertoolsModels,
         addLoggingModels, addLruCacheModels, addOperatorModels, addPatternModels,
         addPureModuleModels, addRandomModels, addReprModels, addScalarModels, addSummationModels,
         addTemplateModels, addTextModels, addThreadModels, addTypeHintModels,
         addTypeVariableModels, addWarningModels, addWeakReferenceModels, addSizeQuestionModels,
         addJaggedModels);
  table.whenImported("torch", addTorchModels);
}

} // namespace vartrack
