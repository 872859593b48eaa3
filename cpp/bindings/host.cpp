// Calls a function of NumPy arrays on the tensors of another library, with no copy either way.
//
// Arguments are read through DLPack, and the host allocates every new array. So its tensors keep
// all their properties, such as that they can be resized, and nothing here depends on its binary
// interface. An array whose base is a tensor covers exactly that tensor.
#include "bindings/host.h"

#include <pybind11/typing.h>
#include <sys/mman.h>

#include "bindings/call.h"
#include "core/allocator.h"
#include "core/guest.h"

namespace fastcls {
namespace {

constexpr Check check("the host's tensor");

using List = py::typing::List<py::object>;
using Tuple = py::typing::Tuple<py::object, py::ellipsis>;

// The start of what a capsule named "dltensor" points to, as the DLPack standard lays it out.
struct DLTensor {
  static constexpr std::int32_t kCpu = 1;
  enum Code : std::uint8_t { integer = 0, floating = 2, boolean = 6 };

  std::byte* data;
  std::int32_t device_type, device_id, ndim;
  std::uint8_t code, bits;
  std::uint16_t lanes;
  const std::int64_t *shape, *strides;  // strides count elements
  std::uint64_t byte_offset;

  int numpy_type() const {
    if (code == floating && bits == 32) return NPY_FLOAT32;
    if (code == floating && bits == 64) return NPY_FLOAT64;
    if (code == integer && bits == 32) return NPY_INT32;
    if (code == integer && bits == 64) return NPY_INT64;
    return code == boolean ? NPY_BOOL : NPY_NOTYPE;
  }
};

// DLPack's table of C functions, which a class of tensors may offer. Only one is used here.
struct DLPackExchangeApi {
  std::uint32_t major_version, minor_version;
  void *earlier_version, *allocate, *export_managed, *import_managed;
  int (*describe)(void* tensor, DLTensor* view);  // may be null

  static const DLPackExchangeApi* of(py::handle type) {
    constexpr const char* kName = "dlpack_exchange_api";
    const py::object capsule = py::getattr(type, "__dlpack_c_exchange_api__", py::none());
    if (!PyCapsule_IsValid(capsule.ptr(), kName)) return nullptr;
    const auto* api = static_cast<DLPackExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), kName));
    return api->major_version == 1 && api->describe ? api : nullptr;
  }
};

enum class Alike : std::uint8_t { none, floats, all };
constexpr std::array<std::string_view, 3> kAlike{"none", "floats", "all"};

// Refuses arguments that the kernels would cast, but the host would not.
struct Demand {
  Alike alike;
  int type = NPY_NOTYPE;

  void verify(const Array& array) {
    if (alike == Alike::none) return;
    if (array.size() == 0) check.fail("it is empty");
    if (alike == Alike::floats && !PyTypeNum_ISFLOAT(array.type())) return;
    if (type != NPY_NOTYPE && type != array.type())
      check.fail<py::type_error>("its dtype is not that of the others");
    type = array.type();
  }
};

