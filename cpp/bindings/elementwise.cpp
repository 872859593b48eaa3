#include "kernels/elementwise.h"

#include "bindings/call.h"
#include "bindings/walk.h"

#define NO_IMPORT_UFUNC
#include <numpy/ufuncobject.h>

namespace fastcls {
namespace {

using Operands = std::span<Array>;

py::handle numpy, ufunc_type;  // set at import, and never released

Shape common_shape(const Check& check, Operands operands) {
  const Array& longest = *std::ranges::max_element(operands, {}, &Array::ndim);
  Shape shape = longest.shape();
  for (const Array& operand : operands) {
    for (int axis = 0; axis < operand.ndim(); ++axis) {
      const Index own = operand.dim(axis);
      npy_intp& size = shape[shape.ndim() - operand.ndim() + axis];
      if (size == 1) size = own;
      if (size != own && own != 1) {
        const Shape other = &operand == &longest ? shape : longest.shape();
        const bool first = &operand < &longest;
        check.fail("shapes ", first ? operand.shape() : other, " and ",
                   first ? other : operand.shape(), " do not broadcast together");
      }
    }
  }
  return shape;
}

// Whether a kernel can write `out` while it reads the operands.
bool safe_to_write(const Array& out, Operands operands) {
  const bool contiguous_rows =
      PyArray_IS_C_CONTIGUOUS(out.get()) || has_channels_innermost(out) ||
      (out.cols() > 1 && out.byte_stride(out.ndim() - 1) == out.item_bytes());
  return PyArray_ISBEHAVED(out.get()) && contiguous_rows &&
         std::ranges::all_of(operands, [&](const Array& operand) {
           return operand.get() == out.get() || !operand.may_overlap(out);
         });
}

// Whether an operand has all the elements of a dense result, in the same order.
bool is_dense_like(const Array& result, const Array& operand) {
  if (operand.size() != result.size()) return false;
  if (!result.prefers_channels_last()) return PyArray_IS_C_CONTIGUOUS(operand.get());
  return operand.ndim() == result.ndim() && operand.is_channels_last();
}

// Replaces an operand by a dense copy in the layout of the result.
void lay_out_like(const Array& result, Array& operand) {
  if (!has_channels_innermost(result)) return operand.convert(operand.type(), true);
  Shape shape = result.shape();
  const int added = result.ndim() - operand.ndim();
  for (int axis = 0; axis < result.ndim(); ++axis)
    shape[axis] = axis < added ? 1 : operand.dim(axis - added);
  const Array copy = Array::empty_channels_last(shape, operand.type());
  copy.assign(operand);
  operand = copy;
}

// Loops spend their time starting on rows that are shorter than these. NumPy's take 10 to 20 ns.
constexpr Index kShortRow = 8, kShortForNumpy = 32;

// Calls run(walk) to fill `out`, or else a new array of this type. Operands that are neither
// contiguous nor broadcast along the innermost axis are copied first. Many rows that are shorter
// than `short_row` become one long one, through dense copies of the operands in the full shape.
template <class Run>
Array fill(const Check& check, Operands operands, const MaybeArray& out, int type, Index short_row,
           const Run& run) {
  if (out) check.writable("the tensor", *out);
  for (Array& operand : operands) {
    if (out && !broadcasts_to(operand, *out)) check.broadcast("an operand", operand, out->shape());
  }
  const bool direct = out && out->type() == type && safe_to_write(*out, operands);
  const Array result = direct ? *out
                              : Layout{result_is_channels_last(operands)}.empty(
                                    out ? out->shape() : common_shape(check, operands), type);
  if (result.size() > 0) {
    const Walk walk = walk_over(result, operands);
    const Index row = walk.axes[0].size;
    const bool joins = row < short_row && result.size() * short_row > 512 * row && is_dense(result);
    bool copied = false;
    for (Index i = 0; i < std::ssize(operands); ++i) {
      const Index step = walk.axes[0].steps.at(i + 1);
      if (joins && operands[i].size() > 1) {
        if (is_dense_like(result, operands[i])) continue;
        check.broadcast("an operand", operands[i], result.shape());
      } else if (step == 0 || step == operands[i].item_bytes()) {
        continue;
      }
      lay_out_like(result, operands[i]);
      copied = true;
    }
    copied ? run(walk_over(result, operands)) : run(walk);
  }
  if (out && !direct) out->assign(result);
  return out ? *out : result;
}

// Runs the inner loop that the NumPy function of this name has for the operands' type.
Array evaluate_by_numpy(Name name, Operands operands, const MaybeArray& out) {
  const Check check(name);
  const py::object found = py::getattr(numpy, py::str(name.data(), name.size()), py::none());
  const auto* function = reinterpret_cast<const PyUFuncObject*>(found.ptr());
  const int count = static_cast<int>(operands.size()), type = operands[0].type();
  if (!py::type::handle_of(found).is(ufunc_type) || function->core_enabled || function->nout != 1 ||
      function->nin != count) {
    check.fail("there is no such function of ", count, " operands of this dtype");
  }
  // The loop for integer powers may raise, which another thread must not.
  const bool may_raise = std::string_view(function->name) == "power" && !PyTypeNum_ISFLOAT(type);
  for (Index loop = 0; loop < function->ntypes && !may_raise; ++loop) {
    const std::span types(function->types + loop * function->nargs, count + 1);
    if (std::ranges::count(types.first(count), type) < count) continue;
    // Floats come from sin and its like; the rest is comparisons and integer arithmetic.
    const Nanoseconds cost = PyTypeNum_ISFLOAT(types.back())
                                 ? 0.4
                                 : 0.02 * static_cast<double>(operands[0].item_bytes());
    return fill(check, operands, out, types.back(), kShortForNumpy, [&](const Walk& walk) {
      launch(ForeignLoop{function->functions[loop], function->data[loop], count, cost, walk});
    });
  }
  check.fail<py::type_error>("not defined for dtype ", describe_dtype(operands[0]));
}

// A Formula, or else the NumPy function of that name, in the dtype of `out` or the first operand.
Array evaluate_into(Name name, Operands operands, const MaybeArray& out) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"add",     "subtract", "multiply",    "divide",       "chain",        "chain_divide",
       "maximum", "minimum",  "remainder",   "floor_divide", "trunc_divide", "heaviside",
       "ties",    "prelu",    "absolute",    "negative",     "sign",         "floor",
       "ceil",    "trunc",    "rint",        "sqrt",         "rsqrt",        "reciprocal",
       "cube",    "exp",      "expm1",       "log",          "log2",         "log10",
       "log1p",   "logit",    "logit_slope", "add_scaled",   "lerp",         "clamp",
       "within",  "addcmul",  "addcdiv",     "nan_to_num"});
  static_assert(kNames.size() == static_cast<std::size_t>(Formula::nan_to_num) + 1);
  const Check check(name);
  const int type = out ? out->type() : operands[0].type();
  for (Array& operand : operands) operand.convert(type, false);
  const auto* known = std::ranges::find(kNames, name);
  if (known == kNames.end() || !PyTypeNum_ISFLOAT(type))
    return evaluate_by_numpy(name, operands, out);
  const auto formula = static_cast<Formula>(known - kNames.begin());
  if (std::ssize(operands) != operands_of(formula))
    check.fail("takes ", operands_of(formula), " operands, not ", operands.size());
  return check.floating("input", operands[0], [&]<class T>(T) {
    return fill(check, operands, out, type, kShortRow,
                [&](const Walk& walk) { launch(Evaluate<T>{formula, walk}); });
  });
}

