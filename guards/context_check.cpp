#include "guards/context_check.h"

#include "support/constants.h"
#include "support/cpython.h"
#include "support/cpython_classes.h"
#include "support/text.h"
#include "torch_abi/private_names.h"
#include "torch_abi/tensor_fields.h"

#include <llvm/ADT/STLExtras.h>

namespace vartrack {
namespace {

constexpr int kDeepest = 16, kMostParts = 4096;

struct Pattern {
  enum class Kind : std::uint8_t { Same, Equal, Items, Entries, Attributes, Followed };
  Kind kind = Kind::Same;
  PyRef type;
  PyRef value; // For Attributes, only if the object must be that one.
  std::vector<Pattern> parts;
  std::vector<PyRef> names; // Of attributes.
  std::size_t followed = 0;
};

bool areEqual(PyObject *left, PyObject *right) {
  const int equal = PyObject_RichCompareBool(left, right, Py_EQ);
  if (equal < 0)
    dismissRefusal();
  return equal == 1;
}

bool isScalar(PyObject *value) {
  return value == Py_None || PyBool_Check(value) || PyLong_CheckExact(value) ||
         PyFloat_CheckExact(value) || PyComplex_CheckExact(value) || PyUnicode_CheckExact(value);
}

bool isInstanceOf(PyObject *value, const char *module, const char *name) {
  PyObject *type = loadedObject(module, name);
  return type && PyObject_TypeCheck(value, asType(type));
}

bool definesEquality(PyTypeObject *type) {
  return cpython::typeLookup(type, "__eq__"_py) !=
         cpython::typeLookup(&PyBaseObject_Type, "__eq__"_py);
}

class PatternWriter {
public:
  explicit PatternWriter(llvm::ArrayRef<PyObject *> followed) : followed_(followed) {}

  bool write(PyObject *value, Pattern &out, int depth = 0) {
    using enum Pattern::Kind;
    if (!value || depth > kDeepest || --budget_ < 0 || isTensor(value))
      return false;
    out.type = PyRef::borrow(asObject(Py_TYPE(value)));
    if (PyTuple_Check(value) || PyList_CheckExact(value))
      return writeSequence(value, out, depth);
    if (PyDict_CheckExact(value))
      return writeEntries(value, out, depth);
    if (PyObject *fields = cpython::typeLookup(Py_TYPE(value), "__dataclass_fields__"_py))
      return writeAttributes(value, fields, out, depth);
    out.value = PyRef::borrow(value);
    if (isScalar(value) ||
        (PyCallable_Check(value) && !isInstanceOf(value, "torch.nn", "Module")) ||
        PyModule_Check(value) || isInstanceOf(value, "enum", "Enum"))
      return true;
    if (definesEquality(Py_TYPE(value))) {
      out.kind = Equal;
      if (Py_TYPE(value)->tp_hash != PyObject_HashNotImplemented)
        return writeHiddenState(value, out, depth);
      out.value = {};
    }
    PyObject *dict =
        cpython::hasInstanceDict(Py_TYPE(value)) ? cpython::instanceDict(value) : nullptr;
    return dict ? writeAttributes(value, dict, out, depth) : out.kind == Same;
  }

  std::vector<PyObject *> mutableParts;

private:
  bool writeSequence(PyObject *value, Pattern &out, int depth) {
    const llvm::ArrayRef<PyObject *> items(PySequence_Fast_ITEMS(value),
                                           PySequence_Fast_GET_SIZE(value));
    const auto *same = llvm::find_if(followed_, [&](PyObject *tuple) {
      return llvm::all_of(items, isScalar) && areEqual(tuple, value);
    });
    out.kind = same != followed_.end() ? Pattern::Kind::Followed : Pattern::Kind::Items;
    out.followed = same - followed_.begin();
    if (PyList_Check(value))
      mutableParts.push_back(value);
    return llvm::all_of(
        items, [&](PyObject *item) { return write(item, out.parts.emplace_back(), depth + 1); });
  }

  bool writeEntries(PyObject *dict, Pattern &out, int depth) {
    out.kind = Pattern::Kind::Entries;
    mutableParts.push_back(dict);
    PyObject *key = nullptr, *item = nullptr;
    for (Py_ssize_t position = 0; PyDict_Next(dict, &position, &key, &item);)
      for (PyObject *part : {key, item})
        if (!write(part, out.parts.emplace_back(), depth + 1))
          return false;
    return true;
  }