// malloc maps a block of 32 MB or more afresh each time, and huge pages take far fewer faults.
void prefer_huge_pages([[maybe_unused]] void* start, [[maybe_unused]] double bytes) {
#ifdef MADV_HUGEPAGE
  constexpr std::size_t kHugePage = std::size_t{2} << 20;
  auto space = static_cast<std::size_t>(bytes);
  if (space >= 16 * kHugePage && std::align(kHugePage, kHugePage, start, space))
    madvise(start, space / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
}

template <class... Arguments>
py::object invoke(py::handle function, const Arguments&... arguments) {
  const std::array<PyObject*, sizeof...(arguments)> all{arguments.ptr()...};
  return owned(park_at_exit(
      [&] { return PyObject_Vectorcall(function.ptr(), all.data(), all.size(), nullptr); }));
}

// function(*arguments, **options), for a tuple and a dict. `options` may be null.
py::object apply(py::handle function, py::handle arguments, py::handle options) {
  return owned(
      park_at_exit([&] { return PyObject_Call(function.ptr(), arguments.ptr(), options.ptr()); }));
}

py::tuple numbers(const npy_intp* values, int count, Index unit = 1) {
  py::tuple result(count);
  for (int i = 0; i < count; ++i)
    PyTuple_SET_ITEM(result.ptr(), i, owned(PyLong_FromSsize_t(values[i] / unit)).release().ptr());
  return result;
}

// A tuple or list like `sequence`, of change(item) for each item.
template <class Change>
py::object map_items(py::handle sequence, const Change& change) {
  const bool list = PyList_CheckExact(sequence.ptr());
  const py::object items = owned(PySequence_Tuple(sequence.ptr()));
  const Py_ssize_t size = PyTuple_GET_SIZE(items.ptr());
  py::object result = owned(list ? PyList_New(size) : PyTuple_New(size));
  for (Py_ssize_t i = 0; i < size; ++i)
    PySequence_Fast_ITEMS(result.ptr())[i] =
        change(PyTuple_GET_ITEM(items.ptr(), i)).release().ptr();
  return result;
}

bool is_sequence(py::handle object) {
  return PyTuple_CheckExact(object.ptr()) || PyList_CheckExact(object.ptr());
}

// A parameter that is listed twice has one counter for both, but the kernel needs two counts.
void verify_counters(const std::vector<Array>& counters) {
  std::vector<const void*> addresses;
  addresses.reserve(counters.size());
  for (const Array& counter : counters) {
    if (counter.size() != 1) check.fail("a step must be one number");
    addresses.push_back(counter.data<void>());
  }
  std::ranges::sort(addresses);
  if (std::ranges::adjacent_find(addresses) != addresses.end())
    check.fail("two parameters share a step");
}

double count_of(const Array& counter) {
  return check.floating("a step", counter,
                        [&]<class T>(T) -> double { return *counter.data<T>(); });
}

// What an optimizer's kernel takes for one parameter: (parameter, grad, None, step, *state). All
// get their axes in the order of the parameter's memory, along which the kernel is fastest.
py::tuple entry(const std::vector<Array>& arrays, double step) {
  const Array& parameter = arrays.front();
  const bool row_major = PyArray_IS_C_CONTIGUOUS(parameter.get());
  std::array<npy_intp, NPY_MAXDIMS> axes;
  PyArray_Dims order{axes.data(), parameter.ndim()};
  if (!row_major) {
    const npy_intp* strides = PyArray_STRIDES(parameter.get());
    for (int axis = 0; axis < order.len; ++axis) {
      if (strides[axis] == 0) check.fail("it repeats an element");
      axes.at(axis) = axis;
    }
    std::ranges::sort(axes.begin(), axes.begin() + order.len, std::greater(),
                      [&](npy_intp axis) { return strides[axis]; });
  }
  py::tuple result(arrays.size() + 2);
  result[2] = py::none();
  result[3] = py::float_(step);
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    if (arrays[i].type() != parameter.type())
      check.fail<py::type_error>("its dtype is not that of its parameter");
    result[i < 2 ? i : i + 2] =
        row_major ? arrays[i].object() : owned(PyArray_Transpose(arrays[i].get(), &order));
  }
  return result;
}

}  // namespace

class Host {
 public:
  Host(py::type tensor_type, py::object to_dlpack, py::object empty_strided, py::object dtypes,
       py::object thread_count)
      : tensor_type_(std::move(tensor_type)),
        to_dlpack_(std::move(to_dlpack)),
        empty_strided_(std::move(empty_strided)),
        dtypes_(std::move(dtypes)),
        thread_count_(std::move(thread_count)),
        exchange_(DLPackExchangeApi::of(tensor_type_)) {}

