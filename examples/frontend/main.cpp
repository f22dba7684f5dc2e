// examples/frontend/main.cpp: captures a call on a user-defined object, then reuses it on others.
#include "capture.h"

#include <cstdlib>
#include <iostream>

using vartrack::PyRef;

namespace {

constexpr const char *kProgram = R"(
import torch

class Meter:
    def __init__(self, scale):
        self.scale, self.total = scale, torch.zeros(())

    def add(self, value):
        self.total = self.total + value * self.scale

def step(meter, losses):
    meter.add(losses.mean())
    return meter.total

def chatty(meter, losses):
    print(losses)

first, second, other = Meter(2), Meter(2), Meter(3)
losses = torch.tensor([1.0, 3.0])
)";

void startPython() {
  PyConfig config;
  PyConfig_InitPythonConfig(&config);
  // The path of the executable leads CPython to the environment that holds torch and vartrack.
  if (PyStatus_Exception(PyConfig_SetBytesString(&config, &config.executable, VARTRACK_PYTHON)) ||
      PyStatus_Exception(Py_InitializeFromConfig(&config)) || PyRun_SimpleString(kProgram) != 0)
    std::exit(EXIT_FAILURE);
  PyConfig_Clear(&config);
}

PyObject *globals() { return PyModule_GetDict(PyImport_AddModule("__main__")); }

std::vector<PyObject *> callOf(const char *function, const char *meter) {
  return {PyDict_GetItemString(globals(), function), PyDict_GetItemString(globals(), meter),
          PyDict_GetItemString(globals(), "losses")};
}

std::string textOf(PyObject *object) {
  const PyRef text = PyRef::steal(object ? PyObject_Str(object) : nullptr);
  if (!text) {
    PyErr_Print();
    std::exit(EXIT_FAILURE);
  }
  return std::string(vartrack::textOf(text.get()));
}

void printTotals() {
  const char *totals = "[meter.total.item() for meter in (first, second, other)]";
  std::cout << "totals: "
            << textOf(PyRef::steal(PyRun_String(totals, Py_eval_input, globals(), globals())).get())
            << '\n';
}

void printLines(const char *title, const std::vector<std::string> &lines) {
  std::cout << title << ":\n";
  for (const std::string &line : lines)
    std::cout << "  " << line << '\n';
}

void runOn(tiny::CapturedCall &captured, const char *meter) {
  const std::vector<PyObject *> call = callOf("step", meter);
  const PyRef result = captured.run(call);
  std::cout << meter << ": "
            << (result || PyErr_Occurred() ? textOf(result.get()) : captured.mismatch(call))
            << '\n';
}

} // namespace

int main() {
  startPython();
  tiny::CapturedCall captured(callOf("step", "first"));
  if (!captured.refusal().empty()) {
    std::cerr << captured.refusal() << '\n';
    return EXIT_FAILURE;
  }
  std::cout << "graph:"
            << textOf(PyRef::steal(PyObject_GetAttrString(captured.graph(), "code")).get()) << '\n';
  printLines("guards", captured.guards());
  printLines("replay", captured.replaySteps());

  printTotals();
  for (const char *meter : {"first", "first", "second", "other"})
    runOn(captured, meter);
  printTotals();

  std::cout << "chatty: " << tiny::CapturedCall(callOf("chatty", "first")).refusal() << '\n';
  return EXIT_SUCCESS;
}
