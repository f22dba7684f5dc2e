#include "interpreter/skip_table.h"

#include "support/text.h"

#include <llvm/ADT/StringMap.h>

#include <deque>

namespace vartrack {
namespace {

struct LibraryRule {
  Treatment treatment;
  const char *why;
  // Modules and packages, or "module:qualified.name" for a function or class, between spaces.
  llvm::StringRef subjects;
};

constexpr LibraryRule kLibraryRules[] = {
    {Treatment::Inline, "is pure Python",
     "asyncio.coroutines logging:Logger.getEffectiveLevel logging:Manager.disable "
     "numpy._core.numeric:isscalar "
     "random:Random.expovariate random:Random.randint random:Random.randrange "
     "random:Random.uniform threading:RLock threading:current_thread threading:main_thread "
     "traceback:clear_frames torch._dynamo.external_utils "
     "torch._dynamo.decorators:ErrorOnGraphBreakDecoratorContextManager "
     "torch._dynamo.decorators:error_on_graph_break "
     "torch._dynamo.utils:_get_error_on_graph_break torch._dynamo.utils:_set_error_on_graph_break"},
    {Treatment::Inline, "only prepares a warning or a filter",
     "_py_warnings:WarningMessage _py_warnings:catch_warnings.__init__ _py_warnings:deprecated "
     "_py_warnings:filterwarnings _py_warnings:simplefilter warnings:WarningMessage "
     "warnings:catch_warnings.__init__ warnings:deprecated warnings:filterwarnings "
     "warnings:simplefilter"},
    {Treatment::Skip, "writes logs or warnings",
     "_py_warnings logging torch._logging tqdm warnings"},
    {Treatment::Skip, "does input or output",
     "_pyio _pyrepl bz2 compression dbm glob gzip http linecache lzma pickle selectors shutil "
     "socket sqlite3 ssl subprocess tarfile tempfile tokenize torch.hub torch.serialization "
     "zipfile"},
    {Treatment::Skip, "coordinates threads or processes",
     "asyncio concurrent multiprocessing queue signal threading"},
    {Treatment::Skip, "finds or loads modules", "importlib pkgutil runpy site zipimport"},
    {Treatment::Skip, "looks at frames or source files",
     "bdb cProfile doctest inspect:currentframe inspect:getsource inspect:getsourcelines "
     "inspect:stack pdb traceback tracemalloc"},
    {Treatment::Skip, "branches on random numbers", "random secrets uuid"},
    {Treatment::Skip, "reads a tensor's data", "torch._tensor_str"},
    {Treatment::Skip, "works mostly in C",
     "json matplotlib numpy onnx pandas re._compiler re._parser scipy sklearn"},
    {Treatment::Skip, "is part of a compiler",
     "sympy torch._dynamo torch._inductor torch:compile triton.backends triton.compiler "
     "triton.runtime.driver triton.testing vartrack._compile vartrack._rules"},
};

// Whether `name` is `prefix`, or lies inside it.
bool isWithin(llvm::StringRef name, llvm::StringRef prefix, char separator) {
  return name.consume_front(prefix) && (name.empty() || name.front() == separator);
}

// The folder that holds a loaded module's file.
llvm::StringRef folderOf(const char *module) {
  PyObject *loaded = loadedModule(module);
  PyObject *file = loaded && PyModule_Check(loaded)
                       ? PyDict_GetItem(PyModule_GetDict(loaded), "__file__"_py)
                       : nullptr;
  return file ? llvm::StringRef(textOf(file)).rsplit('/').first : "";
}

// The part of a path below the folder from which a library is imported.
llvm::StringRef importPath(llvm::StringRef file) {
  for (const llvm::StringRef marker : {"/site-packages/", "/dist-packages/"})
    if (const std::size_t at = file.rfind(marker); at != llvm::StringRef::npos)
      return file.drop_front(at + marker.size());
  for (const char *package : {"torch", "vartrack"})
    if (const llvm::StringRef root = folderOf(package); !root.empty() && isWithin(file, root, '/'))
      return file.drop_front(root.rfind('/') + 1);
  const llvm::StringRef standard = folderOf("functools");
  return !standard.empty() && isWithin(file, standard, '/') ? file.substr(standard.size() + 1) : "";
}

std::string moduleName(llvm::StringRef file) {
  if (file.consume_front("<frozen "))
    return file.drop_back().str();
  llvm::StringRef path = importPath(file);
  path.consume_back(".py");
  path.consume_back("/__init__");
  std::string name = path.str();
  std::replace(name.begin(), name.end(), '/', '.');
  return name;
}

// What the rules say about one file.
struct FileRules {
  std::string module;
  const Decision *decision = nullptr;
  std::vector<std::pair<llvm::StringRef, const Decision *>> byQualifiedName;
};

class SkipTable {
public:
  const FileRules &rulesOf(llvm::StringRef file) {
    const auto [entry, isNew] = files_.try_emplace(file);
    if (isNew)
      entry->second = classify(file);
    return entry->second;
  }

