// support/faults.h: leaves out one kind of guard or effect, to show that the fuzzers notice.
//
// Only tracing asks, so a call that hits the cache pays nothing. Not for use outside tests.
#pragma once

#include <cstddef>
#include <string_view>
#include <typeinfo>

namespace vartrack {

// `kind` is the unqualified class of a fact, predicate or effect: "HasType", "TensorCheck". An
// effect may be narrowed to its object's tracker: "WriteBack/SetVariable". Empty turns it off.
// Gives how often the previous fault struck.
std::size_t injectFault(std::string_view kind);

bool isLeftOut(const std::type_info &kind, const std::type_info &subject = typeid(void));

} // namespace vartrack
