#include "kernels/table.h"

#include "core/kernel.h"

namespace fastcls {
namespace {

using Floats = Vec<float>;

void compute(const ExpandTable& job) {
  const Index count = job.numbers.cols;
  const Matrix<const float> shapes = job.ramps.shapes;
  const Index hot = count + shapes.cols;
  parallel_each(job.out.rows, 10 + vectors_in<float>(job.out.cols), [&](Index row) {
    const float* numbers = job.numbers[row];
    float* out = job.out[row];
    for_vectors<float>(count, [=, squash = !job.ramps.bounds.empty()](auto at) {
      const Floats x = at.load(numbers);
      at.store(out, squash ? x / sqrt(fma(x * x, Floats(1.F / 9), Floats(1))) : x);
    });
    for (Index j = 0; shapes.cols > 0 && j < count; ++j) {
      const Range own{job.ramps.bounds[j], job.ramps.bounds[j + 1]};
      for_vectors<float>(own, [=, x = Floats(numbers[j])](auto at) {
        const Floats height = (x - at.load(shapes[0])) * at.load(shapes[1]);
        at.store(out + count, min(max(height, Floats(0)), Floats(0.5F)) - at.load(shapes[2]));
      });
    }
    fill(out + hot, job.out.cols - hot, 0.F);
    for (Index j = 0; j < job.ids.cols; ++j) {
      if (const Index place = job.places[job.ids[row][j]]; place >= 0) out[hot + place] = 1;
    }
  });
}

}  // namespace

FASTCLS_KERNEL(ExpandTable)

}  // namespace fastcls
