#include "support/faults.h"

#include <llvm/ADT/StringRef.h>

#include <string>
#include <utility>

namespace vartrack {
namespace {

struct Fault {
  std::string kind, subject; // As the ends of mangled names.
  std::size_t strikes = 0;
};

Fault &injected() {
  static Fault fault;
  return fault;
}

std::string mangledEnd(llvm::StringRef name) {
  return name.empty() ? "" : std::to_string(name.size()) + name.str() + "E";
}

} // namespace

std::size_t injectFault(std::string_view kind) {
  const auto [first, second] = llvm::StringRef(kind).split('/');
  return std::exchange(injected(), {mangledEnd(first), mangledEnd(second)}).strikes;
}

bool isLeftOut(const std::type_info &kind, const std::type_info &subject) {
  Fault &fault = injected();
  if (fault.kind.empty() || !std::string_view(kind.name()).ends_with(fault.kind) ||
      !std::string_view(subject.name()).ends_with(fault.subject))
    return false;
  ++fault.strikes;
  return true;
}

} // namespace vartrack
