#include "graph/operator_call.h"

#include "support/arena.h"

namespace vartrack {

Inferred Inferred::make(Arena &arena, Meta meta, llvm::ArrayRef<Mutation> mutations,
                        llvm::ArrayRef<Identity> identities, bool isRandom) {
  Inferred inferred{
      .meta = meta, .purity = isRandom ? Purity::Random : Purity::Pure, .isRandom = isRandom};
  if (!identities.empty())
    inferred.identities = arena.copy(identities);
  if (!mutations.empty()) {
    llvm::SmallVector<StorageId, 4> storages;
    for (const Mutation &mutation : mutations)
      forEachLayer(*mutation.after, [&](const TensorMeta &layer) {
        if (!layer.wrapping)
          storages.push_back(layer.storage);
      });
    inferred.purity = Purity::Mutating;
    inferred.mutations = arena.copy(mutations);
    inferred.writes = arena.copy(llvm::ArrayRef<StorageId>(storages));
  }
  return inferred;
}

} // namespace vartrack
