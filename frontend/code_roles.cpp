#include "frontend/code_roles.h"

#include "interpreter/skip_table.h"
#include "support/cpython.h"

#include <llvm/ADT/Hashing.h>
#include <llvm/ADT/STLExtras.h>

namespace vartrack {
namespace {

using enum CodeRole::Kind;

struct Rule {
  CodeRole::Kind kind;
  // Modules and packages, or "module:name" for its functions of a name, between spaces. A name with
  // no module stands for any.
  llvm::StringRef subjects;
};

// The first match wins.
constexpr Rule kRules[] = {
    // The wrappers of disable(recursive=False).
    {PassWithCallees,
     "torch._dynamo.external_utils:nonrecursive_disable_wrapper vartrack._rules:disabled_alone"},
    // These run at any time, or in the middle of an operator.
    {Shield, ":__del__ :__torch_dispatch__ :__torch_function__"},
    // A metaclass's is given a class that is still being made.
    {Shield, ":mro"},
    // Part of the frame around them, as they are outright from Python 3.12.
    {Pass, ":<dictcomp> :<listcomp> :<setcomp>"},
    {Capture, "torch.nn.modules:forward torch.optim"},
    {Pass, "torch._compile torch.amp torch.autograd.function torch.distributed torch.nn "
           "torch.utils._contextlib torch.utils._pytree vartrack._module"},
    // The rest of torch transforms, traces, recomputes or disables what it calls. A checkpoint, for
    // one, would save other tensors than its recomputation does.
    {Shield, "torch vartrack"},
    {Shield, "_py_warnings bdb importlib logging multiprocessing pdb runpy sympy traceback triton "
             "warnings"},
};

bool matches(llvm::StringRef subject, llvm::StringRef module, llvm::StringRef function) {
  const auto [package, name] = subject.split(':');
  const bool isInside =
      package.empty() || (module.consume_front(package) && (module.empty() || module[0] == '.'));
  return isInside && (name.empty() || name == function);
}

bool isInStandardLibrary(llvm::StringRef module) {
  PyObject *names = PySys_GetObject("stdlib_module_names");
  const PyRef package = stringOf(module.split('.').first);
  const bool isListed = package && names && PyFrozenSet_CheckExact(names) &&
                        PySet_Contains(names, package.get()) == 1;
  dismiss({PyExc_MemoryError});
  return isListed;
}

CodeRole::Kind kindOf(PyCodeObject *code) {
  const std::string module = libraryModuleOf(code).str();
  const auto isMatch = [&](llvm::StringRef subject) {
    return matches(subject, module, textOf(code->co_name));
  };
  const auto *rule = llvm::find_if(kRules, [&](const Rule &each) {
    llvm::SmallVector<llvm::StringRef, 16> subjects;
    each.subjects.split(subjects, ' ');
    return llvm::any_of(subjects, isMatch);
  });
  if (rule != std::end(kRules) && rule->kind != Capture)
    return rule->kind;
  const bool isLeftAlone = decisionForCode(code).treatment != Treatment::Inline ||
                           isInStandardLibrary(module) ||
                           textOf(code->co_filename).starts_with("<vartrack prelude ");
  return isLeftAlone ? Pass : Capture;
}

struct Known {
  CodeRole role;
  std::uint64_t rulesVersion;
};

} // namespace

CodeRole CodeRole::of(PyCodeObject *code) {
  static const cpython::CodeCache cache([](void *known) { delete static_cast<Known *>(known); });
  if (const auto *known = static_cast<const Known *>(cache.get(code));
      known && known->rulesVersion == rulesVersion())
    return known->role;
  const CodeRole role = {kindOf(code),
                         llvm::hash_combine(llvm::StringRef(textOf(code->co_filename)),
                                            llvm::StringRef(textOf(code->co_qualname)),
                                            code->co_firstlineno)};
  cache.set(code, new Known{role, rulesVersion()});
  return role;
}

} // namespace vartrack
