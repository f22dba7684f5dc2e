#include "frontend/blame.h"

#include "frontend/code_roles.h"

#include <llvm/ADT/STLExtras.h>

namespace vartrack {
namespace {

constexpr std::size_t kMostRepeatedFrames = 24;
// A shorter trace was ended by one large value, not by its length.
constexpr std::uint64_t kLongTrace = 10'000;

// The code of an instruction at which too many frames stand, or null. The user's is preferred.
const Code *recursiveCode(llvm::ArrayRef<Activation> stack) {
  llvm::SmallDenseMap<const Instruction *, std::size_t, 32> visits;
  const Code *hidden = nullptr;
  for (const Activation &activation : stack) {
    if (++visits[&activation.instruction()] <= kMostRepeatedFrames)
      continue;
    if (!activation.hidden)
      return activation.code;
    hidden = activation.code;
  }
  return hidden;
}

// The frame from whose slots the path starts. What is pinned counts as the innermost one's.
std::size_t ownerOf(const Source *source, llvm::ArrayRef<FramePosition> frames) {
  while (source->base)
    source = source->base;
  const auto *slot = get_if<step::Slot>(&source->step);
  std::size_t frame = 0;
  for (std::size_t end = 0; frame + 1 < frames.size(); ++frame)
    if (end += kHeaderSlots + frames[frame].size; slot && slot->index < end)
      break;
  return frame;
}

std::size_t ownerOf(const Guard &guard, llvm::ArrayRef<FramePosition> frames) {
  const auto *custom = get_if<fact::Holds>(&guard.fact);
  const auto *distinct = get_if<fact::Distinct>(&guard.fact);
  if (!custom && !distinct)
    return ownerOf(guard.source, frames);
  std::size_t owner = 0;
  for (const Source *source : custom ? custom->sources : distinct->subjects)
    owner = std::max(owner, ownerOf(source, frames));
  return owner;
}

} // namespace

bool recursesDeeply(llvm::ArrayRef<Activation> stack) { return recursiveCode(stack) != nullptr; }

// Of a recursion, the outermost frame. Otherwise the innermost that has done most of the work.
const Activation *frameAtFault(llvm::ArrayRef<Activation> stack, std::uint64_t instructions) {
  if (const Code *code = recursiveCode(stack))
    return llvm::find_if(stack, [&](const Activation &each) { return each.code == code; });
  for (const Activation &activation : llvm::reverse(stack))
    if (!activation.hidden &&
        (instructions < kLongTrace || activation.startedAfter <= instructions / 2))
      return &activation;
  return nullptr;
}

// Outer frames are checked first, so a region that failed in an inner one fitted the others.
Retreat Blame::atRecompileLimit(const ResumePoint &point, const RegionInputs &inputs) {
  Retreat retreat;
  for (const RegionRef &region : point.regions) {
    const Guard *guard = region->fitsCallShape(inputs) ? region->program.lastFailure() : nullptr;
    if (!guard)
      continue;
    retreat.keptFrames = std::max(retreat.keptFrames, ownerOf(*guard, inputs.frames));
    // Sizes and torch's modes differ for the callees too, which would each compile as often.
    if (get_if<fact::Holds>(&guard->fact) || !guard->reliance.file)
      continue;
    retreat.capturesBelow = true;
    if (!isUnsteady(*guard))
      unsteady_.push_back(
          {PyRef::borrow(guard->reliance.file), guard->reliance.line, guard->fact.index()});
  }
  // They have come up from a callee that was given up, and would go on up from frame to frame.
  return point.followsLimit && !retreat.capturesBelow ? Retreat() : retreat;
}

bool Blame::isUnsteady(const Guard &guard) const {
  return llvm::any_of(unsteady_, [&](const Unsteady &known) {
    return known.line == guard.reliance.line && known.file.get() == guard.reliance.file &&
           known.kindOfFact == guard.fact.index();
  });
}

bool Blame::foreseesLimit(const GuardSet &guards) const {
  return !unsteady_.empty() &&
         llvm::any_of(guards.all(), [&](const Guard &guard) { return isUnsteady(guard); });
}

void Blame::giveUp(PyCodeObject *code) { givenUp_.insert(CodeRole::of(code).place); }

} // namespace vartrack