  // Equal meshes may talk over different process groups.
  bool writeHiddenState(PyObject *value, Pattern &out, int depth) {
    const PyRef groups = PyRef::steal(PyObject_GenericGetAttr(value, torch_private::meshGroups()));
    dismissRefusal();
    if (groups)
      out.names.push_back(PyRef::borrow(torch_private::meshGroups()));
    return !groups || write(groups.get(), out.parts.emplace_back(), depth + 1);
  }

  // `names` is a dict, with them as its keys.
  bool writeAttributes(PyObject *value, PyObject *names, Pattern &out, int depth) {
    out.kind = Pattern::Kind::Attributes;
    mutableParts.push_back(value);
    PyObject *name = nullptr;
    for (Py_ssize_t position = 0; PyDict_Next(names, &position, &name, nullptr);) {
      out.names.push_back(PyRef::borrow(name));
      const PyRef part = PyRef::steal(PyObject_GenericGetAttr(value, name));
      dismissRefusal();
      if (!write(part.get(), out.parts.emplace_back(), depth + 1))
        return false;
    }
    return true;
  }

  llvm::ArrayRef<PyObject *> followed_;
  int budget_ = kMostParts;
};

class Matches final : public Predicate {
public:
  explicit Matches(Pattern pattern) : pattern_(std::move(pattern)) {}

  bool holds(llvm::ArrayRef<PyObject *> values) const override {
    return fits(pattern_, values[0], values.drop_front());
  }

  std::string describe(llvm::ArrayRef<std::string> paths) const override {
    return fmt::format("{} is like {}", paths[0], textOfPattern(pattern_));
  }

private:
  using Followed = llvm::ArrayRef<PyObject *>;

  static bool fits(const Pattern &pattern, PyObject *value, Followed followed) {
    if (!value || asObject(Py_TYPE(value)) != pattern.type.get())
      return false;
    switch (pattern.kind) {
    case Pattern::Kind::Same:
      return value == pattern.value.get() ||
             (isScalar(value) && sameConstant(pattern.value.get(), value));
    case Pattern::Kind::Equal:
      return value == pattern.value.get() ||
             (areEqual(pattern.value.get(), value) && attributesFit(pattern, value, followed));
    case Pattern::Kind::Followed: return areEqual(followed[pattern.followed], value);
    case Pattern::Kind::Items: return itemsFit(pattern, value, followed);
    case Pattern::Kind::Entries: return entriesFit(pattern, value, followed);
    case Pattern::Kind::Attributes: break;
    }
    return (!pattern.value || value == pattern.value.get()) &&
           attributesFit(pattern, value, followed);
  }

  static bool attributesFit(const Pattern &pattern, PyObject *value, Followed followed) {
    return llvm::all_of(llvm::zip(pattern.names, pattern.parts), [&](const auto &pair) {
      const PyRef part = PyRef::steal(PyObject_GenericGetAttr(value, std::get<0>(pair).get()));
      dismissRefusal();
      return fits(std::get<1>(pair), part.get(), followed);
    });
  }

  static bool itemsFit(const Pattern &pattern, PyObject *value, Followed followed) {
    for (std::size_t i = 0; std::cmp_equal(pattern.parts.size(), PySequence_Fast_GET_SIZE(value));
         ++i) {
      if (i == pattern.parts.size())
        return true;
      if (!fits(pattern.parts[i], PySequence_Fast_GET_ITEM(value, i), followed))
        break;
    }
    return false;
  }

  static bool entriesFit(const Pattern &pattern, PyObject *dict, Followed followed) {
    PyObject *key = nullptr, *item = nullptr;
    std::size_t next = 0;
    for (Py_ssize_t position = 0; PyDict_Next(dict, &position, &key, &item); next += 2)
      if (next == pattern.parts.size() || !fits(pattern.parts[next], key, followed) ||
          !fits(pattern.parts[next + 1], item, followed))
        return false;
    return next == pattern.parts.size();
  }

  static std::string textOfPattern(const Pattern &pattern) {
    if (pattern.kind == Pattern::Kind::Followed)
      return "its sizes or strides";
    if (pattern.kind == Pattern::Kind::Same || pattern.kind == Pattern::Kind::Equal)
      return show(pattern.value.get());
    std::string text;
    for (const Pattern &part : pattern.parts)
      text += (text.empty() ? "" : ", ") + textOfPattern(part);
    return fmt::format("{}({})", asType(pattern.type.get())->tp_name, text);
  }

  Pattern pattern_;
};

} // namespace

ContextCheck contextMatches(PyObject *example, llvm::ArrayRef<PyObject *> followed) {
  PatternWriter writer(followed);
  Pattern pattern;
  if (!writer.write(example, pattern))
    return {};
  return {std::make_shared<Matches>(std::move(pattern)), std::move(writer.mutableParts)};
}

} // namespace vartrack
