#include "bindings/call.h"
#include "kernels/one_hot.h"

namespace fastcls {
namespace {

// A new array from the buffer cache, with the dtype of `like`.
Array allocate_like(const std::vector<npy_intp>& dims, const Array& like, bool zeroed) {
  Array out = Array::empty(Check("a new tensor").sizes(dims), like.type());
  if (zeroed)
    launch(OneHot{nullptr, {}, {out.data<std::byte>(), out.size() * out.item_bytes(), 1, 1}});
  return out;
}

void assign(const Array& to, const Array& from) {
  Check("assignment").writable("the tensor", to);
  to.assign(from);
}

// A C-contiguous copy with the dtype of `like`.
Array copy(const Array& x, const Array& like) { return x.copy(like.type()); }

// numpy.broadcast_to, in a twentieth of its time.
Array broadcast(Array x, const std::vector<npy_intp>& shape) {
  constexpr Check check("expand");
  check.broadcast("the tensor", x, check.sizes(shape));
  return x;
}

// The address of an array's first element, of its lowest byte, and of the byte past its highest.
std::tuple<Index, Index, Index> addresses(const Array& x) {
  const Range extent = x.extent();
  return {reinterpret_cast<std::intptr_t>(x.data<void>()), extent.begin, extent.end};
}

const Bindings bindings([](py::module_& m) {
  m.def("allocate", &allocate_like, "shape"_a, "like"_a, "zeroed"_a);
  m.def("assign", &assign, "to"_a, "values"_a);
  m.def("copy", &copy, "x"_a, "like"_a);
  m.def("broadcast", &broadcast, "x"_a, "shape"_a);
  m.def("addresses", &addresses, "x"_a);
});

}  // namespace
}  // namespace fastcls
