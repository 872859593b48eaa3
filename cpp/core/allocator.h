// Aligned buffers from a bounded cache. A fresh page costs more to touch than most kernels spend
// on it, so a freed buffer is kept for the next request of its size class.
#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <string>
#include <utility>

#include "core/view.h"

namespace fastcls {

class OutOfMemory : public std::bad_alloc {
 public:
  explicit OutOfMemory(double bytes);
  const char* what() const noexcept override { return message_.c_str(); }

 private:
  std::string message_;
};

// Throws OutOfMemory for more bytes than the machine has. A double cannot overflow on the way.
void check_size(double bytes);

// Uninitialised memory on a cache-line boundary.
void* allocate(std::size_t bytes);
void release(void* buffer) noexcept;

// Returns every cached buffer to the system.
void empty_cache();

// A kernel's temporary matrix, uninitialised. Small ones live on the stack.
template <class T>
class Scratch {
 public:
  explicit Scratch(Index rows, Index cols = 1) : matrix_{local_, rows, cols, cols} {
    const double bytes = static_cast<double>(rows) * static_cast<double>(cols) * sizeof(T);
    if (bytes <= kLocalBytes) return;
    check_size(bytes);
    matrix_.data = static_cast<T*>(allocate(static_cast<std::size_t>(bytes)));
  }
  ~Scratch() {
    if (matrix_.data != local_) release(matrix_.data);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  T* data() const { return matrix_.data; }
  Matrix<T> matrix() const { return matrix_; }

 private:
  static constexpr std::size_t kLocalBytes = 1024;
  alignas(64) T local_[kLocalBytes / sizeof(T)];
  Matrix<T> matrix_;
};

}  // namespace fastcls
