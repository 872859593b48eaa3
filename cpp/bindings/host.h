// A host is another tensor library that calls the kernels on its own memory. See host.cpp.
#pragma once

#include "bindings/array.h"

namespace fastcls {

class Host;

// The host that this thread is running a call for, or null.
inline thread_local const Host* current_host = nullptr;

// A new array in a tensor of `current_host`. The strides are in bytes, or null for C order.
Array empty_in_host(const Shape& shape, int type, const npy_intp* strides);

}  // namespace fastcls
