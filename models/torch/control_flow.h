// models/torch/control_flow.h: what the models of torch's operators of control flow share.
#pragma once

#include "models/torch/subgraph.h"
#include "variables/core/model_table.h"

namespace vartrack {

// The model of a public function of torch's that outside a compiler starts Dynamo on its operator.
// Its code is traced, but a break inside is one at its call: run by CPython, the bare operator
// would neither restore the results' structure nor differentiate what its functions close over.
Outcome traceWhole(Trace &tx, const Call &call);

// Whether one tensor can take the place of the other, as a result or as what a loop carries.
Result<bool> areInterchangeable(const TensorMeta &left, const TensorMeta &right);

// How cond and while_loop run their functions, which may write to tensors if grad mode is off.
SubgraphTrial::Runs runsOfBranch(Trace &tx);

void addLoopModels(ModelTable &table);

} // namespace vartrack