  // Returns function(*arguments, **options), with arrays in place of tensors on the way in, and the
  // reverse on the way out, also within tuples and lists. `alike` says which tensors must have one
  // dtype: "all", "floats" or "none". Unless it is "none", no tensor may be empty.
  py::object call(py::handle function, py::handle arguments, py::handle options, Alike alike,
                  bool keep_subnormals) const {
    Demand demand{alike};
    const py::object arrays = to_arrays(arguments, demand);
    py::object named;
    if (PyDict_GET_SIZE(options.ptr()) > 0) {
      named = py::dict();
      for (const auto [name, value] : py::reinterpret_borrow<py::dict>(options))
        named[name] = to_arrays(value, demand);
    }
    const Guest guest(invoke(thread_count_).cast<int>(), keep_subnormals);
    const Scope scope(this);
    return to_tensors(apply(function, arrays, named));
  }

  // Calls kernel(entries, *settings), which is one of bindings/optim.cpp, and adds 1 to each step.
  // `columns` has a list of tensors for the parameters, their gradients and each kind of state.
  // `steps` has a tensor of one number for each parameter, or is empty if the kernel counts none.
  void step(py::handle kernel, const List& columns, const List& steps,
            const Tuple& settings) const {
    std::vector<std::vector<Array>> rows;
    for (const py::handle item : columns) {
      const py::list column = py::reinterpret_borrow<py::object>(item);
      if (rows.empty()) rows.resize(column.size());
      if (rows.empty() || column.size() != rows.size()) check.fail("a column has a wrong length");
      for (std::size_t i = 0; i < rows.size(); ++i) {
        rows[i].reserve(columns.size());
        rows[i].push_back(array(column[i]));
      }
    }
    if (columns.size() < 2 || (!steps.empty() && steps.size() != rows.size()))
      check.fail("a parameter lacks its gradient or its step");
    std::vector<Array> counters;
    counters.reserve(steps.size());
    for (const py::handle tensor : steps) counters.push_back(array(tensor));
    verify_counters(counters);

    py::list entries(rows.size());
    for (std::size_t i = 0; i < rows.size(); ++i) {
      // A kernel that counts no steps only needs to know that this one is not the first.
      entries[i] = entry(rows[i], counters.empty() ? 2 : count_of(counters[i]) + 1);
    }
    const Guest guest(invoke(thread_count_).cast<int>(), false);
    apply(kernel, py::make_tuple(entries) + settings, {});
    for (const Array& counter : counters)
      check.floating("a step", counter, [&]<class T>(T) { ++*counter.data<T>(); });
  }

  // The strides are in bytes, or null for C order.
  Array empty(const Shape& shape, int type, const npy_intp* strides) const {
    const py::object descr = owned(reinterpret_cast<PyObject*>(PyArray_DescrFromType(type)));
    const Index item = PyDataType_ELSIZE(reinterpret_cast<PyArray_Descr*>(descr.ptr()));
    std::array<npy_intp, NPY_MAXDIMS> row_major;
    auto bytes = static_cast<double>(item);
    for (int axis = shape.ndim() - 1; axis >= 0; --axis) {
      row_major.at(axis) = static_cast<Index>(bytes);
      bytes *= static_cast<double>(std::max<Index>(1, shape.data()[axis]));
      check_size(bytes);
    }
    if (!strides) strides = row_major.data();
    const py::object tensor =
        invoke(empty_strided_, numbers(shape.data(), shape.ndim()),
               numbers(strides, shape.ndim(), item), py::object(dtypes_[descr]));
    py::object capsule;
    Array array = wrap(tensor, describe(tensor, capsule), type, strides);
    prefer_huge_pages(array.data<void>(), bytes);
    return array;
  }

