#include "kernels/softmax.h"

#include "core/kernel.h"
#include "kernels/softmax_row.h"

namespace fastcls {
namespace {

template <class T>
void compute(const Softmax<T>& job) {
  for_strips<T>(job.x.rows, job.x.cols, 3, [&]<class Strip>(Strip strip) {
    BufferOf<Strip> buffer;
    const T* x = strip.input(job.x, buffer);
    T* y = strip.output(job.y, buffer);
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
void compute(const SoftmaxBackward<T>& job) {
  for_strips<T>(job.y.rows, job.y.cols, 3, [&]<class Strip>(Strip strip) {
    BufferOf<Strip> y_buffer, buffer;
    const T* y = strip.input(job.y, y_buffer);
    const T* g = strip.input(job.grad_y, buffer);
    T* out = strip.output(job.grad_x, buffer);
    // A row that receives no gradient passes none on, whatever it holds.
    const auto unused = strip.sum([=](auto at) { return abs(at.load(g)); }) == T(0);
    if (job.log) {
      const Vec<T> sum = strip.sum(values_of(g));
      strip.each([=](auto at) {
        // g - p sum, through p - 1 where p is near 1 and the two would cancel.
        const Vec<T> log_p = at.load(y), own = at.load(g);
        const Vec<T> grad = select(log_p > T(-0.5), fnma(expm1_nonpositive(log_p), sum, own - sum),
                                   fnma(exp_nonpositive(log_p), sum, own));
        at.store(out, select(unused, Vec<T>(0), grad));
      });
    } else {
      const Vec<T> dot = strip.sum([=](auto at) { return weighted(at.load(y), at.load(g)); });
      strip.each([=](auto at) {
        at.store(out, select(unused, Vec<T>(0), weighted(at.load(y), at.load(g) - dot)));
      });
    }
    strip.commit(job.grad_x, buffer);
  });
}

}  // namespace

FASTCLS_FLOAT_KERNEL(Softmax)
FASTCLS_FLOAT_KERNEL(SoftmaxBackward)

}  // namespace fastcls
