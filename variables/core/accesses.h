// variables/core/accesses.h: which objects a trace reads and writes, and the guards on aliasing.
//
// Two sources that reached different objects while tracing may reach one later, so what is written
// must be guarded against what is read.
#pragma once

#include "variables/core/read_log.h"

namespace vartrack {

class GuardSet;

class WriteWatcher {
public:
  virtual void noteWrite(Var object) = 0;

protected:
  ~WriteWatcher() = default;
};

class Accesses {
public:
  Accesses(GuardSet &guards, ReadLog &log, UndoLog &undo)
      : guards_(guards), log_(log), undo_(undo) {}

  // `key` is the hash of the one dict key or field that is touched; without it, the whole object
  // is.
  void read(Var object, std::optional<Py_hash_t> key = {});
  // Comes before every mutation, of new objects too: subgraphs refuse to change older ones.
  void write(Var object, std::optional<Py_hash_t> key = {});
  // The object's identity was used, as a key or by id(), so it must differ from others so used.
  void identity(Var object);
  // Records the guards that all this calls for. Comes once, when the region ends.
  void guardAliasing();

  // The least serial among trackers written since this was last reset.
  std::uint32_t oldestWritten = UINT32_MAX;
  WriteWatcher *watcher = nullptr;

private:
  // Keys are folded into 64 bits: a false overlap only costs a guard.
  struct Access {
    Var object;
    std::uint64_t read = 0;
    std::uint64_t written = 0;
    bool identity = false;
  };

  Access *accessOf(Var object);
  void guardExactDicts();
  void guardDistinctObjects();

  GuardSet &guards_;
  ReadLog &log_;
  UndoLog &undo_;
  int auditsLeft_ = 512; // Each takes time in proportion to its object.
  std::vector<Access> accesses_;
};

} // namespace vartrack
