#include "kernels/channel_norm.h"

#include "bindings/call.h"
#include "bindings/layout.h"

namespace fastcls {
namespace {

using Outputs = std::tuple<Array, Array, Array>;  // y, the mean and the inverse deviation
using Gradients = std::tuple<MaybeArray, MaybeArray, MaybeArray>;

template <class T>
void zero(const MaybeArray& array) {
  if (array) std::fill_n(array->data<T>(), array->size(), T(0));
}

// The checked arguments of batch norm, which has no `groups`, or of group norm.
class Arguments {
 public:
  Arguments(Array& x, MaybeArray& weight, MaybeArray& bias, std::optional<Index> groups,
            bool training, bool relu)
      : check(groups ? "group_norm" : "batch_norm"),
        x_(x),
        weight_(weight),
        bias_(bias),
        groups_(groups.value_or(0)),
        training_(training),
        relu_(relu),
        layout_{x.prefers_channels_last()} {
    if (x.ndim() < 2) check.fail("input has shape ", x.shape(), ", but must be (N, C, ...)");
    if (groups && (*groups < 1 || x.dim(1) % *groups != 0)) {
      check.fail("num_groups is ", *groups, ", but must be positive and divide the ", x.dim(1),
                 " channels of input, which has shape ", x.shape());
    }
    per_channel("weight", weight);
    per_channel("bias", bias);
  }

  void per_channel(const char* name, const MaybeArray& array) const {
    if (array && !(array->ndim() == 1 && array->dim(0) == x_.dim(1))) {
      check.fail("input of shape ", x_.shape(), " has ", x_.dim(1), " channels, but ", name,
                 " has shape ", array->shape());
    }
  }

  template <class T>
  Outputs forward(double eps, T* running_mean, T* running_variance, double momentum) const {
    if (!(eps >= 0)) check.fail("eps is ", eps, ", but cannot be negative");
    const Array y = layout_.empty(x_.shape(), kTypeNumber<T>);
    const Array mean = Array::empty<T>(statistics()), inverse = Array::empty<T>(statistics());
    if (y.size() > 0) {
      launch(ChannelNorm<T>{inputs<T>(), static_cast<T>(eps), y.data<T>(), mean.data<T>(),
                            inverse.data<T>(), running_mean, running_variance,
                            static_cast<T>(momentum)});
    } else {
      zero<T>(mean);
      zero<T>(inverse);
    }
    return {y, mean, inverse};
  }

  Gradients backward(Array& grad, Array& mean, Array& inverse, Needs needs) const {
    check.shape("the gradient", grad, x_.shape());
    check.shape("the mean", mean, statistics());
    check.shape("the inverse deviation", inverse, statistics());
    return check.floating("input", x_, [&]<class T>(T) {
      MaybeArray grad_x;
      if (needs[0]) grad_x = layout_.empty(x_.shape(), kTypeNumber<T>);
      const MaybeArray grad_weight = Array::empty_if<T>(needs[1], {x_.dim(1)});
      const MaybeArray grad_bias = Array::empty_if<T>(needs[2], {x_.dim(1)});
      if (x_.size() > 0) {
        launch(ChannelNormBackward<T>{inputs<T>(), mean.dense<T>(), inverse.dense<T>(),
                                      layout_.read<T>(grad), data<T>(grad_x), data<T>(grad_weight),
                                      data<T>(grad_bias)});
      } else {
        zero<T>(grad_weight);
        zero<T>(grad_bias);
      }
      return Gradients(grad_x, grad_weight, grad_bias);
    });
  }

  Check check;

 private:
  Shape statistics() const { return groups_ > 0 ? Shape{x_.dim(0), groups_} : Shape{x_.dim(1)}; }

  template <class T>
  ChannelNormInputs<T> inputs() const {
    const Index channels = x_.dim(1), pixels = x_.inner(1);
    return {{x_.dim(0), channels, pixels, layout_.channels_last || channels == 1 || pixels == 1},
            groups_,
            layout_.read<T>(x_),
            dense<T>(weight_),
            dense<T>(bias_),
            training_,
            relu_};
  }

  Array& x_;
  MaybeArray &weight_, &bias_;
  Index groups_;
  bool training_, relu_;
  Layout layout_;
};

Outputs batch_norm(Array x, MaybeArray weight, MaybeArray bias, const MaybeArray& running_mean,
                   const MaybeArray& running_var, bool training, double momentum, double eps,
                   bool relu) {
  const Arguments arguments(x, weight, bias, std::nullopt, training, relu);
  const Check& check = arguments.check;
  if (running_mean.has_value() != running_var.has_value() || !(running_mean || training))
    check.fail("give running_mean and running_var, or in training neither");
  arguments.per_channel("running_mean", running_mean);
  arguments.per_channel("running_var", running_var);
  if (training && x.dim(0) == 1 && x.inner(1) == 1)
    check.fail("training needs 2 values per channel, not shape ", x.shape());
  const bool updates = training && running_mean;
  if (updates) {
    check.writable("running_mean", *running_mean);
    check.writable("running_var", *running_var);
  }
  return check.floating("input", x, [&]<class T>(T) {
    // The kernel updates a copy of an array that it cannot use as it is.
    std::array<MaybeArray, 2> running{running_mean, running_var};
    for (MaybeArray& array : running) {
      if (updates && array->may_overlap(x)) array = array->copy(kTypeNumber<T>);
      if (array) array->convert(kTypeNumber<T>, true);
    }
    Outputs outputs = arguments.forward<T>(eps, data<T>(running[0]), data<T>(running[1]), momentum);
    if (updates && running[0]->get() != running_mean->get()) running_mean->assign(*running[0]);
    if (updates && running[1]->get() != running_var->get()) running_var->assign(*running[1]);
    return outputs;
  });
}

Gradients batch_norm_backward(Array grad, Array x, MaybeArray weight, MaybeArray bias, Array mean,
                              Array inverse, bool training, bool relu, Needs needs) {
  return Arguments(x, weight, bias, std::nullopt, training, relu)
      .backward(grad, mean, inverse, needs);
}

Outputs group_norm(Array x, MaybeArray weight, MaybeArray bias, Index groups, double eps) {
  const Arguments arguments(x, weight, bias, groups, true, false);
  return arguments.check.floating(
      "input", x, [&]<class T>(T) { return arguments.forward<T>(eps, nullptr, nullptr, 0); });
}

Gradients group_norm_backward(Array grad, Array x, MaybeArray weight, Array mean, Array inverse,
                              Index groups, Needs needs) {
  MaybeArray bias;
  return Arguments(x, weight, bias, groups, true, false).backward(grad, mean, inverse, needs);
}

const Bindings bindings([](py::module_& m) {
  m.def("batch_norm", &batch_norm, "x"_a, "weight"_a, "bias"_a, "running_mean"_a, "running_var"_a,
        "training"_a, "momentum"_a, "eps"_a, "relu"_a);
  m.def("batch_norm_backward", &batch_norm_backward, "grad"_a, "x"_a, "weight"_a, "bias"_a,
        "mean"_a, "inverse_deviation"_a, "training"_a, "relu"_a, "needs"_a);
  m.def("group_norm", &group_norm, "x"_a, "weight"_a, "bias"_a, "groups"_a, "eps"_a);
  m.def("group_norm_backward", &group_norm_backward, "grad"_a, "x"_a, "weight"_a, "mean"_a,
        "inverse_deviation"_a, "groups"_a, "needs"_a);
});

}  // namespace
}  // namespace fastcls
