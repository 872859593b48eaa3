#include "kernels/softmax.h"

#include "core/kernel.h"
#include "kernels/softmax_row.h"

namespace fastcls {
namespace {

// Along a middle axis, small slabs make short runs that the processor's own prefetch misses. This
// asks for the same place in the next slab of each array.
template <class T, class Strip>
FASTCLS_INLINE void prefetch_next_slab(Strip strip, const auto*... arrays) {
  if constexpr (std::is_same_v<Strip, InterleavedRows<T>>) {
    constexpr Index kMost = 4096;
    const Index slab = strip.cols * strip.inner;
    if (slab > kMost) return;
    for (Index at = slab; at < 2 * slab; at += strip.inner) (__builtin_prefetch(arrays + at), ...);
  }
}

template <class T>
void compute(const Softmax<T>& job) {
  for_strips<T>(job.x.rows, job.x.cols, job.inner, 3, [&]<class Strip>(Strip strip) {
    BufferOf<Strip> buffer;
    const T* x = strip.input(job.x, buffer);
    T* y = strip.output(job.y, buffer);
    prefetch_next_slab<T>(strip, x, y);
    const Vec<T> most = strip.maximum(values_of(x));
    const Vec<T> rest = sum_exps_but_one(strip, x, most, job.log ? nullptr : y, job.x.stride);
    if (job.log) {
      const Vec<T> log_sum = log1p_nonnegative(rest);
      strip.each([=](auto at) { at.store(y, at.load(x) - most - log_sum); });
    } else {
      const Vec<T> inverse = T(1) / (rest + T(1));
      strip.each([=](auto at) { at.store(y, at.load(y) * inverse); });
    }
    strip.commit(job.y, buffer);
  });
}

template <class T>
void compute(const LogSumExp<T>& job) {
  for_strips<T>(job.x.rows, job.x.cols, job.inner, 2, [&]<class Strip>(Strip strip) {
    BufferOf<Strip> buffer;
    const T* x = strip.input(job.x, buffer);
    const Vec<T> most = strip.maximum(values_of(x));
    Vec<T> excess = log1p_nonnegative(sum_exps_but_one<T>(strip, x, most, nullptr, job.x.stride));
    if (any(isinf(most))) {  // then that is the result, unless the row has a NaN
      const auto nan = [=](auto at) { return select(isnan(at.load(x)), at.load(x), Vec<T>(0)); };
      excess = select(isinf(most), strip.sum(nan), excess);
    }
    strip.store_rows(job.out, most + excess);
  });
}

template <class T>
void compute(const SoftmaxBackward<T>& job) {
  for_strips<T>(job.y.rows, job.y.cols, job.inner, 3, [&]<class Strip>(Strip strip) {
    BufferOf<Strip> y_buffer, buffer;
    const T* y = strip.input(job.y, y_buffer);
    const T* g = strip.input(job.grad_y, buffer);
    T* out = strip.output(job.grad_x, buffer);
    prefetch_next_slab<T>(strip, y, g, out);
    // Zero times anything is zero here: a row that receives no gradient passes none on, whatever it
    // holds, and a class with no probability stops an infinite one.
    const auto times = [](Vec<T> a, Vec<T> b) {
      return select(a == T(0) || b == T(0), Vec<T>(0), a * b);
    };
    if (job.log) {
      const Vec<T> sum = strip.sum(values_of(g));
      strip.each([=](auto at) {
        // g - p sum, with p in its two parts so that nothing cancels where it is nearly 1.
        const Exponential<T> p(at.load(y));
        const Vec<T> own = at.load(g), most = p.power * sum;
        at.store(out, select(sum == T(0), own, fnma(most, p.fraction, own - most)));
      });
    } else {
      const Vec<T> dot = strip.sum([=](auto at) { return times(at.load(y), at.load(g)); });
      strip.each([=](auto at) { at.store(out, times(at.load(y), at.load(g) - dot)); });
    }
    strip.commit(job.grad_x, buffer);
  });
}

}  // namespace

FASTCLS_FLOAT_KERNEL(Softmax)
FASTCLS_FLOAT_KERNEL(LogSumExp)
FASTCLS_FLOAT_KERNEL(SoftmaxBackward)

}  // namespace fastcls
