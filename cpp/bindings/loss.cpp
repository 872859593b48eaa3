#include "kernels/loss.h"

#include "bindings/loss.h"

namespace fastcls {
namespace {

template <class T>
void check_probabilities(const Check& check, const char* name, Array& array) {
  const auto values = array.span<T>();
  const auto found = std::ranges::find_if(values, [](T value) { return value < 0 || value > 1; });
  if (found == values.end()) return;
  check.fail(describe_element(name, array, found - values.begin()), ", but must be from 0 to 1");
}

// Returns the loss, its divisor, and its gradients by input and target where they are needed.
std::tuple<Array, Divisor, MaybeArray, MaybeArray> pointwise_loss(Name name, Array input,
                                                                  Array target, MaybeArray weight,
                                                                  MaybeArray pos_weight,
                                                                  Name reduction, Needs needs) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"l1_loss", "mse_loss", "binary_cross_entropy", "binary_cross_entropy_with_logits"});
  const Check check(name);
  const Loss kind = check.choice<Loss>("the loss", name, kNames);
  const Shape shape = input.shape();
  if (target.shape() != shape) {
    check.fail("target has shape ", target.shape(), " and input has shape ", shape,
               ", but they must be equal");
  }
  if (weight) check.broadcast("weight", *weight, shape);
  if (pos_weight) check.broadcast("pos_weight", *pos_weight, shape);
  return check.floating("input", input, [&]<class T>(T) {
    std::atomic<bool> improbable = false;
    LossResult<T> result(parse_reduction(check, reduction), shape,
                         static_cast<double>(input.size()));
    MaybeArray grad_input = Array::empty_if<T>(needs[0], shape);
    MaybeArray grad_target = Array::empty_if<T>(needs[1], shape);
    launch(PointwiseLoss<T>{kind, input.elements<T>(), target.elements<T>(), elements<T>(weight),
                            elements<T>(pos_weight), result.terms(), out<T>(grad_input),
                            out<T>(grad_target), result.scale(), result.total(), &improbable});
    if (improbable && kind == Loss::bce) check_probabilities<T>(check, "input", input);
    if (improbable) check_probabilities<T>(check, "target", target);
    return std::tuple(result.finish(), result.divisor(), std::move(grad_input),
                      std::move(grad_target));
  });
}

const Bindings bindings([](py::module_& m) {
  m.def("pointwise_loss", &pointwise_loss, "name"_a, "input"_a, "target"_a, "weight"_a,
        "pos_weight"_a, "reduction"_a, "needs"_a);
});

}  // namespace
}  // namespace fastcls
