// The windows of an image, worked out once for all the images of a call.
#pragma once

#include "core/kernel.h"
#include "kernels/windows.h"

namespace fastcls::inline FASTCLS_ISA {

// Where a maximum is, in a lane as wide as T's.
template <class T>
using Position = xsimd::as_integer_t<T>;

class WindowTable {
 public:
  explicit WindowTable(const Windows& windows)
      : table_(windows.rows.count + windows.cols.count), rows_(windows.rows.count) {
    Window* next = table_.data();
    for (const WindowAxis& axis : {windows.rows, windows.cols}) {
      for (Index i = 0; i < axis.count; ++i) *next++ = axis[i];
    }
  }

  const Window* rows() const { return table_.data(); }
  const Window* cols() const { return table_.data() + rows_; }

 private:
  Scratch<Window> table_;
  Index rows_;
};

// Whether each image is one window.
inline bool is_global(const Windows& windows) {
  return windows.count() == 1 && windows.rows[0].taps * windows.cols[0].taps == windows.pixels();
}

}  // namespace fastcls::inline FASTCLS_ISA
