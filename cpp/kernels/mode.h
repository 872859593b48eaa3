// The commonest value of each line.
#pragma once

#include "core/view.h"

namespace fastcls {

// x and `sorted` are dense (outer, n, inner), and `sorted` has the positions that sort x stably
// along its middle axis. out (outer, inner) gets the last position of the least of the commonest
// values.
template <class T>
struct Mode {
  const T* x;
  const Index* sorted;
  Index outer, n, inner;
  Index* out;
};

}  // namespace fastcls
