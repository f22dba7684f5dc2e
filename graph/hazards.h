// graph/hazards.h: what a call of one of torch's own operators means for a graph that raises.
#pragma once

#include "graph/operator_call.h"

namespace vartrack {

// Whether the values in its tensors can make it raise, though inference has accepted the call.
bool mayFailOnData(const OperatorCall &call);

// Whether some values make its CUDA kernel assert, after which the device cannot be used.
bool mayStopDevice(const OperatorCall &call);

// Whether it stores into its first argument values that do not depend on what that held.
bool overwritesTarget(const OperatorCall &call);

// Whether it works in place on memory that an operand partly shares, or on an expanded tensor,
// which torch refuses and a backend would not.
Result<bool> overlapsItsOperand(const OperatorCall &call, const Inferred &inferred);

// Whether it writes only to the places that an index picks.
bool writesByIndex(const OperatorCall &call);

} // namespace vartrack
