#include "kernels/random.h"

#include "bindings/call.h"

namespace fastcls {
namespace {

Array dropout(Array x, double p, std::uint64_t seed) {
  constexpr Check check("dropout");
  check.probability("p", p);
  return check.floating("input", x, [&]<class T>(T) {
    Array y = Array::empty<T>(x.shape());
    launch(Dropout<T>{x.span<T>(), y.data<T>(), p, seed});
    return y;
  });
}

Array permutation(Array draws) {
  const Ids values = Check("randperm").integers("draws", draws);
  Array out = Array::empty<Index>({std::ssize(values) + 1});
  launch(Permutation{values, {out.data<Index>(), values.size() + 1}});
  return out;
}

const Bindings bindings([](py::module_& m) {
  m.def("dropout", &dropout, "x"_a, "p"_a, "seed"_a);
  m.def("permutation", &permutation, "draws"_a);
});

}  // namespace
}  // namespace fastcls
