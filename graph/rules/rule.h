// graph/rules/rule.h: a native shape rule, and the call that it answers.
//
// Invariant: a rule either gives exactly what eager PyTorch would, or returns false, and then
// FakeTensor answers. One test compares every row of every table with eager.
#pragma once

#include "graph/rules/dtypes.h"
#include "graph/rules/layout.h"
#include "graph/rules/signature.h"

namespace vartrack::rules {

class Call;

enum Trait : std::uint8_t {
  InPlace = 1, // The row also serves its name with a trailing underscore.
  Random = 2,  // It draws random numbers.
  CpuOnly = 4, // Other devices' kernels lay the result out differently.
  MethodOnly = 8,
  FunctionOnly = 16,
  AtenOnly = 32, // It has no function or method, and is called as torch.ops.aten.NAME.
};

// Rows with one name are its overloads, tried in order. A name that ends in one underscore
// changes its first argument.
struct Rule {
  std::string_view name;
  std::string_view signature;
  bool (*infer)(Call &);
  unsigned traits = 0;
};

template <std::size_t N> constexpr bool isSortedByName(const Rule (&rules)[N]) {
  return std::is_sorted(rules, rules + N,
                        [](const Rule &a, const Rule &b) { return a.name < b.name; });
}

// Declines unless this plain condition is true.
#define VT_NEED(...)                                                                               \
  if (!(__VA_ARGS__))                                                                              \
  return false

// The value of an optional; declines if it is empty.
#define VT_GET(...)                                                                                \
  __extension__({                                                                                  \
    auto vtFound = (__VA_ARGS__);                                                                  \
    if (!vtFound)                                                                                  \
      return false;                                                                                \
    std::move(*vtFound);                                                                           \
  })

class Call {
public:
  Call(Graph &graph, const Modes &modes, bool inPlace)
      : graph_(graph), modes_(modes), inPlace_(inPlace) {}

  // Runs the rule on the bound values. False if it declines.
  bool run(const Rule &rule);
  Values &values() { return values_; }
  // After run(): the answer, and the class of eager's exception if the answer is that it raises.
  Result<Inferred> outcome();
  PyObject *errorType() const { return errorType_; }

  // --- What a rule reads.

  const Value &operator[](std::size_t index) const { return values_[index]; }
  const TensorMeta &self() const { return *values_[0].tensor; }
  const Modes &modes() const { return modes_; }
  bool inPlace() const { return inPlace_; }
  Device device() const { return device_; }
  bool onCpu() const { return device_.type == DeviceType::Cpu; }
  Autocast autocast() const { return modes_.autocastOn(device_.type); }
  bool recordsGrad() const { return modes_.grad && !modes_.inference; }

  // --- Tensors for it to give.

  // In new storage. It requires grad if it can and any argument does.
  TensorMeta fresh(Sizes sizes, Sizes strides, DType dtype);
  TensorMeta fresh(const Sizes &sizes, DType dtype, MemoryFormat format = MemoryFormat::Contiguous);
  // Laid out as by empty_like().
  TensorMeta like(const TensorMeta &model, DType dtype,
                  MemoryFormat format = MemoryFormat::Preserve);
  // A new symbol for how many of its elements the data picks.
  Sym countAmong(const TensorMeta &tensor);
  // A view of all of `base`, whose geometry the rule then edits.
  TensorMeta view(const TensorMeta &base) const;
  // Makes a new tensor require grad, or not, as one computed from arguments that do.
  void setRequiresGrad(TensorMeta &result, bool anyArgumentDoes) const;

  // --- Answers. Each is what the rule returns.

  // For an in-place call, this is what the first argument receives.
  bool gives(TensorMeta result);
  bool givesSelf();
  bool givesNone() { return givesMeta(Meta::ofConstant(Py_None)); }
  // `typeName` is that of a class in torch.return_types.
  bool givesTuple(llvm::ArrayRef<TensorMeta> results, const char *typeName = nullptr);
  // The tensors of a list argument, after the rule has mutated them.
  bool givesMutated();
  // The first argument takes this geometry, as in unsqueeze_().
  bool reshapesSelf(TensorMeta after);
  bool raises(PyObject *type, const char *detail);
  bool breaks(BreakReason reason, const char *detail);

  // Notes that data is written to a tensor. False if autograd or the layout may forbid that.
  bool writes(const Value &target, bool fromTensorThatRequiresGrad);
  void drawsRandomNumbers() { isRandom_ = true; }

private:
  bool surveyTensors();
  bool survey(const TensorMeta &tensor, bool isFirst);
  bool givesMeta(Meta meta);
  bool storesInSelf(const TensorMeta &result);

  Graph &graph_;
  const Modes &modes_;
  const bool inPlace_;
  Values values_;
  Device device_;
  bool anyRequiresGrad_ = false;
  bool anyInference_ = false;
  bool isRandom_ = false;
  Meta meta_;
  llvm::SmallVector<Mutation, 2> mutations_;
  llvm::SmallVector<Identity, 2> identities_;
  Failure failure_;
  PyObject *errorType_ = nullptr;
};

// Casts the tensors of a call as autocast would. False if its effect is not known.
bool applyAutocast(std::string_view name, Call &call, Graph &graph);

// The tables, each sorted by name.
llvm::ArrayRef<Rule> attentionRules();
llvm::ArrayRef<Rule> conversionRules();
llvm::ArrayRef<Rule> convolutionRules();
llvm::ArrayRef<Rule> factoryRules();
llvm::ArrayRef<Rule> foreachRules();
llvm::ArrayRef<Rule> gatherRules();
llvm::ArrayRef<Rule> indexingRules();
llvm::ArrayRef<Rule> joinRules();
llvm::ArrayRef<Rule> lossRules();
llvm::ArrayRef<Rule> matmulRules();
llvm::ArrayRef<Rule> normalizationRules();
llvm::ArrayRef<Rule> pointwiseRules();
llvm::ArrayRef<Rule> reductionRules();
llvm::ArrayRef<Rule> resamplingRules();
llvm::ArrayRef<Rule> splitRules();
llvm::ArrayRef<Rule> viewRules();

} // namespace vartrack::rules
