// support/stack_limit.h: how C++ recursion over users' data knows when to stop.
#pragma once

#include <cstddef>

namespace vartrack {

// The bytes that are left on this thread's stack.
std::size_t stackRoom();

// Whether too little is left for another level of the tracer, and the Python code that it calls.
inline bool stackIsLow() { return stackRoom() < std::size_t{256} * 1024; }

// Whether too little is left for anything but raising an error.
inline bool stackIsExhausted() { return stackRoom() < std::size_t{16} * 1024; }

} // namespace vartrack
