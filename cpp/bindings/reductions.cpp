#include "kernels/reductions.h"

#include "bindings/call.h"
#include "bindings/walk.h"
#include "kernels/elementwise.h"

namespace fastcls {
namespace {

// The sizes before, within and after the axes from `first` to `last`.
std::array<Index, 3> sizes_around(const Array& x, int first, int last) {
  std::array<Index, 3> sizes{1, 1, 1};
  for (int axis = 0; axis < x.ndim(); ++axis)
    sizes.at(axis < first ? 0 : axis <= last ? 1 : 2) *= x.dim(axis);
  return sizes;
}

// A Fold over the axes from `first` to `last`, divided by `divisor`, in the given shape.
Array reduce(Name name, Array x, int first, int last, const std::vector<npy_intp>& shape,
             double divisor) {
  static constexpr auto kNames =
      std::to_array<std::string_view>({"sum", "squares", "product", "maximum", "minimum"});
  const Check check(name);
  const auto fold = check.choice<Fold>("the reduction", name, kNames);
  const std::array sizes = sizes_around(x, first, last);
  return check.floating("input", x, [&]<class T>(T) {
    Array out = Array::empty<T>(check.sizes(shape));
    if (out.size() != sizes[0] * sizes[2]) check.fail("the result is not of shape ", out.shape());
    if (out.size() == 0) return out;
    launch(Reduce<T>{fold, x.dense<T>(), sizes[0], sizes[1], sizes[2], out.data<T>()});
    if (divisor == 1) return out;
    const std::array operands{out, Array::empty<T>({})};
    *operands[1].template data<T>() = static_cast<T>(divisor);
    launch(Evaluate<T>{Formula::divide, walk_over(out, operands)});
    return out;
  });
}

Array scan(Array x, int dim, bool product, bool backwards) {
  const Check check(product ? "cumprod" : "cumsum");
  const int axis = check.axis(dim, x);
  const std::array sizes = sizes_around(x, axis, axis);
  return check.floating("input", x, [&]<class T>(T) {
    Array out = Array::empty<T>(x.shape());
    if (out.size() > 0) {
      launch(
          Scan<T>{product, backwards, x.dense<T>(), sizes[0], sizes[1], sizes[2], out.data<T>()});
    }
    return out;
  });
}

double sum_of_squares(std::vector<Array> arrays) {
  double total = 0;
  for (Array& x : arrays) {
    double own = 0;
    Check("norm").floating("input", x,
                           [&]<class T>(T) { launch(SumOfSquares<T>{x.elements<T>(), &own}); });
    // Squares overflow float32 long before a norm does.
    if (std::isinf(own)) launch(SumOfSquares<double>{x.elements<double>(), &own});
    total += own;
  }
  return total;
}

const Bindings bindings([](py::module_& m) {
  m.def("reduce", &reduce, "fold"_a, "x"_a, "first"_a, "last"_a, "shape"_a, "divisor"_a);
  m.def("scan", &scan, "x"_a, "dim"_a, "product"_a, "backwards"_a);
  m.def("sum_of_squares", &sum_of_squares, "arrays"_a);
});

}  // namespace
}  // namespace fastcls
