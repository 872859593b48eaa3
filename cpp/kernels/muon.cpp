#include "kernels/muon.h"

#include <cmath>

#include "core/kernel.h"
#include "kernels/gemm.h"

namespace fastcls {
namespace {

// out = a I + b gram + c gram^2
template <class T>
void polynomial(Matrix<T> gram, const std::array<double, 3>& coefficients, Matrix<T> out) {
  run(Gemm<T>{gram, gram, out});
  const Vec<T> b(static_cast<T>(coefficients[1])), c(static_cast<T>(coefficients[2]));
  for_vectors<T>(out.size(), [=](auto at) {
    at.store(out.data, fma(at.load(out.data), c, at.load(gram.data) * b));
  });
  for (Index i = 0; i < out.rows; ++i) out[i][i] += static_cast<T>(coefficients[0]);
}

// Makes `steps` steps from x to `out`. Each multiplies x by a polynomial of its smaller Gram
// matrix, and the next Gram matrix follows from those two. So x itself is multiplied only once.
template <class T>
void iterate(Matrix<T> x, const std::array<double, 3>& coefficients, Index steps, Matrix<T> out) {
  const bool tall = x.rows >= x.cols;
  const Index n = std::min(x.rows, x.cols);
  const Scratch<T> scratch(4 * n, n);
  const auto square = [&](Index i) { return scratch.matrix().slice({i * n, (i + 1) * n}); };
  const Matrix<T> gram = square(0);
  Matrix<T> product = square(1), factor = square(2), spare = square(3);
  const Strided<T> transposed = Strided<T>(x).transposed();
  run(tall ? Gemm<T>{transposed, x, gram} : Gemm<T>{x, transposed, gram});
  polynomial(gram, coefficients, product);
  for (Index step = 1; step < steps; ++step) {
    const Matrix<T> latest = step == 1 ? product : factor;
    run(Gemm<T>{latest, gram, spare});
    run(Gemm<T>{spare, latest, gram});
    polynomial(gram, coefficients, factor);
    run(Gemm<T>{product, factor, spare});
    std::swap(product, spare);
  }
  run(tall ? Gemm<T>{x, product, out} : Gemm<T>{product, x, out});
}

// Returns whichever of x and `spare` has the result.
template <class T>
Matrix<T> orthogonalize(Matrix<T> x, Matrix<T> spare, const NewtonSchulz& iteration) {
  const double squares = Elements<T>(0.5, x).sum(
      [=](Index row, auto at) { return at.load(x[row]) * at.load(x[row]); });
  const Vec<T> scale(static_cast<T>(1 / std::max(std::sqrt(squares), iteration.eps)));
  for_vectors<T>(x.size(), [=](auto at) { at.store(x.data, at.load(x.data) * scale); });
  // Steps on the Gram matrix save work only if it is much smaller than x. Each magnifies its
  // rounding errors twelve times, so after three it is computed from x again.
  const bool oblong = 2 * std::max(x.rows, x.cols) > 3 * std::min(x.rows, x.cols);
  const Index at_once = oblong ? 3 : 1;
  for (Index left = iteration.steps; left > 0; left -= at_once) {
    iterate(x, iteration.coefficients, std::min(left, at_once), spare);
    std::swap(x, spare);
  }
  return x;
}

template <class T>
void compute(const Muon<T>& job) {
  const Index rows = job.parameter.rows / job.groups, cols = job.parameter.cols;
  const auto group = [&](Index g) {
    T *parameter = job.parameter[g * rows], *buffer = job.momentum_buffer[g * rows];
    const T* grad = job.grad[g * rows];
    const Scratch<T> update(rows, cols), spare(rows, cols);
    const Vec<T> momentum(static_cast<T>(job.momentum));
    for_vectors<T>(rows * cols, [=, out = update.data(), nesterov = job.nesterov](auto at) {
      const Vec<T> own = at.load(grad), mean = fma(at.load(buffer) - own, momentum, own);
      at.store(buffer, mean);
      at.store(out, nesterov ? fma(mean - own, momentum, own) : mean);
    });
    const T* direction = orthogonalize(update.matrix(), spare.matrix(), job.iteration).data;
    const Vec<T> decay(static_cast<T>(job.decay)), rate(static_cast<T>(-job.lr));
    for_vectors<T>(rows * cols, [=](auto at) {
      at.store(parameter, fma(at.load(direction), rate, at.load(parameter) * decay));
    });
  };
  if (job.groups == 1) return group(0);  // the products share the threads themselves
  const auto products = static_cast<double>(2 * job.iteration.steps * std::min(rows, cols) * rows);
  parallel_each(job.groups, 200 + 0.15 * vectors_in<T>(cols) * products, group);
}

}  // namespace

FASTCLS_FLOAT_KERNEL(Muon)

}  // namespace fastcls