  const Decision &decisionFor(PyCodeObject *code) {
    for (const auto &[subject, decision] : llvm::reverse(codeRules_))
      if (subject.get() == asObject(code))
        return *decision;
    const FileRules &rules = rulesOf(textOf(code->co_filename));
    for (const auto &[name, decision] : rules.byQualifiedName)
      if (isWithin(textOf(code->co_qualname), name, '.'))
        return *decision;
    return *rules.decision;
  }

  void addPath(llvm::StringRef path, Treatment treatment) {
    pathRules_.emplace_back(path.rtrim('/').str(), usersDecision(treatment, path));
    files_.clear();
  }

  void addCode(PyCodeObject *code, Treatment treatment) {
    llvm::erase_if(codeRules_, [](const auto &rule) { return !rule.first.get(); });
    codeRules_.emplace_back(asObject(code), usersDecision(treatment, textOf(code->co_qualname)));
  }

private:
  const Decision *keep(Treatment treatment, std::string reason) {
    return &decisions_.emplace_back(Decision{treatment, std::move(reason)});
  }

  const Decision *usersDecision(Treatment treatment, std::string_view subject) {
    return keep(treatment,
                fmt::format("vartrack.{}() was given {}", decoratorFor(treatment), subject));
  }

  FileRules classify(llvm::StringRef file) {
    FileRules rules{moduleName(file)};
    for (const auto &[path, decision] : llvm::reverse(pathRules_))
      if (isWithin(file, path, '/'))
        return {rules.module, decision};
    for (const LibraryRule &rule : kLibraryRules)
      if (!rules.module.empty() && !rules.decision)
        apply(rule, rules);
    if (!rules.decision)
      rules.decision = &default_;
    return rules;
  }

  void apply(const LibraryRule &rule, FileRules &rules) {
    llvm::SmallVector<llvm::StringRef, 16> subjects;
    rule.subjects.split(subjects, ' ');
    for (const llvm::StringRef subject : subjects) {
      const auto [module, name] = subject.split(':');
      if (name.empty() ? !isWithin(rules.module, module, '.') : rules.module != module)
        continue;
      const Decision *decision =
          keep(rule.treatment, fmt::format("{} {}", subject.str(), rule.why));
      if (name.empty())
        rules.decision = decision;
      else
        rules.byQualifiedName.emplace_back(name, decision);
    }
  }

  const Decision default_ = {Treatment::Inline, "no rule skips it"};
  std::deque<Decision> decisions_;
  std::vector<std::pair<std::string, const Decision *>> pathRules_;
  std::vector<std::pair<WeakRef, const Decision *>> codeRules_;
  llvm::StringMap<FileRules> files_;
};

// Never destroyed: it holds Python references, and may outlive the interpreter.
SkipTable &table() {
  static auto *const instance = new SkipTable;
  return *instance;
}

} // namespace

const Decision &decisionForCode(PyCodeObject *code) { return table().decisionFor(code); }

const Decision &decisionForFile(llvm::StringRef file) { return *table().rulesOf(file).decision; }

llvm::StringRef libraryModuleOf(PyCodeObject *code) {
  return table().rulesOf(textOf(code->co_filename)).module;
}

void addPathRule(llvm::StringRef path, Treatment treatment) {
  table().addPath(path, treatment);
  ++rulesVersion();
}

void addCodeRule(PyCodeObject *code, Treatment treatment) {
  table().addCode(code, treatment);
  ++rulesVersion();
}

std::uint64_t &rulesVersion() {
  static std::uint64_t version = 0;
  return version;
}

} // namespace vartrack