  Array array(py::handle tensor) const {
    py::object capsule;
    const DLTensor view = describe(tensor, capsule);
    const int type = view.numpy_type();
    if (view.device_type != DLTensor::kCpu || type == NPY_NOTYPE || view.ndim > NPY_MAXDIMS)
      check.fail<py::type_error>("no kernel takes its device, dtype or number of dimensions");
    std::array<npy_intp, NPY_MAXDIMS> strides;
    for (int axis = 0; axis < view.ndim && view.strides; ++axis) {
      Index stride = view.strides[axis];
      // PyTorch 2.9 exports 1 for every axis of length 1, whose stride can decide a result's
      // layout.
      if (capsule && view.shape[axis] == 1 && stride == 1 && view.ndim > 2)
        stride = invoke(tensor.attr("stride"), py::int_(axis)).cast<Index>();
      strides.at(axis) = stride * (view.bits / 8);
    }
    Array result = wrap(tensor, view, type, view.strides ? strides.data() : nullptr);
    if (!view.data && result.size() > 0) check.fail("it has no memory");
    return result;
  }

 private:
  struct Scope {
    explicit Scope(const Host* host) : outer(std::exchange(current_host, host)) {}
    ~Scope() { current_host = outer; }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

    const Host* outer;
  };

  // The result is valid while the tensor and `capsule` live.
  DLTensor describe(py::handle tensor, py::object& capsule) const {
    if (!is_tensor(tensor.ptr())) check.fail<py::type_error>("it is not a tensor");
    if (exchange_) {
      DLTensor view{};
      if (exchange_->describe(tensor.ptr(), &view) == 0) return view;
    } else {
      capsule = py::reinterpret_steal<py::object>(
          park_at_exit([&] { return PyObject_CallOneArg(to_dlpack_.ptr(), tensor.ptr()); }));
      if (const void* view = capsule ? PyCapsule_GetPointer(capsule.ptr(), "dltensor") : nullptr)
        return *static_cast<const DLTensor*>(view);
    }
    PyErr_Clear();
    check.fail<py::type_error>("DLPack cannot describe it, as when it is sparse");
  }

  static Array wrap(py::handle tensor, const DLTensor& view, int type, const npy_intp* strides) {
    std::array<npy_intp, NPY_MAXDIMS> dims;
    std::copy_n(view.shape, view.ndim, dims.begin());
    // Given no address, NumPy would allocate.
    alignas(double) static std::byte nothing;
    Array array = steal(PyArray_NewFromDescr(
        &PyArray_Type, PyArray_DescrFromType(type), view.ndim, dims.data(), strides,
        view.data ? view.data + view.byte_offset : &nothing, NPY_ARRAY_WRITEABLE, nullptr));
    if (PyArray_SetBaseObject(array.get(), tensor.inc_ref().ptr()) < 0)
      throw py::error_already_set();
    return array;
  }

  bool is_tensor(PyObject* object) const {
    return object &&
           PyObject_TypeCheck(object, reinterpret_cast<PyTypeObject*>(tensor_type_.ptr()));
  }

  py::object to_arrays(py::handle item, Demand& demand) const {
    if (is_sequence(item))
      return map_items(item, [&](py::handle own) { return to_arrays(own, demand); });
    if (!is_tensor(item.ptr())) return py::reinterpret_borrow<py::object>(item);
    const Array result = array(item);
    demand.verify(result);
    return result.object();
  }

  // A view of a tensor's array becomes a view of the tensor. Other memory is copied, except for
  // read-only arrays, which may repeat one element many times and stay arrays.
  py::object to_tensors(py::handle item) const {
    if (is_sequence(item)) return map_items(item, [&](py::handle own) { return to_tensors(own); });
    if (!PyArray_Check(item.ptr())) return py::reinterpret_borrow<py::object>(item);
    const Array array(py::reinterpret_borrow<py::object>(item));
    PyObject* const base = PyArray_BASE(array.get());
    if (is_tensor(base)) return py::reinterpret_borrow<py::object>(base);
    const bool ascending = array.extent().begin == reinterpret_cast<Index>(array.data<void>());
    if (base && PyArray_Check(base) && ascending) {
      const Array whole(py::reinterpret_borrow<py::object>(base));
      if (is_tensor(PyArray_BASE(whole.get())) && whole.type() == array.type())
        return view_of(whole, array);
    }
    if (!PyArray_ISWRITEABLE(array.get())) return array.object();
    return to_tensors(array.copy(array.type()).object());
  }

