// support/cpython_library_dialect.h: where builtins and the standard library differ by version.
#pragma once

#include "support/cpython_dialect.h"

namespace vartrack::cpython {

// --- Numbers.

constexpr bool kSumIsCompensated = since(12);
constexpr bool kInvertingBoolWarns = since(12);
constexpr bool kModularPowerReflects = since(14);

// --- Containers.

constexpr bool kSortTakesAnyFlag = since(12);
constexpr bool kOrderedDictShowsDict = since(12);
constexpr bool kSubsetTestStopsEarly = since(12);
constexpr bool kNamespaceTakesMapping = since(13);
constexpr bool kTupleAsksLengthHint = !since(14);
constexpr bool kMapCanBeStrict = since(14);
constexpr bool kUnhashableErrorNamesUse = since(14);
constexpr bool kSearchErrorShowsItem = !since(14);
constexpr const char *kWhatMembershipNeeds = since(14) ? "a container or iterable" : "iterable";
// --- Functions.

constexpr bool kItertoolsHasBatched = since(12);
constexpr bool kWarnSkipsFiles = since(12);
constexpr bool kExecTakesKeywords = since(13);
constexpr bool kPartialFlattensAnySubclass = since(13);
constexpr bool kPartialShowsFullName = since(13);
// In 3.13, reading a partial through an instance warns of this.
constexpr bool kPartialBinds = since(14);
constexpr bool kPartialHasPlaceholders = since(14);
constexpr bool kReduceTakesKeyword = since(14);

// --- Type hints.

constexpr bool kTypeVariablesAreBuiltin = since(12);
constexpr bool kAliasHidesBases = since(13);
// typing.Union is then the type of `int | str`, and that takes any operand.
constexpr bool kOneUnionType = since(14);

} // namespace vartrack::cpython
