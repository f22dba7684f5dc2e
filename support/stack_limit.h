// support/stack_limit.h: how C++ recursion over users' data knows when to stop.
#pragma once

namespace vartrack {

// Whether this thread's stack has too little room left for another level.
bool stackIsLow();

} // namespace vartrack
