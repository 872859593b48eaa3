#include "kernels/optim.h"

#include <pybind11/typing.h>

#include "bindings/call.h"

namespace fastcls {
namespace {

constexpr Check check("step");

using Entries = py::typing::List<py::object>;

// Reads the entries (parameter, grad, ids or None, step, *state), all of them before any is
// changed.
class Slots {
 public:
  Slots(const Entries& entries, std::size_t states) : states_(states) {
    extents_.reserve(entries.size());
    held_.reserve(entries.size() * (3 + states));
    for (const py::handle item : entries) {
      if (!PyTuple_Check(item.ptr()) ||
          std::cmp_not_equal(PyTuple_GET_SIZE(item.ptr()), kFirstState + states)) {
        check.fail("an entry must be a tuple with ", states, " state tensors");
      }
      const Entry entry{item};
      const auto parameter = entry.array(0);
      check.floating("a parameter", parameter, [&]<class T>(T) {
        auto& slots = std::get<std::vector<Slot<T>>>(slots_);
        slots.reserve(entries.size());
        slots.push_back(read<T>(parameter, entry));
      });
    }
  }

  // Whether two parameters may share memory, as when one is tied to another's transpose.
  bool tied() {
    std::ranges::sort(extents_, {}, &Range::begin);
    return std::ranges::adjacent_find(extents_, [](Range a, Range b) { return b.begin < a.end; }) !=
           extents_.end();
  }

  void update(const Rule& rule) const {
    if (!(rule.lr >= 0)) check.fail("lr is ", rule.lr, ", but must be a number from 0 up");
    const auto& [floats, doubles] = slots_;
    if (!floats.empty()) launch(Update<float>{rule, floats});
    if (!doubles.empty()) launch(Update<double>{rule, doubles});
    for (const auto& [original, copy] : copies_) original.assign(copy);
  }

 private:
  static constexpr std::size_t kFirstState = 4;

  struct Entry {
    py::handle tuple;

    py::handle operator[](std::size_t i) const { return PyTuple_GET_ITEM(tuple.ptr(), i); }
    Array array(std::size_t i) const {
      py::detail::make_caster<Array> caster;
      if (!caster.load((*this)[i], false))
        check.fail<py::type_error>("item ", i, " of an entry is not an array");
      return py::detail::cast_op<Array>(std::move(caster));
    }
  };

  // An array that is not dense is updated through a copy.
  template <class T>
  T* writable(const char* name, const Array& original, const Shape& shape) {
    check.shape(name, original, shape);
    check.writable(name, original);
    Array& array = held_.emplace_back(original);
    array.dense<T>();
    if (array.get() != original.get()) copies_.emplace_back(original, array);
    return array.data<T>();
  }

  template <class T>
  Slot<T> read(const Array& parameter, Entry entry) {
    const Shape shape = parameter.shape();
    extents_.push_back(parameter.extent());
    Slot<T> slot{parameter.rows(),
                 parameter.cols(),
                 writable<T>("a parameter", parameter, shape),
                 {},
                 nullptr,
                 !entry[2].is_none(),
                 {},
                 py::float_(py::reinterpret_borrow<py::object>(entry[3]))};
    for (std::size_t i = 0; i < states_; ++i) {
      slot.state.at(i) = writable<T>("a state tensor", entry.array(kFirstState + i), shape);
    }
    if (slot.by_rows) {
      slot.ids = check.indices("ids", held_.emplace_back(entry.array(2).copy(NPY_INT64)),
                               {"the table has", slot.rows, "rows"});
      if (std::ranges::adjacent_find(slot.ids, std::greater_equal()) != slot.ids.end()) {
        check.fail("the ids of a gradient's rows must ascend");
      }
    }
    Array& grad = held_.emplace_back(entry.array(1));
    check.shape("a gradient", grad, slot.by_rows ? Shape{std::ssize(slot.ids), slot.cols} : shape);
    slot.grad = grad.dense<T>();
    return slot;
  }

  std::size_t states_;
  std::tuple<std::vector<Slot<float>>, std::vector<Slot<double>>> slots_;
  std::vector<Array> held_;
  std::vector<Range> extents_;
  std::vector<std::pair<Array, Array>> copies_;
};

void step(const Entries& entries, std::size_t states, const Rule& rule) {
  Slots all(entries, states);
  if (!all.tied()) return all.update(rule);
  for (const py::handle entry : entries)
    Slots(py::list(py::make_tuple(entry)), states).update(rule);
}

void sgd(const Entries& entries, double lr, double weight_decay, bool maximize, double momentum,
         double dampening, bool nesterov) {
  step(entries, momentum != 0 ? 1 : 0,
       {lr, weight_decay, maximize, Sgd{momentum, dampening, nesterov}});
}

void adam(const Entries& entries, double lr, double weight_decay, bool maximize, double beta1,
          double beta2, double eps, bool amsgrad, bool decoupled_decay, bool lazy) {
  step(entries, amsgrad ? 3 : 2,
       {lr, weight_decay, maximize, Adam{beta1, beta2, eps, decoupled_decay, lazy}});
}

void radam(const Entries& entries, double lr, double weight_decay, bool maximize, double beta1,
           double beta2, double eps, bool decoupled_decay) {
  const double direct = decoupled_decay ? weight_decay : 0;
  step(entries, 2, {lr, weight_decay - direct, maximize, RAdam{beta1, beta2, eps, direct}});
}

void adamax(const Entries& entries, double lr, double weight_decay, bool maximize, double beta1,
            double beta2, double eps) {
  step(entries, 2, {lr, weight_decay, maximize, Adamax{beta1, beta2, eps}});
}

void adadelta(const Entries& entries, double lr, double weight_decay, bool maximize, double rho,
              double eps) {
  step(entries, 2, {lr, weight_decay, maximize, Adadelta{rho, eps}});
}

void adagrad(const Entries& entries, double lr, double weight_decay, bool maximize, double lr_decay,
             double eps) {
  step(entries, 1, {lr, weight_decay, maximize, Adagrad{lr_decay, eps}});
}

void rmsprop(const Entries& entries, double lr, double weight_decay, bool maximize, double alpha,
             double eps, double momentum, bool centered) {
  step(entries, 1 + (momentum > 0 ? 1 : 0) + (centered ? 1 : 0),
       {lr, weight_decay, maximize, RmsProp{alpha, eps, momentum, centered}});
}

const Bindings bindings([](py::module_& m) {
  const auto define = [&](const char* name, auto function, auto... own) {
    m.def(name, function, "entries"_a, "lr"_a, "weight_decay"_a, "maximize"_a, own...);
  };
  define("sgd", &sgd, "momentum"_a, "dampening"_a, "nesterov"_a);
  define("adam", &adam, "beta1"_a, "beta2"_a, "eps"_a, "amsgrad"_a, "decoupled_decay"_a, "lazy"_a);
  define("radam", &radam, "beta1"_a, "beta2"_a, "eps"_a, "decoupled_decay"_a);
  define("adamax", &adamax, "beta1"_a, "beta2"_a, "eps"_a);
  define("adadelta", &adadelta, "rho"_a, "eps"_a);
  define("adagrad", &adagrad, "lr_decay"_a, "eps"_a);
  define("rmsprop", &rmsprop, "alpha"_a, "eps"_a, "momentum"_a, "centered"_a);
});

}  // namespace
}  // namespace fastcls
