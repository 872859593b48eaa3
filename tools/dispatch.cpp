// Checks the choice of instruction set with no Python, and so on processors too old for NumPy:
// `dispatch ISA` expects that choice, and a right result from a threaded layer.
#include "core/dispatch.h"

#include <algorithm>
#include <cstdio>
#include <vector>

#include "core/parallel.h"
#include "kernels/gemm.h"

namespace {

using namespace fastcls;

struct Program final : Caller {
  void expect_long_work() override {}
  bool wants_to_stop() override { return false; }
};

// relu(a b) on small integers, whose sums are exact.
bool layer_is_right() {
  constexpr Index kSize = 131;
  std::vector<float> a(kSize * kSize), c(a.size());
  for (Index i = 0; i < std::ssize(a); ++i) a[i] = static_cast<float>(i % 7 - 3);
  const Strided<float> left(a.data(), kSize, kSize, kSize, 1), right = left.transposed();
  run(Gemm<float>{.a = left,
                  .b = right,
                  .c = {c.data(), kSize, kSize, kSize},
                  .activation = {Activation::relu}});
  for (Index i = 0; i < std::ssize(c); ++i) {
    float sum = 0;
    for (Index k = 0; k < kSize; ++k) sum += *left.at(i / kSize, k) * *right.at(k, i % kSize);
    if (c[i] != std::max(sum, 0.F)) return false;
  }
  return true;
}

}  // namespace

int main(int count, char** arguments) {
  select_isa(available_isas().back());
  set_thread_count(2);
  const Program program;
  const bool ok = count == 2 && isa_name() == arguments[1] && layer_is_right();
  std::printf("%s: %s\n", ok ? "ok" : "FAILED", isa_name().c_str());
  return ok ? 0 : 1;
}
