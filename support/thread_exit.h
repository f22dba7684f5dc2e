// support/thread_exit.h: daemon threads that are still running when the interpreter exits.
#pragma once

#include <llvm/ADT/STLExtras.h>

namespace vartrack {

// CPython ends a daemon thread by unwinding its stack, without the GIL. That must not reach a
// frame that has destructors to run, or that is noexcept, so such a frame calls Python through
// this, which leaves the thread asleep until the process is gone.
void withoutUnwinding(llvm::function_ref<void()> work);

} // namespace vartrack
