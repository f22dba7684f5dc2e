// support/hashing.h: the hash for our own open-addressed tables and bit masks.
#pragma once

#include <cstdint>

namespace vartrack {

// Fibonacci hashing: nearby values differ in the upper bits of the result, so take those.
constexpr std::uint64_t scatter(std::uint64_t value) {
  constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  return value * kGoldenRatio;
}

// A hash of an address whose lower 32 bits may all be used.
inline std::uint64_t hashAddress(const void *address) {
  return scatter(reinterpret_cast<std::uintptr_t>(address)) >> 32;
}

} // namespace vartrack
