#include "kernels/table.h"

#include "core/kernel.h"

namespace fastcls {
namespace {

using Floats = Vec<float>;

void write_curves(const Curves& curves, const float* numbers, float* out) {
  const Matrix<const float> knots = curves.knots, heights = curves.heights;
  for (Index j = 0; j < knots.cols; ++j) out[j] = numbers[curves.columns[j]];
  for_vectors<float>(knots.cols, [=](auto at) {
    const Floats x = at.load(out);
    Floats y = at.load(heights[0]);
    for (Index k = 1; k < knots.rows; ++k) {
      const Floats start = at.load(knots[k - 1]), length = at.load(knots[k]) - start;
      const Floats share = min(max(x - start, Floats(0)), length) / max(length, Floats(1e-30F));
      y = fma(share, at.load(heights[k]) - at.load(heights[k - 1]), y);
    }
    at.store(out, y);
  });
}

void compute(const ExpandTable& job) {
  const Index count = job.numbers.cols;
  const Matrix<const float> shapes = job.ramps.shapes;
  const Index curves = job.curves.knots.cols, hot = count + shapes.cols + curves;
  const float bend = 1 / (job.limit * job.limit);
  const Index cost = 10 + vectors_in<float>(job.out.cols) + 2 * curves;
  parallel_each(job.out.rows, cost, [&](Index row) {
    const float* numbers = job.numbers[row];
    float* out = job.out[row];
    for_vectors<float>(count, [=, squash = !job.ramps.bounds.empty()](auto at) {
      const Floats x = at.load(numbers);
      at.store(out, squash ? x / sqrt(fma(x * x, Floats(bend), Floats(1))) : x);
    });
    for (Index j = 0; shapes.cols > 0 && j < count; ++j) {
      const Range own{job.ramps.bounds[j], job.ramps.bounds[j + 1]};
      for_vectors<float>(own, [=, x = Floats(numbers[j])](auto at) {
        const Floats height = (x - at.load(shapes[0])) * at.load(shapes[1]);
        at.store(out + count, min(max(height, Floats(0)), Floats(0.5F)) - at.load(shapes[2]));
      });
    }
    if (curves > 0) write_curves(job.curves, numbers, out + hot - curves);
    fill(out + hot, job.out.cols - hot, 0.F);
    for (Index j = 0; j < job.ids.cols; ++j) {
      if (const Index place = job.places[job.ids[row][j]]; place >= 0) out[hot + place] = 1;
    }
  });
}

}  // namespace

FASTCLS_KERNEL(ExpandTable)

}  // namespace fastcls
