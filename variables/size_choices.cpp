#include "variables/size_choices.h"

#include "sources/source.h"

namespace vartrack {
namespace {

// The chooser is a vartrack._torch.size_choices.SizeChooser.
SizeChoice ask(Trace &tx, const Source *source, PyObject *value, bool isState) {
  const PyRef name = stringOf(tx.sources.describe(source));
  const auto frames = tx.runner->frames();
  PyObject *outermost = frames.empty() ? Py_None : frames.front().code;
  const PyRef answer =
      name && value ? callObject(tx.options.sizeChooser,
                                 {name.get(), outermost, value, isState ? Py_True : Py_False})
                    : PyRef();
  unsigned long long dynamic = 0, unbacked = 0, pinned = 0;
  int staysState = 0;
  if (answer && PyArg_ParseTuple(answer.get(), "KKKp", &dynamic, &unbacked, &pinned, &staysState))
    return {dynamic, unbacked, pinned, staysState != 0};
  dismissRefusal();
  return {.isState = isState};
}

} // namespace

SizeChoice choiceForTensor(Trace &tx, const Source *source, llvm::ArrayRef<std::int64_t> sizes,
                           bool isState) {
  if (!tx.options.sizeChooser)
    return {.isState = isState};
  llvm::SmallVector<PyRef, 5> items;
  for (const std::int64_t size : sizes)
    items.push_back(PyRef::steal(PyLong_FromLongLong(size)));
  return ask(tx, source, tupleOfRefs(items).get(), isState);
}

SizeChoice choiceForNumber(Trace &tx, const Source *source, PyObject *value) {
  return tx.options.sizeChooser ? ask(tx, source, value, false) : SizeChoice();
}

} // namespace vartrack