  static py::object view_of(const Array& whole, const Array& part) {
    const py::handle tensor = PyArray_BASE(whole.get());
    const Index item = part.item_bytes();
    const Index offset = invoke(tensor.attr("storage_offset")).cast<Index>() +
                         (part.data<std::byte>() - whole.data<std::byte>()) / item;
    return invoke(tensor.attr("as_strided"), numbers(PyArray_DIMS(part.get()), part.ndim()),
                  numbers(PyArray_STRIDES(part.get()), part.ndim(), item), py::int_(offset));
  }

  py::object tensor_type_, to_dlpack_, empty_strided_, dtypes_, thread_count_;
  const DLPackExchangeApi* exchange_;  // several times quicker than `to_dlpack_`
};

Array empty_in_host(const Shape& shape, int type, const npy_intp* strides) {
  return current_host->empty(shape, type, strides);
}

namespace {

// What the host's dispatcher calls for an operator. It is written in C++, because in a small model
// each Python frame on the way costs about as much as the operation.
struct Operator {
  py::object owner;  // of `host`
  const Host* host;
  py::object floats;    // the dtypes that the first argument may have
  py::object large;     // takes the positional arguments, and says whether to try `run`
  py::object run;       // is called as by Host::call, and declines by returning None
  py::object declined;  // the classes of errors by which `run` also declines
  py::object original;  // makes the calls that `run` does not
  Alike alike;
  py::object dtype = owned(PyUnicode_InternFromString("dtype"));

  py::object operator()(const py::args& arguments, const py::kwargs& options) const {
    py::object result = attempt(arguments, options);
    return result.is_none() ? apply(original, arguments, options) : result;
  }

  py::object attempt(const py::args& arguments, const py::kwargs& options) const {
    try {
      if (contains(floats, arguments[0].attr(dtype)) && py::bool_(apply(large, arguments, {})))
        return host->call(run, arguments, options, alike, true);
    } catch (const py::error_already_set& error) {
      if (!contains(declined, error.type())) throw;
    } catch (const py::builtin_exception&) {  // NOLINT(bugprone-empty-catch): a tensor was refused
    }
    return py::none();
  }

  static bool contains(py::handle items, py::handle item) {
    const int found = PySequence_Contains(items.ptr(), item.ptr());
    if (found < 0) throw py::error_already_set();
    return found > 0;
  }
};

py::typing::Callable<py::object(py::ellipsis)> make_operator(const Host& host, py::object floats,
                                                             py::object large, py::object run,
                                                             py::object declined,
                                                             py::object original, Name alike) {
  return py::cpp_function(Operator{py::cast(&host), &host, std::move(floats), std::move(large),
                                   std::move(run), std::move(declined), std::move(original),
                                   check.choice<Alike>("alike", alike, kAlike)});
}

py::object call(const Host& host, py::handle function, py::handle arguments, py::handle options,
                Name alike, bool keep_subnormals) {
  if (!PyTuple_CheckExact(arguments.ptr()) || !PyDict_CheckExact(options.ptr()))
    throw py::type_error("the arguments must be a tuple, and the options a dict");
  return host.call(function, arguments, options, check.choice<Alike>("alike", alike, kAlike),
                   keep_subnormals);
}

const Bindings bindings([](py::module_& m) {
  py::class_<Host>(m, "_Host")
      .def(py::init<py::type, py::object, py::object, py::object, py::object>(), "tensor_type"_a,
           "to_dlpack"_a, "empty_strided"_a, "dtypes"_a, "thread_count"_a)
      .def("call", &call, "function"_a, "arguments"_a, "options"_a, "alike"_a, "keep_subnormals"_a)
      .def("operator", &make_operator, "floats"_a, "large"_a, "run"_a, "declined"_a, "original"_a,
           "alike"_a)
      .def("step", &Host::step, "kernel"_a, "columns"_a, "steps"_a, "settings"_a)
      .def("array", &Host::array, "tensor"_a);
});

}  // namespace
}  // namespace fastcls
