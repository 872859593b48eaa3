// A linear layer for prediction, whose weight is laid out for the matrix product once.
#include "bindings/activation.h"
#include "bindings/linear.h"
#include "bindings/precision.h"
#include "kernels/gemm.h"

namespace fastcls {
namespace {

constexpr Check check("packed_linear");

Shape packed_shape(const Array& weight) { return {weight.cols() * packed_cols(weight.dim(0))}; }

// The layout belongs to the instruction set that is in use, and to the precision.
Array pack_weight(Array weight, bool bfloat16) {
  check.ndim("weight", weight, 2);
  Array packed = Array::empty<float>(packed_shape(weight));
  std::fill_n(packed.data<float>(), packed.size(), 0.0F);  // for the padding that Pack skips
  if (packed.size() > 0) {
    launch(Pack<float>{weight.strided<float>().transposed(), packed.data<float>(),
                       precision_for(bfloat16)});
  }
  return packed;
}

// Returns activation(x weight' + bias) + residual. A row's bits do not depend on the other rows.
// `bfloat16` must be what `pack_weight` was given. GELU in bfloat16 is within 2e-4.
Array packed_linear(Array x, Array weight, MaybeArray packed, MaybeArray bias, MaybeArray residual,
                    Name activation, bool bfloat16) {
  const Shape shape = linear_shape(check, x, weight, bias);
  check.shape("the packed weight", packed, packed_shape(weight));
  check.shape("the residual", residual, shape);
  Array y = Array::empty<float>(shape);
  const Epilogue<float> epilogue{{}, {}, elements<float>(residual)};
  launch(Gemm<float>{.a = x.strided<float>(),
                     .b = weight.strided<float>().transposed(),
                     .c = y.out<float>(),
                     .bias = dense<float>(bias),
                     .activation = parse_activation(check, activation),
                     .packed_b = dense<float>(packed),
                     .epilogue = &epilogue,
                     .precision = precision_for(bfloat16)});
  return y;
}

const Bindings bindings([](py::module_& m) {
  m.def("pack_weight", &pack_weight, "weight"_a, "bfloat16"_a = false);
  m.def("packed_linear", &packed_linear, "x"_a, "weight"_a, "packed"_a, "bias"_a, "residual"_a,
        "activation"_a, "bfloat16"_a = false);
});

}  // namespace
}  // namespace fastcls
