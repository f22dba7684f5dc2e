#include "guards/sieve.h"

#include "guards/tensor_batch.h"
#include "guards/tensor_check.h"

#include <llvm/ADT/STLExtras.h>

#include <cmath>

namespace vartrack {
namespace {

// Equal for values that one guard takes; empty for the kinds that are not told apart here.
std::optional<std::uint64_t> hashOfValue(PyObject *value) {
  if (!value)
    return std::nullopt;
  if (PyUnicode_CheckExact(value) || PyLong_CheckExact(value) ||
      (PyFloat_CheckExact(value) && !std::isnan(PyFloat_AS_DOUBLE(value))))
    return PyObject_Hash(value);
  if (TensorView view; isTensor(value) && viewTensor(value, view))
    return TensorBatch::hashOf(nullptr, view);
  return std::nullopt;
}

} // namespace

bool isPlainPath(const Source *source) {
  for (; source; source = source->base)
    if (get_if<step::Derived>(&source->step) || get_if<step::DictItemAt>(&source->step))
      return false;
  return true;
}

Telltale Telltale::of(const Guard *guard) {
  if (!guard)
    return {};
  const Source *source = guard->source;
  std::optional<std::uint64_t> expected;
  if (const auto *equals = get_if<fact::Equals>(&guard->fact)) {
    expected = hashOfValue(equals->value.get());
  } else if (const auto *custom = get_if<fact::Holds>(&guard->fact)) {
    if (const std::optional<TensorView> form = viewFixedBy(*custom->predicate)) {
      source = custom->sources[0];
      expected = TensorBatch::hashOf(nullptr, *form);
    }
  }
  return expected && isPlainPath(source) ? Telltale{source, source->pathHash, *expected}
                                         : Telltale();
}

bool Sieve::rulesOut(const Telltale &telltale) {
  if (!telltale.source)
    return false;
  const auto *known =
      llvm::find_if(found_, [&](const auto &each) { return each.first == telltale.path; });
  if (known == found_.end())
    known = &found_.emplace_back(telltale.path,
                                 hashOfValue(evaluate(telltale.source, slots_).get()).value_or(0));
  return known->second != telltale.expected;
}

} // namespace vartrack
