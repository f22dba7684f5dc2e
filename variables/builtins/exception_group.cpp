#include "variables/builtins/exception_group.h"

#include "variables/builtins/modelling.h"
#include "variables/builtins/parts.h"

namespace vartrack {

Outcome splitForExceptStar(Trace &tx, Var exception, Var type) {
  return helper(tx, "exception_groups.match_clause", {exception, type});
}

Outcome reraiseForExceptStar(Trace &tx, Var original, Var raisedList) {
  return helper(tx, "exception_groups.merge_raised", {original, raisedList});
}

void addExceptionGroupModels(ModelTable &table) {
  table.addMethods(asType(PyExc_BaseExceptionGroup),
                   {{"split", preludeFunction, 2, 2, false, "exception_groups.split"},
                    {"subgroup", preludeFunction, 2, 2, false, "exception_groups.subgroup"},
                    {"derive", preludeFunction, 2, 2, false, "exception_groups.derive"},
                    {"__str__", preludeFunction, 1, 1, false, "exception_groups.describe"}});
}

} // namespace vartrack
