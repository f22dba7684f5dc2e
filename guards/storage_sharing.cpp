// guards/storage_sharing.cpp: which tensors share a storage with one that is written, or its
// memory.
#include "guards/overlap.h"

#include "support/text.h"
#include "torch_abi/private_names.h"
#include "torch_abi/probing.h"
#include "torch_abi/tensor_fields.h"
#include "torch_abi/tensor_layout.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/STLExtras.h>

namespace vartrack {
namespace {

using namespace probing;

struct Memory {
  std::uint64_t start = 0, end = 0; // It starts at 0 if there is no data.
  const void *storage = nullptr;

  bool hasData() const { return start != 0 && start < end; }
  bool operator==(const Memory &) const = default;
};

Memory memoryThroughGetters(const PyRef &storage) {
  const std::uint64_t start = unsignedOf(method(storage, "data_ptr"_py));
  return {start, start + unsignedOf(method(storage, "nbytes"_py)),
          reinterpret_cast<const void *>(
              unsignedOf(attributeOf(storage.get(), torch_private::storageAddress())))};
}

// Which words of a StorageImpl hold its address and its size, found and then tried on two samples.
class StorageLayout {
public:
  static std::optional<StorageLayout> discover() {
    const auto sample = [](long size) {
      return invoke("UntypedStorage"_torch, {PyRef::steal(PyLong_FromLong(size)).get()});
    };
    const PyRef first = sample(7919), second = sample(13);
    const Memory known = memoryThroughGetters(first), other = memoryThroughGetters(second);
    if (!known.storage || !other.storage)
      return std::nullopt;
    const auto *words = static_cast<const std::uint64_t *>(known.storage);
    StorageLayout layout;
    layout.address_ = std::find(words, words + kWords, known.start) - words;
    layout.size_ = std::find(words, words + kWords, known.end - known.start) - words;
    if (layout.address_ == kWords || layout.size_ == kWords)
      return std::nullopt;
    const Memory seen = layout.read(other.storage);
    return seen.start == other.start && seen.end == other.end ? std::optional(layout)
                                                              : std::nullopt;
  }

  Memory read(const void *storage) const {
    const auto *words = static_cast<const std::uint64_t *>(storage);
    return words ? Memory{words[address_], words[address_] + words[size_], storage} : Memory{};
  }

  void prefetch(const void *storage) const {
    if (const auto *words = static_cast<const std::uint64_t *>(storage)) {
      __builtin_prefetch(words + address_);
      __builtin_prefetch(words + size_);
    }
  }

private:
  static constexpr std::size_t kWords = 10;
  std::size_t address_ = 0, size_ = 0;
};

Discovered<StorageLayout> storageLayout;

Memory memoryOf(PyObject *tensor) {
  const StorageLayout *layout = storageLayout.get();
  return layout ? layout->read(storageOf(tensor))
                : memoryThroughGetters(tensorProperty(tensor, "untyped_storage"_py));
}

using Memories = llvm::SmallVector<Memory, 8>;

Memories memoriesOf(llvm::ArrayRef<PyObject *> tensors) {
  return llvm::to_vector<8>(llvm::map_range(tensors, memoryOf));
}

// The memory of the tensors that are written, arranged for finding what meets it.
class WrittenMemory {
public:
  explicit WrittenMemory(llvm::ArrayRef<Memory> written) {
    for (std::uint32_t i = 0; i < written.size(); ++i)
      if (groups_.try_emplace(written[i].storage, i + 1).second && written[i].hasData())
        sorted_.push_back(written[i]);
    llvm::sort(sorted_, [](const Memory &a, const Memory &b) { return a.start < b.start; });
  }

  // One more than the index of the first written tensor with this storage; 0 if there is none.
  std::uint32_t groupOf(const Memory &memory) const { return groups_.lookup(memory.storage); }

  bool overlapsItself() const {
    const auto meet = [](const Memory &a, const Memory &b) { return b.start < a.end; };
    return std::adjacent_find(sorted_.begin(), sorted_.end(), meet) != sorted_.end();
  }

