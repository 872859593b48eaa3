#pragma once

#include "bindings/call.h"
#include "kernels/sparse.h"

namespace fastcls {

// Checks that the rows can multiply a table of this height.
SparseRows read_sparse_rows(const Check& check, Index height, Array& ids, Array& values,
                            Array& spans);

}  // namespace fastcls
