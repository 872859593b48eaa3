#include "kernels/arithmetic.h"

#include "bindings/call.h"

namespace fastcls {
namespace {

Shape common_shape(const Check& check, const Shape& a, const Shape& b) {
  const Shape& shorter = a.ndim() < b.ndim() ? a : b;
  Shape shape = &shorter == &a ? b : a;
  for (int axis = 0; axis < shorter.ndim(); ++axis) {
    const npy_intp own = shorter.data()[axis];
    npy_intp& size = shape[shape.ndim() - shorter.ndim() + axis];
    if (size == 1) size = own;
    if (size != own && own != 1) check.fail("shapes ", a, " and ", b, " do not broadcast together");
  }
  return shape;
}

template <class T>
Strided<T> operand(const Check& check, Array& array, const Array& out) {
  array.convert(kTypeNumber<T>, false);
  if (array.size() == 1 && array.ndim() <= out.ndim())
    return {array.data<T>(), out.rows(), out.cols(), 0, 0};
  check.broadcast("an operand", array, out.shape());
  const Strided<T> view = array.strided<T>();
  return view.col_stride == 0 ? view : Strided<T>(array.elements<T>());
}

// Whether a kernel can write `out` while it reads `input`.
bool safe_to_write(const Array& out, const Array& input) {
  return PyArray_ISCARRAY(out.get()) && (input.get() == out.get() || !input.may_overlap(out));
}

// The result has the dtype of `a`, or goes into `out`.
Array combine(Name name, Array a, Array b, const MaybeArray& out) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"add", "subtract", "multiply", "divide", "maximum", "minimum", "chain"});
  const Check check(name);
  const auto op = check.choice<Operator>("the operator", name, kNames);
  if (out) check.writable("the tensor", *out);
  return check.floating("input", out ? *out : a, [&]<class T>(T) {
    const bool direct = out && safe_to_write(*out, a) && safe_to_write(*out, b);
    const Array result =
        direct ? *out
               : Array::empty<T>(out ? out->shape() : common_shape(check, a.shape(), b.shape()));
    launch(Combine<T>{op, operand<T>(check, a, result), operand<T>(check, b, result),
                      result.out<T>()});
    if (out && !direct) out->assign(result);
    return out ? *out : result;
  });
}

// numpy.broadcast_to, in a twentieth of its time.
Array broadcast(Array x, const std::vector<npy_intp>& shape) {
  constexpr Check check("expand");
  check.broadcast("the tensor", x, check.sizes(shape));
  return x;
}

// The sum over the axes from `first` to `last`, divided by `divisor`, in the given shape.
Array sum(Array x, int first, int last, const std::vector<npy_intp>& shape, double divisor) {
  constexpr Check check("sum");
  std::array<Index, 3> sizes{1, 1, 1};
  for (int axis = 0; axis < x.ndim(); ++axis)
    sizes.at(axis < first ? 0 : axis <= last ? 1 : 2) *= x.dim(axis);
  return check.floating("input", x, [&]<class T>(T) {
    Array out = Array::empty<T>(check.sizes(shape));
    if (out.size() != sizes[0] * sizes[2]) check.fail("the sums do not have shape ", out.shape());
    if (out.size() == 0) return out;
    launch(Sum<T>{x.dense<T>(), sizes[0], sizes[1], sizes[2], out.data<T>()});
    const T by = static_cast<T>(divisor);
    if (by != 1)
      launch(Combine<T>{
          Operator::divide, out.out<T>(), {&by, out.rows(), out.cols(), 0, 0}, out.out<T>()});
    return out;
  });
}

// The result has the dtype of `a`.
Array where(Array mask, Array a, Array b) {
  constexpr Check check("where");
  if (mask.type() != NPY_BOOL) check.wrong_type("the mask", mask, "bool");
  return check.floating("input", a, [&]<class T>(T) {
    Array out = Array::empty<T>(
        common_shape(check, mask.shape(), common_shape(check, a.shape(), b.shape())));
    check.broadcast("the mask", mask, out.shape());
    if (out.size() > 0)
      launch(Select<T>{mask.bytes(), operand<T>(check, a, out), operand<T>(check, b, out),
                       out.out<T>()});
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
  m.def("combine", &combine, "operator"_a, "a"_a, "b"_a, "out"_a);
  m.def("broadcast", &broadcast, "x"_a, "shape"_a);
  m.def("sum", &sum, "x"_a, "first"_a, "last"_a, "shape"_a, "divisor"_a);
  m.def("where", &where, "mask"_a, "a"_a, "b"_a);
  m.def("sum_of_squares", &sum_of_squares, "arrays"_a);
});

}  // namespace
}  // namespace fastcls
