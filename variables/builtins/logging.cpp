// A logger's methods. A message below the logger's level does nothing, and so needs no break.
#include "variables/builtins/modelling.h"
#include "variables/builtins/parts.h"

namespace vartrack {
namespace {

// The answer of isEnabledFor(), without the cache that it keeps under a lock.
Outcome isEnabledFor(Trace &tx, const Call &call) {
  return tx.await(helper(tx, "loggers.is_enabled_for", call.positional));
}

// The row's data is the level.
Outcome logAtLevel(Trace &tx, const Call &call) {
  Var level = tx.integer(rowData<int>(call));
  if (VT_TRY(truth(tx, VT_AWAIT(callMethod(tx, call[0], "isEnabledFor"_py, {{level}, {}})))))
    return sideEffectFunction(tx, call);
  return tx.none();
}

constexpr ModelRow kMethods[] = {
    {"Logger.isEnabledFor", isEnabledFor, 2, 2},
    {"Logger.debug", logAtLevel, 2, kAnyNumber, true, &kRowData<10>},
    {"Logger.info", logAtLevel, 2, kAnyNumber, true, &kRowData<20>},
    {"Logger.warning", logAtLevel, 2, kAnyNumber, true, &kRowData<30>},
    {"Logger.error", logAtLevel, 2, kAnyNumber, true, &kRowData<40>},
    {"Logger.critical", logAtLevel, 2, kAnyNumber, true, &kRowData<50>},
};

} // namespace

void addLoggingModels(ModelTable &table) {
  table.whenImported("logging",
                     [](ModelTable &models) { models.addFunctions("logging", kMethods); });
}

} // namespace vartrack
