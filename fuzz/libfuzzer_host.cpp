// fuzz/libfuzzer_host.cpp: a Python interpreter with libFuzzer in it, as the module `_libfuzzer`.
//
// vartrack's instrumented extension finds libFuzzer's hooks in this program when it is imported.
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <vector>

extern "C" int LLVMFuzzerRunDriver(int *argc, char ***argv,
                                   int (*test)(const std::uint8_t *, std::size_t));
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t *data, std::size_t size, std::size_t most);

namespace {

// Python code that is under test counts its own coverage here.
__attribute__((section("__libfuzzer_extra_counters"))) char counters[1 << 13];

PyObject *testFunction;
PyObject *mutateFunction;

PyObject *required(PyObject *result) {
  if (!result) {
    PyErr_Print();
    std::abort();
  }
  return result;
}

int test(const std::uint8_t *data, std::size_t size) {
  Py_DECREF(required(PyObject_CallFunction(testFunction, "y#", data, size)));
  return 0;
}

// Gives the size of the mutant, or 0 if it does not fit.
std::size_t mutate(const std::uint8_t *data, std::size_t size, const std::uint8_t *other,
                   std::size_t otherSize, std::uint8_t *out, std::size_t most, unsigned seed) {
  PyObject *mutant =
      required(PyObject_CallFunction(mutateFunction, "y#y#I", data, size, other, otherSize, seed));
  const auto length = static_cast<std::size_t>(PyBytes_Size(mutant));
  if (length <= most)
    std::copy_n(PyBytes_AsString(mutant), length, out);
  Py_DECREF(mutant);
  return length <= most ? length : 0;
}

// run(arguments, test, mutate), where `mutate` is None to have bytes mutated. It does not return.
PyObject *run(PyObject *, PyObject *args) {
  PyObject *arguments = nullptr;
  if (!PyArg_ParseTuple(args, "O!OO", &PyList_Type, &arguments, &testFunction, &mutateFunction))
    return nullptr;
  std::vector<char *> words;
  for (Py_ssize_t i = 0; i < PyList_GET_SIZE(arguments); ++i)
    if (!words.emplace_back(PyBytes_AsString(PyList_GET_ITEM(arguments, i))))
      return nullptr;
  int count = static_cast<int>(words.size());
  words.push_back(nullptr);
  char **argv = words.data();
  return PyLong_FromLong(LLVMFuzzerRunDriver(&count, &argv, test));
}

PyObject *counterView(PyObject *, PyObject *) {
  return PyMemoryView_FromMemory(counters, sizeof counters, PyBUF_WRITE);
}

PyObject *makeModule() {
  static PyMethodDef methods[] = {
      {"run", run, METH_VARARGS}, {"counters", counterView, METH_NOARGS}, {}};
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_libfuzzer", nullptr, -1, methods};
  return PyModule_Create(&definition);
}

} // namespace

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t *data, std::size_t size,
                                               std::size_t most, unsigned seed) {
  return mutateFunction == Py_None ? LLVMFuzzerMutate(data, size, most)
                                   : mutate(data, size, data, 0, data, most, seed);
}

extern "C" std::size_t LLVMFuzzerCustomCrossOver(const std::uint8_t *data, std::size_t size,
                                                 const std::uint8_t *other, std::size_t otherSize,
                                                 std::uint8_t *out, std::size_t most,
                                                 unsigned seed) {
  return mutateFunction == Py_None ? 0 : mutate(data, size, other, otherSize, out, most, seed);
}

int main(int argc, char **argv) {
  PyImport_AppendInittab("_libfuzzer", makeModule);
  return Py_BytesMain(argc, argv);
}
