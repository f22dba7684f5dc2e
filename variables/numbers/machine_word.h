// variables/numbers/machine_word.h: the limit that C code puts on a length.
#pragma once

#include "graph/sym_node.h"
#include "variables/constant.h"
#include "variables/numbers/number.h"
#include "variables/trace.h"

namespace vartrack {

// For an int that is not negative. A symbolic one is guarded, unless it is made from sizes.
inline Result<bool> isTooLongForC(Trace &tx, Var length) {
  auto *number = as<NumberVariable>(length);
  if (!number)
    return isBeyondMachineWord(length);
  if (number->sym().node()->isSizeLike)
    return false;
  return truth(tx, VT_AWAIT(compare(tx, CompareOp::Greater, number, tx.integer(PY_SSIZE_T_MAX))));
}

} // namespace vartrack
