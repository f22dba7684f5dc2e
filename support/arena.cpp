#include "support/arena.h"

namespace vartrack {

Arena::~Arena() {
  for (auto cleanup = cleanups_.rbegin(); cleanup != cleanups_.rend(); ++cleanup)
    cleanup->destroy(cleanup->object);
  for (PyObject *object : kept_)
    Py_DECREF(object);
}

PyObject *Arena::keep(PyRef object) {
  if (object)
    kept_.push_back(object.get());
  return object.release();
}

void *Arena::allocate(std::size_t size, std::size_t alignment) {
  return allocator_.Allocate(size, llvm::Align(alignment));
}

} // namespace vartrack