  // By way of another storage.
  bool overlaps(const Memory &read) const {
    const auto next =
        llvm::partition_point(sorted_, [&](const Memory &each) { return each.end <= read.start; });
    return read.start != 0 && next != sorted_.end() && next->start < read.end &&
           next->storage != read.storage;
  }

private:
  llvm::SmallDenseMap<const void *, std::uint32_t> groups_;
  llvm::SmallVector<Memory, 4> sorted_;
};

// Parameters and optimizer state stay where they are. So the check remembers the memory with which
// it last passed, and works only for the tensors that have moved.
class StorageCheck final : public Predicate {
public:
  StorageCheck(llvm::ArrayRef<PyObject *> examples, std::size_t mutated)
      : mutated_(mutated), mayOverlap_(storagesOverlap(examples, mutated)),
        passed_(memoriesOf(examples)),
        written_(llvm::ArrayRef<Memory>(passed_).take_front(mutated)) {
    for (const Memory &memory : passed_)
      groups_.push_back(written_.groupOf(memory));
  }

  bool holds(llvm::ArrayRef<PyObject *> values) const override {
    if (!TensorLayout::known || !storageLayout.get())
      return holdsAfresh(values);
    const TensorLayout tensors = *TensorLayout::known;
    const StorageLayout storages = *storageLayout.get();
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (i + kLookahead < values.size())
        storages.prefetch(passed_[i + kLookahead].storage);
      if (!tensors.isPlain(values[i]) && !isTensor(values[i]))
        return false;
      const Memory memory = storages.read(tensors.storage(tensors.implOf(values[i])));
      if (memory == passed_[i])
        continue;
      if (i < mutated_)
        return holdsAfresh(values);
      if (!fits(written_, i, memory))
        return false;
      passed_[i] = memory;
    }
    return true;
  }

  std::string describe(llvm::ArrayRef<std::string> paths) const override {
    std::string text = "check_storage_sharing(mutated=[";
    for (std::size_t i = 0; i < mutated_; ++i)
      text += (i ? ", " : "") + paths[i];
    return fmt::format("{}], others={})", text, paths.size() - mutated_);
  }

  std::string found(llvm::ArrayRef<PyObject *>) const override {
    return "inputs that share memory in another way";
  }

private:
  static constexpr std::size_t kLookahead = 16;

  bool fits(const WrittenMemory &written, std::size_t index, const Memory &memory) const {
    return written.groupOf(memory) == groups_[index] &&
           (index < mutated_ || mayOverlap_ || !written.overlaps(memory));
  }

  bool holdsAfresh(llvm::ArrayRef<PyObject *> values) const {
    if (!llvm::all_of(values, isTensor))
      return false;
    Memories all = memoriesOf(values);
    WrittenMemory written(llvm::ArrayRef<Memory>(all).take_front(mutated_));
    if (!mayOverlap_ && written.overlapsItself())
      return false;
    for (std::size_t i = 0; i < all.size(); ++i)
      if (!fits(written, i, all[i]))
        return false;
    passed_ = std::move(all);
    written_ = std::move(written);
    return true;
  }

  std::size_t mutated_;
  bool mayOverlap_;
  std::vector<std::uint32_t> groups_;
  mutable Memories passed_; // Only compared: the storages may have died.
  mutable WrittenMemory written_;
};

} // namespace

bool storagesOverlap(llvm::ArrayRef<PyObject *> tensors, std::size_t written) {
  const WrittenMemory memory(memoriesOf(tensors.take_front(written)));
  return memory.overlapsItself() ||
         llvm::any_of(tensors.drop_front(written),
                      [&](PyObject *tensor) { return memory.overlaps(memoryOf(tensor)); });
}

std::shared_ptr<const Predicate> storageSharedAs(llvm::ArrayRef<PyObject *> examples,
                                                 std::size_t mutated) {
  return std::make_shared<StorageCheck>(examples, mutated);
}

} // namespace vartrack