template <bool in_place>
Array evaluate(Name name, Array a, const MaybeArray& b, const MaybeArray& c, const MaybeArray& d) {
  std::array<Array, 4> operands{std::move(a)};
  std::size_t count = 1;
  for (const MaybeArray* more : {&b, &c, &d}) {
    if (*more) operands.at(count++) = **more;
  }
  return evaluate_into(name, std::span(operands).first(count),
                       in_place ? MaybeArray(operands[0]) : std::nullopt);
}

// `evaluate` of two operands, into `out` if there is one.
Array combine(Name name, Array a, Array b, const MaybeArray& out) {
  std::array operands{std::move(a), std::move(b)};
  return evaluate_into(name, operands, out);
}

// The result has the dtype of `a`, or goes into `out`.
Array where(Array mask, Array a, Array b, const MaybeArray& out) {
  constexpr Check check("where");
  if (mask.type() != NPY_BOOL) check.wrong_type("the mask", mask, "bool");
  const int type = out ? out->type() : a.type();
  a.convert(type, false);
  b.convert(type, false);
  const Index item = a.item_bytes();
  if (item > 8) check.wrong_type("input", a, "of at most 8 bytes");
  std::array operands{std::move(mask), std::move(a), std::move(b)};
  return fill(check, operands, out, type, kShortRow,
              [&](const Walk& walk) { launch(Select{item, walk}); });
}

const Bindings bindings([](py::module_& m) {
  numpy = py::module_::import("numpy").release();
  ufunc_type = py::getattr(numpy, "ufunc").release();
  m.def("evaluate", &evaluate<false>, "function"_a, "a"_a, "b"_a = py::none(), "c"_a = py::none(),
        "d"_a = py::none());
  m.def("update", &evaluate<true>, "function"_a, "a"_a, "b"_a = py::none(), "c"_a = py::none(),
        "d"_a = py::none());
  m.def("combine", &combine, "function"_a, "a"_a, "b"_a, "out"_a);
  m.def("where", &where, "mask"_a, "a"_a, "b"_a, "out"_a);
});

}  // namespace
}  // namespace fastcls
