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

// Throws OutOfMemory for more bytes than the machine has. The size is a double so that a product of
// dimensions cannot overflow before it is checked.
void check_size(double bytes);

// Uninitialised memory on a cache-line boundary. If the system refuses, empties the cache and tries
// once more before it throws OutOfMemory.
void* allocate(std::size_t bytes);
void release(void* buffer) noexcept;

// Returns every cached buffer to the system.
void empty_cache();

// Tells the cache that the process may use only this much memory, as in a container.
void set_memory_limit(double bytes);

// Temporary memory, which must be freed in the reverse order of allocation. Small requests come
// from a stack that belongs to the thread, so they take no lock and reuse warm cache lines.
class ScratchBytes {
 public:
  explicit ScratchBytes(double bytes);
  ~ScratchBytes();
  ScratchBytes(const ScratchBytes&) = delete;
  ScratchBytes& operator=(const ScratchBytes&) = delete;

  void* data() const { return data_; }

 private:
  void* data_;
  bool stacked_;
};

// A kernel's temporary matrix, uninitialised. Only for local variables.
template <class T>
class Scratch {
 public:
  explicit Scratch(Index rows, Index cols = 1)
      : bytes_(static_cast<double>(rows) * static_cast<double>(cols) * sizeof(T)),
        rows_(rows),
        cols_(cols) {}

  T* data() const { return static_cast<T*>(bytes_.data()); }
  Matrix<T> matrix() const { return {data(), rows_, cols_, cols_}; }

 private:
  ScratchBytes bytes_;
  Index rows_, cols_;
};

}  // namespace fastcls
