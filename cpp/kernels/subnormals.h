// Which jobs treat subnormal numbers as zero.
//
// Intel processors take about 150 cycles over a multiplication that reads or produces a subnormal
// number. The jobs listed here meet many in ordinary training, so they flush them. Every other job
// follows IEEE 754, since users' own formulas rely on it, as in log(p + 1e-38).
//
// The job that a binding launches decides for the jobs that it runs in turn. Jobs are only declared
// here, so that a change to one does not recompile every binding.
#pragma once

#include <type_traits>

#include "core/parallel.h"
#include "kernels/activation.h"
#include "kernels/loss.h"

namespace fastcls {

// clang-format off
template <class T> struct Gemm;
template <class T> struct BatchedGemm;
template <class T> struct LinearBackward;
template <class T> struct LinearCrossEntropy;
template <class T> struct Recurrent;
template <class T> struct RecurrentBackward;
template <class T> struct Convolution;
template <class T> struct ConvolutionBackward;
template <class T> struct Attention;
template <class T> struct AttentionBackward;
template <class T> struct Update;
template <class T> struct Muon;
template <class T> struct Softmax;
template <class T> struct SoftmaxBackward;
template <class T> struct LogSumExp;
template <class T> struct CrossEntropy;
// clang-format on
struct GroupedLinear;
struct GroupedLinearBackward;
struct SparseProduct;
struct SparseDescent;
struct BoostTrees;

template <class Job, class... Listed>
concept OneOf = (std::is_same_v<Job, Listed> || ...);

template <class Job, template <class> class... Listed>
concept OneOfTemplates = OneOf<Job, Listed<float>..., Listed<double>...>;

template <class Job>
constexpr Flush flush_for(const Job& /*job*/) {
  // Products, recurrent layers and optimizers: gradients and moments decay towards zero, and a
  // product multiplies by each operand many times.
  if (OneOfTemplates<Job, Gemm, BatchedGemm, LinearBackward, LinearCrossEntropy, Recurrent,
                     RecurrentBackward, Convolution, ConvolutionBackward, Attention,
                     AttentionBackward, Update, Muon> ||
      OneOf<Job, GroupedLinear, GroupedLinearBackward, SparseProduct, SparseDescent>) {
    return Flush::results_and_operands;
  }
  // Kernels built on exp and log: their polynomials underflow on ordinary inputs. For a logit of
  // 12, log1p takes the eighth power of exp(-12) / 2.
  if (OneOfTemplates<Job, Softmax, SoftmaxBackward, LogSumExp, CrossEntropy>) return Flush::results;
  if (OneOf<Job, BoostTrees>) return Flush::results;
  return Flush::nothing;
}

// Activations and pointwise losses flush only if they too are built on exp or log.

template <OneOfTemplates<Activate, ActivateBackward> Job>
constexpr Flush flush_for(const Job& job) {
  return job.activation.uses_exp() ? Flush::results : Flush::nothing;
}

template <class T>
constexpr Flush flush_for(const PointwiseLoss<T>& job) {
  return job.kind == Loss::l1 || job.kind == Loss::mse ? Flush::nothing : Flush::results;
}

}  // namespace fastcls
