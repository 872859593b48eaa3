// The jobs among which convolution.cpp chooses. Each has a source of its own, and gets operands
// that are not empty, with the cost that was estimated for it.
#pragma once

#include "core/parallel.h"
#include "kernels/convolution.h"

namespace fastcls::conv {

// The gradients of the weight and, if it is wanted, of the bias. `y` is the output's gradient, and
// the weights of all groups together fill a run of memory.
template <class T>
struct WeightGradient : Operands<const T, T, const T> {
  T* bias;
};

// `y` is the output's gradient.
template <class T>
using InputGradient = Operands<T, const T, const T>;

// Whether there are so few pixels that packing or transforming the filters is much of the work.
// Threads then divide the filters among them, so that none is prepared twice.
bool few_pixels(const auto& job) { return job.y.pixels() / 4 < job.filters(); }

// Multiplies the patches of x by the filters. It takes every convolution.
template <class Job>
struct Direct {
  const Job& job;
  Nanoseconds cost;
};

// The same in bfloat16, for float32 arrays.
template <class Job>
struct DirectPairs {
  const Job& job;
  Nanoseconds cost;
};

// For one channel and one filter in each group.
template <class Job>
struct Depthwise {
  const Job& job;
  Nanoseconds cost;
};

// For a stride of 1. A vector holds neighbouring pixels, whereas in the other algorithms it holds
// filters. It sets `finite` to false if the weight's gradient has a NaN, since an infinity in x can
// put one where it does not belong.
template <class Job>
struct Planar {
  const Job& job;
  Nanoseconds cost;
  std::atomic<bool>& finite;
};

// Visits only those elements of the output's gradient that are not zero. For one group.
template <class Job>
struct Sparse {
  const Job& job;
  Nanoseconds cost;
  double density;  // about this share is not zero
};

// For a stride and a dilation of 1, and filters with fewer taps than there are points. Its
// transforms spread a NaN or an infinity over a tile, so it reports whether the result is finite.
template <class Job>
struct Winograd {
  const Job& job;
  Nanoseconds cost;
  std::array<Index, 2> points;  // {1, 8}, {4, 4} or {6, 6}
  std::atomic<bool>& finite;
};

// to = from, on the calling thread. If `padded`, each contiguous run of `to` has room for whole
// vectors, and the rest of its last vector may be set to zero.
template <class T>
struct CopyImages {
  Images<const T> from;
  Images<T> to;
  bool padded = false;
};

}  // namespace fastcls::conv

// Exports `conv::compute` for an algorithm and one of the jobs that it takes.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are templates' names
#define FASTCLS_CONVOLUTION_KERNEL(Algorithm, Job) \
  FASTCLS_KERNEL(conv::Algorithm<Job<float>>)      \
  FASTCLS_KERNEL(conv::Algorithm<Job<double>>)
// NOLINTEND(bugprone-macro-parentheses)
