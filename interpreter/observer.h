// interpreter/observer.h: lets a tool watch the instructions of one trace.
#pragma once

#include "interpreter/instructions.h"

namespace vartrack {

class Observer {
public:
  // Is called in the place of each instruction, hidden frames' too, and must call `run` once.
  virtual Status execute(Interpreter &in, const Instruction &instruction, Execute run) = 0;

protected:
  ~Observer() = default;
};

// Null unless it has been set, which comes before the trace's first instruction.
inline Observer *&observerOf(Trace &tx) {
  struct Place {
    explicit Place(Trace &) {}
    Observer *observer = nullptr;
  };
  return tx.state<Place>().observer;
}

} // namespace vartrack
