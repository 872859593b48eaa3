// Running kernels on behalf of another library, whose settings then hold on the calling thread.
#pragma once

namespace fastcls {

// While one of these lives, kernels that this thread launches follow it and not `thread_count`.
// Defined in parallel.cpp.
class Guest {
 public:
  // With `keep_subnormals`, no job reads a subnormal operand as zero.
  Guest(int threads, bool keep_subnormals);
  ~Guest();
  Guest(const Guest&) = delete;
  Guest& operator=(const Guest&) = delete;

  const int threads;
  const bool keep_subnormals;

 private:
  const Guest* outer_;
};

}  // namespace fastcls
