// models/stdlib/string_buffers.h: an io.StringIO that the trace makes, while it is only added to.
#pragma once

#include "variables/core/model_table.h"

namespace vartrack {

// Also gives print() its row, which breaks unless it prints to such a buffer.
void addStringBuffers(ModelTable &table);

} // namespace vartrack
