#include "kernels/muon.h"

#include <cmath>

#include "core/kernel.h"
#include "core/members.h"
#include "kernels/gemm.h"

namespace fastcls {
namespace {

// These rows of `out` = a I + b gram + c gram^2.
template <class T>
void polynomial(Matrix<T> gram, const std::array<double, 3>& coefficients, Range rows,
                Matrix<T> out) {
  const Matrix<T> from = gram.slice(rows), to = out.slice(rows);
  run(Gemm<T>{from, gram, to});
  const Vec<T> b(static_cast<T>(coefficients[1])), c(static_cast<T>(coefficients[2]));
  Elements<T>(0.5, from, to).each([=](Index row, auto at) {
    at.store(to[row], fma(at.load(to[row]), c, at.load(from[row]) * b));
  });
  for (Index i = rows.begin; i < rows.end; ++i) out[i][i] += static_cast<T>(coefficients[0]);
}

// Calls body(rows) on ranges that cover n rows, each of which it multiplies by (n, `columns`) in
// all. A small product takes little longer than starting a region, so several share one.
template <class T>
void for_rows(Index n, Index columns, const auto& body) {
  constexpr Index kSmall = 256, kUnit = 2;
  if (n > kSmall || columns > 4 * kSmall) return body(Range{0, n});
  const Nanoseconds cost = 0.15 * vectors_in<T>(columns) * static_cast<double>(n * n);
  const int tasks = plan_tasks(cost, ceil_div(n, 3 * kUnit));
  run_tasks(tasks, [&](int task) { body(share_of(n, tasks, task, kUnit)); });
}

// Makes `steps` steps from x to `out`. Each multiplies x by a polynomial of its smaller Gram
// matrix, and the next Gram matrix follows from those two. So x itself is multiplied only once.
// Polynomials of one matrix commute, which lets each row of a product need only that row of the
// last.
template <class T>
void iterate(Matrix<T> x, const std::array<double, 3>& coefficients, Index steps, Matrix<T> out) {
  const bool tall = x.rows > x.cols;
  const Index n = std::min(x.rows, x.cols);
  const Scratch<T> scratch(4 * n, n);
  const auto square = [&](Index i) { return scratch.matrix().slice({i * n, (i + 1) * n}); };
  Matrix<T> gram = square(0), product = square(1), factor = square(2), spare = square(3);
  const Strided<T> transposed = Strided<T>(x).transposed();
  run(tall ? Gemm<T>{transposed, x, gram} : Gemm<T>{x, transposed, gram});
  const bool ends_by_rows = steps == 1 && !tall;
  for_rows<T>(n, n + (ends_by_rows ? x.cols : 0), [&](Range rows) {
    polynomial(gram, coefficients, rows, product);
    if (ends_by_rows) run(Gemm<T>{product.slice(rows), x, out.slice(rows)});
  });
  if (ends_by_rows) return;
  for (Index step = 1; step < steps; ++step) {
    const Matrix<T> latest = step == 1 ? product : factor;
    for_rows<T>(n, 2 * n, [&](Range rows) {
      const Scratch<T> half(rows.size(), n);
      run(Gemm<T>{latest.slice(rows), gram, half.matrix()});
      run(Gemm<T>{half.matrix(), latest, spare.slice(rows)});
    });
    std::swap(gram, spare);
    for_rows<T>(n, 2 * n, [&](Range rows) {
      polynomial(gram, coefficients, rows, factor);
      run(Gemm<T>{factor.slice(rows), product, spare.slice(rows)});
    });
    std::swap(product, spare);
  }
  run(tall ? Gemm<T>{x, product, out} : Gemm<T>{product, x, out});
}

// Returns whichever of x and `spare` has the result. `squares` is the sum of those of x.
template <class T>
Matrix<T> orthogonalize(Matrix<T> x, double squares, Matrix<T> spare,
                        const NewtonSchulz& iteration) {
  const Vec<T> scale(static_cast<T>(1 / std::max(std::sqrt(squares), iteration.eps)));
  Elements<T>(0.5, x).each([=](Index row, auto at) { at.store(x[row], at.load(x[row]) * scale); });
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
  const Vec<T> momentum(static_cast<T>(job.momentum));
  const auto next_buffer = [=](Vec<T> buffer, Vec<T> grad) {
    return fma(buffer - grad, momentum, grad);
  };
  const Scratch<T> updates(job.parameter.rows, cols), spares(job.parameter.rows, cols);
  Matrix<T> direction = updates.matrix();  // or `spares`: every group's result is in the same one
  const auto of_group = [=](auto matrix, Index g) {
    return matrix.slice({g * rows, (g + 1) * rows});
  };

  // The products can be interrupted, so nothing changes until all of them are done.
  const auto products = static_cast<double>(2 * job.iteration.steps * std::min(rows, cols) * rows);
  const MemberCost cost{200 + 0.15 * vectors_in<T>(cols) * products, 0,
                        3 * static_cast<double>(job.iteration.steps)};
  parallel_members(job.groups, cost, [&](Index g) {
    const Matrix<const T> grad = of_group(job.grad, g), buffer = of_group(job.momentum_buffer, g);
    const Matrix<T> update = of_group(updates.matrix(), g);
    const double squares =
        Elements<T>(2, grad).sum([=, nesterov = job.nesterov](Index row, auto at) {
          const Vec<T> own = at.load(grad[row]), mean = next_buffer(at.load(buffer[row]), own);
          const Vec<T> out = nesterov ? fma(mean - own, momentum, own) : mean;
          at.store(update[row], out);
          return out * out;
        });
    const Matrix<T> result =
        orthogonalize(update, squares, of_group(spares.matrix(), g), job.iteration);
    if (g == 0) direction.data = result.data;
  });

  const Matrix<T> parameter = job.parameter, buffer = job.momentum_buffer;
  const Matrix<const T> grad = job.grad;
  const Vec<T> decay(static_cast<T>(job.decay)), rate(static_cast<T>(-job.lr));
  Elements<T>(2, parameter).each([=](Index row, auto at) {
    at.store(buffer[row], next_buffer(at.load(buffer[row]), at.load(grad[row])));
    at.store(parameter[row], fma(at.load(direction[row]), rate, at.load(parameter[row]) * decay));
  });
}

}  // namespace

FASTCLS_FLOAT_KERNEL(Muon)

}  // namespace fastcls
