// Modules whose C functions only compute, and so run for real on plain data.
#include "models/modelling.h"

namespace vartrack {
namespace {

// json's other keywords take the user's code, and its errors have attributes of their own.
Outcome convertJson(Trace &tx, const Call &call) {
  if (!keywordsAmong(call, {"allow_nan", "ensure_ascii", "indent", "separators", "sort_keys"}))
    return notCovered(tx, call);
  const Outcome outcome = pureFunction(tx, call);
  return outcome.failure() && outcome.failure().isRaised() ? notCovered(tx, call) : outcome;
}

} // namespace

void addPureModuleModels(ModelTable &table) {
  table.whenImported("cmath", [](ModelTable &models) {
    addEach(models, "cmath",
            "acos acosh asin asinh atan atanh cos cosh exp isclose isfinite isinf isnan log log10 "
            "phase polar rect sin sinh sqrt tan tanh",
            pureFunction);
  });
  table.whenImported("_struct", [](ModelTable &models) {
    addEach(models, "_struct", "calcsize pack unpack unpack_from", pureFunction);
  });
  table.whenImported("unicodedata", [](ModelTable &models) {
    addEach(models, "unicodedata", "category combining east_asian_width lookup name normalize",
            pureFunction);
  });
  table.whenImported("json", [](ModelTable &models) {
    addEach(models, "json", "dumps loads", convertJson, 1, 1);
  });
  table.whenImported(
      "zlib", [](ModelTable &models) { addEach(models, "zlib", "adler32 crc32", pureFunction); });
  table.whenImported("binascii", [](ModelTable &models) {
    addEach(models, "binascii", "a2b_base64 a2b_hex b2a_base64 b2a_hex crc32 hexlify unhexlify",
            pureFunction);
  });
}

} // namespace vartrack
